"""The driver actor: the only writer of a run. It runs the search and the gateway, and farms out all the rest."""

import asyncio
import dataclasses
import functools
import json
import traceback
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import ray

from sla_ray.agents.agent import ModelAccess
from sla_ray.baselines.adapters import ADAPTERS, launch_for
from sla_ray.baselines.bridge import Bridge
from sla_ray.baselines.framework import Framework
from sla_ray.cluster.accounts import Accounts
from sla_ray.cluster.evaluators import EvaluatorPool
from sla_ray.cluster.fitness import Fitness
from sla_ray.cluster.messages import Job
from sla_ray.cluster.metrics import publish_metrics
from sla_ray.cluster.nodes import Node, Nodes
from sla_ray.cluster.remote import Posting, Ticket, on_node, survey_node, this_node
from sla_ray.cluster.workshops import Workshops
from sla_ray.errors import UserError
from sla_ray.judging.stored import task_of
from sla_ray.sandbox.relay import LOOPBACK, Address
from sla_ray.search.loop import Search
from sla_ray.search.stopping import Stop
from sla_ray.settings import AgentSettings, Budget
from sla_ray.state import inbox
from sla_ray.state.calls import Call, Reply
from sla_ray.state.files import Changes, FolderError
from sla_ray.state.records import Status, Verdict, clip
from sla_ray.state.run import RunWriter, is_claimed

if TYPE_CHECKING:
    from sla_ray.gateway.server import Gateway

TUNER = AgentSettings(name="tuner")
INBOX_SECONDS = 0.25
SPARE_TOKENS = 16  # For a framework: its own, and those of agents beyond `workers`.


class Driver:
    _gateway: "Gateway"

    def __init__(self, job: Job) -> None:
        self._job, self._settings, self._routes = job, job.settings, job.routes
        self._run = RunWriter(job.folder)
        task = self._task = task_of(self._run)
        secret = (self._run.folder, *map(Path, self._run.header["secret"]))
        self._posting = Posting(ray.put(dataclasses.replace(task, hidden={})), self._settings.sandbox, secret)
        self._nodes = Nodes(task.spec, self._survey, functools.partial(self._run.note, "node"))
        self._workshops = Workshops(self._posting, self._nodes, job.folder.name)
        with_evaluator = dataclasses.replace(self._posting, task=ray.put(task))
        self._pool = EvaluatorPool(task, with_evaluator, self._nodes, job, self._run)
        kind = Bridge if self._settings.search in ADAPTERS else Search
        self._search = kind(task, self._settings, self._run, self, self._pool)
        self._accounts = Accounts(self._search, is_wanted=functools.partial(is_claimed, job.folder))

    async def drive(self) -> None:
        """Runs to the end. Why it ended is the last record."""
        self._run.note("started", self._job.session)
        if self._job.restarted:
            self._run.note("restarted", self._job.restarted)
        stop = await _outcome(self._run_search())
        try:
            self._run.note("failed" if stop.failed else "finished", clip(stop.reason, 6000))
        finally:
            self._run.close()

    def halt(self, reason: str) -> None:
        self._search.halt(Stop(reason))

    async def check(self, changes: Changes) -> Verdict:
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
                reply = await self._send(call, session.token)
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
        async with AsyncExitStack() as stack:
            if self._routes:
                await self._open_gateway(stack)
            stack.callback(self._nodes.close)
            await self._nodes.open(known_fit=not self._settings.ray.address)
            self._pool.check_room()
            self._workshops.warm_up()
            for chore in (self._listen(), self._nodes.watch(), publish_metrics(self._run, self._pool)):
                stack.callback(asyncio.create_task(self._halt_after(chore)).cancel)
            return await self._search.run_to_end()

    async def _open_gateway(self, stack: AsyncExitStack) -> None:
        from sla_ray.gateway.server import Gateway  # A run without a model starts sooner without it.

        self._gateway = await stack.enter_async_context(Gateway(self._accounts))
        if self._settings.ray.address:
            await self._gateway.open_to_nodes(ray.util.get_node_ip_address(), self._settings.ray.gateway_port)

    def _gateway_from(self, node: Node) -> Address:
        return (LOOPBACK, self._gateway.port) if node.id == this_node() else self._gateway.address

    async def _halt_after(self, chore: Awaitable[Stop]) -> None:
        self._search.halt(await _outcome(chore))

    async def _listen(self) -> Stop:
        while is_claimed(self._run.folder):
            for kind, detail in inbox.take(self._run.folder):
                self._run.note(kind, detail)
                if kind == "stop":
                    self.halt(detail)
                elif kind == "changed":
                    new = json.loads(detail)["settings"]
                    self._search.change(workers=new["workers"], budget=Budget(**new["budget"]))
            await asyncio.sleep(INBOX_SECONDS)
        return Stop("The command that started the run is gone.", failed=True)

    async def _survey(self, node: Node) -> Fitness:
        agents = [self._settings.agent, self._settings.advisor]
        gateway = self._gateway_from(node) if self._routes else None
        try:
            return await survey_node.options(**on_node(node.id)).remote(self._posting, agents, gateway)
        except ray.exceptions.RayError as error:
            return Fitness.for_nothing(f"Ray cannot run sla_ray there: {str(error).strip().splitlines()[-1]}")

    async def _send(self, call: Call, token: str | None) -> Reply:
        settings = self._settings.advisor if call.role == "advisor" else TUNER if call.tuned else self._settings.agent
        async with self._nodes.seat(self._nodes.for_trials) as node:
            ticket = Ticket(self._gateway_from(node), token) if token else None
            return await self._workshops.carry_out(node, call, settings, ticket)


async def _outcome(work: Awaitable[Stop]) -> Stop:
    try:
        return await work
    except UserError as error:
        return Stop(str(error), failed=True)
    except Exception:  # noqa: BLE001 - on record, so that `status` shows it too
        return Stop(f"The harness failed.\n{traceback.format_exc()}", failed=True)
