"""The nodes of the cluster as they come and go. None gets work until it has shown that it is fit for it."""

import asyncio
import contextlib
import math
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import NoReturn

import ray

from sla_ray.cluster.fitness import Fitness
from sla_ray.errors import UserError
from sla_ray.judging.task import TaskSpec
from sla_ray.state.records import clip

CENSUS_SECONDS = 2
FIRST_SURVEY_SECONDS = 120
FIRST_PAUSE, LONGEST_PAUSE = 1, 300  # Seconds between surveys of a node that is not fit.
PATIENCE_SECONDS = 3600  # For a cluster that has no fit node left.
UNTRIED = Fitness.for_nothing("It does not answer.")


@dataclass(eq=False)
class Node:
    id: str
    name: str
    cpus: float
    gpus: float
    accelerator: str
    fitness: Fitness = UNTRIED
    busy: int = 0  # With agent calls and builds.
    doubted: asyncio.Event = field(default_factory=asyncio.Event)


class Nodes:
    def __init__(
        self, spec: TaskSpec, survey: Callable[[Node], Awaitable[Fitness]], tell: Callable[[str], None]
    ) -> None:
        self._spec, self._survey, self._tell = spec, survey, tell
        self._nodes: dict[str, Node] = {}
        self._watchers: dict[str, asyncio.Task[None]] = {}
        self._hardware: str | None = None
        self._change = asyncio.Event()

    async def open(self, known_fit: bool) -> None:
        """Raises `UserError` if some work has no node. `known_fit` spares a host that has just been checked."""
        await self._take_census(Fitness() if known_fit else UNTRIED)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FIRST_SURVEY_SECONDS):
                while any(node.fitness is UNTRIED for node in self._nodes.values()):
                    await self.change()
        if cause := self._shortage():
            raise UserError(cause)
        if not known_fit:
            kinds = Counter(self._hardware_of(node) for node in self.for_evaluations() for _ in range(self.room(node)))
            self._hardware = max(sorted(kinds), key=kinds.__getitem__)

    async def watch(self) -> NoReturn:
        waited = 0
        while waited < PATIENCE_SECONDS:
            await asyncio.sleep(CENSUS_SECONDS)
            await self._take_census()
            waited = waited + CENSUS_SECONDS if self._shortage() else 0
        raise UserError(self._shortage())

    def close(self) -> None:
        for watcher in self._watchers.values():
            watcher.cancel()

    @contextlib.asynccontextmanager
    async def seat(self, among: Callable[[], list[Node]]) -> AsyncIterator[Node]:
        """The least busy node for its size."""
        while not (fit := among()):
            await self.change()
        node = min(fit, key=lambda node: node.busy / (node.cpus or 1))
        node.busy += 1
        try:
            yield node
        except ray.exceptions.RayError:
            self.doubt(node)
            raise
        finally:
            node.busy -= 1

    def for_trials(self) -> list[Node]:
        """One with no CPUs on offer, such as a head, is used only when there is no hope of another."""
        hopeful = [node for node in self._nodes.values() if node.fitness is UNTRIED or not node.fitness.no_trials]
        return [node for node in [node for node in hopeful if node.cpus] or hopeful if node.fitness is not UNTRIED]

    def for_evaluations(self) -> list[Node]:
        fit = (node for node in self._nodes.values() if not node.fitness.no_evaluations and self.room(node))
        return [node for node in fit if self._hardware in (None, self._hardware_of(node))]

    def room(self, node: Node) -> int:
        """How many evaluators it holds."""
        return int(min(node.cpus // self._spec.cpus, node.gpus if self._spec.gpus else math.inf))

    def doubt(self, node: Node) -> None:
        """Work was lost there. A broken node is always the least busy, so it gets no more until it is tried again."""
        if node.fitness is not UNTRIED:
            node.fitness = UNTRIED
            node.doubted.set()

    def change(self) -> Awaitable[object]:
        return self._change.wait()

    def _announce(self) -> None:
        self._change.set()
        self._change = asyncio.Event()

    def _hardware_of(self, node: Node) -> str:
        """Timings are compared only within one kind."""
        if self._spec.gpus:
            return node.accelerator
        return node.fitness.processor if self._spec.noisy else ""

    def _shortage(self) -> str:
        """Ray would wait for ever for resources that it does not have."""
        nodes = self._nodes.values()
        if not self.for_trials():
            return "No node can take trials." + "".join(f"\n{node.name}: {node.fitness.no_trials}" for node in nodes)
        if self.for_evaluations():
            return ""
        if self._spec.gpus and not any(node.gpus for node in nodes):
            return "This task needs a GPU, and Ray sees none. Check nvidia-smi and CUDA_VISIBLE_DEVICES."
        needs = f"{self._spec.cpus:g} CPUs (task.cpus)" + " and a GPU" * self._spec.gpus
        causes = (f"\n{node.name}: {node.fitness.no_evaluations}" for node in nodes if node.fitness.no_evaluations)
        return f"No node can take evaluations. Each needs {needs}.{''.join(causes)}"

    async def _take_census(self, presumed: Fitness = UNTRIED) -> None:
        alive = {entry["NodeID"]: entry for entry in await asyncio.to_thread(ray.nodes) if entry["Alive"]}
        for id in self._nodes.keys() - alive.keys():
            self._watchers.pop(id).cancel()
            self._tell(f"Node {self._nodes.pop(id).name} has left.")
            self._announce()
        for id in alive.keys() - self._nodes.keys():
            entry, resources = alive[id], alive[id]["Resources"]
            name = f"{entry['NodeManagerHostname']} ({entry['NodeManagerAddress']})"
            accelerator = entry["Labels"].get("ray.io/accelerator-type", "")
            self._nodes[id] = Node(id, name, resources.get("CPU", 0), resources.get("GPU", 0), accelerator, presumed)
            self._watchers[id] = asyncio.create_task(self._watch_node(self._nodes[id]))

    async def _watch_node(self, node: Node) -> None:
        said, pause = _in_words(node.fitness), FIRST_PAUSE
        while True:
            if node.fitness.no_trials or node.fitness.no_evaluations:
                node.doubted.clear()
                node.fitness = await self._survey(node)
                if said != (said := _in_words(node.fitness)):
                    self._tell(clip(f"Node {node.name} {said}", 1000))
                self._announce()
            is_whole = not (node.fitness.no_trials or node.fitness.no_evaluations)
            pause = FIRST_PAUSE if is_whole else min(2 * pause, LONGEST_PAUSE)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(node.doubted.wait(), None if is_whole else pause)


def _in_words(fitness: Fitness) -> str:
    if fitness.no_trials and fitness.no_trials == fitness.no_evaluations:
        return f"takes no work. {fitness.no_trials}"
    causes = {"trials": fitness.no_trials, "evaluations": fitness.no_evaluations}
    return " It ".join(f"takes no {work}. {cause}" for work, cause in causes.items() if cause) or "is ready."
