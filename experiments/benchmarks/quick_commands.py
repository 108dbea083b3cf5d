"""The commands that should feel instant: python -m experiments.benchmarks.quick_commands

Each figure is the median of several runs after a first that fills the caches. CPU time covers every process that the
command waited for. No command may import Ray or pandas.
"""

import argparse
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from experiments.benchmarks.long_run import build
from tests.support import cli, go_offline, toy_task

TOO_HEAVY = re.compile(r"\| +(ray|pandas)$", re.MULTILINE)


def seconds(action: Callable[[], object]) -> tuple[float, float]:
    """By the clock, and of CPU."""
    wall_before, cpu_before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    action()
    return time.perf_counter() - wall_before, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before


def medians(action: Callable[[], object], repeats: int) -> list[float]:
    return [statistics.median(figures) for figures in zip(*(seconds(action) for _ in range(repeats)), strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    go_offline()
    bare, bare_cpu = medians(partial(subprocess.run, [sys.executable, "-c", ""]), 3 * options.repeats)
    print(f"{'':<28}{'seconds':>9}{'ratio':>7}{'of CPU':>9}{'ratio':>7}")
    print(f"{'a bare Python':<28}{bare:>9.3f}{1:>7.1f}{bare_cpu:>9.3f}{1:>7.1f}")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        commands = {"--help": ["--help"]}
        for trials in (100, 10_000):
            build(scratch / str(trials), trials)
            commands[f"status, {trials:,} trials"] = ["status", str(trials)]
        commands["eval, toy task"] = ["eval", f"task_dir={toy_task(scratch / 'toy')}"]
        commands["eval, circle_packing"] = ["eval", "+task=circle_packing"]
        for label, arguments in commands.items():
            assert not TOO_HEAVY.findall(cli(*arguments, cwd=scratch, env={"PYTHONPROFILEIMPORTTIME": "1"})), label
            wall, cpu = medians(partial(cli, *arguments, cwd=scratch), options.repeats)
            print(f"{label:<28}{wall:>9.3f}{wall / bare:>7.1f}{cpu:>9.3f}{cpu / bare_cpu:>7.1f}", flush=True)


if __name__ == "__main__":
    main()
