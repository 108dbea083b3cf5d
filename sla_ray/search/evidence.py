"""What the record says, boiled down to a size that does not depend on its length."""

from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from sla_ray.state.calls import Observation
from sla_ray.state.history import History
from sla_ray.state.records import NO_EVIDENCE, Trial

MAX_DIRECTIONS, MAX_ATTEMPTS, MAX_GAINS, MAX_OBSERVATIONS = 24, 16, 6, 300


class Direction(NamedTuple):
    tag: str
    best: float | None
    improved: int  # Measured, and better than what it started from.
    no_better: int  # Measured, and not: evidence against the direction.
    inconclusive: int  # Never measured: evidence against one attempt only.
    last_gain: int | None  # Trial numbers.
    last_trial: int


@dataclass(frozen=True)
class Evidence:
    directions: list[Direction]  # The most telling first.
    direction_count: int
    attempts: list[Trial]  # The newest first.
    gains: list[Trial]  # The newest first.
    gain_count: int
    trials_since_gain: int


def gather(history: History, sign: int, active_tags: set[str]) -> Evidence:
    trials = history.trials.arrow
    by_direction = _by_direction(trials, sign)
    gains = pc.indices_nonzero(trials["promoted"].combine_chunks()).to_pylist()
    attempts = [trial for trial in history.trials.tail(8 * MAX_ATTEMPTS) if trial.is_evidence(sign)]
    return Evidence(
        directions=_most_telling(by_direction, active_tags, sign),
        direction_count=len(by_direction),
        attempts=attempts[::-1][:MAX_ATTEMPTS],
        gains=[history.trials.records(trials.slice(row, 1))[0] for row in gains[::-1][:MAX_GAINS]],
        gain_count=len(gains),
        trials_since_gain=len(trials) - (gains[-1] + 1 if gains else 0),
    )


def _by_direction(trials: pa.Table, sign: int) -> pa.Table:
    improved = pc.fill_null((pc.greater if sign > 0 else pc.less)(trials["score"], trials["parent_score"]), False)
    at_fault = pc.is_in(trials["status"], pa.array(NO_EVIDENCE, pa.string()))
    counts = pc.or_(improved, pc.and_not(pc.is_null(trials["cut_short"]), at_fault))
    measured = pc.and_(pc.is_valid(trials["score"]), counts)
    outcomes = pa.table(
        {
            "tag": trials["direction"],
            "best": pc.if_else(counts, trials["score"], None),
            "improved": improved,
            "no_better": pc.and_not(measured, improved),
            "inconclusive": pc.and_not(counts, measured),
            "last_gain": pc.if_else(improved, trials["trial"], None),
            "last_trial": pc.if_else(counts, trials["trial"], None),
        }
    )
    how = ["max" if sign > 0 else "min", "sum", "sum", "sum", "max", "max"]
    summed = outcomes.group_by("tag").aggregate(list(zip(Direction._fields[1:], how, strict=True)))
    summed = summed.rename_columns([name.rpartition("_")[0] or name for name in summed.column_names])
    return summed.filter(pc.is_valid(summed["last_trial"]))


def _most_telling(directions: pa.Table, active_tags: set[str], sign: int) -> list[Direction]:
    """By turns the best, the latest and the most refuted, after the ones that lanes are on."""
    orders = (
        ("best", "descending" if sign > 0 else "ascending"),
        ("last_trial", "descending"),
        ("no_better", "descending"),
    )
    rankings = [directions.sort_by([order]).slice(0, MAX_DIRECTIONS).to_pylist() for order in orders]
    active = directions.filter(pc.is_in(directions["tag"], pa.array(active_tags, pa.string()))).to_pylist()
    rows = [
        *rankings[0][:1],
        *active[: MAX_DIRECTIONS // 2],
        *(row for turn in zip(*rankings, strict=True) for row in turn),
    ]
    return list({row["tag"]: Direction(**row) for row in rows}.values())[:MAX_DIRECTIONS]


def observations(history: History, sign: int) -> list[Observation]:
    """The tuner's whole memory: the latest trials, those being scored, and the best one however old it is."""
    known = (history.latest("best", Trial), *history.trials.tail(MAX_OBSERVATIONS), *history.open(Trial))
    return [
        Observation(trial.knobs, None if trial.score is None else sign * trial.score, is_pending=not trial.finished)
        for trial in {trial.trial: trial for trial in known if trial}.values()
        if trial.knobs and trial.status not in NO_EVIDENCE
    ]
