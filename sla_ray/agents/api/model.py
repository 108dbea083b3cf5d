"""One call's line to its model: asks through the gateway, and asks again where that can help."""

import asyncio
import dataclasses
import re
import time
from collections.abc import Callable, Sequence

import httpx2

from sla_ray.agents.agent import Desk
from sla_ray.agents.api.conversation import Turn
from sla_ray.agents.api.dialect import OVERFLOW, Answer, Broken, Question, Refusal, dialect_for

MAX_BROKEN_REPLIES = 3
SENT_HEADERS = ("host", "accept", "content-type", "content-length", "user-agent", "anthropic-version")
# Options that some models lack, by how a refusal names them.
OPTIONAL = {
    "effort": re.compile(r"effort|adaptive|support thinking", re.I),
    "schema": re.compile(r"response_format|json_schema|output_config\.format|output format|structured output", re.I),
}


class GaveUp(Exception):
    """The call cannot go on. The message completes "The agent ..."."""


class Overflow(Exception):
    """The conversation does not fit the model's context."""


class Model:
    def __init__(self, desk: Desk, question: Question, deadline: float, log: Callable[[str], None]) -> None:
        assert desk.model
        self._access, self._dialect = desk.model, dialect_for(desk.settings)
        self._question, self._deadline, self._log = question, deadline, log

    def ask(self, turns: Sequence[Turn]) -> Answer:
        broken = 0
        while True:
            try:
                return asyncio.run(self._ask_once(dataclasses.replace(self._question, turns=turns)))
            except TimeoutError:
                raise GaveUp("ran past its time limit.") from None
            except Refusal as refusal:
                self._adapt_to(str(refusal))
            except Broken as error:
                if (broken := broken + 1) == MAX_BROKEN_REPLIES:
                    raise GaveUp(f"got no whole reply: {error}") from None
                self._log(f"Asking again after a broken reply: {error}")

    async def _ask_once(self, question: Question) -> Answer:
        if (seconds := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        # The gateway is plain HTTP on loopback, so loading certificates would only cost time.
        http = httpx2.AsyncClient(trust_env=False, verify=False, event_hooks={"request": [self._pin_headers]})
        async with asyncio.timeout(seconds), http:
            return await self._dialect(question, self._access, http)

    async def _pin_headers(self, request: httpx2.Request) -> None:
        """The libraries add headers from the environment, credentials among them, whatever they are given."""
        kept = {name: request.headers[name] for name in SENT_HEADERS if name in request.headers}
        request.headers = httpx2.Headers(kept | {"authorization": f"Bearer {self._access.token}"})

    def _adapt_to(self, refusal: str) -> None:
        if OVERFLOW.search(refusal):
            raise Overflow(refusal)
        for option, mention in OPTIONAL.items():
            if getattr(self._question, option) and mention.search(refusal):
                self._log(f"Going on without the {option}, which the model refused: {refusal}")
                self._question = dataclasses.replace(self._question, **{option: None})  # type: ignore[arg-type]
                return
        raise GaveUp(f"was refused: {refusal}")
