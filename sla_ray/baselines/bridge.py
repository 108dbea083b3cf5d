"""A search whose choices an outside framework makes. Scoring, budgets, stopping and the record stay ours."""

import asyncio
import functools
import itertools
import json
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from sla_ray.baselines.framework import Framework
from sla_ray.judging.task import Task
from sla_ray.sandbox.process import SandboxError
from sla_ray.search.loop import ADVISOR, Agents, Search, summary_of
from sla_ray.search.schedule import trials_left
from sla_ray.search.scoring import Judge
from sla_ray.search.stopping import Stop, Waits
from sla_ray.settings import Settings
from sla_ray.state.files import FolderError
from sla_ray.state.records import Charge, Status, Trial, Verdict
from sla_ray.state.run import RunWriter

POLL_SECONDS = 0.25
HAND_IN_SECONDS = 5  # After the last paid reply.


class Host(Agents, Protocol):
    def framework(self, call: str) -> AbstractAsyncContextManager[Framework]:
        """Ready to run, with gateway tokens that are charged to `call` and expire on leaving."""


class Bridge(Search):
    def __init__(self, task: Task, settings: Settings, run: RunWriter, host: Host, judge: Judge) -> None:
        super().__init__(task, settings, run, host, judge)
        self._host, self._numbers = host, itertools.count()

    def dispatch(self) -> None:
        """The framework takes the Advisor's place, in one pass that lasts the whole session."""
        if ADVISOR not in self.jobs:
            self.spawn(ADVISOR, self._run_framework())

    async def _run_framework(self) -> None:
        sessions = sum(event.kind == "started" for event in self.history.events.tail(len(self.history.events)))
        name, self._start = f"{self.settings.search}-{sessions:06}", self.history.best
        self._last_time, self._last_tokens = self.run.clock(), self.history.totals.tokens
        async with self._host.framework(name) as framework:
            jobs = asyncio.create_task(self._until_it_exits(framework)), asyncio.create_task(self._until_stopped())
            try:
                await next(asyncio.as_completed(jobs))
            finally:
                for job in jobs:
                    job.cancel()
                await asyncio.wait(jobs)
                self.run.keep(name, "transcript.log", framework.output.decode(errors="replace"))

    async def _until_it_exits(self, framework: Framework) -> None:
        on_submission = functools.partial(self._on_submission, framework)
        try:
            completed = await framework.run(self.run.changes(self._start.candidate), self._facts(), on_submission)
            ending = completed.explain()
        except SandboxError as error:
            ending = f"could not be started: {error}"
        if not self.should_stop():
            reason = f"The framework ended before the budget did. It {ending}"
            self.halt(Stop(reason, failed=True, waits=Waits.EVALUATIONS))

    async def _until_stopped(self) -> None:
        """What has been paid for may still be handed in, as a Worker's is."""
        patience = self.settings.agent.timeout + self.task.spec.timeout
        while not self.should_stop():
            if self.run.clock() - self.history.totals.last_time > patience:
                reason = f"The framework neither called the model nor submitted anything for {patience:g} seconds."
                self.halt(Stop(reason, failed=True, waits=Waits.EVALUATIONS))
            await asyncio.sleep(POLL_SECONDS)
        while self.history.open(Charge):
            await asyncio.sleep(POLL_SECONDS)
        if trials_left(self.history, self.settings) != 0:
            await asyncio.sleep(HAND_IN_SECONDS)

    def _facts(self) -> Mapping[str, str]:
        assert self.history.seed
        return {
            "SLA_MODEL": self.settings.agent.model or "",
            "SLA_WORKERS": str(self.settings.workers),
            "SLA_DIRECTION": self.task.spec.direction,
            "SLA_SEED_SCORE": repr(self.history.seed.score),
        }

    def _on_submission(self, framework: Framework, asker: int) -> None:
        self.spawn(f"submission-{next(self._numbers)}", self._answer(framework, asker))

    async def _answer(self, framework: Framework, asker: int) -> None:
        outcome = await self._judge_submission(framework, asker)
        framework.answer(asker, json.dumps({key: getattr(outcome, key) for key in ("status", "score", "feedback")}))

    async def _judge_submission(self, framework: Framework, asker: int) -> Trial | Verdict:
        while trials_left(self.history, self.settings) == 0:
            if self.stop:
                return Verdict(status=Status.INTERRUPTED, feedback="The run is ending.")
            await asyncio.sleep(POLL_SECONDS)  # `steer` may yet raise the budget.
        try:
            changes, summary = framework.submission(asker)
            candidate = self.run.store.put(changes, self.run.seed)
        except FolderError as error:
            trial = self._next_trial(status=Status.REJECTED, feedback=error.refusal, finished=self.run.clock())
            self.run.record(trial)
            return trial
        if candidate == self._start.candidate:  # Frameworks begin by measuring what they were given.
            return await self.scorer.check(candidate)
        summary = summary_of(summary)
        self.run.record(trial := self._next_trial(status=Status.SUBMITTED, candidate=candidate, summary=summary))
        await self.scorer.finish(trial)
        return self.history.trials.find("trial", trial.trial) or trial

    def _next_trial(self, **outcome: Any) -> Trial:
        """A framework's own lineage is not ours to see. So a trial is all that it did since the last one, and is
        measured against the best so far."""
        totals, best = self.history.totals, self.history.best
        trial = Trial(
            trial=totals.trials_started + 1,
            lane=0,
            epoch=self.history.epoch,
            direction=self.settings.search,
            since=0,
            parent=best.candidate,
            parent_score=best.score,
            started=self._last_time,
            tokens=totals.tokens - self._last_tokens,
            **outcome,
        )
        self._last_time, self._last_tokens = self.run.clock(), totals.tokens
        return trial
