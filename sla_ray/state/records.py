"""Everything that a run knows, as immutable records. Each class is one table; times are Unix seconds."""

import functools
import typing
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

Role = Literal["advisor", "worker"]
Outcome = Literal["improved", "no_better", "inconclusive", "no_evidence"]


class Status(StrEnum):
    # Still open.
    RUNNING = "running"
    SUBMITTED = "submitted"
    # Measured.
    VALID = "valid"
    # Inconclusive: this attempt failed, which says little about its direction.
    INVALID = "invalid"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"
    OUTPUT_LIMIT = "output_limit"
    REJECTED = "rejected"
    UNCHANGED = "unchanged"
    AGENT_FAILED = "agent_failed"
    # No evidence at all: the fault lies elsewhere.
    PROVIDER_FAILED = "provider_failed"
    EVALUATOR_FAILED = "evaluator_failed"
    INTERRUPTED = "interrupted"


OPEN = frozenset({Status.RUNNING, Status.SUBMITTED})
NO_EVIDENCE = frozenset({Status.PROVIDER_FAILED, Status.EVALUATOR_FAILED, Status.INTERRUPTED})


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """What happened to the run as a whole.

    `started` and `changed` hold the settings from then on, as JSON; `steer` holds the user's words; `finished` and
    `failed` say why a session ended; `forked` names the origin; `node` and `restarted` hold a sentence for the user.
    """

    kind: str
    detail: str
    time: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Advice:
    """One Advisor call. A pass makes several if replies are invalid."""

    number: int
    epoch: int
    status: str = Status.RUNNING
    feedback: str = ""
    started: float
    finished: float | None = None
    tokens: int = 0

    @property
    def call(self) -> str:
        return f"advisor-{self.number:06}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Assignment:
    """What a lane does from this epoch on. With no proposal it pauses."""

    epoch: int
    lane: int
    direction: str
    proposal: str | None
    since: int  # The epoch in which the lane took this direction.
    tuned: bool = False  # The Advisor has handed the lane to the tuner.
    after_trials: int  # How many trials had finished when the pass began.


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    """One Worker call and what came of it. It is journalled when it starts, when its files are in, and when it ends."""

    trial: int
    lane: int
    epoch: int
    direction: str
    since: int
    parent: str
    parent_score: float
    candidate: str | None = None
    status: str = Status.RUNNING
    score: float | None = None
    retained: bool = False  # It became its lane's candidate.
    promoted: bool = False  # It became the global best.
    repeat: bool = False  # Its candidate had been submitted before.
    summary: str = ""  # The first line of the Worker's report.
    feedback: str = ""
    cut_short: str | None = None  # The status to give if the work, stopped through no fault of its own, is not valid.
    tuned: bool = False
    knobs: str | None = None  # The tuner's choice, as JSON.
    started: float
    finished: float | None = None
    tokens: int = 0

    @property
    def call(self) -> str:
        return f"trial-{self.trial:06}"

    def is_evidence(self, sign: int) -> bool:
        return outcome_of(sign, self.status, self.score, self.parent_score, self.cut_short) != "no_evidence"


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    """The evaluator's word on one candidate. Only a valid one has a score."""

    candidate: str = ""
    status: str
    score: float | None = None
    feedback: str = ""
    metrics: str = "{}"  # JSON.
    device: str = ""
    seconds: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """Fresh paired measurements of a would-be best and the incumbent. Gain and noise are shares of the score."""

    challenger: str = ""
    incumbent: str = ""
    pairs: int
    challenger_score: float
    incumbent_score: float
    gain: float
    gain_low: float  # With gain_high, a 95% interval.
    gain_high: float
    noise: float  # The standard deviation of one measurement.
    confirmed: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Charge:
    """One model request. It is journalled with an estimate before it is sent, and again when it is settled."""

    request: int
    call: str
    role: str
    model: str
    status: str = Status.RUNNING
    input_tokens: int = 0  # Not cached.
    cached_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = None
    estimated: bool = False
    started: float
    finished: float | None = None

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.cached_tokens + self.output_tokens


Record = Event | Advice | Assignment | Trial | Verdict | Comparison | Charge

TABLES: dict[str, type[Record]] = {
    "events": Event,
    "advice": Advice,
    "assignments": Assignment,
    "trials": Trial,
    "candidates": Verdict,
    "comparisons": Comparison,
    "usage": Charge,
}
TABLE_OF = {kind: name for name, kind in TABLES.items()}


@functools.cache
def column_types(kind: type) -> dict[str, tuple[type, ...]]:
    """For each field its type, and then `NoneType` if it may be null."""
    return {name: typing.get_args(hint) or (hint,) for name, hint in typing.get_type_hints(kind).items()}


def outcome_of(sign: int, status: str, score: float | None, parent_score: float, cut_short: str | None) -> Outcome:
    """What a trial says of its direction. No fault counts against one: work cut short counts only if it improved."""
    if score is not None and sign * score > sign * parent_score:
        return "improved"
    if cut_short or status in NO_EVIDENCE:
        return "no_evidence"
    return "inconclusive" if score is None else "no_better"


def clip(text: str, limit: int) -> str:
    """At most `limit` characters that can be stored, with the middle cut: errors say the most at their two ends."""
    text = text.encode(errors="replace").decode()
    half = (limit - 5) // 2
    return text if len(text) <= limit else f"{text[:half]} ... {text[-half:]}"
