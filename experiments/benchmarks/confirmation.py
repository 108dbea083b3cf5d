"""How often noise is promoted, and a real gain missed: python -m experiments.benchmarks.confirmation

Each measurement really times a loop of a few milliseconds, while other processes compete for the cores. Each round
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
from pathlib import Path

from sla_ray.state.files import Changes
from sla_ray.state.records import Status, Verdict
from tests.simulation import Simulation, submit, toy, value_of

BURSTS = "import random, time\nwhile True: sum(range(random.randrange(10**6))); time.sleep(random.random() / 30)"


def cpu_time_of(work: float) -> float:
    started = time.thread_time()
    sum(range(int(work * 150)))
    return time.thread_time() - started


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
    parser.add_argument("--noise", type=float, default=0.03, help="Gaussian noise is added to reach this in all")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        for _ in range(os.cpu_count() or 1):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", BURSTS])).kill)
        _, own_noise, _ = promotions(1000, 40, 0)
        added = max(0, options.noise**2 - own_noise**2) ** 0.5
        print(f"The machine's own noise is {own_noise:.1%}; {added:.1%} is added.")
        for name, work in (("Equal code", 1000), ("A true 5% gain", 950)):
            share, noise, count = promotions(work, options.rounds, added)
            print(
                f"{name}: promoted in {share:.1%} of {options.rounds} rounds; noise {noise:.1%}, {count:.0f} measurements"
            )


if __name__ == "__main__":
    main()
