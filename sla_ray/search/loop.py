"""The search: fresh Advisors assign, fresh Workers try, and the record remembers."""

import asyncio
import contextlib
import dataclasses
import functools
from collections.abc import Coroutine
from typing import Any, Protocol

from sla_ray.judging.task import Task
from sla_ray.search.advising import consult
from sla_ray.search.assignments import InvalidReply, assign, current_proposals
from sla_ray.search.schedule import pass_is_due, ready_lanes
from sla_ray.search.scoring import Judge, Scorer
from sla_ray.search.sla import Sla
from sla_ray.search.stopping import Stop, Waits, budget_reached, stalled
from sla_ray.search.strategies import STRATEGIES
from sla_ray.settings import Budget, Settings
from sla_ray.state.calls import Call, Reply
from sla_ray.state.files import FolderError
from sla_ray.state.records import NO_EVIDENCE, Advice, Charge, Status, Trial, clip
from sla_ray.state.run import RunWriter

FAILED_PASSES = 3  # In a row, before the run stops.
SUMMARY_LENGTH = 80
ADVISOR = "advisor"


class Agents(Protocol):
    async def call(self, call: Call) -> Reply:
        """One new agent, which ends when this returns or is cancelled."""


def summary_of(report: str) -> str:
    """Its first line."""
    return clip("".join(report.strip().splitlines()[:1]).strip()[:SUMMARY_LENGTH], SUMMARY_LENGTH)


class Search:
    """A subclass that makes its own choices overrides `dispatch`, and starts its work with `spawn`."""

    def __init__(self, task: Task, settings: Settings, run: RunWriter, agents: Agents, judge: Judge) -> None:
        self.task, self.settings, self.run, self.history = task, settings, run, run.history
        self.scorer = Scorer(task.spec, run, judge)
        self.stop: Stop | None = None
        self._agents = agents
        self.jobs: dict[str, asyncio.Task[None]] = {}
        self._news = asyncio.Event()
        self._trials_before_session = 0
        self._failed_passes = 0

    async def run_to_end(self) -> Stop:
        self._write_off_unfinished()
        self._trials_before_session = len(self.history.trials)
        try:
            await self._pick_up()
            while not self.should_stop():
                self.dispatch()
                await self._next_news()
            await self._wind_down()
        finally:
            await self._cancel(*self.jobs)
            self._write_off_unfinished()
        assert self.stop
        return self.stop

    def dispatch(self) -> None:
        if ADVISOR not in self.jobs and pass_is_due(self.history, self.settings):
            self.spawn(ADVISOR, self._advisor_pass())
        for lane in ready_lanes(self.history, self.settings, advising=ADVISOR in self.jobs):
            self._start_trial(lane)

    def should_stop(self) -> bool:
        stop = budget_reached(self.history, self.settings.budget, self.task.spec.sign, self.run.clock())
        if stop := stop or stalled(self.history, self.settings.workers, self._trials_before_session):
            self.halt(stop)
        return self.stop is not None

    def halt(self, stop: Stop) -> None:
        """The first reason stands, but a later one may cut the waiting short."""
        if not self.stop or stop.waits < self.stop.waits:
            self.stop = (self.stop or stop)._replace(waits=stop.waits)
            self._news.set()

    def change(self, workers: int, budget: Budget) -> None:
        self.settings = dataclasses.replace(self.settings, workers=workers, budget=budget)
        vars(self).pop("_strategy", None)
        self._news.set()

    @functools.cached_property
    def _strategy(self) -> Sla:
        return STRATEGIES[self.settings.search](self.task, self.settings, self.run)

    # The Advisor

    async def _advisor_pass(self) -> None:
        after_trials, lanes = len(self.history.trials), self.settings.workers
        try:
            proposals = self._strategy.standing_orders() or await consult(self._strategy, self._call, self.should_stop)
            self._failed_passes = 0
        except InvalidReply as error:  # The lanes carry on as they were, if they can.
            self._failed_passes += 1
            if not (proposals := current_proposals(self.history, lanes)) or self._failed_passes == FAILED_PASSES:
                self.halt(Stop(f"The Advisor gave no usable answer. {error}", failed=True))
                return
        if proposals:
            self.run.record(*assign(self.history, lanes, proposals, after_trials))

    # The Workers

    def _start_trial(self, number: int) -> None:
        lane = self.history.lane(number)
        parent = self._strategy.parent(lane)
        assert lane.assignment and parent.candidate and parent.score is not None
        trial = Trial(
            trial=self.history.totals.trials_started + 1,
            lane=number,
            epoch=lane.assignment.epoch,
            direction=lane.assignment.direction,
            since=lane.assignment.since,
            parent=parent.candidate,
            parent_score=parent.score,
            tuned=lane.assignment.tuned and bool(self.task.knobs(self.run.changes(parent.candidate))[0]),
            started=self.run.clock(),
        )
        self.run.record(trial)
        self.spawn(trial.call, self._work(trial, self._strategy.for_worker(trial)))

    async def _work(self, trial: Trial, call: Call) -> None:
        reply = await self._call(call)
        self._strategy.remember(trial, reply)
        trial = self.history.updated(trial, summary=summary_of(reply.text), knobs=reply.knobs)
        try:
            candidate = trial.parent if reply.changes is None else self.run.store.put(reply.changes, self.run.seed)
        except FolderError as error:
            candidate, reply = trial.parent, Reply(failure=Status.REJECTED, detail=error.refusal)
        if candidate == trial.parent:
            status, feedback = reply.failure or Status.UNCHANGED, reply.detail or "No editable file was changed."
            self.run.record(dataclasses.replace(trial, status=status, feedback=feedback, finished=self.run.clock()))
            if reply.exhausted:
                self.halt(Stop(reply.detail, waits=Waits.AGENTS))
        else:  # The files are the candidate, however the agent ended.
            cut_short = reply.failure if reply.failure in NO_EVIDENCE else None
            trial = dataclasses.replace(trial, status=Status.SUBMITTED, candidate=candidate, cut_short=cut_short)
            self.run.record(trial)
            await self.scorer.finish(trial)

    async def _call(self, call: Call) -> Reply:
        self.run.keep(call.name, "prompt.md", call.prompt.text)
        reply = await self._agents.call(call)
        self.run.keep(call.name, "transcript.log", reply.transcript)
        return reply

    # Beginning and ending

    async def _pick_up(self) -> None:
        """Score the seed, and then whatever an earlier session paid for and left unscored."""
        self.spawn("seed", self.scorer.score_seed())
        while self.jobs and not self.stop:
            await self._next_news()
        for trial in self.history.open(Trial) if not self.stop else ():
            self.spawn(trial.call, self.scorer.finish(trial))

    async def _wind_down(self) -> None:
        while self.stop and self.stop.waits > Waits.NOTHING and self.jobs:
            if self.stop.waits < Waits.AGENTS:
                await self._cancel(ADVISOR, *(t.call for t in self.history.open(Trial) if t.status == Status.RUNNING))
            if self.jobs:
                await self._next_news()
                self.should_stop()

    def _write_off_unfinished(self) -> None:
        """A request whose end nobody saw is charged at its estimate. A submitted candidate stays, to be scored."""
        ended: dict[str, Any] = {"status": Status.INTERRUPTED, "finished": self.run.clock()}
        self.run.record(*(dataclasses.replace(charge, **ended) for charge in self.history.open(Charge)))
        calls: list[Trial | Advice] = [*self.history.open(Trial), *self.history.open(Advice)]
        self.run.record(*(dataclasses.replace(call, **ended) for call in calls if call.status == Status.RUNNING))

    def spawn(self, name: str, job: Coroutine[Any, Any, None]) -> None:
        self.jobs[name] = asyncio.create_task(job)
        self.jobs[name].add_done_callback(lambda _: self._news.set())

    async def _cancel(self, *names: str) -> None:
        jobs = [self.jobs.pop(name) for name in names if name in self.jobs]
        for job in jobs:
            job.cancel()
        await asyncio.gather(*jobs, return_exceptions=True)

    async def _next_news(self) -> None:
        """Wait for a job to end, a halt, or the end of the time budget. A job's error is raised here."""
        hours = self.settings.budget.hours
        seconds_left = max(1.0, hours * 3600 - self.history.seconds(self.run.clock())) if hours else None
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._news.wait(), seconds_left)
        self._news.clear()
        for name in [name for name, job in self.jobs.items() if job.done()]:
            self.jobs.pop(name).result()
