"""A run as pandas frames."""

import functools
import math
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sla_ray.judging.stored import spec_of
from sla_ray.report import analysis, sessions
from sla_ray.report.clock import RunningClock
from sla_ray.state.files import with_changes
from sla_ray.state.records import Advice, Charge, Event, Trial
from sla_ray.state.run import RunReader

TIMES = ["started", "finished", "time"]
BULKY = {"feedback", "metrics", "knobs", "call"}  # Most of a long run's size, and no figure depends on them.


@dataclass(frozen=True)
class Candidate:
    id: str
    score: float | None
    files: dict[str, bytes] = field(repr=False)


class Run:
    """`docs/run-folder.md` lists the columns of the recorded frames, and `docs/reports.md` those of the derived."""

    def __init__(self, folder: str | PathLike[str], name: str = "") -> None:
        self.reader = RunReader(Path(folder).expanduser())
        self.name = name or self.reader.folder.resolve().name
        self.task = spec_of(self.reader)
        seed = self.reader.history.seed
        self.seed_score = seed.score if seed and seed.score is not None else math.nan
        self.device = seed.device if seed else ""
        self._brief, self.timeline = functools.cache(self._read_brief), functools.cache(self._timeline)

    # What was recorded

    @functools.cached_property
    def trials(self) -> pd.DataFrame:
        """One row a finished Worker trial."""
        return _with_timestamps(self.reader.history.trials.sorted_by("trial").to_pandas())

    @functools.cached_property
    def usage(self) -> pd.DataFrame:
        """One row a model call."""
        return self.table("usage")

    @functools.cached_property
    def best(self) -> Candidate | None:
        """None until the seed has been scored."""
        history = self.reader.history
        return self.candidate(history.best.candidate) if history.seed else None

    def table(self, name: str) -> pd.DataFrame:
        """Any table: trials, usage, assignments, advice, candidates, comparisons or events."""
        return _with_timestamps(self.reader.history.tables[name].arrow.to_pandas())

    def _read_brief(self, name: str) -> pd.DataFrame:
        table = self.reader.history.tables[name]
        return table.read(range(len(table)), [column for column in table.columns if column not in BULKY]).to_pandas()

    def _timeline(self, name: str) -> pd.DataFrame:
        """A table without its bulky columns, and with its times as seconds spent running."""
        frame = self._brief(name)
        times = frame.columns.intersection(TIMES)
        return frame.assign(**{column: self.clock.seconds(frame[column]) for column in times})

    def candidate(self, candidate: str) -> Candidate:
        verdict = self.reader.history.verdict(candidate)
        files = with_changes(self.reader.seed_files, self.reader.changes(candidate))
        return Candidate(candidate, verdict.score if verdict else None, {path: f.data for path, f in files.items()})

    # What the events say

    @functools.cached_property
    def state(self) -> sessions.State:
        return sessions.state_of(self.reader)

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """The latest, under dotted keys."""
        session = sessions.detail_of(self.reader.history.latest("settings", Event))
        return sessions.flatten(session.get("settings") or session.get("config") or {})

    @functools.cached_property
    def fork(self) -> dict[str, Any] | None:
        """Its `origin` and `at`, and the `seconds` that had been run by then. None if the run is no fork."""
        event = self.reader.history.latest("forked", Event)
        return sessions.detail_of(event) | {"seconds": self.clock.seconds([event.time])[0]} if event else None

    @functools.cached_property
    def clock(self) -> RunningClock:
        calls = [self._brief(name)[["started", "finished"]] for name in ("trials", "advice", "usage")]
        still_open = self.reader.history.summary.open.values()
        in_flight = [call.started for call in still_open if isinstance(call, Trial | Advice | Charge)]
        activity = np.concatenate([in_flight, *(frame.to_numpy(float).ravel() for frame in calls)])
        return RunningClock(self._brief("events"), activity)

    # What the report shows

    def spent_by(self, seconds: ArrayLike) -> pd.DataFrame:
        return analysis.spent_by(seconds, self.timeline("trials"), self.timeline("usage"))

    @functools.cached_property
    def progress(self) -> pd.DataFrame:
        return analysis.progress(self.timeline("trials"), self.timeline("usage"), self.seed_score, self.task.sign)

    @functools.cached_property
    def curve(self) -> pd.DataFrame:
        [totals] = self.spent_by([self.clock.total]).to_dict("records")
        return analysis.best_curve(self.progress, self.seed_score, totals)

    @functools.cached_property
    def directions(self) -> pd.DataFrame:
        return analysis.directions(self.progress, self.task.sign)

    @functools.cached_property
    def lineage(self) -> pd.DataFrame:
        return analysis.lineage(self._brief("trials"), self.reader.seed, self.task.sign)

    @functools.cached_property
    def spend(self) -> pd.DataFrame:
        return analysis.spend(self._brief("usage"))

    @functools.cached_property
    def evaluator_time(self) -> pd.DataFrame:
        return analysis.evaluator_time(self._brief("candidates"))

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        [end] = self.curve.tail(1).to_dict("records")
        return {
            "run": self.name,
            "task": self.task.name,
            "device": self.device,
            "state": self.state.name,
            "seed_score": self.seed_score,
            "score": end["best"],
            "gain": analysis.share(self.task.sign * (end["best"] - self.seed_score), abs(self.seed_score)),
            "new_bests": len(self.curve) - 2,
            **{axis: end[axis] for axis in analysis.AXES},
            **analysis.efficiency(self._brief("trials"), self.spend, self.curve),
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table behind the run's page."""
        derived = {name: getattr(self, name) for name in ("progress", "curve", "directions", "lineage", "spend")}
        recorded = {name: self.table(name) for name in self.reader.history.tables}
        return {"summary": pd.DataFrame([self.summary]), **derived, "evaluator_time": self.evaluator_time, **recorded}


def _with_timestamps(frame: pd.DataFrame) -> pd.DataFrame:
    times = frame.columns.intersection(TIMES)
    return frame.assign(**{column: pd.to_datetime(frame[column], unit="s", utc=True) for column in times})
