"""The default strategy. It builds each call's context from the record, which is all that a stateless agent knows."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sla_ray.judging.task import Task
from sla_ray.search.assignments import Proposal
from sla_ray.search.evidence import Tally, observations
from sla_ray.search.listing import list_candidate
from sla_ray.search.rendering import estimate_tokens, render
from sla_ray.settings import Settings
from sla_ray.state.calls import Call, Prompt, Reply
from sla_ray.state.history import Best, Lane
from sla_ray.state.records import Trial
from sla_ray.state.run import RunWriter

CONTEXT_TOKENS = 3900  # All of an Advisor's prompt but the task's description and the best code.
# (rows a table, characters a quotation, lanes shown, characters a lane's quotation), from the fullest down.
DETAIL = (
    *((24, 160, 256, 320), (16, 160, 256, 160), (12, 140, 256, 100), (10, 120, 256, 60), (12, 120, 256, 0)),
    *((8, 100, 256, 0), (6, 80, 64, 0), (5, 60, 32, 0), (3, 40, 16, 0), (1, 20, 4, 0)),
)


@dataclass
class Sla:
    """Every other strategy overrides one or two of the public methods."""

    task: Task
    settings: Settings
    run: RunWriter

    def __post_init__(self) -> None:
        """A long record takes seconds to tally and index, which is best done before any agent waits for the driver."""
        self._tally = Tally(self.run.history, self.task.spec.sign)
        self.run.history.verdict(self.run.seed)

    def standing_orders(self) -> dict[int, Proposal] | None:
        """What lanes do in a strategy that has no Advisor."""
        return None

    def for_advisor(self, complaint: str = "", pages: Sequence[str] = ()) -> Prompt:
        request = self._request(complaint)
        evidence = self._evidence(CONTEXT_TOKENS - self._instruction_tokens - estimate_tokens(request))
        return Prompt(self._advisor_brief, "\n\n".join([self._best_code(), evidence, request]))

    def page_asked_for(self, reply: str, pages: Sequence[str]) -> str | None:
        """For an Advisor that may read before it answers: what this reply asks to read."""
        return None

    def parent(self, lane: Lane) -> Trial | Best:
        """The lane's own best. A lane on a new direction has none yet, and starts from the global best."""
        return lane.retained or self.run.history.best

    def for_worker(self, trial: Trial) -> Call:
        uses_tuner = trial.tuned or self.settings.agent.name == "tuner"
        return Call(
            name=trial.call,
            role="worker",
            prompt=Prompt(self._worker_brief, self._situation(trial)),
            lanes=[trial.lane],
            direction=trial.direction,
            parent=self.run.changes(trial.parent),
            checks=self.settings.checks_per_trial,
            tuned=trial.tuned,
            seed=f"{self.settings.seed}-{trial.trial}",
            observations=observations(self.run.history, self.task.spec.sign) if uses_tuner else (),
        )

    def remember(self, trial: Trial, reply: Reply) -> None:
        """Keep what the lane's next Worker is to get besides the record: here, nothing."""

    def _situation(self, trial: Trial, **overrides: Any) -> str:
        """Of other lanes it tells the global best score, and nothing else."""
        lane = self.run.history.lane(trial.lane)
        facts = {
            "trial": trial,
            "assignment": lane.assignment,
            "retained": lane.retained,
            "last": lane.last if lane.last and lane.last.is_evidence(self.task.spec.sign) else None,
            "best": self.run.history.best,
            "paths": [path for path, _ in self.task.editable_files(self.run.changes(trial.parent))],
        }
        return render("assignment", **facts | overrides)

    @functools.cached_property
    def _advisor_brief(self) -> str:
        return render("advisor", task=self.task, settings=self.settings)

    @functools.cached_property
    def _worker_brief(self) -> str:
        return render("worker", task=self.task, settings=self.settings, has_advisor=not self.standing_orders())

    @functools.cached_property
    def _instruction_tokens(self) -> int:
        return estimate_tokens(self._advisor_brief) - estimate_tokens(self.task.description)

    def _best_code(self) -> str:
        return render("best_code", listing=list_candidate(self.task, self.run.changes(self.run.history.best.candidate)))

    def _request(self, complaint: str) -> str:
        return render("request", lanes=self.settings.workers, complaint=complaint, steering=self.run.history.steering)

    def _evidence(self, tokens: int) -> str:
        history = self.run.history
        lanes = [history.lane(number) for number in range(self.settings.workers)]
        verdict = history.verdict(history.best.candidate)
        assert verdict
        facts = {
            "evidence": self._tally.gather(lane.assignment.direction for lane in lanes if lane.assignment),
            "best": history.best,
            "best_verdict": verdict,
            "diagnostics": f"{verdict.feedback}\n{verdict.metrics if verdict.metrics != '{}' else ''}".strip(),
            "seed": history.seed,
            "noise": history.noise,
            "trial_count": len(history.trials),
            "lanes": lanes,
            "busy": {trial.lane for trial in history.open(Trial)},
            "sign": self.task.spec.sign,
            "knobs": functools.cache(self._count_knobs),
        }
        for rows, width, lane_rows, lane_width in DETAIL:
            text = render("evidence", **facts, rows=rows, width=width, lane_rows=lane_rows, lane_width=lane_width)
            if estimate_tokens(text) <= tokens:
                break
        return text

    def _count_knobs(self, candidate: str) -> int:
        return len(self.task.knobs(self.run.changes(candidate))[0])
