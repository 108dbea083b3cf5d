"""Harness CPU a sandboxed trial: python -m experiments.benchmarks.harness_cpu

The CPU time of every process of a long run, less that of a short one, over the difference in trials. It includes Ray,
the Advisor's share, both sandboxes, and the one-line shell Worker and evaluator. No model is involved.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from tests.support import COUNT_DOWN, cli, command_agent, go_offline, toy_task

SHORT_RUN = 60


def cpu_seconds(action: Callable[[], object]) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    action()
    return spent() - before


def run(trials: int, overrides: list[str]) -> None:
    with tempfile.TemporaryDirectory() as name:
        agent = command_agent(f"echo $SLA_CALL > unique.py; {COUNT_DOWN}")
        task = toy_task(Path(name, "task"))
        cli(f"task_dir={task}", *agent, f"budget.trials={trials}", *overrides, cwd=Path(name), timeout=7200)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, nargs="+", default=[600])
    parser.add_argument("--set", nargs="*", default=["ray.dashboard=true"], metavar="KEY=VALUE")
    options = parser.parse_args()
    go_offline()
    python = cpu_seconds(lambda: [subprocess.run([sys.executable, "-c", ""]) for _ in range(50)]) / 50
    start_up = cpu_seconds(lambda: run(SHORT_RUN, options.set))
    for trials in options.trials:
        each = (cpu_seconds(lambda n=trials: run(SHORT_RUN + n, options.set)) - start_up) / trials  # type: ignore[misc]
        print(f"{trials} trials: {each * 1e3:.1f} ms each, {each / python:.1f}x the start of a bare Python", flush=True)


if __name__ == "__main__":
    main()
