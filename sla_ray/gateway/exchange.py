"""One agent request, from the ledger's leave to the last byte of the reply."""

import asyncio
import random
import time
from contextlib import aclosing
from dataclasses import dataclass, field

from aiohttp import web

from sla_ray.gateway.faults import Fault, Kind, reply_fault
from sla_ray.gateway.meter import Meter
from sla_ray.gateway.policy import Vetted
from sla_ray.gateway.prices import Tokens, bill
from sla_ray.gateway.provider import Provider
from sla_ray.gateway.refusals import refusal, stop_now
from sla_ray.gateway.route import Ledger, Session

FIRST_CONTACT_SECONDS = 3  # of retrying a provider that has never answered
MAX_BILLED_ATTEMPTS = 3


@dataclass
class Exchange:
    ledger: Ledger
    provider: Provider
    session: Session
    agent: web.BaseRequest
    request: Vetted
    patience: float
    _reply: web.StreamResponse = field(default_factory=web.StreamResponse)
    _unsettled: int | None = None
    _billed_attempts: int = 0

    async def run(self) -> web.StreamResponse:
        """Try until the provider answers. Each attempt is a request of its own in the ledger."""
        first_failure, pause = None, self.patience / 500
        while self._admit():
            try:
                return await self._attempt()
            except Fault as fault:
                first_failure = first_failure or time.monotonic()
                left = first_failure + self._patience_for(fault) - time.monotonic()
                wait = max(0, fault.retry_after) + pause * random.uniform(0.5, 1)
                if left > 0:
                    self._fail(fault)  # stands if the agent leaves during the wait
                    await asyncio.sleep(min(wait, left))
                if left <= max(0, fault.retry_after):
                    return self._give_up(fault)
                pause = min(2 * pause, self.patience / 8)
        return stop_now(self.request.api)

    def _admit(self) -> bool:
        if self.provider.halted:
            self.session.failure, self.session.detail = "provider", self.provider.halted
            return False
        estimate = bill(self.provider.route, Tokens(self.request.input_tokens, estimated=True))
        self._unsettled = self.ledger.admit(self.session.call, estimate)
        if self._unsettled is None:
            self.session.failure, self.session.detail = "budget", "The budget is spent or the run is stopping."
        return self._unsettled is not None

    async def _attempt(self) -> web.StreamResponse:
        meter, billable = Meter(self.request.api, self.request.input_tokens), True
        try:
            async with aclosing(self.provider.answer(self.request, self.agent.headers, meter)) as pieces:
                async for content_type, data in pieces:
                    if meter.ended:
                        self._settle(meter.tokens())
                        self._conclude(meter)
                    await self._send(content_type, data)
        except Fault as fault:
            billable = fault.billable
            raise
        except ConnectionError:
            self._reply.force_close()  # the agent hung up
        finally:
            self._settle(meter.tokens() if billable else None)
        return self._reply

    async def _send(self, content_type: str, data: bytes) -> None:
        if not self._reply.prepared:
            self._reply.content_type = content_type
            await self._reply.prepare(self.agent)
        await self._reply.write(data)

    def _settle(self, tokens: Tokens | None) -> None:
        if self._unsettled is not None:
            number, self._unsettled = self._unsettled, None
            self._billed_attempts += tokens is not None
            self.ledger.settle(number, bill(self.provider.route, tokens) if tokens else None)

    def _conclude(self, meter: Meter) -> None:
        if meter.error:
            self._fail(reply_fault(meter.error))
        else:
            self.provider.proven = True
            self.session.failure, self.session.detail = None, ""

    def _patience_for(self, fault: Fault) -> float:
        if fault.kind is not Kind.PASSING or self._reply.prepared or self._billed_attempts >= MAX_BILLED_ATTEMPTS:
            return 0
        return self.patience if self.provider.reached else min(self.patience, FIRST_CONTACT_SECONDS)

    def _give_up(self, fault: Fault) -> web.StreamResponse:
        never_worked = fault.kind is Kind.MISROUTED and not self.provider.proven
        if never_worked or not (self.provider.reached or fault.billable):
            fault = Fault(Kind.FATAL, f"has never worked, so check base_url, the model and the key. It {fault.what}")
        self._fail(fault)
        if self._reply.prepared:  # break the stream as the provider did, so that it cannot pass for a whole one
            if self.agent.transport:
                self.agent.transport.close()
            return self._reply
        if self.provider.halted:
            return stop_now(self.request.api)
        if fault.kind is Kind.REQUEST:
            return web.Response(status=fault.status, body=fault.body, content_type="application/json")
        return refusal(503, "api_error", "The model provider did not answer.")

    def _fail(self, fault: Fault) -> None:
        if fault.kind is Kind.REQUEST:
            self.session.failure, self.session.detail = None, ""
            return
        self.session.failure, self.session.detail = "provider", self.provider.describe(fault)
        if fault.kind is Kind.FATAL and not self.provider.halted:
            self.provider.halted = self.session.detail
            self.ledger.halt(self.session.detail)
