"""Score one candidate after another on one device."""

import contextlib
import ctypes
import hashlib
import importlib.util
import os
import platform
import re
import statistics
import tempfile
from pathlib import Path

import torch

from sla_ray.evaluation import Candidate, Failure, Invalid, Result
from sla_ray.tasks.sol_execbench.tools.sol_runner.solution import (
    Solution,
    SolutionError,
    Source,
    python_solution,
    read_solution,
)

from .cases import load_cases
from .measure import EFFORTS, Effort, Meter, Timing
from .runners import CPU_ENVIRONMENT, Sandboxes
from .scoring import Calibration, Row, choose_anchors, local_anchor, row_metrics, sol_row, speed_up_row, tabulate
from .settings import Plan
from .telemetry import Monitor, summarize

RUNTIME_COMPILATION = r"cpp_extension"
OTHER_STREAMS = r"\b(External)?Stream\(|StreamCreate|getStreamFromPool"
MALLOC_OPTIONS = {-1: "MALLOC_TRIM_THRESHOLD_", -3: "MALLOC_MMAP_THRESHOLD_"}


class Evaluator:
    def __init__(self, plan: Plan, cache: Path, scratch: Path) -> None:
        self._plan, self._cache = plan, cache
        self._hardware, uuid = _open_gpu() if plan.device == "cuda" else _open_cpu()
        self._cases = load_cases(plan.problem, plan.device, scratch)
        monitor = Monitor(uuid)
        self._sm_mhz = monitor.read().sm_mhz  # Just after running the reference, so not an idle clock.
        self._meter = Meter(self._cases, monitor, plan.options.exact_integers)
        self._sandboxes = Sandboxes(plan.device)

    def __call__(self, candidate: Candidate) -> Result:
        try:
            solution = read_solution(candidate.folder)
        except SolutionError as error:
            raise Invalid(str(error)) from None
        if self._plan.device == "cpu" and self._plan.options.anchors == "auto":
            return self._speed_up(candidate, solution)
        return self._sol_score(candidate, solution)

    def _speed_up(self, candidate: Candidate, solution: Solution) -> Result:
        timings = self._measure(candidate, solution, "wall", EFFORTS[candidate.purpose])
        rows = [speed_up_row(case, timing) for case, timing in zip(self._cases, timings, strict=True)]
        score = statistics.geometric_mean(row.score for row in rows)
        return self._result(score, "speed-up over the reference", "wall", rows, timings)

    def _sol_score(self, candidate: Candidate, solution: Solution) -> Result:
        calibration = self._calibration(candidate)
        published = self._plan.published if self._plan.options.anchors == "auto" else None
        anchors, origin = choose_anchors(calibration, published, self._hardware, self._sm_mhz)
        timings = self._measure(candidate, solution, calibration.timer, EFFORTS[candidate.purpose])
        labels = (case.workload.label for case in self._cases)
        rows = [sol_row(*parts) for parts in zip(labels, timings, anchors, strict=True)]
        score = statistics.fmean(row.score for row in rows)
        return self._result(score, f"SOL score, {calibration.timer} timer, {origin}", calibration.timer, rows, timings)

    def _measure(self, candidate: Candidate, solution: Solution, timer: str, effort: Effort) -> list[Timing]:
        screen(solution, timer)
        arena = self._meter.arena
        with (
            self._sandboxes.lend(candidate, _digest(solution.model_dump_json())) as sandbox,
            sandbox.fork(arena, self._plan.options.time_limit) as runner,
        ):
            description = solution.model_dump()
            runner.request("load", solution=description, arena_size=arena.size, device=arena.device, timer=timer)
            return [self._meter.measure(runner, case, effort) for case in self._cases]

    def _calibration(self, candidate: Candidate) -> Calibration:
        """The first evaluator to finish sets the anchors for all that share the cache, and for every restart."""
        setting = f"{self._hardware} {torch.__version__} {self._timers()} {self._plan.problem.model_dump_json()}"
        path = self._cache / f"anchors-{_digest(setting)}.json"
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", dir=self._cache) as draft:
                print(self._calibrate(candidate).model_dump_json(), file=draft, flush=True)
                with contextlib.suppress(FileExistsError):
                    path.hardlink_to(draft.name)
        return Calibration.model_validate_json(path.read_bytes())

    def _calibrate(self, candidate: Candidate) -> Calibration:
        """Time the reference as if it were a candidate, in a sandbox where no candidate code runs."""
        reference = python_solution([Source(path="solution.py", content=self._plan.problem.definition.reference)])
        faults = []
        for timer in self._timers():
            try:
                timings = self._measure(candidate, reference, timer, EFFORTS["score"])
            except Failure as failure:
                faults.append(f"With the {timer} timer: {failure}")
                continue
            anchors = [local_anchor(case, timing) for case, timing in zip(self._cases, timings, strict=True)]
            return Calibration(timer=timer, anchors=anchors, disturbances=_disturbances(timings))
        raise RuntimeError("\n".join(["The reference could not be timed.", *faults]))

    def _timers(self) -> list[str]:
        """The timers to try, best first."""
        if self._plan.device == "cpu":
            return ["wall"]
        if self._plan.options.timer != "auto":
            return [self._plan.options.timer]
        return ["cupti", "events"] if importlib.util.find_spec("cupti") else ["events"]

    def _result(self, score: float, method: str, timer: str, rows: list[Row], timings: list[Timing]) -> Result:
        origin = "built-in" if self._plan.options.dataset is None else "dataset"
        label = f"{self._hardware}, {method}, {len(rows)} {origin} workload{'s' * (len(rows) > 1)}"
        disturbances = _disturbances(timings)
        warning = [f"Still disturbed after measuring again: {', '.join(disturbances)}."] if disturbances else []
        metrics = {"device": self._hardware, "timer": timer, **row_metrics(rows)}
        if self._plan.device == "cuda":
            metrics |= summarize([reading for timing in timings for reading in timing.readings])
            metrics |= {"remeasured": sum(timing.attempts - 1 for timing in timings), "disturbances": disturbances}
        return Result(score, "\n".join([f"{label}: {score:.4f}", *warning, tabulate(rows)]), metrics, label)


def screen(solution: Solution, timer: str) -> None:
    """Refuse, before it takes the device, what upstream would block or this timer could not see."""
    if not solution.is_compiled and solution.mentions(RUNTIME_COMPILATION):
        raise Invalid("torch.utils.cpp_extension is not allowed. Put C++ in .cu or .cpp files, which are built first.")
    if timer == "events" and solution.mentions(OTHER_STREAMS):
        raise Failure("Use only the current stream: CUDA events cannot time work on another.", "rejected")


def _open_gpu() -> tuple[str, str | None]:
    """The name and the UUID of the one GPU that this process sees."""
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch sees no GPU here. Check the driver with nvidia-smi, or set task.device=cpu.")
    properties = torch.cuda.get_device_properties(0)
    return properties.name, f"GPU-{properties.uuid}"


def _open_cpu() -> tuple[str, str | None]:
    """Give the reference the conditions that the candidate has."""
    os.environ.update(CPU_ENVIRONMENT)
    torch.set_num_threads(1)
    for option, variable in MALLOC_OPTIONS.items():
        ctypes.CDLL(None).mallopt(option, int(CPU_ENVIRONMENT[variable]))
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"CPU {model[1] if model else platform.machine()}", None


def _disturbances(timings: list[Timing]) -> list[str]:
    return sorted({reason for timing in timings for reason in timing.disturbances})


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
