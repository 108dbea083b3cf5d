"""Several runs as pandas frames. `docs/reports.md` lists the tables."""

import functools
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from sla_ray.errors import UserError
from sla_ray.report import grouping, standings
from sla_ray.report.frames import Run
from sla_ray.report.standings import Entry
from sla_ray.state.run import HEADER, JOURNAL

SCORING_KEYS = ("direction", "evaluate", "input", "run", "env", "guards")
BUDGET_KEYS = {"tokens": ("tokens", 1), "usd": ("usd", 1), "seconds": ("hours", 3600), "trials": ("trials", 1)}


def runs_in(folder: Path) -> list[Path]:
    """The folder itself if it is a run, or else the runs at any depth below it."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder.")
    found = []
    for parent, folders, files in os.walk(folder):
        if is_run := {HEADER, JOURNAL} <= set(files):
            found.append(Path(parent))
        folders[:] = [] if is_run else sorted(name for name in folders if not name.startswith("."))
    if not found:
        raise UserError(f"{folder} is not a run folder, and holds none.")
    return found


def open_runs(folders: Iterable[str | os.PathLike[str]]) -> list[Run]:
    """Each run once, named by its path below the folder that holds them all."""
    paths = list(dict.fromkeys(run.resolve() for folder in folders for run in runs_in(Path(folder).expanduser())))
    if not paths:
        raise UserError("Name at least one run folder.")
    root = os.path.commonpath([path.parent for path in paths])
    return [Run(path, name=str(path.relative_to(root))) for path in paths]


def compare(*folders: str | os.PathLike[str]) -> dict[str, pd.DataFrame]:
    """The tables of the comparison page. A folder of runs stands for the runs in it."""
    return Comparison(open_runs(folders)).tables()


class Contest:
    """Runs whose scores can share an axis, in groups of repeats."""

    def __init__(self, name: str, runs: Sequence[Run]) -> None:
        self.name, self.task, self.device = name, runs[0].task, runs[0].device
        self.keys = grouping.naming_keys([conditions(run) for run in runs])
        self.runs = sorted(runs, key=lambda run: grouping.sort_key(conditions(run), self.keys))
        self.members = _grouped(self.runs, self.keys)
        self.groups = {name: [_entry(run) for run in members] for name, members in self.members.items()}
        forked = {name: group for name, group in self.groups.items() if name in self.forks}
        self.budget = standings.common_budget(forked or self.groups)  # An origin may end where its forks begin.
        self.effort = standings.common_effort_axis(self.groups)

    @functools.cached_property
    def forks(self) -> dict[str, list[Entry]]:
        """Gains and spend since each fork."""
        forks = {name: [_fork_entry(run) for run in members if run.fork] for name, members in self.members.items()}
        return {name: group for name, group in forks.items() if group}

    @functools.cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        runs = pd.DataFrame(
            {"group": name, "seed": run.settings.get("seed"), **run.summary}
            for name, members in self.members.items()
            for run in members
        )
        tables = {
            "runs": runs,
            "groups": summarise_groups(runs, self.task.sign),
            "curves": _stacked({run.name: run.curve for run in self.runs}, "run"),
            "marks": standings.scores_at_marks(self.groups, self.budget, self.task.sign),
            "matches": standings.spent_to_match(self.groups, self.effort, self.task.sign),
        }
        if widths := self._widths():
            tables["widths"] = _stacked(widths, "family")
        if self.forks:
            marks = standings.scores_at_marks(self.forks, standings.common_budget(self.forks), sign=1)
            tables["forks"] = marks.rename(columns={"score": "gain"})
        return tables

    def _widths(self) -> dict[str, pd.DataFrame]:
        """For each family of runs that differ in nothing but their number of lanes, and perhaps their budget."""
        runs = [run for run in self.runs if "workers" in run.settings and run.summary["trials"]]
        others = [_without(conditions(run), "workers", "budget.") for run in runs]
        tables = {}
        for family, members in _grouped(runs, grouping.naming_keys(others)).items():
            widths = defaultdict(list)
            for run in members:
                widths[run.settings["workers"]].append(_fork_entry(run) if run.fork else _entry(run))
            if len(widths) > 1:
                tables[family] = standings.gain_by_width(widths, self.effort, 1 if members[0].fork else self.task.sign)
        return tables


class Comparison:
    """Runs of different tasks, evaluators, directions or devices are in different contests."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = runs
        self.unscored = [run for run in runs if pd.isna(run.seed_score)]
        alike = defaultdict(list)
        for run in runs:
            if run not in self.unscored:
                alike[run.task.name, run.device, _scoring(run)].append(run)
        self.contests: list[Contest] = []
        for (task, device, *_), members in alike.items():
            name = (task or "task") + f" on {device}" * bool(device)
            is_taken = any(contest.name == name for contest in self.contests)
            self.contests.append(Contest(f"{name} ({len(self.contests) + 1})" if is_taken else name, members))

    def tables(self) -> dict[str, pd.DataFrame]:
        parts: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
        for contest in self.contests:
            for name, table in contest.tables.items():
                parts[name][contest.name] = table
        if self.unscored:
            parts["runs"][""] = pd.DataFrame(run.summary for run in self.unscored)
        return {name: _stacked(tables, "contest") for name, tables in parts.items()}


def conditions(run: Run) -> dict[str, Any]:
    """What groups a run. A fork's budget includes what its origin spent, so repeats of it differ there."""
    return {"fork.at": run.fork.get("at"), **_without(run.settings, "budget.")} if run.fork else run.settings


def summarise_groups(runs: pd.DataFrame, sign: int) -> pd.DataFrame:
    """The best group first. Each figure is the mean over the group's runs, and unknown if it is for any of them."""
    figures = runs.select_dtypes("number").drop(columns="seed", errors="ignore").groupby(runs["group"], sort=False)
    means = figures.mean().where(figures.count().eq(figures.size(), axis=0))
    spread = figures["score"].agg(runs="size", std=standings.deviation, low="min", high="max")
    return spread.join(means).sort_values("score", ascending=sign < 0, kind="stable").reset_index()


def _scoring(run: Run) -> str:
    """Equal for runs whose scores mean the same."""
    header = run.reader.header
    return json.dumps([header["trees"].get("hidden"), *map(header["task"].get, SCORING_KEYS)], sort_keys=True)


def _without(settings: dict[str, Any], *prefixes: str) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if not key.startswith(prefixes)}


def _grouped(runs: Sequence[Run], keys: Sequence[str]) -> dict[str, list[Run]]:
    groups = defaultdict(list)
    for name, run in zip(grouping.group_names([conditions(run) for run in runs], keys), runs, strict=True):
        groups[name].append(run)
    return dict(groups)


def _entry(run: Run) -> Entry:
    limits = {axis: run.settings.get(f"budget.{key}", 0) * unit for axis, (key, unit) in BUDGET_KEYS.items()}
    target, sign = run.settings.get("budget.target"), run.task.sign
    reached = target is not None and sign * run.summary["score"] >= sign * target
    return Entry(run.curve, {axis: limit for axis, limit in limits.items() if limit}, reached)


def _fork_entry(run: Run) -> Entry:
    assert run.fork
    whole, [at_fork] = _entry(run), run.spent_by([run.fork["seconds"]]).to_dict("records")
    left = {axis: limit - at_fork[axis] for axis, limit in whole.budget.items() if limit > at_fork[axis]}
    return Entry(standings.since_fork(run.curve, at_fork, run.task.sign), left, whole.reached_target)


def _stacked(tables: dict[str, pd.DataFrame], key: str) -> pd.DataFrame:
    return pd.concat(tables, names=[key]).reset_index(key).reset_index(drop=True)
