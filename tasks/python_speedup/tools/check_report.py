"""Compares report.py with the original on fresh logs, and times both: python -m check_report"""

import json
import random
import runpy
import sys
import time
from pathlib import Path
from typing import Any


def difference(expected: Any, found: Any, place: str = "report") -> str | None:
    """Where two reports first differ."""
    if isinstance(expected, dict) and isinstance(found, dict):
        if odd := sorted(expected.keys() ^ found.keys()):
            return f"{place} {'lacks' if odd[0] in expected else 'should not have'} the key {odd[0]!r:.80}."
        return next(
            filter(None, (difference(expected[key], found[key], f"{place}[{key!r}]") for key in expected)), None
        )
    return None if expected == found else f"{place} is {found!r:.500}, but should be {expected!r:.500}."


def timed_report(file: Path, log: str) -> tuple[Any, float]:
    build_report = runpy.run_path(str(file))["build_report"]
    started = time.perf_counter()
    report = json.dumps(build_report(log))
    return json.loads(report), (time.perf_counter() - started) * 1000


def main() -> None:
    import access_log

    for lines in (*access_log.SMALL_SIZES, access_log.TIMED_LINES):
        log = access_log.generate(lines, random.Random())
        expected, before = timed_report(Path(__file__).with_name("original.py"), log)
        found, after = timed_report(Path("report.py"), log)
        if problem := difference(expected, found):
            sys.exit(f"On {lines} lines, {problem}")
    print(f"Correct. {after:.1f} ms, against the original's {before:.1f} ms.")


if __name__ == "__main__":
    main()
