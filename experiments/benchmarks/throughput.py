"""Throughput against one Worker: python -m experiments.benchmarks.throughput

Real runs through the command line, with a Worker that sleeps and then edits a file. Sleep times are log-normal
(sigma 0.8); every run goes through the same evenly spaced quantiles, shuffled. No model is involved.
"""

import argparse
import math
import random
import statistics
import tempfile
from pathlib import Path

import sla_ray
from tests.support import COUNT_DOWN, cli, command_agent, go_offline, toy_task

QUANTILES, SIGMA = 40, 0.8


def sleep_times(median: float, count: int) -> list[float]:
    normal, chance = statistics.NormalDist(0, SIGMA), random.Random(0)
    deck = [median * math.exp(normal.inv_cdf((index + 0.5) / QUANTILES)) for index in range(QUANTILES)]
    return [round(time, 3) for _ in range(math.ceil(count / QUANTILES)) for time in chance.sample(deck, QUANTILES)]


def trials_a_second(workers: int, schedule: str, median: float, trials_a_lane: int) -> float:
    """In the steady state: from when every lane has finished a trial until the last trial starts."""
    count = workers * (trials_a_lane + 2)
    times = sleep_times(median, count)
    pick = f"set -- {' '.join(map(str, times))}; shift $((1${{SLA_CALL#trial-}} - 1000001))"
    worker = f"{pick}; sleep $1; echo $SLA_CALL > unique.py; {COUNT_DOWN}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        settings = [f"workers={workers}", f"schedule={schedule}", f"budget.trials={count}", "run_dir=run"]
        cli(f"task_dir={toy_task(folder / 'task')}", *command_agent(worker), *settings, cwd=folder, timeout=3600)
        trials = sla_ray.load(folder / "run").trials
    assert (trials.status == "valid").all()
    start, end = trials.groupby("lane").finished.min().max(), trials.started.max()
    share_inside = (trials.finished.clip(start, end) - trials.started.clip(start, end)) / (
        trials.finished - trials.started
    )
    # Trials are weighted by their sleep, so that it does not matter which of them fell inside the window.
    return float((share_inside * times[:count]).sum()) / statistics.fmean(times) / (end - start).total_seconds()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=15)
    parser.add_argument("--median", type=float, default=1.0, help="seconds")
    parser.add_argument("--trials-a-lane", type=int, default=28)
    parser.add_argument("--schedules", nargs="+", default=["rolling", "barrier"])
    options = parser.parse_args()
    go_offline()
    for schedule in options.schedules:
        one, many = (trials_a_second(n, schedule, options.median, options.trials_a_lane) for n in (1, options.workers))
        print(
            f"{schedule}: {one:.3f} trials/s at 1 Worker, {many:.2f} at {options.workers}: {many / one:.1f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
