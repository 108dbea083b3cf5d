"""The vliw evaluator against Anthropic's own checker, in CPU time.

    python experiments/benchmarks/vliw_evaluator.py UPSTREAM_CHECKOUT [SOLUTION.py ...]

The upstream side runs the named files with no sandbox, so name only files that you trust.
"""

import argparse
import contextlib
import gc
import importlib
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import psutil

from sla_ray.evaluators.vliw.compiled import compiled_runner
from sla_ray.evaluators.vliw.scoring import score
from sla_ray.judging.evaluator import Evaluator
from sla_ray.judging.loading import load_task
from sla_ray.judging.site import Site
from sla_ray.sandbox.host import open_sandbox
from sla_ray.sandbox.warden.tree import adopt_orphans
from sla_ray.state.files import File
from sla_ray.tasks.vliw.tools.vliw_machine.checking import INPUTS, VALUES
from sla_ray.tasks.vliw.tools.vliw_machine.encoding import encode
from sla_ray.tasks.vliw.tools.vliw_machine.workload import HEIGHT, NODES, ROUNDS, WALKERS

HEADINGS = (
    "| Program | Cycles | Build | Simulate and check: upstream | ours | ratio "
    "| Whole evaluation: upstream | ours | ratio |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|"
)
REAPING_SECONDS = 0.05
TASK = Path(__file__).resolve().parents[2] / "tasks/vliw"


def tree_time() -> float:
    """CPU seconds of this process and all its descendants, living or reaped."""
    time.sleep(REAPING_SECONDS)
    this = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (this, *this.children(recursive=True)))


def timed(work: Callable[[], Any], clock: Callable[[], float], repeats: int) -> tuple[float, Any]:
    """The median time, and the last result."""
    gc.freeze()  # Neither side pays for collections that walk what the benchmark itself holds.
    times = []
    for _ in range(repeats):
        started = clock()
        result = work()
        times.append(clock() - started)
    return statistics.median(times), result


def build(solution: Path) -> list[Any]:
    with contextlib.redirect_stdout(sys.stderr):
        builder = runpy.run_path(str(solution))["KernelBuilder"]()
        builder.build_kernel(HEIGHT, NODES, WALKERS, ROUNDS)
    return builder.instrs


def upstream_check(problem: ModuleType, bundles: list[Any]) -> int:
    for _ in range(INPUTS):
        tree = problem.Tree.generate(HEIGHT)
        memory = problem.build_mem_image(tree, problem.Input.generate(tree, WALKERS, ROUNDS))
        machine = problem.Machine(memory, bundles, None)
        machine.enable_pause = machine.enable_debug = False
        machine.run()
        *_, expected = problem.reference_kernel2(memory)
        assert machine.mem[VALUES] == expected[VALUES], "upstream finds the kernel wrong"
    return machine.cycle


def compare(solution: Path, upstream: Path, evaluator: Evaluator, repeats: int) -> str:
    """One row of the table. `upstream` is a private copy of the checkout."""
    runner, problem = compiled_runner(), importlib.import_module("problem")
    building, bundles = timed(partial(build, solution), time.process_time, 1)
    their_check, cycles = timed(partial(upstream_check, problem, bundles), time.process_time, repeats)
    our_check, result = timed(lambda: score(encode(bundles), runner), time.process_time, repeats)

    shutil.copyfile(solution, upstream / "perf_takehome.py")
    command = [sys.executable, "-B", "tests/submission_tests.py", "CorrectnessTests"]
    run_tests = partial(subprocess.run, command, cwd=upstream, capture_output=True, check=True)
    their_whole, _ = timed(run_tests, tree_time, repeats)
    changes = {"perf_takehome.py": File(solution.read_bytes())}
    our_whole, verdict = timed(partial(evaluator.evaluate, (changes,)), tree_time, repeats)

    assert cycles == result.score == verdict.score, f"{solution}: upstream counts {cycles}; {verdict.feedback}"
    cells = [solution.name, f"{cycles:,}", f"{building * 1000:,.0f} ms"]
    for theirs, ours in ((their_check, our_check), (their_whole, our_whole)):
        cells += [f"{theirs * 1000:,.0f} ms", f"{ours * 1000:,.0f} ms", f"{theirs / ours:.1f}x"]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("upstream", type=Path, help="a checkout of anthropics/original_performance_takehome")
    parser.add_argument("solutions", type=Path, nargs="*", help="perf_takehome.py files, measured after its starter")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    adopt_orphans()  # The sandbox's fork server detaches itself; this keeps it, and its CPU time, in our tree.
    with tempfile.TemporaryDirectory() as folder, open_sandbox() as sandbox:
        upstream = shutil.copytree(options.upstream, Path(folder, "upstream"), ignore=shutil.ignore_patterns(".git"))
        sys.path.insert(0, str(upstream))
        site = Site(load_task(TASK), sandbox)
        with contextlib.closing(Evaluator(site)) as evaluator:
            evaluator.evaluate(({},))
            print(HEADINGS)
            for solution in (options.upstream / "perf_takehome.py", *options.solutions):
                print(compare(solution, upstream, evaluator, options.repeats), flush=True)


if __name__ == "__main__":
    main()
