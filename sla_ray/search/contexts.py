"""Builds each call's context from the record: all that a stateless agent knows."""

import functools
from dataclasses import dataclass

from sla_ray.judging.task import Task
from sla_ray.search.evidence import gather
from sla_ray.search.listing import list_candidate
from sla_ray.search.rendering import estimate_tokens, render
from sla_ray.settings import Settings
from sla_ray.state.calls import Prompt
from sla_ray.state.records import NO_EVIDENCE, Trial
from sla_ray.state.run import RunReader

CONTEXT_TOKENS = 3900  # All of an Advisor's prompt but the task's description and the best code.
# (rows a table, characters a quotation, lanes shown, characters a lane's quotation), from the fullest down.
DETAIL = (
    *((24, 160, 256, 320), (16, 160, 256, 160), (12, 140, 256, 100), (10, 120, 256, 60), (12, 120, 256, 0)),
    *((8, 100, 256, 0), (6, 80, 64, 0), (5, 60, 32, 0), (3, 40, 16, 0), (1, 20, 4, 0)),
)


@dataclass
class Contexts:
    task: Task
    settings: Settings
    run: RunReader

    def for_advisor(self, complaint: str = "") -> Prompt:
        listing = list_candidate(self.task, self.run.changes(self.run.history.best.candidate))
        request = render("request", lanes=self.settings.workers, complaint=complaint)
        evidence = self._evidence(CONTEXT_TOKENS - self._instruction_tokens - estimate_tokens(request))
        return Prompt(self._advisor_brief, "\n\n".join([render("best_code", listing=listing), evidence, request]))

    def for_worker(self, trial: Trial) -> Prompt:
        """Of other lanes it tells the global best score, and nothing else."""
        lane = self.run.history.lane(trial.lane)
        situation = render(
            "assignment",
            trial=trial,
            assignment=lane.assignment,
            retained=lane.retained,
            last=lane.last if lane.last and lane.last.status not in NO_EVIDENCE else None,
            best=self.run.history.best,
            paths=[path for path, _ in self.task.editable_files(self.run.changes(trial.parent))],
        )
        return Prompt(self._worker_brief, situation)

    @functools.cached_property
    def _advisor_brief(self) -> str:
        return render("advisor", task=self.task, settings=self.settings)

    @functools.cached_property
    def _worker_brief(self) -> str:
        return render("worker", task=self.task, settings=self.settings)

    @functools.cached_property
    def _instruction_tokens(self) -> int:
        return estimate_tokens(self._advisor_brief) - estimate_tokens(self.task.description)

    def _evidence(self, tokens: int) -> str:
        history = self.run.history
        lanes = [history.lane(number) for number in range(self.settings.workers)]
        verdict = history.verdict(history.best.candidate)
        assert verdict
        facts = {
            "evidence": gather(history, self.task.spec.sign, {x.assignment.direction for x in lanes if x.assignment}),
            "best": history.best,
            "best_verdict": verdict,
            "diagnostics": f"{verdict.feedback}\n{verdict.metrics if verdict.metrics != '{}' else ''}".strip(),
            "seed": history.seed,
            "noise": history.noise,
            "trial_count": len(history.trials),
            "lanes": lanes,
            "busy": {trial.lane for trial in history.open(Trial)},
            "no_evidence": NO_EVIDENCE,
        }
        for rows, width, lane_rows, lane_width in DETAIL:
            text = render("evidence", **facts, rows=rows, width=width, lane_rows=lane_rows, lane_width=lane_width)
            if estimate_tokens(text) <= tokens:
                break
        return text
