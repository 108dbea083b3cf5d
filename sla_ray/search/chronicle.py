"""The raw record in the order of events, for the strategies that let an agent read it."""

from sla_ray.search.rendering import render
from sla_ray.search.sla import Sla
from sla_ray.state.files import File


class Chronicled(Sla):
    _text = ""
    _trials_told = 0

    def chronicle(self) -> str:
        """Each trial with the proposal that it worked under. Only what is new since the last call is rendered."""
        history = self.run.history
        if trials := history.trials.tail(len(history.trials) - self._trials_told):
            proposals = self._proposals_since(min(trial.epoch for trial in trials))
            entries = (render("chronicle", trial=t, proposal=proposals.get((t.epoch, t.lane))) for t in trials)
            self._text += "\n\n".join(entries) + "\n\n"
            self._trials_told += len(trials)
        return self._text

    def chronicle_as_file(self) -> dict[str, File]:
        return {"history.md": File(self.chronicle().encode())}

    def _proposals_since(self, epoch: int) -> dict[tuple[int, int], str | None]:
        """By epoch and lane."""
        assignments, count = self.run.history.tables["assignments"], self.settings.workers
        while len(latest := assignments.tail(count)) == count and latest[0].epoch >= epoch:
            count *= 2
        return {(assignment.epoch, assignment.lane): assignment.proposal for assignment in latest}
