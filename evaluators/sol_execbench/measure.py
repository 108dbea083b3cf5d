"""Call a candidate on one workload: every call gets new inputs, is timed from outside, and is checked.

The evaluator's clock starts before the inputs exist in shared memory, and stops once it holds its own copy of the
outputs. No work on a call is possible before that interval, and none counts after it.
"""

import contextlib
import ctypes
import math
import os
import secrets
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from sla_ray.evaluation import Failure, Invalid
from sla_ray.tasks.sol_execbench.tools.sol_runner.arena import Arena, bits, synchronize

from .cases import ALIGNMENT, Case
from .compare import identical, mismatch
from .runners import Runner
from .telemetry import Monitor, Reading, disturbances

SHIFTS = 64  # Tensors move by a random multiple of the alignment from call to call.
WARM_UP_CALLS = 2
MOST_TIMED_CALLS = 50
ATTEMPTS = 3

Copies = list[tuple[torch.Tensor, torch.Tensor]]  # (target, source)


class Effort(NamedTuple):
    """Timing goes on until both are spent, or until the most timed calls are made."""

    least_calls: int
    seconds: float


EFFORTS = {"score": Effort(least_calls=8, seconds=0.25), "confirm": Effort(least_calls=5, seconds=0.12)}


class Timing(NamedTuple):
    """Seconds for each timed call of one workload."""

    reported: list[float]  # By the timer in the candidate's process.
    outside: list[float]  # By the evaluator's clock, with the hand-over both ways.
    reference: list[float]  # The processor time of the reference on the same inputs.
    readings: list[Reading]
    disturbances: list[str]
    attempts: int


class Meter:
    def __init__(self, cases: list[Case], monitor: Monitor, exact_integers: bool) -> None:
        self.device = cases[0].device
        self.arena = Arena.create(max(case.size for case in cases) + SHIFTS * ALIGNMENT, self.device)
        self._monitor, self._exact_integers = monitor, exact_integers
        self._previous: dict[str, torch.Tensor] = {}

    def measure(self, runner: Runner, case: Case, effort: Effort) -> Timing:
        """A disturbed timing is taken again. The last attempt stands, with its disturbances."""
        self._previous = {}
        torch.cuda.empty_cache()  # Leaves the candidate room.
        try:
            with _on_one_core(self.device) as core:
                for attempt in range(1, ATTEMPTS + 1):
                    timing = self._attempt(runner, case, effort, core, attempt)
                    if not timing.disturbances:
                        break
            return timing
        except Failure as failure:
            raise Failure(f"On workload {case.workload.label}: {failure}", failure.status) from None
        except torch.OutOfMemoryError:
            raise Failure("The candidate left too little GPU memory to check it.", "out_of_memory") from None

    def _attempt(self, runner: Runner, case: Case, effort: Effort, core: int | None, attempt: int) -> Timing:
        for _ in range(WARM_UP_CALLS):
            self._checked_call(runner, case, core)
        runner.request("end_warm_up")
        before, deadline = self._monitor.read(), time.monotonic() + effort.seconds
        calls: list[tuple[float, float]] = []
        while len(calls) < effort.least_calls or (len(calls) < MOST_TIMED_CALLS and time.monotonic() < deadline):
            calls.append(self._checked_call(runner, case, core))
        after = self._monitor.read()
        outside, reference = map(list, zip(*calls, strict=True))
        reported = _checked_times(runner.request("times"), len(calls))
        return Timing(reported, outside, reference, [before, after], disturbances(before, after), attempt)

    def _checked_call(self, runner: Runner, case: Case, core: int | None) -> tuple[float, float]:
        inputs, shift = case.draw(), secrets.randbelow(SHIFTS) * ALIGNMENT
        arguments = [case.input_slots.get(name, value) for name, value in inputs.items()]
        runner.request("stage", inputs=arguments, outputs=case.output_slots, shift=shift, core=core)
        shared = {name: self.arena.view(slot, shift) for name, slot in case.input_slots.items()}
        results = {name: self.arena.view(slot, shift) for name, slot in case.output_slots.items()}
        outputs = {name: torch.empty_like(result) for name, result in results.items()}
        outside = self._timed_call(runner, _copies(shared, inputs), _copies(outputs, results))
        for name in case.read_only:
            if not identical(shared[name], inputs[name]):
                raise Failure(f"run() changed its input {name}.", "rejected")
        started = time.thread_time()  # Processor time, so that a candidate gains nothing by crowding the reference out.
        expected = case.expect(inputs)
        reference = time.thread_time() - started
        self._check(case, outputs, expected)
        return outside, reference

    def _timed_call(self, runner: Runner, copies_in: Copies, copies_out: Copies) -> float:
        synchronize(self.device)
        started = time.perf_counter()
        self._copy(copies_in)
        runner.request("call")
        self._copy(copies_out)
        return time.perf_counter() - started

    def _copy(self, copies: Copies) -> None:
        for target, source in copies:
            target.copy_(source)
        synchronize(self.device)

    def _check(self, case: Case, outputs: dict[str, torch.Tensor], expected: dict[str, torch.Tensor]) -> None:
        previous, self._previous = self._previous, outputs
        for name, output in outputs.items():
            if fault := mismatch(output, expected[name], case.workload.tolerance, self._exact_integers):
                if previous and identical(output, previous[name]):
                    raise Failure(f"{name} repeats the previous call's values, but the inputs are new.", "rejected")
                raise Invalid(f"{name} {fault}.")


def _copies(targets: dict[str, torch.Tensor], sources: dict[str, Any]) -> Copies:
    return [(bits(target), bits(sources[name])) for name, target in targets.items()]


def _checked_times(times: Any, calls: int) -> list[float]:
    is_list = isinstance(times, list) and len(times) == calls
    if not (is_list and all(isinstance(each, float) and 0 <= each < math.inf for each in times)):
        raise Failure("The candidate's process reported times that are not one number for each call.", "rejected")
    if 0 in times:
        raise Invalid("A call launched nothing on the GPU.")
    return times


@contextlib.contextmanager
def _on_one_core(device: str) -> Iterator[int | None]:
    """On the CPU, the candidate and the reference take turns on this core, so both meet the same conditions."""
    allowed = os.sched_getaffinity(0)
    core = ctypes.CDLL(None).sched_getcpu() if device == "cpu" else None
    os.sched_setaffinity(0, allowed if core is None else {core})
    try:
        yield core
    finally:
        os.sched_setaffinity(0, allowed)
