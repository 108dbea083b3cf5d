"""The pool of warm evaluator actors. Each does one evaluation at a time, and one that has a GPU has all of it."""

import asyncio
from typing import Any

import ray

from sla_ray.cluster.remote import EvaluatorActor, Posting, actor_name, build_candidate
from sla_ray.errors import UserError
from sla_ray.judging.build import Built, needs_build
from sla_ray.judging.task import Task, TaskSpec
from sla_ray.settings import Settings
from sla_ray.state.records import Comparison, Status, Verdict
from sla_ray.state.run import RunReader

BUILDS_KEPT = 4


def pool_size(spec: TaskSpec, settings: Settings, side_by_side: int) -> int:
    """Checked now, because Ray would wait for ever for resources that it does not have."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    room = sum(int(min(node.get("CPU", 0) // spec.cpus, node.get("GPU", 0) if spec.gpus else 1e9)) for node in nodes)
    if spec.gpus and not any(node.get("GPU") for node in nodes):
        raise UserError("This task needs a GPU, and Ray sees none. Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
    if room < (settings.evaluators or 1):
        needs = f"{spec.cpus:g} CPUs" + " and a GPU" * spec.gpus
        raise UserError(f"Each evaluator needs {needs}, so only {room} fit. Lower task.cpus or evaluators.")
    timed_on_cpu = spec.noisy and not spec.gpus  # Two at once would disturb each other.
    return min(settings.evaluators or (1 if timed_on_cpu else settings.workers), max(1, room // side_by_side))


class EvaluatorPool:
    def __init__(self, task: Task, posting: Posting, size: int, run: RunReader) -> None:
        self._task, self._posting, self._run = task, posting, run
        self.queued = 0
        self._idle: asyncio.Queue[Any] = asyncio.LifoQueue()  # The warmest first.
        self._builds: dict[str, Built] = {}
        self._build_slots = asyncio.Semaphore(max(1, int(ray.cluster_resources().get("CPU", 1)) // 2))
        for number in range(size):
            options = {"num_cpus": task.spec.cpus, "num_gpus": task.spec.gpus}
            actor = EvaluatorActor.options(name=actor_name(run.folder.name, f"evaluator {number}"), **options)  # type: ignore[attr-defined]
            self._idle.put_nowait(actor.remote(posting))

    async def evaluate(self, candidate: str) -> Verdict:
        return await self._ask("evaluate", candidate)

    async def compare(self, challenger: str, incumbent: str) -> Comparison | Verdict:
        return await self._ask("compare", challenger, incumbent)

    async def _ask(self, method: str, *candidates: str) -> Any:
        try:
            built = [await self._build(candidate) for candidate in candidates]
            if failure := next((result for result in built if isinstance(result, Verdict)), None):
                return failure
            self.queued += 1
            actor = await self._idle.get()
            self.queued -= 1
            try:
                return await getattr(actor, method).remote(*built)
            finally:
                self._idle.put_nowait(actor)
        except ray.exceptions.RayError as error:
            await asyncio.sleep(1)  # Ray is starting it again.
            return Verdict(status=Status.EVALUATOR_FAILED, feedback=f"The evaluator was lost: {error}"[-2000:])

    async def _build(self, candidate: str) -> Built | Verdict:
        changes = self._run.changes(candidate)
        if not needs_build(self._task, changes):
            return (changes,)
        built: Built | Verdict | None = self._builds.pop(candidate, None)
        if built is None:
            async with self._build_slots:
                built = await build_candidate.remote(self._posting, changes)
        if not isinstance(built, Verdict):
            self._builds = dict([*self._builds.items(), (candidate, built)][-BUILDS_KEPT:])
        return built
