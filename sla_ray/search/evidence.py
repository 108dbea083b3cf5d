"""What the record says, boiled down to a size that does not depend on its length."""

import functools
import heapq
import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from sla_ray.state.calls import Observation
from sla_ray.state.history import History
from sla_ray.state.records import NO_EVIDENCE, Trial, outcome_of

MAX_DIRECTIONS, MAX_ATTEMPTS, MAX_GAINS, MAX_OBSERVATIONS = 24, 16, 6, 300
TALLIED = ("trial", "direction", "promoted", "status", "score", "parent_score", "cut_short")


@dataclass(slots=True)
class Direction:
    tag: str
    number: int  # In the order of first evidence, which settles ties.
    best: float | None = None
    improved: int = 0  # Measured, and better than what it started from.
    no_better: int = 0  # Measured, and not: evidence against the direction.
    inconclusive: int = 0  # Never measured: evidence against one attempt only.
    last_gain: int = 0  # Trial numbers.
    last_trial: int = 0


@dataclass(frozen=True)
class Evidence:
    directions: list[Direction]  # The most telling first.
    direction_count: int
    attempts: list[Trial]  # The newest first.
    gains: list[Trial]  # The newest first.
    gain_count: int
    trials_since_gain: int


class Tally:
    """The evidence of a growing history. Each trial is counted once."""

    def __init__(self, history: History, sign: int) -> None:
        self._trials, self._sign = history.trials, sign
        self._counted = self._gain_count = 0
        self._gains: deque[int] = deque(maxlen=MAX_GAINS)  # Rows.
        self._directions: dict[str, Direction] = {}
        self._merits: tuple[Callable[[Direction], tuple[float, int]], ...] = (
            lambda direction: (-math.inf if direction.best is None else sign * direction.best, -direction.number),
            lambda direction: (direction.last_trial, -direction.number),
            lambda direction: (direction.no_better, -direction.number),
        )
        self._rankings: list[list[Direction]] = [[] for _ in self._merits]
        self._trial_in = functools.lru_cache(MAX_GAINS * 2)(self._trials.at)
        self._catch_up()

    def gather(self, active_tags: Iterable[str]) -> Evidence:
        self._catch_up()
        attempts = [trial for trial in self._trials.tail(8 * MAX_ATTEMPTS) if trial.is_evidence(self._sign)]
        return Evidence(
            directions=self._most_telling(active_tags),
            direction_count=len(self._directions),
            attempts=attempts[::-1][:MAX_ATTEMPTS],
            gains=[self._trial_in(row) for row in reversed(self._gains)],
            gain_count=self._gain_count,
            trials_since_gain=len(self._trials) - (self._gains[-1] + 1 if self._gains else 0),
        )

    def _catch_up(self) -> None:
        sign, changed = self._sign, set()
        rows = enumerate(self._trials.scan(TALLIED, self._counted), self._counted)
        for row, (number, tag, promoted, status, score, parent_score, cut_short) in rows:
            if promoted:
                self._gains.append(row)
                self._gain_count += 1
            if (outcome := outcome_of(sign, status, score, parent_score, cut_short)) == "no_evidence":
                continue
            if not (direction := self._directions.get(tag)):
                direction = self._directions[tag] = Direction(tag, len(self._directions))
            if outcome == "improved":
                direction.improved += 1
                direction.last_gain = max(direction.last_gain, number)
            elif outcome == "no_better":
                direction.no_better += 1
            else:
                direction.inconclusive += 1
            if score is not None and (direction.best is None or sign * score > sign * direction.best):
                direction.best = score
            if number > direction.last_trial:
                direction.last_trial = number
            changed.add(tag)
        self._counted = len(self._trials)
        for ranking, merit in zip(self._rankings, self._merits, strict=True):  # No merit ever falls.
            contenders = changed.union(direction.tag for direction in ranking)
            ranking[:] = heapq.nlargest(MAX_DIRECTIONS, map(self._directions.__getitem__, contenders), merit)

    def _most_telling(self, active_tags: Iterable[str]) -> list[Direction]:
        """By turns the best, the latest and the most refuted, after the ones that lanes are on."""
        active = [self._directions[tag] for tag in dict.fromkeys(active_tags) if tag in self._directions]
        by_turns = (direction for turn in zip(*self._rankings, strict=True) for direction in turn)
        directions = [*self._rankings[0][:1], *active[: MAX_DIRECTIONS // 2], *by_turns]
        return list({direction.tag: direction for direction in directions}.values())[:MAX_DIRECTIONS]


def observations(history: History, sign: int) -> list[Observation]:
    """The tuner's whole memory: the latest trials, those being scored, and the best one however old it is."""
    known = (history.latest("best", Trial), *history.trials.tail(MAX_OBSERVATIONS), *history.open(Trial))
    return [
        Observation(trial.knobs, None if trial.score is None else sign * trial.score, is_pending=not trial.finished)
        for trial in {trial.trial: trial for trial in known if trial}.values()
        if trial.knobs and trial.status not in NO_EVIDENCE
    ]
