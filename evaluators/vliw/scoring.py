"""Builds the kernel in the candidate's sandbox, takes back only machine code, and then draws the inputs."""

import sys

from sla_ray.evaluation import Candidate, Invalid, Result
from sla_ray.tasks.vliw.tools.vliw_machine.build import REPEATABLE
from sla_ray.tasks.vliw.tools.vliw_machine.checking import check
from sla_ray.tasks.vliw.tools.vliw_machine.core import Runner
from sla_ray.tasks.vliw.tools.vliw_machine.encoding import load
from sla_ray.tasks.vliw.tools.vliw_machine.simulator import Fault
from sla_ray.tasks.vliw.tools.vliw_machine.usage import describe, lower_bounds, slots_by_engine


def evaluate(candidate: Candidate, runner: Runner, indices: bool) -> Result:
    built = candidate.run([sys.executable, "-m", "vliw_machine.build"], env=REPEATABLE)
    return score(built.stdout, runner, indices)


def score(code: bytes, runner: Runner, indices: bool = False) -> Result:
    """The cycles on the slowest input."""
    try:
        cycles = check(load(code), runner, indices=indices)
    except Fault as fault:
        raise Invalid(str(fault)) from None
    slots = slots_by_engine(cycles.slowest.executed)
    metrics = {f"{engine}_slots": count for engine, count in slots.items()}
    metrics["lower_bound"] = max(lower_bounds(slots).values())
    return Result(cycles.slowest.cycles, describe(cycles), metrics)
