"""The second design: one agent with no Advisor, which iterates on the best candidate."""

import dataclasses

from sla_ray.search.ablations import Stateful
from sla_ray.search.assignments import Proposal
from sla_ray.search.chronicle import Chronicled
from sla_ray.search.listing import list_candidate
from sla_ray.search.rendering import render
from sla_ray.search.sla import Sla
from sla_ray.state.calls import Call, Reply
from sla_ray.state.files import File
from sla_ray.state.history import Best, Lane
from sla_ray.state.records import NO_EVIDENCE, Trial, clip

REMEMBERED_MESSAGES, RECENT, FAILED, LOOK_BACK = 20, 5, 8, 200
NOTES, MAX_NOTES = "notes.md", 1200


class Solo(Sla):
    def standing_orders(self) -> dict[int, Proposal]:
        return dict.fromkeys(range(self.settings.workers), Proposal("solo", "Choose the next experiment yourself."))

    def parent(self, lane: Lane) -> Best:
        return self.run.history.best


class React(Solo, Stateful, Chronicled):
    """A summary of fixed size, its own notes and its last messages. The rest of the history is there if it asks."""

    def for_worker(self, trial: Trial) -> Call:
        history, call = self.run.history, super().for_worker(trial)
        trials = [trial for trial in history.trials.tail(LOOK_BACK) if trial.status not in NO_EVIDENCE]
        memory = dict(call.memory or {})
        summary = render(
            "react",
            iteration=history.totals.trials + 1,
            best=history.best,
            recent=trials[-RECENT:],
            failed=[trial for trial in trials[:-RECENT] if not trial.promoted][-FAILED:],
            notes=memory.pop(NOTES, File(b"")).data.decode(),
            steering=history.steering,
        )
        return dataclasses.replace(
            call,
            prompt=call.prompt._replace(situation=summary),
            papers=self.chronicle_as_file(),
            memory=memory if self.settings.agent.name == "api" else None,  # No other agent can forget by parts.
            remembered_messages=REMEMBERED_MESSAGES,
        )

    def remember(self, trial: Trial, reply: Reply) -> None:
        notes = reply.text.strip().partition("\n")[2].strip()
        written = {NOTES: File(clip(notes, MAX_NOTES).encode())} if notes else {}
        old = self.run.memory(trial.lane)
        conversation = {path: file for path, file in (reply.memory or {}).items() if path != NOTES}
        self.run.keep_memory(trial.lane, {**old, **conversation, **written})


class FullHistory(Solo):
    """The baseline: every iteration reads all earlier results and code again."""

    def for_worker(self, trial: Trial) -> Call:
        history, call = self.run.history, super().for_worker(trial)
        trials = [trial for trial in history.trials.tail(len(history.trials)) if trial.status not in NO_EVIDENCE]
        situation = render(
            "full_history",
            experiments=[(t, t.candidate and list_candidate(self.task, self.run.changes(t.candidate))) for t in trials],
            best=history.best,
            steering=history.steering,
        )
        return dataclasses.replace(call, prompt=call.prompt._replace(situation=situation))
