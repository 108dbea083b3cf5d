"""The driver actor: the only writer of a run. It runs the search and the gateway, and farms out all the rest."""

import asyncio
import dataclasses
import json
import traceback
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import ray

from sla_ray.agents.agent import ModelAccess
from sla_ray.baselines.adapters import ADAPTERS, launch_for
from sla_ray.baselines.bridge import Bridge
from sla_ray.baselines.framework import Framework
from sla_ray.cluster.accounts import Accounts
from sla_ray.cluster.connection import Job
from sla_ray.cluster.evaluators import EvaluatorPool, pool_size
from sla_ray.cluster.metrics import publish_metrics
from sla_ray.cluster.remote import Posting, call_agent, this_node
from sla_ray.errors import UserError
from sla_ray.gateway.server import Gateway
from sla_ray.judging.stored import task_of
from sla_ray.search.loop import Search
from sla_ray.search.stopping import Stop
from sla_ray.settings import AgentSettings, Budget
from sla_ray.state import inbox
from sla_ray.state.calls import Call, Reply
from sla_ray.state.files import Changes, FolderError
from sla_ray.state.records import Status, Verdict, clip
from sla_ray.state.run import RunWriter

TUNER = AgentSettings(name="tuner")
INBOX_SECONDS = 0.25
SPARE_TOKENS = 16  # For a framework: its own, and those of agents beyond `workers`.


class Driver:
    def __init__(self, job: Job) -> None:
        self._settings, self._routes, self._session = job.settings, job.routes, job.session
        self._side_by_side = job.side_by_side
        self._run = RunWriter(job.folder)
        self._task = task_of(self._run)
        self._search: Search | None = None

    async def drive(self) -> None:
        """Runs to the end. Why it ended is the last record."""
        self._run.note("started", self._session)
        try:
            stop = await self._run_search()
        except UserError as error:
            stop = Stop(str(error), failed=True)
        except Exception:  # noqa: BLE001 - on record, so that `status` shows it too
            stop = Stop(f"The harness failed.\n{traceback.format_exc()}", failed=True)
        try:
            self._run.note("failed" if stop.failed else "finished", clip(stop.reason, 6000))
        finally:
            self._run.close()

    async def halt(self, reason: str) -> None:
        while not self._search:
            await asyncio.sleep(0.05)
        self._search.halt(Stop(reason))

    async def check(self, changes: Changes) -> Verdict:
        assert self._search
        try:
            return await self._search.scorer.check(self._run.store.put(changes, self._run.seed))
        except FolderError as error:
            return Verdict(status=Status.REJECTED, feedback=error.refusal)

    async def call(self, call: Call) -> Reply:
        """One agent call, with a gateway session if it has a model."""
        if call.tuned or not (route := self._routes.get(call.role)):
            return await self._send(call, None)
        with self._accounts.open(call.name, call.role, route.model) as account:
            async with self._gateway.session(account, route) as session:
                reply = await self._send(call, ModelAccess(self._gateway.port, session.token))
        if not session.failure:
            return reply
        failure = Status.INTERRUPTED if self._accounts.is_closed else Status.PROVIDER_FAILED
        return dataclasses.replace(reply, failure=failure, detail=session.detail)

    @asynccontextmanager
    async def framework(self, call: str) -> AsyncIterator[Framework]:
        """An outside framework runs beside the gateway, in a sandbox of this process's."""
        route, workers = self._routes["worker"], self._settings.workers
        site = await asyncio.to_thread(self._posting.site)
        async with AsyncExitStack() as stack:
            account = stack.enter_context(self._accounts.open(call, "worker", route.model))
            sessions = (self._gateway.session(account, route) for _ in range(workers + SPARE_TOKENS))
            access = [ModelAccess(self._gateway.port, (await stack.enter_async_context(s)).token) for s in sessions]
            yield Framework(site, launch_for(self._task, self._settings), access, workers)

    async def _run_search(self) -> Stop:
        task, settings = self._task, self._settings
        secret = (self._run.folder, *map(Path, self._run.header["secret"]))
        self._posting = Posting(ray.put(dataclasses.replace(task, hidden={})), settings.sandbox, secret)
        with_evaluator = dataclasses.replace(self._posting, task=ray.put(task))
        pool = EvaluatorPool(task, with_evaluator, pool_size(task.spec, settings, self._side_by_side), self._run)
        self._search = (Bridge if settings.search in ADAPTERS else Search)(task, settings, self._run, self, pool)
        self._accounts = Accounts(self._search)
        async with Gateway(self._accounts) as self._gateway:
            chores = asyncio.gather(self._listen(self._search), publish_metrics(self._run, pool))
            try:
                return await self._search.run_to_end()
            finally:
                chores.cancel()

    async def _listen(self, search: Search) -> None:
        while True:
            for kind, detail in inbox.take(self._run.folder):
                self._run.note(kind, detail)
                if kind == "stop":
                    search.halt(Stop(detail))
                elif kind == "changed":
                    new = json.loads(detail)["settings"]
                    search.change(workers=new["workers"], budget=Budget(**new["budget"]))
            await asyncio.sleep(INBOX_SECONDS)

    async def _send(self, call: Call, model: ModelAccess | None) -> Reply:
        settings = self._settings.advisor if call.role == "advisor" else TUNER if call.tuned else self._settings.agent
        name = f"{call.name} lane {call.lanes[0]} {call.direction}" if call.role == "worker" else call.name
        driver = ray.get_runtime_context().current_actor
        pending = call_agent.options(name=f"{self._run.folder.name} {name}", scheduling_strategy=this_node()).remote(
            self._posting, call, settings, model, driver
        )
        try:
            return await pending
        except asyncio.CancelledError:
            ray.cancel(pending, force=True)  # Its sandbox ends with it.
            raise
        except ray.exceptions.WorkerCrashedError:
            return Reply(failure=Status.INTERRUPTED, detail="Its Ray worker died.")
