"""The three APIs that the gateway speaks, and tolerant readers for JSON that nobody has vouched for."""

from enum import StrEnum
from typing import Any, Literal

import orjson

Json = dict[str, Any]

BYTES_A_TOKEN = 4  # for estimates
MAX_BYTES = 32 * 2**20  # of a request, a whole reply or one event; Anthropic's own limit


class Api(StrEnum):
    """An inference API, by its path under /v1."""

    MESSAGES = "messages"
    RESPONSES = "responses"
    CHAT = "chat/completions"

    @property
    def provider(self) -> Literal["anthropic", "openai"]:
        return "anthropic" if self is Api.MESSAGES else "openai"


def parse(data: bytes | bytearray) -> Json:
    """The JSON object in `data`; empty if it holds anything else."""
    try:
        return as_object(orjson.loads(data))
    except orjson.JSONDecodeError:
        return {}


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_text(value: Any) -> str:
    try:
        return str(value)
    except RecursionError:  # orjson reads deeper than Python prints
        return "..."


def objects_in(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
