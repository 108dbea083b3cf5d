"""The conversation that a stateful strategy carries from one call to the next. Sandboxed code can write there too."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pydantic

from sla_ray.agents.api.conversation import Step, Turn, latest
from sla_ray.sandbox.warden.removal import remove
from sla_ray.state.files import FolderError, walk

FILE = "conversation.json"
MAX_BYTES = 16 << 20


def recall(folder: Path, messages: int | None) -> tuple[Turn, ...]:
    """The last `messages` of it, in whole turns. Anything but a well-formed conversation counts as none."""
    with contextlib.suppress(OSError, FolderError, pydantic.ValidationError):
        for entry in walk(folder, enter=lambda entry: False):
            if entry.name == FILE:
                turns = _format().validate_json(entry.read(MAX_BYTES).data, extra="forbid")
                return latest(list(_sendable(turns)), math.inf if messages is None else messages, "messages")
    return ()


def remember(folder: Path, turns: Sequence[Turn]) -> None:
    with contextlib.suppress(OSError):  # A Worker that locks its own memory only forgets.
        try:
            (folder / FILE).unlink(missing_ok=True)
        except IsADirectoryError:
            remove(str(folder / FILE))
        with (folder / FILE).open("xb") as file:
            file.write(_format().dump_json(list(_sendable(turns))))


def _sendable(turns: Sequence[Turn]) -> Iterator[Turn]:
    """Without reasoning or empty turns, and with ids of our own: what a provider refuses would fail all later calls."""
    ids = (f"call{number:05}" for number in itertools.count())
    for turn in turns:
        if isinstance(turn, Step) and turn.calls:
            yield Step(turn.text, tuple(replace(call, id=next(ids)) for call in turn.calls))
        elif turn.text.strip():
            yield type(turn)(turn.text)


def _format() -> pydantic.TypeAdapter[list[Turn]]:
    return pydantic.TypeAdapter(list[Turn])
