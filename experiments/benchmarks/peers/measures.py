"""The three runs that each harness makes. Each gives some cells of its column."""

import statistics
import threading
import time
from dataclasses import dataclass

from experiments.benchmarks.peers.harness import Harness
from experiments.benchmarks.peers.running import Run, running
from experiments.benchmarks.peers.stand_in import reply_times

FEW, MANY = 3, 15  # workers
Figures = dict[str, float]


@dataclass(frozen=True)
class Plan:
    deck: int  # different reply times
    short_run: tuple[int, float]  # candidates or seconds, whichever come first
    long_run: tuple[int, float]  # so many more
    warm_up: tuple[int, float]  # at MANY workers
    window: float  # the least seconds of steady work at MANY workers
    grace: float  # seconds that processes get to leave after the kill
    patience: float  # seconds without a score, after which a run has failed


def cost(harness: Harness, plan: Plan) -> Figures:
    """Replies take no time. The short run is the start of the long one, so that start-up cancels exactly."""
    with running(harness, FEW, [0.0], plan.patience) as run:
        run.wait(lambda: run.scores)
        run.advance(*plan.short_run)
        short, before = len(run.scores), run.cpu_seconds()
        run.advance(*plan.long_run)
        count, seconds = len(run.scores) - short, run.cpu_seconds() - before
        return {"first": run.scores[0][1] - run.started, "cpu_ms": 1e3 * seconds / count, "cpu_count": count}


def single(harness: Harness, plan: Plan, ready: threading.Event, everyone: list[threading.Event]) -> Figures:
    """These runs mostly sleep, so they overlap. None is timed until all have started."""
    try:
        with running(harness, 1, reply_times(plan.deck), plan.patience) as run:
            run.wait(lambda: run.scores)
            ready.set()
            run.wait(lambda: all(event.is_set() for event in everyone))
            first = len(run.scores)
            run.wait(lambda: len(run.scores) > first + plan.deck)
            return {"one": _rate(run, first, plan)}
    finally:
        ready.set()


def parallel(harness: Harness, plan: Plan) -> Figures:
    with running(harness, MANY, reply_times(plan.deck), plan.patience) as run:
        run.wait(lambda: run.scores)
        run.advance(*plan.warm_up)
        first, end, peak = len(run.scores), time.time() + plan.window, run.memory()
        while time.time() < end or len(run.scores) <= first + plan.deck:
            run.advance(plan.deck * MANY, seconds=2)
            peak = max(peak, run.memory())
        return {"many": _rate(run, first, plan), "megabytes": peak / 1e6} | _kill(run, harness, plan)


def _rate(run: Run, first: int, plan: Plan) -> float:
    """Spans of whole decks hold the same reply times. The mean of many evens out scores that come in bursts."""
    times = [when for _, when in run.scores[first:]]
    span = max(1, len(times) * 3 // 4 // plan.deck) * plan.deck
    return span / statistics.fmean(end - start for start, end in zip(times, times[span:], strict=False))


def _kill(run: Run, harness: Harness, plan: Plan) -> Figures:
    time.sleep(1)  # Otherwise the kill would always come just after a score.
    scored, killed = dict(run.scores), time.time()
    run.command.kill()
    time.sleep(1)  # Requests that were on their way have now arrived.
    requests = len(run.model.requests)
    while run.processes() and time.time() < killed + plan.grace:
        time.sleep(0.5)
    left, calls = len(run.processes()), len(run.model.requests) - requests
    lost = scored.keys() - harness.kept(run.place, scored)
    return {"scored": len(scored), "lost": len(lost), "left": left, "calls": calls}
