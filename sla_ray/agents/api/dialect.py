"""What is asked of a model and what comes back, whichever API carries it."""

import contextlib
import importlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple, Protocol

import httpx2

from sla_ray.agents.agent import ModelAccess
from sla_ray.agents.api.conversation import Step, ToolCall, Turn
from sla_ray.gateway.wire import Json, parse
from sla_ray.settings import AgentSettings

OPENAI_REASONING_MODEL = re.compile(r"gpt-[5-9]|o\d(-|$)|codex-")
OVERFLOW = re.compile(r"context[ _](length|window|size|limit)|(prompt|input) is too long|request_too_large", re.I)
UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, AssertionError, RuntimeError)


@dataclass(frozen=True, kw_only=True)
class Question:
    model: str
    system: str
    turns: Sequence[Turn] = ()
    tools: Sequence[Json] = ()  # Each has a name, a description and parameters.
    schema: Json | None = None  # Of the answer.
    effort: str | None = None
    output_tokens: int | None = None


class Answer(NamedTuple):
    step: Step
    is_truncated: bool


class Refusal(Exception):
    """The gateway or the provider answered with an error. Asking the same again would not help."""


class Broken(Exception):
    """The reply did not arrive whole."""


class Dialect(Protocol):
    async def __call__(self, question: Question, access: ModelAccess, http: httpx2.AsyncClient) -> Answer: ...


def dialect_for(settings: AgentSettings) -> Dialect:
    """Imports only the library in use. OpenAI's own models reason between tool calls only in the Responses API."""
    if settings.provider == "anthropic":
        name = "messages"
    else:
        name = "responses" if OPENAI_REASONING_MODEL.match(settings.model or "") else "chat"
    return importlib.import_module(f"{__package__}.{name}").ask


def given(**options: object) -> Json:
    return {name: value for name, value in options.items() if value}


def sendable(call: ToolCall) -> tuple[str, Json]:
    """A call's name and arguments, such that a provider accepts them even if the model wrote them badly."""
    return re.sub(r"[^\w-]", "_", call.name, flags=re.ASCII)[:64] or "_", parse(call.arguments.encode())


@contextlib.contextmanager
def library_errors(library: ModuleType) -> Iterator[None]:
    """Both makers' libraries name their errors alike. They do not check replies, so an odd one fails as it is read."""
    try:
        yield
    except library.APIError as error:
        is_refusal = getattr(error, "status_code", 200) != 200 or OVERFLOW.search(str(error.body))
        raise (Refusal if is_refusal else Broken)(str(error.body or error)) from error
    except (httpx2.HTTPError, *UNREADABLE) as error:
        raise Broken(repr(error)) from error
