"""Runs the suite on the candidate's library, in the candidate's sandbox."""

import functools
import re
from pathlib import Path

import numpy as np

from sla_ray.evaluation import Candidate, Invalid, Result, serve
from sla_ray.evaluators.expat_port.library import checked_library
from sla_ray.evaluators.ports.binaries import FINGERPRINTS, Hashes
from sla_ray.evaluators.ports.preparing import ORACLE_MARK, label
from sla_ray.evaluators.ports.running import Outcome, explain_exit, sealed, summarise

GROUPS = {
    "basic tests": "basic",
    "XML namespaces": "ns",
    "miscellaneous tests": "misc",
    "allocation tests": "alloc",
    "namespace allocation tests": "nsalloc",
    "accounting tests": "acc",
}
WEIGHTS = {"basic": 3, "ns": 2, "misc": 1, "alloc": 2, "nsalloc": 1, "acc": 0}
SUITE_SECONDS = 240
NOT_REACHED = "the suite ran out of time or memory before this test ended"
SUITE, ORIGINAL = Path("suite"), Path("original.so")


def evaluate(fingerprints: Hashes, candidate: Candidate) -> Result:
    library = ORIGINAL.read_bytes() if ORACLE_MARK.exists() else checked_library(candidate, fingerprints)
    failures = {
        (group, test): _failure(passed == "1", int(code), bytes.fromhex(said))
        for group, test, passed, code, said in _run_suite(candidate, library)
    }
    if any(test == "decoy" and failure is None for (_, test), failure in failures.items()):
        raise Invalid("The library passed a test that no parser can pass, so it interferes with the tests.")
    everything = _run_suite(candidate, ORIGINAL.read_bytes(), LIST_TESTS="1")
    outcomes = [Outcome(GROUPS[group], test, failures.get((group, test), NOT_REACHED)) for group, test in everything]
    return summarise(outcomes, WEIGHTS, label("expat port"))


def _run_suite(candidate: Candidate, library: bytes, **env: str) -> list[list[str]]:
    """The fields of each complete line that it printed."""
    with sealed(SUITE.read_bytes()) as suite, sealed(library) as preloaded:
        env |= {"LD_PRELOAD": "/proc/self/fd/4"}
        with candidate.start(["/proc/self/fd/3", "--quiet"], env=env, fds=[suite, preloaded]) as process:
            ran = process.communicate(timeout=SUITE_SECONDS)
    if not ran.ok and not ran.stdout:
        raise Invalid(f"The test suite could not start with this library. It {ran.explain()}")
    return [line.split("\t") for line in ran.stdout.decode().split("\n")[:-1]]


def _failure(passed: bool, code: int, said: bytes) -> str | None:
    if passed:
        return None
    message = " ".join(said.decode(errors="replace").split())
    if missing := re.search(r"undefined symbol: (\w+)", message):
        return f"{missing[1]} is not defined"
    if code == 1 and message:
        return re.sub(r"^(\d+: .*) reported from .*", r"the parser's error was \1", message)
    return f"the test {explain_exit(code)} before its end. {message}".strip()


if __name__ == "__main__":
    serve(functools.partial(evaluate, np.load(FINGERPRINTS)))
