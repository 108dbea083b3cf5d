"""The upstream side of a route: its address, its real key, and what is known of its health."""

import asyncio
import re
import urllib.request
from collections.abc import AsyncGenerator, Mapping
from typing import Literal

import aiohttp
from yarl import URL

from sla_ray.gateway.faults import Fault, Kind, http_fault
from sla_ray.gateway.meter import Meter
from sla_ray.gateway.policy import Vetted
from sla_ray.gateway.replies import read_error, read_events, read_whole
from sla_ray.gateway.route import Route
from sla_ray.gateway.wire import Api

OWN_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com"}
FORWARDED_HEADERS = ("anthropic-version", "anthropic-beta", "user-agent", "x-openai-internal-codex-responses-lite")
CONNECT_SECONDS = 8
SECRET_LENGTH = 16  # shorter keys are placeholders such as "anything", which a model may well write

Piece = tuple[Literal["text/event-stream", "application/json"], bytes]


class Provider:
    """Shared by every session on one route."""

    def __init__(self, route: Route, client: aiohttp.ClientSession, stall: float) -> None:
        self.route = route
        self.reached = False  # it has answered in HTTP
        self.proven = False  # it has answered a request in full
        self.halted: str | None = None
        self._client = client
        self._stall = stall
        self._root = api_root(route)
        self._proxy = _proxy_for(self._root)
        self._urls = {api: self._root.with_path(f"{self._root.path}/{api}").with_query(self._root.query) for api in Api}
        self.openai_hosted = str(self._root.host).endswith("api.openai.com")

    async def answer(self, request: Vetted, headers: Mapping[str, str], meter: Meter) -> AsyncGenerator[Piece]:
        """One attempt. Yields whole events or a whole reply, metered and free of the key; raises `Fault`."""
        stall = self._stall if request.stream else 2 * self._stall
        try:
            async with await self._post(request, headers, stall) as response:
                self.reached = True
                if response.status != 200:
                    raise http_fault(response.status, response.headers, self._scrub(await read_error(response)))
                if response.content_type == "text/event-stream":
                    async for events in read_events(response, meter):
                        yield "text/event-stream", self._redact(events, meter)
                else:
                    yield "application/json", self._redact(await read_whole(response, meter), meter)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError) as error:
            raise Fault(Kind.PASSING, f"cannot be reached ({_cause(error)})") from None
        except TimeoutError:
            raise Fault(Kind.PASSING, f"was silent for {stall:g} s", billable=True) from None
        except aiohttp.ClientError as error:
            raise Fault(Kind.PASSING, f"dropped the connection ({_cause(error)})", billable=self.reached) from None

    def describe(self, fault: Fault) -> str:
        """A line for the user."""
        what = self._scrub(fault.what.encode()).decode()[:500]
        return f"{self._root.with_query(None)} (model {self.route.model}) {what}"

    async def _post(self, request: Vetted, headers: Mapping[str, str], stall: float) -> aiohttp.ClientResponse:
        async with asyncio.timeout(CONNECT_SECONDS + stall):  # `sock_read` does not cover the upload
            return await self._client.post(
                self._urls[request.api],
                data=request.payload,
                headers=self._headers(headers),
                allow_redirects=False,
                proxy=self._proxy,
                timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=stall),
            )

    def _headers(self, agents: Mapping[str, str]) -> dict[str, str]:
        headers = {name: agents[name] for name in FORWARDED_HEADERS if re.fullmatch(r"[ -~]+", agents.get(name, ""))}
        headers["content-type"] = "application/json"
        key = self.route.key
        if self.route.provider == "anthropic":
            return {"anthropic-version": "2023-06-01"} | headers | ({"x-api-key": key} if key else {})
        return headers | ({"authorization": f"Bearer {key}"} if key else {})

    def _redact(self, data: bytes, meter: Meter) -> bytes:
        return self._scrub(data) if meter.error or len(self.route.key) >= SECRET_LENGTH else data

    def _scrub(self, data: bytes) -> bytes:
        key = self.route.key.encode()
        if len(key) >= SECRET_LENGTH:
            return data.replace(key, b"[key]").replace(key.replace(b"/", b"\\/"), b"[key]")
        return re.sub(rb"(?<!\w)%b(?!\w)" % re.escape(key), b"[key]", data) if key else data


def api_root(route: Route) -> URL:
    """The URL that an API's path is added to. OpenAI-compatible servers may name a version other than /v1."""
    url = URL(route.base_url or OWN_URLS[route.provider])
    path = url.path.rstrip("/")
    versioned = re.search(r"/v\d\w*(/|$)" if route.provider == "openai" else r"/v1$", path)
    return url.with_path(path if versioned else f"{path}/v1").with_query(url.query)


def _proxy_for(url: URL) -> str | None:
    """The environment's proxy. aiohttp's `trust_env` would look it up, and read .netrc, on every request."""
    if url.host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(str(url.host)):
        return None
    proxy = urllib.request.getproxies().get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _cause(error: Exception) -> str:
    """Why a connection failed. Other aiohttp errors print their request's URL and headers."""
    return str(error.os_error) if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__
