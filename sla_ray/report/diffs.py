"""A patch, cut to size and sorted into the kinds of line that a page colours."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from sla_ray.state.records import clip

MAX_LINE_LENGTH = 400
MARKUP_A_LINE = 60  # Characters. Counting them keeps a patch of many short lines small too.
HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+(\d+)")
KINDS = {"+": "added", "-": "removed", " ": "same"}


class Line(NamedTuple):
    kind: str  # file, hunk, note, added, removed or same
    number: int | None  # In the new file.
    text: str


@dataclass
class Diff:
    lines: list[Line] = field(default_factory=list)
    added: int = 0
    removed: int = 0
    left_out: int = 0


def read_patch(patch: str, room: int) -> Diff:
    """Lines are kept until they fill `room` characters. The counts cover the whole patch."""
    diff = Diff()
    for line in _lines(patch):
        diff.added += line.kind == "added"
        diff.removed += line.kind == "removed"
        room -= len(line.text) + MARKUP_A_LINE
        if room >= 0:
            diff.lines.append(line)
        else:
            diff.left_out += 1
    return diff


def _lines(patch: str) -> list[Line]:
    lines, number = [], None
    for text in (clip(text.removesuffix("\r"), MAX_LINE_LENGTH) for text in patch.split("\n")):
        if text.startswith("diff --git "):
            paths, number = text.removeprefix("diff --git "), None
            lines.append(Line("file", None, paths[len(paths) // 2 + 1 :].replace("b/", "", 1)))
        elif hunk := HUNK.match(text):
            number = int(hunk[1])
            lines.append(Line("hunk", None, text))
        elif number is not None and (kind := KINDS.get(text[:1])):
            lines.append(Line(kind, None if kind == "removed" else number, text))
            number += kind != "removed"
        elif text.startswith(("Binary files ", "new file", "deleted file", "new mode")):
            lines.append(Line("note", None, text))
    return lines
