"""SOL-ExecBench's own steps in one cold process, as the yardstick for sol_gpu.py.

Run it in a candidate's folder with the task's plan.json and a timer's name. It prints the median microseconds of each
workload. It has no sandbox, so give it trusted candidates only.
"""

import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from sla_ray.evaluators.sol_execbench.cases import ALIGNMENT, Case, load_cases
from sla_ray.evaluators.sol_execbench.compare import mismatch
from sla_ray.evaluators.sol_execbench.settings import Plan
from sla_ray.tasks.sol_execbench.tools.sol_runner.arena import synchronize
from sla_ray.tasks.sol_execbench.tools.sol_runner.session import import_entry_point
from sla_ray.tasks.sol_execbench.tools.sol_runner.solution import read_solution
from sla_ray.tasks.sol_execbench.tools.sol_runner.timers import TIMERS, Timer, cache_flusher

ROUNDS = 9  # Loading a case runs the reference once more, which makes upstream's ten.
WARM_UP_CALLS, TIMED_CALLS = 10, 50


def check(case: Case, function: Callable[..., Any]) -> None:
    for _ in range(ROUNDS):
        inputs = case.draw()
        expected, returned = case.expect(inputs), function(*inputs.values())
        outputs = returned if isinstance(returned, tuple) else (returned,)
        for output, reference in zip(outputs, expected.values(), strict=True):
            if fault := mismatch(output, reference, case.workload.tolerance, exact_integers=False):
                sys.exit(f"An output {fault}.")


def shifting(value: Any) -> Callable[[int], Any]:
    """For each call, the same values a little further along a pool."""
    if not isinstance(value, torch.Tensor):
        return lambda _: value
    step = ALIGNMENT // value.element_size()
    pool = value.new_empty(value.numel() + step * (WARM_UP_CALLS + TIMED_CALLS))
    return lambda call: pool.narrow(0, call * step, value.numel()).view_as(value).copy_(value)


def median_time(case: Case, function: Callable[..., Any], timer: Timer, waits: bool) -> float:
    sources, flush_cache = [shifting(value) for value in case.draw().values()], cache_flusher(case.device)
    for call in range(WARM_UP_CALLS + TIMED_CALLS):
        if call == WARM_UP_CALLS:
            synchronize(case.device)
            timer.begin()
        arguments = [source(call) for source in sources]
        flush_cache()
        timer.mark()
        function(*arguments)
        timer.mark()
        if waits:
            synchronize(case.device)
    return statistics.median(timer.collect())


def main(plan_file: str, timer_name: str) -> None:
    plan = Plan.model_validate_json(Path(plan_file).read_bytes())
    function, timer, medians = import_entry_point(read_solution(Path.cwd())), TIMERS[timer_name](), []
    with tempfile.TemporaryDirectory() as scratch:
        for case in load_cases(plan.problem, plan.device, Path(scratch)):
            check(case, function)
            medians.append(median_time(case, function, timer, waits=timer_name == "cupti") * 1e6)
    print(json.dumps(medians))


if __name__ == "__main__":
    main(*sys.argv[1:])
