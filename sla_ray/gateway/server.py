"""The server: trades throw-away tokens for the real key, one request at a time a session."""

import asyncio
import itertools
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Self

import aiohttp
from aiohttp import web

from sla_ray.errors import UserError
from sla_ray.gateway.exchange import Exchange
from sla_ray.gateway.policy import Refused, vet
from sla_ray.gateway.provider import Provider
from sla_ray.gateway.refusals import refusal
from sla_ray.gateway.route import Ledger, Route, Session
from sla_ray.gateway.wire import MAX_BYTES, Api


@dataclass
class _Seat:
    """The gateway's side of an open session."""

    session: Session
    provider: Provider
    number: int  # the lowest that was free
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    requests: set[asyncio.Task[web.StreamResponse]] = field(default_factory=set)

    async def cut(self) -> None:
        """Cancel the open requests, and wait until each is settled."""
        for request in self.requests:
            request.cancel()
        if self.requests:
            await asyncio.wait(self.requests)


class Gateway:
    """An async context manager that listens on 127.0.0.1 at `port`.

    `patience` is how many seconds of provider failures a request sits out. `stall` is how long a stream may be silent;
    an unstreamed reply gets twice as long.
    """

    port: int
    address: tuple[str, int]  # For other hosts, after `open_to_nodes`.

    def __init__(self, ledger: Ledger, *, patience: float = 600, stall: float = 900) -> None:
        self._ledger = ledger
        self._patience = patience
        self._stall = stall
        self._name = secrets.token_hex(8)
        self._seats: dict[str, _Seat] = {}
        self._providers: dict[Route, Provider] = {}

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=MAX_BYTES)
        app.router.add_post(f"/v1/{{api:{'|'.join(Api)}}}", self._handle)
        runner = self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        async with AsyncExitStack() as stack:
            client = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar())
            self._client = await stack.enter_async_context(client)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.port = runner.addresses[0][1]
            self._resources = stack.pop_all()
        return self

    async def __aexit__(self, *exception: object) -> None:
        seats, self._seats = self._seats, {}
        async with self._resources:
            await asyncio.gather(*(seat.cut() for seat in seats.values()))

    async def open_to_nodes(self, host: str, port: int) -> None:
        try:
            await web.TCPSite(self._runner, host, port).start()
        except OSError as error:
            raise UserError(f"The gateway cannot listen on {host}, port {port}: {error.strerror}.") from None
        self.address = host, self._runner.addresses[-1][1]

    @asynccontextmanager
    async def session(self, call: int, route: Route) -> AsyncIterator[Session]:
        """A token for one agent call. Leaving revokes it, cuts its open requests and settles them."""
        if route not in self._providers:
            self._providers[route] = Provider(route, self._client, self._stall)
        session = Session(call, f"sla-{secrets.token_hex(24)}")
        taken = {seat.number for seat in self._seats.values()}
        number = next(number for number in itertools.count() if number not in taken)
        seat = self._seats[session.token] = _Seat(session, self._providers[route], number)
        try:
            yield session
        finally:
            self._seats.pop(session.token, None)
            await seat.cut()

    async def _handle(self, agent: web.Request) -> web.StreamResponse:
        bearer = agent.headers.get("authorization", "").removeprefix("Bearer ")
        seat = self._seats.get(agent.headers.get("x-api-key", "")) or self._seats.get(bearer)
        if seat is None:
            return refusal(401, "authentication_error", "The token is unknown or has expired.")
        api, provider = Api(agent.match_info["api"]), seat.provider.route.provider
        if api.provider != provider:
            return refusal(404, "not_found_error", f"This token is for the {provider} API.")
        request = asyncio.create_task(self._serve(seat, api, agent))
        seat.requests.add(request)
        request.add_done_callback(seat.requests.discard)
        return await request

    async def _serve(self, seat: _Seat, api: Api, agent: web.Request) -> web.StreamResponse:
        provider = seat.provider
        # Successive calls share a key, so a new agent finds the common prefix cached. Concurrent calls do not:
        # OpenAI spills a key that is too busy to machines without the cache.
        cache_key = f"sla-{self._name}-{seat.number}"
        async with seat.turn:
            try:
                raw, model = await agent.read(), provider.route.model
                request = vet(api, raw, model=model, cache_key=cache_key, openai_hosted=provider.openai_hosted)
            except web.HTTPRequestEntityTooLarge:
                return refusal(413, "request_too_large", f"A request may hold at most {MAX_BYTES >> 20} MiB.")
            except (Refused, web.RequestPayloadError) as reason:
                return refusal(400, "invalid_request_error", str(reason))
            return await Exchange(self._ledger, provider, seat.session, agent, request, self._patience).run()
