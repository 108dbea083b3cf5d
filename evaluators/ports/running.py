"""Runs native code in the candidate's sandbox, and turns test results into a score."""

import contextlib
import fcntl
import os
import random
import signal
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sla_ray.evaluation import Result

FAILURES_SHOWN, MAX_FAILURE = 8, 400


class Outcome(NamedTuple):
    group: str
    test: str
    failure: str | None


@contextlib.contextmanager
def sealed(binary: bytes) -> Iterator[int]:
    """A descriptor of a file that nobody can change, so that what runs is what was inspected."""
    with os.fdopen(os.memfd_create("binary", os.MFD_ALLOW_SEALING), "wb") as file:
        file.write(binary)
        file.flush()
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SHRINK)
        yield file.fileno()


def explain_exit(code: int) -> str:
    if code == -signal.SIGSYS:
        return "made a forbidden system call"
    return f"exited with code {code}" if code >= 0 else f"was killed: {signal.strsignal(-code)}"


def summarise(outcomes: Sequence[Outcome], weights: Mapping[str, float], label: str) -> Result:
    """The score is the weighted mean of the groups' pass rates, in percent."""
    passes = {group: [outcome.failure is None for outcome in outcomes if outcome.group == group] for group in weights}
    rates = {group: sum(passed) / len(passed) for group, passed in passes.items()}
    lines = ["Passed: " + ", ".join(f"{group} {sum(passed)}/{len(passed)}" for group, passed in passes.items())]
    lines += [f"- {group}/{test}: {failure:.{MAX_FAILURE}}" for group, test, failure in _some_failures(outcomes)]
    score = 100 * sum(weights[group] * rate for group, rate in rates.items()) / sum(weights.values())
    return Result(score, "\n".join(lines), {group: round(rate, 4) for group, rate in rates.items()}, label)


def _some_failures(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """With different messages, and drawn afresh each time, so that one stubborn test does not hide the others."""
    shuffled = random.sample(outcomes, len(outcomes))
    distinct = {outcome.failure: outcome for outcome in shuffled if outcome.failure is not None}
    return sorted(list(distinct.values())[:FAILURES_SHOWN], key=outcomes.index)
