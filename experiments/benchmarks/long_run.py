"""A run of a million trials against one of a thousand: python -m experiments.benchmarks.long_run [--keep FOLDER]

Both are invented, and written by the real writer. Each trial has a verdict, three model requests and text of its own;
the journal leaves out their `running` and `submitted` rows, which the tables never hold. Each figure comes from a new
process. Measuring adds about 8,200 trials to both runs, so that the cost of a trial covers a whole Parquet file.
"""

import argparse
import contextlib
import multiprocessing
import random
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import psutil

import sla_ray
from sla_ray.cli.config import compose_config
from sla_ray.cli.jobs import plan_start
from sla_ray.cli.resolve import resolve_task
from sla_ray.cli.sessions import last_settings
from sla_ray.judging.stored import task_of
from sla_ray.search.sla import Sla
from sla_ray.state.checkpoint import FILE_ROWS
from sla_ray.state.files import File
from sla_ray.state.records import Advice, Assignment, Charge, Record, Status, Trial, Verdict
from sla_ray.state.run import RunReader, RunWriter
from tests.support import cli, command_agent, go_offline, start_cli, toy_task

LANES, TRIALS_A_PASS, TRIALS_A_DIRECTION, REQUESTS_A_TRIAL = 7, 21, 200, 3
TRIAL_SECONDS = 0.1  # Between two that end, so that a checkpoint follows every hundred.
REPEAT_EVERY = 50

Figures = dict[str, float]


class Inventor:
    """Carries a run on with made-up records. Only the best candidates are in its store."""

    def __init__(self, run: RunWriter) -> None:
        self.run, self.chance, totals = run, random.Random(len(run.history.trials)), run.history.totals
        self.trials, self.requests, self.passes = (
            totals.trials_started,
            totals.requests_started,
            len(run.history.advice),
        )
        self.best, self.score, _ = run.history.best
        self.now, self.epoch = totals.last_time, run.history.epoch
        self.lanes = [(a.direction, a.since) if (a := run.history.lane(n).assignment) else None for n in range(LANES)]
        words = ["".join(self.chance.choices("etaoinshrdlucmfwyp", k=2 + n % 9)) for n in range(5000)]
        self.prose = " ".join(self.chance.choices(words, [1 / n for n in range(1, 5001)], k=1_000_000))
        run.clock = lambda: self.now

    def trial(self) -> Iterator[Record]:
        if self.trials % TRIALS_A_PASS == 0 or not self.epoch:
            yield from self._advise()
        self.trials += 1
        self.now += TRIAL_SECONDS
        number, lane, parent, parent_score = self.trials, self.trials % LANES, self.best, self.score
        charges = [self._charge(f"trial-{number:06}", "worker") for _ in range(REQUESTS_A_TRIAL)]
        verdict, (direction, since) = self._verdict(), self.lanes[lane]
        yield from (*charges, verdict)
        yield Trial(
            **{"trial": number, "lane": lane, "epoch": self.epoch, "direction": direction, "since": since},
            **{"parent": parent, "parent_score": parent_score, "started": self.now - 0.5, "finished": self.now},
            **{"candidate": verdict.candidate, "status": verdict.status, "score": verdict.score},
            **dict.fromkeys(("retained", "promoted"), verdict.candidate == self.best),
            summary=self._text(40, 80),
            feedback=verdict.feedback,
            tokens=sum(charge.tokens for charge in charges),
        )

    def _text(self, shortest: int, longest: int) -> str:
        start = int(self.chance.random() * (len(self.prose) - longest))
        return self.prose[start : start + shortest + start % (longest - shortest)]

    def _verdict(self) -> Verdict:
        name, status, score = self.chance.randbytes(20).hex(), Status.VALID, self.score + self.chance.randrange(99)
        if (luck := self.chance.random()) < self.trials**-0.6:
            score = self.score = self.score - 1
            name = self.best = self.run.store.put({"value": File(b"%d\n" % score)}, self.run.seed)
        elif luck > 0.75:
            status, score = Status.CRASHED, None
        return Verdict(candidate=name, status=status, score=score, feedback=self._text(100, 900), seconds=1 + luck)

    def _advise(self) -> Iterator[Record]:
        self.passes, self.epoch = self.passes + 1, self.epoch + 1
        advice = Advice(number=self.passes, epoch=self.epoch, status=Status.VALID, started=self.now, finished=self.now)
        yield from (self._charge(advice.call, "advisor"), advice)
        for lane in range(LANES):
            if not self.lanes[lane] or self.chance.random() < TRIALS_A_PASS / LANES / TRIALS_A_DIRECTION:
                self.lanes[lane] = "-".join([*self._text(10, 20).split(), str(self.epoch)]), self.epoch
            direction, since = self.lanes[lane]
            place = {"epoch": self.epoch, "lane": lane, "direction": direction, "since": since}
            yield Assignment(**place, proposal=self._text(300, 700), after_trials=self.trials)

    def _charge(self, call: str, role: str) -> Charge:
        self.requests += 1
        size = int(1000 + 9000 * self.chance.random())
        return Charge(
            **{"request": self.requests, "call": call, "role": role, "model": "made-up", "status": Status.VALID},
            **{"input_tokens": size, "cached_tokens": 9 * size, "output_tokens": size // 4, "usd": size * 17e-6},
            started=self.now - 0.05,
            finished=self.now,
        )


def build(folder: Path, trials: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        task_dir = toy_task(Path(scratch), {"value": "1000000\n"})
        config = compose_config([f"task_dir={task_dir}", *command_agent(), f"workers={LANES}"])
        plan = plan_start(folder, config, resolve_task(config)[0], None)
    began = time.time() - (trials + 10 * FILE_ROWS) * TRIAL_SECONDS
    with plan.claimed(), contextlib.closing(RunWriter(folder, lambda: began)) as run:
        run.note("started", plan.job.session)
        run.record(Verdict(candidate=run.seed, status=Status.VALID, score=1e6))
        inventor = Inventor(run)
        for done in range(0, trials, FILE_ROWS):
            run.record(*[record for _ in range(min(FILE_ROWS, trials - done)) for record in inventor.trial()])
            run.note("steer", f"Note {done}: try something else.")
        run.note("finished", f"The budget of {trials:,} trials was reached.")


@contextlib.contextmanager
def timing(figures: Figures, name: str, scale: float = 1) -> Iterator[None]:
    """By the clock, and in CPU time, which a busy machine inflates less."""

    def cpu() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    wall_before, cpu_before = time.perf_counter(), cpu()
    yield
    for key, spent in ((name, time.perf_counter() - wall_before), ("  of CPU\t" + name, cpu() - cpu_before)):
        figures[key] = figures.get(key, 0) + spent * scale


def peak_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1000


def measure_load(folder: Path) -> Figures:
    with timing(figures := {}, "load(RUN).trials, with imports (s)"):
        assert len(sla_ray.load(folder).trials)
    return figures


def measure_commands(folder: Path) -> Figures:
    figures: Figures = {}
    with tempfile.TemporaryDirectory() as home:
        for command in ("status", "report"):
            with timing(figures, f"{command} (s)"):
                cli(command, folder, cwd=Path(home))
    return figures


def measure_driver(folder: Path) -> Figures:
    """What the driver does with the record, without Ray, the agents or the store."""
    now = RunReader(folder).history.totals.last_time
    with timing(figures := {}, "open, index and tally (s)"):
        run = RunWriter(folder, lambda: now)
        history, strategy = run.history, Sla(task_of(run), last_settings(run), run)
        assert not history.verdict("") and not history.trials.find("candidate", "")
    with timing(figures, "first Advisor context (ms)", 1e3):
        strategy.for_advisor()
    old = [history.trials.at(row * len(history.trials) // REPEAT_EVERY).candidate for row in range(REPEAT_EVERY)]
    inventor, passes = Inventor(run), FILE_ROWS // TRIALS_A_PASS
    for _ in range(passes):
        trials = [list(inventor.trial()) for _ in range(TRIALS_A_PASS)]
        with timing(figures, "lookups, records and checkpoints a trial (ms)", 1e3 / passes / TRIALS_A_PASS):
            for *records, trial in trials:
                is_repeat = trial.trial % REPEAT_EVERY == 0
                candidate = old[trial.trial // REPEAT_EVERY % REPEAT_EVERY] if is_repeat else trial.candidate
                assert (
                    bool(history.verdict(candidate)) == bool(history.trials.find("candidate", candidate)) == is_repeat
                )
                assert history.steering
                run.record(*records, trial)
        with timing(figures, "Advisor context (ms)", 1e3 / passes):
            strategy.for_advisor()
    run.close()
    return figures


def measure_resume(folder: Path) -> Figures:
    known, peak, began = len(RunReader(folder).history.trials), 0.0, time.time()
    with (
        tempfile.TemporaryDirectory() as home,
        timing(figures := {}, "resume, to the end of its report (s)"),
        start_cli("resume", folder, f"budget.trials=+{TRIALS_A_PASS}", cwd=home, stdout=subprocess.DEVNULL) as command,
    ):
        drivers: list[psutil.Process] = []
        while command.poll() is None:
            with contextlib.suppress(psutil.Error, OSError, IndexError):
                everyone = drivers or psutil.Process(command.pid).children(recursive=True)
                drivers = [process for process in everyone if process.name().startswith("ray::Driver")]
                peak = max(peak, peak_megabytes(drivers[0].pid))
            time.sleep(0.1 if drivers else 0.5)
        assert command.returncode == 0, command.stderr.read()
    trials = RunReader(folder).history.trials
    first = min(trial.started for trial in trials.tail(len(trials) - known))
    return figures | {"resume, to its first trial, with Ray (s)": first - began, "the driver's peak memory (MB)": peak}


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    measures = {measure.__name__.removeprefix("measure_"): measure for measure in MEASURES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="the long run's folder; it is built only if it does not exist")
    parser.add_argument("--only", nargs="*", choices=measures, default=measures)
    options = parser.parse_args()
    go_offline()
    with tempfile.TemporaryDirectory() as scratch:
        short, long = Path(scratch, "short"), (options.keep or Path(scratch, "long")).resolve()
        for folder, trials in ((short, 1000), (long, options.trials)):
            if not folder.exists():
                in_new_process(build, folder, trials)
        sizes = (f"{len(RunReader(folder).history.trials):>12,}" for folder in (short, long))
        print(f"{'trials':<48}{''.join(sizes)}{'ratio':>9}", flush=True)
        for measure in map(measures.get, options.only):
            small, large = (in_new_process(measure, folder) for folder in (short, long))
            for name, figure in small.items():
                label = name.partition("\t")[0]
                print(f"{label:<48}{figure:>12.2f}{large[name]:>12.2f}{large[name] / figure:>9.1f}", flush=True)


MEASURES = measure_load, measure_commands, measure_resume, measure_driver

if __name__ == "__main__":
    main()
