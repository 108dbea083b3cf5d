"""`python -m check_kernel` builds ./perf_takehome.py, checks it as the evaluator does, and profiles the engines."""

import argparse
import os
import sys

from vliw_machine.build import REPEATABLE, build
from vliw_machine.checking import check, draw
from vliw_machine.core import BundleFault, Core
from vliw_machine.encoding import Program, encode, load
from vliw_machine.isa import ENGINES
from vliw_machine.simulator import Fault
from vliw_machine.usage import describe, slots_by_engine


def timeline(program: Program, steps: int, rows: int) -> str:
    """How full each engine is in each stretch of a run of about `steps` bundles."""
    core = Core(program, draw(1)[0].tolist())
    lines = [f"{'cycles':>15}" + "".join(f"{engine:>7}" for engine in ENGINES)]
    while not core.ended:
        first, before = core.cycles, slots_by_engine(core.executed)
        core.run(-(-steps // rows))
        if cycles := core.cycles - first:
            after = slots_by_engine(core.executed)
            shares = ((after[engine] - before[engine]) / (limit * cycles) for engine, limit in ENGINES.items())
            lines.append(f"{first}-{core.cycles - 1}".rjust(15) + "".join(f"{share:7.0%}" for share in shares))
    return "\n".join(lines)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m check_kernel", description=__doc__)
    parser.add_argument("--inputs", type=positive, default=2, help="random inputs to check (default 2)")
    parser.add_argument("--timeline", type=positive, metavar="ROWS", help="show engine use over time")
    parser.add_argument("--indices", action="store_true", help="check the final indices too")
    options = parser.parse_args()
    bundles = build()
    try:
        program = load(encode(bundles))
        cycles = check(program, inputs=options.inputs, indices=options.indices)
        print(describe(cycles))
        if options.timeline:
            print(timeline(program, cycles.slowest.steps, options.timeline))
    except BundleFault as fault:
        sys.exit(f"{fault}\n{bundles[fault.pc]}" if fault.pc >= -len(bundles) else str(fault))
    except Fault as fault:
        sys.exit(str(fault))


if __name__ == "__main__":
    if not REPEATABLE.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | REPEATABLE)
    main()
