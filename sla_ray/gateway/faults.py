"""What a provider's failure means for the request and for the run."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto

from sla_ray.gateway.wire import Json, as_object, as_text, parse

EMPTY_ACCOUNT_CODES = {"insufficient_quota", "billing_error", "billing_hard_limit_reached", "billing_not_active"}
EMPTY_ACCOUNT_TEXT = re.compile(r"Your credit balance is too low|You have reached your specified .*usage limits")
WRONG_KEY_CODES = {"authentication_error", "invalid_api_key"}
BAD_REQUEST_CODES = {"invalid_request_error", "context_length_exceeded", "invalid_prompt", "request_too_large"}
UNKNOWN_MODEL_TEXT = re.compile(r"model: \S+$|\S+ is not a valid model ID")


class Kind(Enum):
    REQUEST = auto()  # the agent's doing, such as an overflowing context: the agent gets the provider's answer
    PASSING = auto()  # worth another try
    MISROUTED = auto()  # fatal if the route has never worked; otherwise it fails only this request
    FATAL = auto()


@dataclass
class Fault(Exception):
    """A request got no whole answer."""

    kind: Kind
    what: str  # completes a sentence that starts with the provider's URL
    billable: bool = False  # the provider may have done work
    retry_after: float = 0
    status: int = 0
    body: bytes = b""


def http_fault(status: int, headers: Mapping[str, str], body: bytes) -> Fault:
    if 300 <= status < 400:
        return Fault(Kind.MISROUTED, f"answered {status}, a redirect, which is never followed")
    kind, what = _diagnose(status, parse(body) or {"message": body[:1000].decode(errors="replace")})
    return Fault(kind, what, retry_after=_retry_after(headers), status=status, body=body)


def reply_fault(error: Json) -> Fault:
    """An error inside a reply whose status was 200."""
    return Fault(*_diagnose(200, error), billable=True)


def _diagnose(status: int, reply: Json) -> tuple[Kind, str]:
    """Codes match whole and texts from their start, since messages can quote what the agent sent."""
    error = as_object(reply.get("error")) or reply
    codes = {as_text(error.get("type")), as_text(error.get("code"))}
    message = " ".join(as_text(error.get("message") or reply.get("error") or error.get("detail") or "").split())
    if status == 200 and (number := re.fullmatch(r"[45]\d\d", as_text(error.get("code")))):
        status = int(number[0])
    if status == 401 or codes & WRONG_KEY_CODES:
        return Kind.FATAL, "rejected the key"  # without the message, which tends to quote part of it
    if status == 402 or codes & EMPTY_ACCOUNT_CODES or EMPTY_ACCOUNT_TEXT.match(message):
        return Kind.FATAL, f"says that the account is out of credit: {message}"
    if "model_not_found" in codes or UNKNOWN_MODEL_TEXT.match(message):
        return Kind.FATAL, f"does not know the model: {message}"
    if status == 200:
        return Kind.REQUEST if codes & BAD_REQUEST_CODES else Kind.PASSING, f"reported an error: {message}"
    what = f"answered {status}: {message}"
    if status in (403, 404, 405, 407, 410, 501):
        return Kind.MISROUTED, what
    return Kind.PASSING if status in (408, 409, 429) or status >= 500 else Kind.REQUEST, what


def _retry_after(headers: Mapping[str, str]) -> float:
    """The wait that the provider asks for, in seconds; 0 if it names none."""
    for name, unit in (("retry-after-ms", 1e-3), ("retry-after", 1)):
        with suppress(ValueError):
            if math.isfinite(seconds := float(headers.get(name, "")) * unit):
                return seconds
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
    return 0
