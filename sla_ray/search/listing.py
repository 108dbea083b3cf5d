"""Shows a candidate in a prompt: whole if it is small, else as a bounded outline."""

import re
from typing import NamedTuple

from sla_ray.judging.task import Task
from sla_ray.state.files import Changes

MAX_CHARACTERS, MAX_FILES, MAX_LINE = 32_000, 40, 120
DEFINITION = re.compile(
    rb"^(?:[ \t]{0,8}(?:(?:pub|export|async|static|public|private)\s+)*"
    rb"(?:def|class|fn|func|function|struct|enum|impl|trait|interface|__global__)\b"  # By keyword.
    rb"|[A-Za-z_][^\n;(]*\([^\n;]*$"  # C-like functions.
    rb"|[A-Za-z_]\w*(?::$| ::| = ))"  # Assembly labels, Haskell types, constants.
    rb"[^\n]*",
    re.MULTILINE,
)


class Shown(NamedTuple):
    path: str
    lines: int
    text: str
    is_outline: bool


class Listing(NamedTuple):
    files: list[Shown]
    omitted: int


def list_candidate(task: Task, changes: Changes) -> Listing:
    files = task.editable_files(changes)
    shown, room = {}, MAX_CHARACTERS
    # The small go first, so that each large file gets an equal share of what they leave.
    by_size = sorted(files[:MAX_FILES], key=lambda item: len(item[1].data))
    for done, (path, file) in enumerate(by_size):
        shown[path] = _show(path, file.data, room // (len(by_size) - done))
        room -= len(shown[path].text)
    return Listing([shown[path] for path, _ in files[:MAX_FILES]], max(0, len(files) - MAX_FILES))


def _show(path: str, data: bytes, room: int) -> Shown:
    lines = len(data.splitlines())
    if b"\0" in data[:8000]:
        return Shown(path, 0, f"({len(data):,} bytes of binary data)", is_outline=False)
    if len(data) <= room:
        return Shown(path, lines, data.decode(errors="replace"), is_outline=False)
    outline = [line[:MAX_LINE].rstrip() for line in DEFINITION.findall(data) or data.splitlines()]
    step = sum(len(line) + 1 for line in outline) // room + 1
    return Shown(path, lines, b"\n".join(outline[::step])[:room].decode(errors="replace"), is_outline=True)
