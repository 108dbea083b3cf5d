"""Knobs: literals in a candidate's code that a trailing comment opens to the tuner.

STEP = 0.05        # knob: 0.001..1 log
const int N = 8;   // knob: 4, 8, 16
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from sla_ray.state.files import File

QUOTED = r"""(?:"[^"\n]*"|'[^'\n]*')"""
DECLARATION = re.compile(r"(?:#|//|--|;|/\*)[ \t]*knob:(?P<spec>.*)", re.IGNORECASE)
LITERAL = re.compile(rf"(?P<value>{QUOTED}|(?<![\w.])[-+]?[\w.]+(?:(?<=\d[eE])[-+]\d+)?)[\s,;)\]}}]*$")
NAME = re.compile(r"\b(\w++)[\"']?(?:\s*+(?::[^=]*+=|[=:])\s*+|\s++)$")
RANGE = re.compile(r"(?P<low>\S{1,40}?)\s*\.\.\s*(?P<high>\S{1,40})(?P<log>\s+log)?", re.IGNORECASE)
CHOICE = re.compile(rf"{QUOTED}|[^,\s]+")
MAX_LINE, MAX_DECLARATIONS = 400, 1000
LARGEST = {int: 2**53, float: 1e100}  # The tuner draws through floats, and squares them.


class Range(NamedTuple):
    low: float  # Both are ints for a knob that takes whole numbers.
    high: float
    log: bool


class Knob(NamedTuple):
    name: str  # Unique in the candidate.
    path: str
    line: int
    span: tuple[int, int]
    value: str
    space: Range | tuple[str, ...]


def may_hold_knobs(file: File) -> bool:
    return b"knob:" in file.data.lower()


def find_knobs(files: Iterable[tuple[str, File]]) -> tuple[list[Knob], list[str]]:
    """The knobs, and a complaint for each declaration that makes no sense."""
    knobs: dict[str, Knob] = {}
    complaints = []
    for count, (path, number, declaration) in enumerate(_declarations(files)):
        if count == MAX_DECLARATIONS:
            complaints.append(f"{path}, line {number + 1}: only the first {MAX_DECLARATIONS:,} knobs are read.")
            break
        if not (literal := LITERAL.search(declaration.string, 0, declaration.start())):
            continue
        named = NAME.search(declaration.string, 0, literal.start())
        name = named[1] if named and named[1] not in knobs else f"{path}:{number + 1}"
        try:
            space = _space(declaration["spec"].strip().removesuffix("*/").rstrip())
            knobs[name] = Knob(name, path, number, literal.span("value"), literal["value"], space)
        except ValueError:
            complaints.append(f"{path}, line {number + 1}: write `knob: LOW..HIGH`, `LOW..HIGH log` or `A, B, C`.")
    return list(knobs.values()), complaints


def set_knobs(files: Mapping[str, File], knobs: Iterable[Knob], values: Mapping[str, str]) -> dict[str, File]:
    """The files that hold the knobs, with these values and otherwise byte for byte the same."""
    edited: dict[str, list[str]] = {}
    for knob in knobs:
        lines = edited[knob.path] = edited.get(knob.path) or _lines(files[knob.path])
        lines[knob.line] = lines[knob.line][: knob.span[0]] + values[knob.name] + lines[knob.line][knob.span[1] :]
    return {path: files[path]._replace(data="\n".join(lines).encode("latin-1")) for path, lines in edited.items()}


def shape_of(files: Mapping[str, File], knobs: list[Knob]) -> str:
    """The same for candidates that differ only in the values of their knobs."""
    blanked = {**files, **set_knobs(files, knobs, {knob.name: "" for knob in knobs})}
    return hashlib.sha256(b"\0".join(file.data for _, file in sorted(blanked.items()))).hexdigest()[:12]


def _declarations(files: Iterable[tuple[str, File]]) -> Iterator[tuple[str, int, re.Match[str]]]:
    for path, file in sorted(files):
        for number, line in enumerate(_lines(file) if may_hold_knobs(file) else ()):
            if len(line) <= MAX_LINE and (declaration := DECLARATION.search(line)):
                yield path, number, declaration


def _lines(file: File) -> list[str]:
    return file.data.decode("latin-1").split("\n")  # Latin-1 carries any bytes through unchanged.


def _space(spec: str) -> Range | tuple[str, ...]:
    if "," in spec:
        return tuple(dict.fromkeys(CHOICE.findall(spec))) or _space("")
    if not (match := RANGE.fullmatch(spec)):
        raise ValueError(spec)
    number = int if all(end.lstrip("+-").isdigit() for end in match.group("low", "high")) else float
    low, high = number(match["low"]), number(match["high"])
    if not -LARGEST[number] <= low < high <= LARGEST[number] or (match["log"] and low <= 0):
        raise ValueError(spec)
    return Range(low, high, bool(match["log"]))
