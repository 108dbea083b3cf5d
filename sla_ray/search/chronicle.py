"""The raw record in the order of events, for the strategies that let an agent read it."""

import pyarrow.compute as pc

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
            rows = history.tables["assignments"].arrow.filter(pc.field("epoch") >= min(t.epoch for t in trials))
            proposals = {(row["epoch"], row["lane"]): row["proposal"] for row in rows.to_pylist()}
            entries = (render("chronicle", trial=t, proposal=proposals.get((t.epoch, t.lane))) for t in trials)
            self._text += "\n\n".join(entries) + "\n\n"
            self._trials_told += len(trials)
        return self._text

    def chronicle_as_file(self) -> dict[str, File]:
        return {"history.md": File(self.chronicle().encode())}
