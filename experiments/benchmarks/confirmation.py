"""How often noise is promoted, and a real gain missed: python -m experiments.benchmarks.confirmation

Each measurement is the best of five real timings of a loop, while other processes compete for the cores. Each round
goes through the search's own scorer: a first measurement, the choice of whether to confirm, and the paired test.
"""

import argparse
import contextlib
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

from sla_ray.state.files import Changes
from sla_ray.state.records import Status, Verdict
from tests.simulation import Simulation, submit, toy, value_of

BURSTS = "import random, time\nwhile True: sum(range(random.randrange(10**6))); time.sleep(random.random() / 30)"


def cpu_time_of(work: float) -> float:
    return min(timeit.repeat(lambda: sum(range(int(work * 40))), timer=time.thread_time, number=1, repeat=5))


def promotions(work: float, rounds: int, added_noise: float) -> tuple[float, float, float]:
    """The share of rounds in which `work` displaced 1,000; the median noise; the mean measurements a round."""
    chance, count = random.Random(0), 0

    def measure(changes: Changes) -> Verdict:
        nonlocal count
        count += 1
        return Verdict(status=Status.VALID, score=cpu_time_of(value_of(changes)) * chance.gauss(1, added_noise))

    def one_round() -> tuple[bool, float]:
        with tempfile.TemporaryDirectory() as folder:
            run = Simulation(
                Path(folder), lambda call: submit(work, note="new"), evaluator=measure, task=toy(noisy=True)
            )
            return run.run(workers=1, trials=1).trials[0].promoted, run.history.noise

    promoted, noises = zip(*(one_round() for _ in range(rounds)), strict=True)
    return statistics.fmean(promoted), statistics.median(noises), count / rounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=500)
    parser.add_argument("--noise", type=float, default=0.03, help="Gaussian, on top of the machine's own")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        for _ in range(os.cpu_count() or 1):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", BURSTS])).kill)
        for name, work in (("Equal code", 1000), ("A true 5% gain", 950)):
            share, noise, count = promotions(work, options.rounds, options.noise)
            print(f"{name}: promoted in {share:.1%} of rounds; noise {noise:.1%}, {count:.0f} measurements a round")


if __name__ == "__main__":
    main()
