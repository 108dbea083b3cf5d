"""The state of a search: its tables, and the few facts that are kept current as records arrive."""

import dataclasses
import functools
import statistics
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, cast

from sla_ray.errors import UserError
from sla_ray.state.records import (
    OPEN,
    TABLE_OF,
    TABLES,
    Advice,
    Assignment,
    Charge,
    Comparison,
    Event,
    Record,
    Status,
    Trial,
    Verdict,
)
from sla_ray.state.table import Table

R = TypeVar("R", bound=Record)
C = TypeVar("C", Trial, Advice)

STEERING_KEPT = 3


class Lane(NamedTuple):
    assignment: Assignment | None
    retained: Trial | None  # Its best trial since it took its direction.
    last: Trial | None


class Best(NamedTuple):
    candidate: str
    score: float
    trial: int | None  # None for the seed.


@dataclass
class Totals:
    tokens: int = 0
    usd: float = 0.0
    unpriced_tokens: int = 0
    trials: int = 0  # Finished, and not interrupted.
    trials_started: int = 0
    requests_started: int = 0
    seconds: float = 0.0  # Spent running, over all sessions.
    last_time: float = 0.0


@dataclass
class Summary:
    """What spares the search from scanning the tables. With them it is a whole checkpoint."""

    totals: Totals = field(default_factory=Totals)
    open: dict[str, Record] = field(default_factory=dict)
    latest: dict[str, Record] = field(default_factory=dict)


class History:
    def __init__(self, summary: Summary | None = None) -> None:
        self.summary = summary or Summary()
        self.totals = self.summary.totals
        self.tables: dict[str, Table[Any]] = {name: Table(kind) for name, kind in TABLES.items()}
        self.events: Table[Event] = self.tables["events"]
        self.advice: Table[Advice] = self.tables["advice"]
        self.trials: Table[Trial] = self.tables["trials"]
        self.candidates: Table[Verdict] = self.tables["candidates"]
        self.comparisons: Table[Comparison] = self.tables["comparisons"]
        self.usage: Table[Charge] = self.tables["usage"]

    def apply(self, record: Record, time: float) -> None:
        kind = record.kind if isinstance(record, Event) else None
        if kind not in ("steer", "changed"):  # These may come between sessions, when the clock stands still.
            self.totals.seconds += max(0.0, time - self.totals.last_time) if kind != "started" else 0
            self.totals.last_time = time
        if kind == "steer":
            vars(self).pop("steering", None)
        if isinstance(record, Trial | Advice | Charge) and not self._track(record):
            return
        self.tables[TABLE_OF[type(record)]].append(record)
        self.summary.latest |= dict.fromkeys(self._titles(record), record)

    def _track(self, record: Trial | Advice | Charge) -> bool:
        """Keep the totals and the open records current. True when this one is final and belongs in its table."""
        key = f"request-{record.request}" if isinstance(record, Charge) else record.call
        is_final = record.status not in OPEN
        self.summary.open[key] = record
        if is_final:
            del self.summary.open[key]
        if isinstance(record, Trial):
            self.totals.trials_started = max(self.totals.trials_started, record.trial)
            self.totals.trials += is_final and record.status != Status.INTERRUPTED
        elif isinstance(record, Charge):
            self.totals.requests_started = max(self.totals.requests_started, record.request)
            if is_final:
                self._spend(record)
            return is_final and record.tokens > 0
        return is_final

    def _spend(self, charge: Charge) -> None:
        self.totals.tokens += charge.tokens
        self.totals.usd += charge.usd or 0.0
        self.totals.unpriced_tokens += charge.tokens if charge.usd is None else 0
        if isinstance(call := self.summary.open.get(charge.call), Trial | Advice):
            self.summary.open[charge.call] = dataclasses.replace(call, tokens=call.tokens + charge.tokens)

    def _titles(self, record: Record) -> list[str]:
        """The names under which this record is now the latest."""
        match record:
            case Assignment():
                return ["assignment", f"assignment-{record.lane}"]
            case Trial():
                lane = record.lane
                last = record.status != Status.INTERRUPTED
                titles = {f"last-{lane}": last, f"retained-{lane}": record.retained, "best": record.promoted}
                return [title for title, holds in titles.items() if holds]
            case Verdict() if len(self.candidates) == 1:
                return ["seed"]
            case Event():
                return [record.kind, *["settings"] * (record.kind in ("started", "changed"))]
        return []

    def latest(self, title: str, kind: type[R]) -> R | None:
        record = self.summary.latest.get(title)
        return record if isinstance(record, kind) else None

    def open(self, kind: type[R]) -> list[R]:
        """The trials, Advisor calls or requests that have begun and not ended."""
        return [record for record in self.summary.open.values() if isinstance(record, kind)]

    def updated(self, call: C, **changes: Any) -> C:
        """The next record of an open trial or Advisor call. It carries the tokens charged to the call by now."""
        return dataclasses.replace(cast(C, self.summary.open[call.call]), **changes)

    def seconds(self, now: float) -> float:
        """Time spent running, up to `now` in this session."""
        return self.totals.seconds + now - self.totals.last_time

    def lane(self, number: int) -> Lane:
        assignment = self.latest(f"assignment-{number}", Assignment)
        since = assignment.since if assignment else 0
        return Lane(assignment, self.retained(number, since), self.latest(f"last-{number}", Trial))

    def retained(self, lane: int, since: int) -> Trial | None:
        trial = self.latest(f"retained-{lane}", Trial)
        return trial if trial and trial.since == since else None

    def verdict(self, candidate: str) -> Verdict | None:
        return self.candidates.find("candidate", candidate)

    @property
    def epoch(self) -> int:
        assignment = self.latest("assignment", Assignment)
        return assignment.epoch if assignment else 0

    @functools.cached_property
    def steering(self) -> list[str]:
        """The user's latest words to the search."""
        return [detail for kind, detail in self.events.scan(["kind", "detail"]) if kind == "steer"][-STEERING_KEPT:]

    @property
    def noise(self) -> float | None:
        """How much one measurement of a timed task varies, as a share of the score."""
        recent = self.comparisons.tail(9)
        return statistics.median(comparison.noise for comparison in recent) if recent else None

    @property
    def seed(self) -> Verdict | None:
        return self.latest("seed", Verdict)

    @property
    def best(self) -> Best:
        trial = self.latest("best", Trial)
        holder = trial or self.seed
        if not holder:
            raise LookupError("The seed has not been scored yet.")
        if holder.candidate is None or holder.score is None:
            raise UserError("The run's journal is damaged: its best candidate has no score or no name.")
        return Best(holder.candidate, holder.score, trial.trial if trial else None)
