"""EVOLVE-BLOCK markers: what lies outside them is fixed."""

import itertools
import re

from sla_ray.evaluation import Failure

MARKER = re.compile(r"\W*EVOLVE-BLOCK-(START|END)\b")


def check_blocks(seed: str, program: str) -> None:
    """Blank lines, line endings and trailing spaces are free to change."""
    if not any(map(MARKER.match, seed.splitlines())):
        return
    for expected, found in itertools.zip_longest(_fixed_lines(seed), _fixed_lines(program), fillvalue="end of file"):
        if expected != found:
            raise Failure(
                f"Only lines between the EVOLVE-BLOCK markers may change. Expected `{expected}`, found `{found}`.",
                "rejected",
            )


def _fixed_lines(text: str) -> list[str]:
    lines, is_inside = [], False
    for line in filter(None, map(str.rstrip, text.splitlines())):
        was_inside = is_inside
        if marker := MARKER.match(line):
            is_inside = marker[1] == "START"
        if not (was_inside and is_inside):
            lines.append(line)
    return lines
