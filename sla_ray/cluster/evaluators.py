"""The pool of warm evaluator actors. Each does one evaluation at a time, and one that has a GPU has all of it."""

import asyncio
import functools
import itertools
from typing import Any, NamedTuple

import ray

from sla_ray.cluster.messages import Job
from sla_ray.cluster.nodes import Node, Nodes
from sla_ray.cluster.remote import EvaluatorActor, Posting, actor_name, build_candidate, on_node
from sla_ray.errors import UserError
from sla_ray.judging.build import Built, needs_build
from sla_ray.judging.task import Task
from sla_ray.state.records import Comparison, Status, Verdict
from sla_ray.state.run import RunReader

BUILDS_KEPT = 4
MOST_LOSSES = 5  # Of evaluators to one candidate. After that it may well be the cause.


class Warm(NamedTuple):
    actor: Any
    node: Node


class EvaluatorPool:
    """It grows when a candidate would have to wait, and replaces what it loses."""

    def __init__(self, task: Task, posting: Posting, nodes: Nodes, job: Job, run: RunReader) -> None:
        self._task, self._posting, self._nodes, self._job, self._run = task, posting, nodes, job, run
        self.queued = 0
        self._idle: asyncio.Queue[Warm | BaseException] = asyncio.LifoQueue()  # The warmest first.
        self._size, self._numbers = 0, itertools.count()
        self._starting: set[asyncio.Task[Warm]] = set()
        self._builds: dict[str, Built] = {}

    def check_room(self) -> None:
        if self._room < (self._job.settings.evaluators or 1):
            needs = f"{self._task.spec.cpus:g} CPUs" + " and a GPU" * self._task.spec.gpus
            raise UserError(f"Each evaluator needs {needs}, so only {self._room} fit. Lower task.cpus or evaluators.")

    async def evaluate(self, candidate: str) -> Verdict:
        return await self._ask("evaluate", candidate)

    async def compare(self, challenger: str, incumbent: str) -> Comparison | Verdict:
        return await self._ask("compare", challenger, incumbent)

    async def _ask(self, method: str, *candidates: str) -> Any:
        for _ in range(MOST_LOSSES):
            try:
                built = [await self._build(candidate) for candidate in candidates]
                failure = next((result for result in built if isinstance(result, Verdict)), None)
                return failure or await self._send(method, built)
            except ray.exceptions.RayError as error:
                cause = str(error)
        return Verdict(status=Status.EVALUATOR_FAILED, feedback=f"The evaluator was lost: {cause[-2000:]}")

    async def _send(self, method: str, built: list[Any]) -> Any:
        self.queued += 1
        try:
            self._grow()
            warm = await self._idle.get()
        finally:
            self.queued -= 1
        if isinstance(warm, BaseException):
            raise warm
        try:
            result = await getattr(warm.actor, method).remote(*built)
        except ray.exceptions.RayError:
            ray.kill(warm.actor)
            self._nodes.doubt(warm.node)
            self._size -= 1
            self._grow()
            raise
        self._idle.put_nowait(warm)
        return result

    @property
    def _room(self) -> int:
        return sum(map(self._nodes.room, self._nodes.for_evaluations()))

    @functools.cached_property
    def _build_slots(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(max(1, int(sum(node.cpus for node in self._nodes.for_evaluations())) // 2))

    def _grow(self) -> None:
        spec, settings = self._task.spec, self._job.settings
        timed_on_cpu = spec.noisy and not spec.gpus  # Two at once would disturb each other.
        wanted = settings.evaluators or (1 if timed_on_cpu else settings.workers)
        limit = min(wanted, max(1, self._room // self._job.side_by_side))
        if self._size < limit and self.queued > self._idle.qsize() + len(self._starting):
            self._size += 1
            self._starting.add(starting := asyncio.create_task(self._start_one()))
            starting.add_done_callback(self._arrive)

    def _arrive(self, starting: asyncio.Task[Warm]) -> None:
        self._starting.remove(starting)
        self._idle.put_nowait(starting.exception() or starting.result())

    async def _start_one(self) -> Warm:
        """Ray knows which node has room. If none has, the request is made again whenever the nodes change."""
        name, spec = f"evaluator {next(self._numbers)}", self._task.spec
        while True:
            while not (fit := {node.id: node for node in self._nodes.for_evaluations()}):
                await self._nodes.change()
            actor = EvaluatorActor.options(  # type: ignore[attr-defined]
                name=actor_name(self._run.folder.name, name),
                num_cpus=spec.cpus,
                num_gpus=spec.gpus,
                scheduling_strategy="SPREAD",
                label_selector={"ray.io/node-id": f"in({','.join(fit)})"},
            ).remote(self._posting)
            placed = asyncio.wrap_future(actor.node.remote().future())
            while not placed.done() and {node.id for node in self._nodes.for_evaluations()} == fit.keys():
                changed = asyncio.ensure_future(self._nodes.change())
                await asyncio.wait([placed, changed], return_when=asyncio.FIRST_COMPLETED)
                changed.cancel()
            if placed.done() and not placed.exception():
                return Warm(actor, fit[placed.result()])
            ray.kill(actor)

    async def _build(self, candidate: str) -> Built | Verdict:
        changes = self._run.changes(candidate)
        if not needs_build(self._task, changes):
            return (changes,)
        built: Built | Verdict | None = self._builds.pop(candidate, None)
        if built is None:
            async with self._build_slots, self._nodes.seat(self._nodes.for_evaluations) as node:
                built = await build_candidate.options(**on_node(node.id)).remote(self._posting, changes)
        if not isinstance(built, Verdict):
            self._builds = dict([*self._builds.items(), (candidate, built)][-BUILDS_KEPT:])
        return built
