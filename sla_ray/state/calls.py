"""What goes into an agent call, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sla_ray.state.files import Changes, Files
from sla_ray.state.records import Role, Status


class Prompt(NamedTuple):
    standing: str  # The same for every call of a role, so that providers can cache it.
    situation: str

    @property
    def text(self) -> str:
        return f"{self.standing}\n\n{self.situation}\n"


class Observation(NamedTuple):
    knobs: str
    merit: float | None  # Higher is better; None for a failure.
    is_pending: bool = False


@dataclass(frozen=True, kw_only=True)
class Call:
    name: str
    role: Role
    prompt: Prompt
    lanes: Sequence[int]  # Those that an Advisor may assign, or a Worker's own.
    direction: str = ""
    parent: Changes = field(default_factory=dict)
    checks: int = 0  # How often a Worker may ask the evaluator.
    papers: Files = field(default_factory=dict)  # Readable at $SLA_RECORD.
    tuned: bool = False  # The tuner takes it, whichever agent the Workers are.
    seed: str = ""  # For the tuner's random choices.
    memory: Files | None = None  # What the lane's last call left for this one. None, as a rule: agents are stateless.
    remembered_messages: int | None = None  # How much of the conversation in `memory` goes on; None for all.
    observations: Sequence[Observation] = ()  # All that the tuner remembers.


@dataclass(frozen=True, kw_only=True)
class Reply:
    text: str = ""  # The Advisor's answer, or the Worker's report.
    transcript: str = ""
    changes: Changes | None = None  # A Worker's candidate; None if its files were not accepted.
    failure: Status | None = None
    detail: str = ""
    knobs: str | None = None
    memory: Files | None = None
    exhausted: bool = False  # The tuner has nothing left to try.
