"""Reads a reply as it passes, for its token counts, its end and any error in it. No input makes it raise."""

from dataclasses import replace
from typing import Any

from sla_ray.gateway.prices import Tokens
from sla_ray.gateway.wire import BYTES_A_TOKEN, Api, Json, as_object, objects_in, parse

LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete", "response.failed", "error")
NOT_OUTPUT = frozenset(
    {"type", "id", "role", "status", "signature", "encrypted_content", "finish_reason", "stop_reason"}
)
MAX_USAGE_FIELDS = 100


class EventBuffer:
    """Regroups a server-sent event stream so that no event is split, whatever its chunks and line ends."""

    def __init__(self) -> None:
        self.unfinished = bytearray()
        self._after_cr = False

    def feed(self, chunk: bytes) -> bytes:
        """The events that `chunk` completes, with LF line ends."""
        if chunk:
            split_crlf = self._after_cr and chunk.startswith(b"\n")
            self._after_cr = chunk.endswith(b"\r")
            chunk = chunk[split_crlf:].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        searched = max(0, len(self.unfinished) - 1)
        self.unfinished += chunk
        blank_line = self.unfinished.rfind(b"\n\n", searched)
        if blank_line < 0:
            return b""
        events = bytes(self.unfinished[: blank_line + 2])
        del self.unfinished[: blank_line + 2]
        return events


class Meter:
    """The account of one reply."""

    def __init__(self, api: Api, input_estimate: int) -> None:
        self.ended = False  # the final event has been read
        self.error: Json | None = None
        self._api = api
        self._input_estimate = input_estimate
        self._usage: Json = {}
        self._usage_is_final = False
        self._output_bytes = 0
        self._has_finish_reason = False

    def read_events(self, events: bytes) -> None:
        for event in events.split(b"\n\n"):
            data = b"\n".join(line[5:] for line in event.split(b"\n") if line.startswith(b"data:"))
            if data and not self.ended:
                self._read_event(data)

    def read_end_of_stream(self) -> None:
        """Some Chat Completions servers close a finished stream without [DONE]."""
        self.ended |= self._has_finish_reason

    def read_whole(self, reply: Json) -> None:
        self._output_bytes = _text_size([reply.get(name) for name in ("content", "output", "choices")])
        self._note_usage(reply, final=True)
        self._note_error(reply)
        self.ended = True

    def tokens(self) -> Tokens | None:
        """The provider's counts, completed by estimates. None if it reported an error before doing any work."""
        reported = _anthropic_tokens(self._usage) if self._api is Api.MESSAGES else _openai_tokens(self._usage)
        knows_input = reported.input + reported.cached > 0
        if self.error is not None and not (knows_input or reported.output or self._output_bytes):
            return None
        if knows_input and self._usage_is_final and (reported.output or not self._output_bytes):
            return reported
        output = max(1, reported.output, self._output_bytes // BYTES_A_TOKEN)
        return replace(reported if knows_input else Tokens(self._input_estimate), output=output, estimated=True)

    def _read_event(self, data: bytes) -> None:
        event = parse(data)
        self.ended = event.get("type") in LAST_EVENTS or data.strip() == b"[DONE]"
        choices = objects_in(event.get("choices"))
        self._output_bytes += _text_size([part.get("delta") for part in (event, *choices)])
        match self._api:
            case Api.MESSAGES:
                self._note_usage(as_object(event.get("message")), final=False)
                self._note_usage(event, final=True)
            case Api.RESPONSES:
                self._note_usage(as_object(event.get("response")), final=self.ended)
                self._note_error(as_object(event.get("response")))
            case Api.CHAT:  # some servers put running counts in every chunk
                self._note_usage(event, final=all(choice.get("finish_reason") for choice in choices))
                self._has_finish_reason |= any(choice.get("finish_reason") for choice in choices)
        self._note_error(event)

    def _note_usage(self, holder: Json, final: bool) -> None:
        """Counts are cumulative, and a later report may leave out or zero what an earlier one gave."""
        if (usage := as_object(holder.get("usage"))) and len(self._usage) < MAX_USAGE_FIELDS:
            self._usage |= {name: value for name, value in usage.items() if value}
            self._usage_is_final = final

    def _note_error(self, holder: Json) -> None:
        if holder.get("error") or holder.get("type") == "error":
            self.error, self.ended = holder, True


def _anthropic_tokens(usage: Json) -> Tokens:
    written = _count(usage, "cache_creation_input_tokens")
    return Tokens(
        input=_count(usage, "input_tokens") + written,
        cached=_count(usage, "cache_read_input_tokens"),
        output=_count(usage, "output_tokens"),
        written=written,
        written_for_an_hour=min(written, _count(as_object(usage.get("cache_creation")), "ephemeral_1h_input_tokens")),
    )


def _openai_tokens(usage: Json) -> Tokens:
    prompt = _count(usage, "input_tokens") or _count(usage, "prompt_tokens")
    output = _count(usage, "output_tokens") or _count(usage, "completion_tokens")
    if prompt:  # some compatible servers count reasoning only in the total
        output = max(output, _count(usage, "total_tokens") - prompt)
    details = as_object(usage.get("input_tokens_details") or usage.get("prompt_tokens_details"))
    cached = min(prompt, _count(details, "cached_tokens"))
    written = min(prompt - cached, _count(details, "cache_write_tokens"))
    return Tokens(prompt - cached, cached, output, written)


def _count(usage: Json, name: str) -> int:
    """A believable count, or 0."""
    value = usage.get(name, 0)
    return int(value) if type(value) in (int, float) and 0 <= value < 2**31 else 0


def _text_size(pending: list[Any]) -> int:
    """The length of the generated text in some JSON values. A piece of text is at least a token."""
    size = 0
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += [child for name, child in value.items() if name not in NOT_OUTPUT]
        elif isinstance(value, list):
            pending += value
        elif isinstance(value, str) and value:
            size += max(BYTES_A_TOKEN, len(value.encode()))
    return size
