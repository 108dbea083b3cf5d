"""A run as pandas frames."""

import functools
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import pandas as pd

from sla_ray.state.files import with_changes
from sla_ray.state.run import RunReader


@dataclass(frozen=True)
class Candidate:
    id: str
    score: float | None
    files: dict[str, bytes] = field(repr=False)


class Run:
    """`docs/run-folder.md` lists each frame's columns."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.reader = RunReader(Path(folder).expanduser())

    @functools.cached_property
    def trials(self) -> pd.DataFrame:
        """One row a finished Worker trial."""
        return self.table("trials").sort_values("trial", ignore_index=True)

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
        frame = self.reader.history.tables[name].arrow.to_pandas()
        times = frame.columns.intersection(["started", "finished", "time"])
        return frame.assign(**{column: pd.to_datetime(frame[column], unit="s", utc=True) for column in times})

    def candidate(self, candidate: str) -> Candidate:
        verdict = self.reader.history.verdict(candidate)
        files = with_changes(self.reader.seed_files, self.reader.changes(candidate))
        return Candidate(candidate, verdict.score if verdict else None, {path: f.data for path, f in files.items()})
