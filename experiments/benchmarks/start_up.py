"""From the command to the first trial, against a bare `ray.init`: python -m experiments.benchmarks.start_up

Both sides start a new Python, and the same private Ray. Ours ends when the first Worker's own command runs, so it
includes scoring the seed and the Advisor's first pass. No model is involved.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sla_ray
from sla_ray.cluster.connection import private_environment
from tests.support import COUNT_DOWN, cli, command_agent, go_offline, toy_task

BARE = "import ray, time; ray.init('local', include_dashboard={}, _temp_dir={!r}); print(time.time())"


def bare_ray(dashboard: bool) -> float:
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        env = {"PATH": os.environ["PATH"], **private_environment(Path(name))}
        command, started = [sys.executable, "-c", BARE.format(dashboard, name)], time.time()
        return float(subprocess.run(command, env=env, capture_output=True, check=True).stdout.split()[-1]) - started


def first_trial(dashboard: bool) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder, agent = Path(name), command_agent(f"date +%s.%N; {COUNT_DOWN}")
        settings = [f"task_dir={toy_task(folder / 'task')}", "run_dir=run", "budget.trials=3"]
        started = time.time()
        cli(*settings, *agent, f"ray.dashboard={str(dashboard).lower()}", cwd=folder)
        return sla_ray.load(folder / "run").trials.summary.astype(float).min() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    go_offline()
    for dashboard in (True, False):
        pairs = [(bare_ray(dashboard), first_trial(dashboard)) for _ in range(repeats)]
        bare, ours = map(statistics.median, zip(*pairs, strict=True))
        print(f"dashboard={dashboard}: {ours:.2f} s against {bare:.2f} s: {ours - bare:+.2f} s, {ours / bare:.2f}x")


if __name__ == "__main__":
    main()
