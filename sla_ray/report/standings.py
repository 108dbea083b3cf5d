"""Groups of runs against each other. Pure functions of curves (see `analysis`) whose scores are comparable."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sla_ray.report.analysis import AXES, share, usable_axes

MARKS = (0.25, 0.5, 1.0)
NEARLY_SPENT = 0.99  # A session's last record comes a moment before the end of its hours.
ROUNDING = 1e-13  # The mean of equal scores may be a bit off each of them.


@dataclass(frozen=True)
class Entry:
    """One run."""

    curve: pd.DataFrame
    budget: Mapping[str, float] = field(default_factory=dict)  # By axis.
    reached_target: bool = False  # So its last score stands for the rest of its budget.

    @property
    def score(self) -> float:
        return float(self.curve["best"].iloc[-1])

    def total(self, axis: str) -> float:
        return float(self.curve[axis].iloc[-1])

    def best_at(self, axis: str, spent: ArrayLike) -> NDArray[np.float64]:
        """Past its end, a run keeps its last score."""
        return self.curve["best"].to_numpy()[np.searchsorted(self.curve[axis], spent, side="right") - 1]

    def spent_to_reach(self, axis: str, score: float, sign: int) -> float:
        """NaN if it never did."""
        reached = self.curve[axis][sign * self.curve["best"] >= sign * score - abs(score) * ROUNDING]
        return float(reached.iloc[0]) if len(reached) else math.nan


class Budget(NamedTuple):
    axis: str
    limit: float
    was_set: bool  # If not, it is only how far every group got.


Groups = Mapping[str, Sequence[Entry]]


def entries(groups: Groups) -> list[Entry]:
    return [entry for group in groups.values() for entry in group]


def common_axes(groups: Groups) -> list[str]:
    """Tokens and dollars count only if every run that has finished a trial has them."""
    under_way = [entry for entry in entries(groups) if entry.total("trials")] or entries(groups)
    is_known = {axis: all(entry.total(axis) >= 0 for entry in entries(groups)) for axis in AXES}
    return [axis for axis in AXES if is_known[axis] and all(axis in usable_axes(entry.curve) for entry in under_way)]


def common_effort_axis(groups: Groups) -> str:
    return "tokens" if "tokens" in common_axes(groups) else "trials"


def common_budget(groups: Groups) -> Budget:
    """Of the limits that all runs have, the one that they came nearest to, at its smallest."""
    runs = entries(groups)
    axes = [axis for axis in common_axes(groups) if all(axis in run.budget for run in runs)]
    if axes:
        axis = max(axes, key=lambda axis: sum(run.total(axis) / run.budget[axis] for run in runs))
        return Budget(axis, min(run.budget[axis] for run in runs), was_set=True)
    axis = common_effort_axis(groups)
    furthest = [max(run.total(axis) for run in group) for group in groups.values()]
    return Budget(axis, min(filter(None, furthest), default=0), was_set=False)


def deviation(scores: pd.Series) -> float:
    """Over repeats. Equal scores have none, whatever rounding does to their mean."""
    return (scores - scores.min()).std()


def band(group: Sequence[Entry], axis: str) -> pd.DataFrame:
    """The mean and the range of a group's best scores, wherever one of them changes."""
    spent = np.unique(np.concatenate([entry.curve[axis] for entry in group]))
    bests = np.array([entry.best_at(axis, spent) for entry in group])
    return pd.DataFrame({"spent": spent, "mean": bests.mean(0), "low": bests.min(0), "high": bests.max(0)})


def scores_at_marks(groups: Groups, budget: Budget, sign: int) -> pd.DataFrame:
    """A row a group and mark, over the runs that got that far.

    A group has `flipped` at a mark if it is ahead of another there and behind it at the last mark, or the reverse.
    """
    rows = []
    for name, group in groups.items():
        for mark in MARKS:
            spent = mark * budget.limit
            arrived = [run for run in group if run.reached_target or run.total(budget.axis) >= NEARLY_SPENT * spent]
            scores = pd.Series([float(run.best_at(budget.axis, spent)) for run in arrived], dtype=float)
            figures = {"runs": len(scores), "score": scores.mean(), "std": deviation(scores)}
            rows.append({"group": name, "mark": mark, "axis": budget.axis, "spent": spent, **figures})
    table = pd.DataFrame(rows)
    merits = sign * table["score"].to_numpy().reshape(len(groups), len(MARKS))
    ours, theirs = merits[:, None, :], merits[None, :, :]
    leads = np.where(np.isclose(ours, theirs, rtol=ROUNDING, atol=0), 0, np.sign(ours - theirs))
    rank = pd.Series(1 + (leads < 0).sum(axis=1).ravel(), dtype="Int64").where(table["score"].notna())
    return table.assign(rank=rank, flipped=(leads * leads[:, :, -1:] < 0).any(axis=1).ravel())


def spent_to_match(groups: Groups, axis: str, sign: int) -> pd.DataFrame:
    """What each group spent to reach each one's mean final score: the mean over those of its runs that did."""
    targets = {name: float(np.mean([run.score for run in group])) for name, group in groups.items()}
    rows = []
    for name, group in groups.items():
        for rival, target in targets.items():
            spent = pd.Series([run.spent_to_reach(axis, target, sign) for run in group])
            figures = {"runs": len(group), "reached": spent.count(), "axis": axis, "spent": spent.mean()}
            rows.append({"group": name, "rival": rival, "target": target, **figures})
    return pd.DataFrame(rows)


def gain_by_width(widths: Mapping[int, Sequence[Entry]], axis: str, sign: int) -> pd.DataFrame:
    """How much faster than the narrowest each width spends, and reaches the score that every run reached."""
    target = sign * min(sign * run.score for group in widths.values() for run in group)
    table = pd.DataFrame(
        {
            "workers": workers,
            "runs": len(group),
            "seconds": np.mean([run.total("seconds") for run in group]),
            "pace": share(sum(run.total(axis) for run in group), sum(run.total("seconds") for run in group)),
            "target": target,
            "seconds_to_target": np.mean([run.spent_to_reach("seconds", target, sign) for run in group]),
        }
        for workers, group in sorted(widths.items())
    )
    paces, waits = table.pop("pace"), table["seconds_to_target"]
    return table.assign(
        speedup=[share(pace, paces[0]) for pace in paces], speedup_to_target=[share(waits[0], wait) for wait in waits]
    )


def since_fork(curve: pd.DataFrame, at_fork: Mapping[str, float], sign: int) -> pd.DataFrame:
    """The curve of what was gained after the fork, against what was spent after it."""
    inherited = min(int((curve["seconds"] <= at_fork["seconds"]).sum()), len(curve) - 1)
    later = curve.iloc[inherited - 1 :].reset_index(drop=True)
    spent = {axis: (later[axis] - at_fork[axis]).clip(lower=0) for axis in AXES}
    return later.assign(best=sign * (later["best"] - later["best"].iloc[0]), **spent)
