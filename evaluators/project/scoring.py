"""Tests, then the benchmark. Each runs in the candidate's own sandbox, on files that were restored just before."""

import hashlib
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from sla_ray.evaluation import Candidate, Completed, Failure, Invalid, Result

HELD_OUT = Path("held_out")
PYTHON_SUFFIXES = (".py", ".pyc", ".so", ".pth")


@dataclass(frozen=True, kw_only=True)
class Project:
    """The keys of `project.yaml`; `docs/your-repository.md` explains each."""

    test: str
    benchmark: str
    metric: str = "time"
    patterns: dict[str, str] = field(default_factory=dict)
    test_prints: tuple[str, ...] = ()
    benchmark_digest: str | None = None
    held_out_test: str | None = None
    import_roots: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def evaluate(self, candidate: Candidate) -> Result:
        tests = ""
        if candidate.purpose != "confirm":
            self._refuse_new_modules(candidate.folder)
            tests = self._test(candidate)
            candidate.restore()
            if self.held_out_test:
                _run(candidate, self.held_out_test, "The held-out tests", held_out=True)
                candidate.restore()
        ran = _run(candidate, self.benchmark, "The benchmark", held_out=HELD_OUT.exists())
        digest = hashlib.sha256(ran.stdout).hexdigest()[:16]
        if self.benchmark_digest not in (None, digest):
            raise Invalid("The benchmark's output is not the same as with the original code.")
        numbers = {"time": ran.seconds, "memory": ran.peak_memory / 2**20} | self._read_numbers(ran)
        feedback = f"The tests pass. {', '.join(f'{name} {value:.6g}' for name, value in numbers.items())}"
        evidence = {"tests": summary_of(tests), "digest": digest if ran.stdout else None}
        return Result(numbers[self.metric], f"{feedback} (time in seconds, memory in MiB)", numbers | evidence)

    def _refuse_new_modules(self, folder: Path) -> None:
        """A new top-level module could stand in for the test runner, or for anything that it imports."""
        for root, known in self.import_roots.items():
            for path in (path for path in (folder / root).glob("*") if path.name not in known):
                if any(file.suffix in PYTHON_SUFFIXES for file in (path, *path.rglob("*"))):
                    where = path.relative_to(folder)
                    raise Failure(f"{where} is a new top-level module. Add modules inside a package.", "rejected")

    def _test(self, candidate: Candidate) -> str:
        output = _text(_run(candidate, self.test, "The tests"))
        for expected in self.test_prints:
            if not re.search(rf"(?<!\d){re.escape(expected)}(?!\d)", output):
                raise Invalid(f"The tests did not all run: they no longer print '{expected}'.\n{output[-1500:]}")
        return output

    def _read_numbers(self, ran: Completed) -> dict[str, float]:
        numbers, output = {}, _text(ran)
        for name, pattern in self.patterns.items():
            try:
                numbers[name] = float(re.findall(pattern, output, re.IGNORECASE)[-1].replace(",", ""))
            except (IndexError, ValueError):
                tail = "" if HELD_OUT.exists() else f" It ended:\n{output[-500:]}"
                raise Invalid(f"The benchmark printed no number for '{name}', by the pattern {pattern}{tail}") from None
        return numbers


def summary_of(test_output: str) -> list[str]:
    """How the usual test runners say how many tests passed."""
    counts = (
        r"\b\d+ (?:passed|passing)\b|\bRan \d+ tests?\b|^(?:#|\u2139) pass +\d+$|\bPASSED: \d+|\b\d+ Tests 0 Failures\b"
    )
    return list(dict.fromkeys(re.findall(counts, test_output, re.MULTILINE)))[-20:]


def _run(candidate: Candidate, command: str, what: str, held_out: bool = False) -> Completed:
    """What a command prints while it can see held-out files is never passed on."""
    if held_out:
        shutil.copytree(HELD_OUT, candidate.folder, dirs_exist_ok=True)
    with candidate.start(command, writable=True, gpu=True) as process:
        ran = process.communicate()
    if not ran.ok:
        told = "." if held_out else f" ({ran._replace(stdout=b'', stderr=b'').explain()}):\n{_text(ran)[-2500:]}"
        raise Failure(f"{what} failed{told}", "invalid" if ran.ending == "exited" else ran.ending)
    return ran


def _text(ran: Completed) -> str:
    return re.sub(r"\x1b\[[0-9;]*m", "", (ran.stdout + b"\n" + ran.stderr).decode(errors="replace"))
