"""The clock runs in this process, from before the log's first byte leaves until the report's last has arrived."""

import contextlib
import functools
import json
import math
import platform
import random
import re
import secrets
import socket
import sys
import time
from pathlib import Path
from typing import Any

from sla_ray.evaluation import Candidate, Failure, Invalid, Process, Result, serve
from sla_ray.sandbox.process import MAX_OUTPUT
from sla_ray.tasks.python_speedup.seed.report import build_report
from sla_ray.tasks.python_speedup.tools.access_log import SMALL_SIZES, TIMED_LINES, generate
from sla_ray.tasks.python_speedup.tools.check_report import difference

IMPORT_SECONDS = 5


def evaluate(candidate: Candidate) -> Result:
    for lines in SMALL_SIZES if candidate.purpose == "score" else ():
        measure(candidate, lines)
    return Result(measure(candidate, TIMED_LINES) * 1000, device=processor())


def measure(candidate: Candidate, lines: int) -> float:
    """The seconds that a correct report on a new log took."""
    log = generate(lines, random.Random(secrets.randbits(128)))
    answer, seconds = ask(candidate, log.encode())
    if problem := difference(build_report(log), parse(answer)):
        raise Invalid(f"On a log of {lines} lines, {problem}")
    return seconds


def ask(candidate: Candidate, log: bytes) -> tuple[bytes, float]:
    runner = Path(__file__).with_name("runner.py").read_text()
    question, far_end = socket.socketpair()
    with far_end:
        process = candidate.start([sys.executable, "-c", runner], fds=[far_end.fileno()])
    with question, process:
        read_line(process, IMPORT_SECONDS, f"report.py must import cleanly within {IMPORT_SECONDS} seconds.")
        started = time.perf_counter()
        with contextlib.suppress(ConnectionError):  # It has ended; reading will say how.
            question.sendall(log)
            question.shutdown(socket.SHUT_WR)
        answer = read_line(process, math.inf, "No report came back.")
        return answer, time.perf_counter() - started


def read_line(process: Process, timeout: float, complaint: str) -> bytes:
    ending, stdout, stderr = process.pump(b"", timeout, math.inf, MAX_OUTPUT, lambda out: out.endswith(b"\n"), {})
    if ending != "stopped":
        failure = Failure.of(process.stop(ending)._replace(stderr=bytes(stderr)))
        raise Failure(f"{complaint} {failure}", failure.status)
    return bytes(stdout)


def parse(answer: bytes) -> Any:
    try:
        return json.loads(answer)
    except (ValueError, RecursionError):
        raise Invalid(f"The answer is not JSON: {answer[:80]!r}") from None


@functools.cache
def processor() -> str:
    named = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{named[1] if named else platform.machine()}, Python {platform.python_version()}"


if __name__ == "__main__":
    serve(evaluate)
