"""The report of a very long run: python -m experiments.benchmarks.report_size

It invents run folders, and measures the whole `report` command, the file, and the page in headless Chromium. In the
worst case every trial is a new best, and none may be thinned out.
"""

import argparse
import itertools
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pygit2

from sla_ray.judging.stored import create_run
from sla_ray.state.files import File
from sla_ray.state.records import Advice, Assignment, Charge, Record, Status, Trial, Verdict
from sla_ray.state.run import RunWriter
from tests.browser import chromium
from tests.simulation import toy

BEGAN, TRIAL_SECONDS, TRIALS_A_DIRECTION = 1.8e9, 240, 6
FAILURES = Status.CRASHED, Status.INVALID, Status.TIMEOUT, Status.UNCHANGED, Status.PROVIDER_FAILED
WORDS = ("unroll", "fuse", "hoist", "prefetch", "pack", "pipeline"), ("loads", "hash", "gather", "stores", "loop")
TIMED = "(element) => { const t = performance.now(); %s; document.body.offsetHeight; return performance.now() - t }"


class Inventor:
    """Records of a made-up search by paid agents, on the toy task."""

    def __init__(self, run: RunWriter, workers: int, seed: int, always_gains: bool) -> None:
        self.run, self.chance, self.always_gains = run, random.Random(f"{workers}-{seed}"), always_gains
        self.best, self.score = run.seed, 1000.0
        self.requests, self.passes = itertools.count(1), itertools.count(1)
        self.tags, self.done = [""] * workers, [0] * workers
        self.spans, self.now = [self._span(BEGAN) for _ in range(workers)], BEGAN

    def trial(self, number: int) -> Iterator[Record]:
        """The next to finish."""
        lane = min(range(len(self.spans)), key=lambda lane: self.spans[lane][1])
        started, finished = self.spans[lane]
        if self.done[lane] % TRIALS_A_DIRECTION == 0:
            yield from self._advise(lane, number, started)
        self.spans[lane], self.now = self._span(finished), finished
        self.done[lane] += 1
        yield (charge := self._charge(f"trial-{number:06}", "worker", 900_000, started, finished))
        place = {"trial": number, "lane": lane, "epoch": 1, "since": 1, "direction": self.tags[lane]}
        parent = {"parent": self.best, "parent_score": self.score}
        yield (verdict := self._verdict(number))
        yield Trial(
            **place | parent | {"started": started, "finished": finished, "tokens": charge.tokens},
            candidate=verdict.candidate,
            status=verdict.status,
            score=verdict.score,
            promoted=verdict.candidate == self.best,
            summary=f"Tried to {self.tags[lane].replace('-', ' the ')} with a stride of {self.chance.randrange(99)}",
        )

    def _span(self, started: float) -> tuple[float, float]:
        return started, started + TRIAL_SECONDS * self.chance.lognormvariate(0, 0.5)

    def _verdict(self, number: int) -> Verdict:
        seconds, name = self.chance.uniform(1, 4), self.chance.randbytes(20).hex()
        if not self.always_gains and self.chance.random() < 0.25:
            return Verdict(candidate=name, status=self.chance.choice(FAILURES), seconds=seconds)
        step = self.chance.random() if self.always_gains else self.chance.gauss(-0.6, 1)
        score = self.score - (self.score - 100) * step / (2 + number * 0.7)
        if score < self.score:
            name = self.run.store.put({"value": File(f"{score}\n".encode())}, self.run.seed)
            self.best, self.score = name, score
        return Verdict(candidate=name, status=Status.VALID, score=score, seconds=seconds)

    def _advise(self, lane: int, number: int, started: float) -> Iterator[Record]:
        epoch, finished = next(self.passes), started + 40
        tag = self.tags[lane] = "-".join(map(self.chance.choice, WORDS)) + f"-{epoch}" * (epoch > 100)
        yield self._charge(f"advisor-{epoch:06}", "advisor", 20_000, started, finished)
        yield Advice(number=epoch, epoch=epoch, status=Status.VALID, started=started, finished=finished)
        yield Assignment(
            epoch=epoch, lane=lane, direction=tag, proposal=f"Try {tag}.", since=epoch, after_trials=number
        )

    def _charge(self, call: str, role: str, size: int, started: float, finished: float) -> Charge:
        fresh, cached, output = (int(size * share * self.chance.uniform(0.5, 1.5)) for share in (0.08, 0.9, 0.02))
        tokens = {"input_tokens": fresh, "cached_tokens": cached, "output_tokens": output}
        usd = (5 * fresh + 0.5 * cached + 30 * output) / 1e6
        who = {"request": next(self.requests), "call": call, "role": role, "model": "made-up"}
        return Charge(**who, **tokens, usd=usd, status=Status.VALID, started=started, finished=finished)


def invent_run(folder: Path, trials: int, workers: int = 7, seed: int = 0, always_gains: bool = False) -> Path:
    create_run(folder, toy(name="toy"))
    run = RunWriter(folder)
    inventor = Inventor(run, workers, seed, always_gains)
    run.clock = lambda: inventor.now
    run.note("started", json.dumps({"settings": {"workers": workers, "seed": seed, "budget": {"trials": trials}}}))
    run.record(Verdict(candidate=run.store.put({}, run.seed), status=Status.VALID, score=inventor.score))
    pygit2.option(pygit2.enums.Option.ENABLE_FSYNC_GITDIR, False)  # Until the next store is opened.
    run.record(*[record for number in range(1, trials + 1) for record in inventor.trial(number)])
    run.note("finished", f"The budget of {trials:,} trials was reached.")
    run.close()
    return folder


def measure_command(folder: Path) -> str:
    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    wall_before, cpu_before = time.perf_counter(), cpu()
    subprocess.run([sys.executable, "-m", "sla_ray", "report", folder], check=True, stdout=subprocess.DEVNULL)
    size = (folder / "report.html").stat().st_size
    return (
        f"built in {time.perf_counter() - wall_before:.1f} s ({cpu() - cpu_before:.1f} s of CPU), {size / 1e6:.2f} MB"
    )


def measure_page(page: Any) -> str:
    hover = "element.dispatchEvent(new PointerEvent('pointermove', element.getBoundingClientRect()))"
    loaded = page.evaluate("performance.getEntriesByType('navigation')[0].loadEventEnd")
    redrawn = page.get_by_role("button", name="Time").evaluate(TIMED % "element.click()")
    hovered = page.locator("#progress svg[role=img]").evaluate(TIMED % hover)
    return f"opens in {loaded:.0f} ms, changes axis in {redrawn:.0f} ms, answers the pointer in {hovered:.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100_000)
    options = parser.parse_args()
    for name, always_gains in (("Some trials gain", False), ("Every trial gains", True)):
        with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
            folder = invent_run(Path(scratch), options.trials, always_gains=always_gains)
            built = measure_command(folder)
            print(f"{name}: {built}; {measure_page(browser.open(folder / 'report.html').page)}", flush=True)


if __name__ == "__main__":
    main()
