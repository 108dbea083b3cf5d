"""What the gateway and the rest of the engine say to each other. Standard library only: workshops import it."""

import re
from dataclasses import dataclass, field
from typing import Literal, Protocol
from urllib.parse import urlsplit

from sla_ray.errors import UserError


@dataclass(frozen=True)
class Price:
    """Dollars a million tokens, given by the user."""

    input: float
    output: float
    cached: float | None = None  # None: the same as input


@dataclass(frozen=True)
class Route:
    """Where an agent's requests go, and for which model."""

    provider: Literal["anthropic", "openai"]
    model: str
    base_url: str | None  # None: the provider's own
    key: str = field(repr=False)  # empty for a local server
    price: Price | None = None  # overrides the price list

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[!-~]*", self.key):
            raise UserError(f"The {self.provider} key holds a space, a line break or a non-ASCII character.")
        if self.base_url is not None:
            _check_url(self.base_url)


@dataclass(frozen=True)
class Usage:
    """What one request cost."""

    input_tokens: int  # uncached, cache writes included
    cached_tokens: int
    output_tokens: int
    usd: float | None  # None: no known price
    estimated: bool


@dataclass
class Session:
    """One agent call's access to its model."""

    call: int
    token: str = field(repr=False)
    failure: Literal["budget", "provider"] | None = None  # why the last request got no answer
    detail: str = ""


class Ledger(Protocol):
    """The keeper of the budget. The gateway calls it from its event loop."""

    def admit(self, call: int, estimate: Usage) -> int | None:
        """Number a request that is about to go upstream; None when the budget is spent or the run is stopping.

        The estimate covers input only. It is what a resume charges if the harness dies mid-request.
        """

    def settle(self, request: int, usage: Usage | None) -> None:
        """Close an admitted request, once, before the agent sees the reply's final event. None: nothing was billed."""

    def halt(self, reason: str) -> None:
        """Stop the run: the key is wrong, the account is empty, or the model or the provider does not exist."""


def _check_url(url: str) -> None:
    if re.match(r"([^/]*//)?[^/]*@", url):
        raise UserError("base_url may not hold a user name or password. Give the key in its environment variable.")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in url
    except ValueError:
        valid = False
    if not valid:
        raise UserError(f"base_url must look like https://host or http://host:port/path, not '{url}'.")
