"""The default strategy with one idea taken out at a time."""

import dataclasses
import re
from collections.abc import Sequence

from sla_ray.search.chronicle import Chronicled
from sla_ray.search.rendering import render
from sla_ray.search.sla import Sla
from sla_ray.state.calls import Call, Prompt, Reply
from sla_ray.state.records import Trial

MAX_READS, MAX_READ, MAX_READ_IN_ALL = 32, 40_000, 320_000
READ = re.compile(r'\{\s*"read"\s*:\s*\[\s*(\d{1,12})\s*,\s*(\d{1,12})\s*\]\s*\}')


class NoReconstruction(Chronicled):
    """The Advisor gets no summary of the evidence. It reads the record itself, a page at a time."""

    def for_advisor(self, complaint: str = "", pages: Sequence[str] = ()) -> Prompt:
        if not pages and not complaint:
            self._record = self.chronicle()  # It stands still during a pass, so that each call extends the last.
        reading = render(
            "reading",
            length=len(self._record),
            pages=pages,
            limits=(MAX_READS, MAX_READ, MAX_READ_IN_ALL),
            may_read=self._room(pages) > 0,
            lanes=[self.run.history.lane(number) for number in range(self.settings.workers)],
        )
        return Prompt(self._advisor_brief, "\n\n".join([self._best_code(), reading, self._request(complaint)]))

    def page_asked_for(self, reply: str, pages: Sequence[str]) -> str | None:
        if '"assignments"' in reply or not (read := READ.search(reply)) or not self._room(pages):
            return None
        start, length = map(int, read.groups())
        return self._record[start : start + min(length, self._room(pages))]

    def _room(self, pages: Sequence[str]) -> int:
        return min(MAX_READ, MAX_READ_IN_ALL - sum(map(len, pages))) if len(pages) < MAX_READS else 0


class NoIsolation(Chronicled):
    """Workers can read the other lanes' candidates and the whole history."""

    def for_worker(self, trial: Trial) -> Call:
        papers = self.chronicle_as_file()
        for number in set(range(self.settings.workers)) - {trial.lane}:
            candidate = self.parent(self.run.history.lane(number)).candidate or self.run.seed
            papers |= {f"lane-{number}/{path}": file for path, file in self.run.changes(candidate).items() if file}
        call = super().for_worker(trial)
        prompt = call.prompt._replace(situation=f"{call.prompt.situation}\n\n{render('open_record')}")
        return dataclasses.replace(call, prompt=prompt, papers=papers)


class NoAssignments(Sla):
    """The Advisor runs, is charged and may restart lanes, but Workers hear nothing from it."""

    def for_worker(self, trial: Trial) -> Call:
        call = super().for_worker(trial)
        return dataclasses.replace(call, prompt=call.prompt._replace(situation=self._situation(trial, assignment=None)))


class Stateful(Sla):
    """Each lane resumes its own conversation."""

    def for_worker(self, trial: Trial) -> Call:
        return dataclasses.replace(super().for_worker(trial), memory=self.run.memory(trial.lane))

    def remember(self, trial: Trial, reply: Reply) -> None:
        if reply.memory is not None:
            self.run.keep_memory(trial.lane, reply.memory)
