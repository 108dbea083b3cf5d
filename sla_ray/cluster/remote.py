"""What runs in Ray's worker processes: agent calls and builds as tasks, evaluators as actors. It imports little."""

import functools
import os
import random
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sla_ray.agents.agent import ModelAccess
from sla_ray.agents.workshop import Workshop
from sla_ray.judging.build import Built, build
from sla_ray.judging.evaluator import Evaluator
from sla_ray.judging.site import Site
from sla_ray.judging.task import Task
from sla_ray.sandbox.host import open_sandbox
from sla_ray.settings import AgentSettings, SandboxSettings
from sla_ray.state.calls import Call, Reply
from sla_ray.state.files import Changes
from sla_ray.state.records import Comparison, Verdict, clip

LOGGED_CHARACTERS = 8000


@dataclass(frozen=True)
class Posting:
    """A task as it is sent out. A process fetches it once, however many calls it then serves."""

    task: "ray.ObjectRef[Task]"
    sandbox: SandboxSettings
    secret: tuple[Path, ...]

    def site(self) -> Site:
        sandbox = open_sandbox(self.sandbox.namespaces, self.sandbox.allow_unsafe)
        return Site(ray.get(self.task), sandbox, tuple(map(Path, self.sandbox.read)), self.secret)


def actor_name(run: str, role: str) -> str:
    """For the dashboard. Ray wants it to be unique."""
    return f"{run} {role} ({os.urandom(2).hex()})"


def this_node() -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)


@ray.remote(num_cpus=0)
class DriverActor:
    """The face of `Driver`, so that only the process that runs one pays for its imports."""

    def __init__(self, job: Any) -> None:
        from sla_ray.cluster.driver import Driver

        self._driver = Driver(job)

    async def drive(self) -> None:
        await self._driver.drive()

    async def halt(self, reason: str) -> None:
        await self._driver.halt(reason)

    async def check(self, changes: Changes) -> Verdict:
        return await self._driver.check(changes)


@functools.lru_cache(maxsize=4)
def _workshop(posting: Posting) -> Workshop:
    return Workshop(posting.site())


# An agent mostly waits, so it reserves no CPU. It costs money, so Ray must never run it again unasked.
@ray.remote(num_cpus=0, max_retries=0)
def call_agent(posting: Posting, call: Call, settings: AgentSettings, model: ModelAccess | None, driver: Any) -> Reply:
    reply = _workshop(posting).carry_out(call, settings, model, lambda changes: ray.get(driver.check.remote(changes)))
    log = f"== {call.name}\n{clip(reply.transcript, LOGGED_CHARACTERS)}\n{reply.detail}"
    print(log, file=sys.stderr, flush=True)  # The stream that the dashboard shows first.
    return reply


@ray.remote(num_cpus=0)
def build_candidate(posting: Posting, changes: Changes) -> Built | Verdict:
    return build(_workshop(posting).site, changes)


@ray.remote(max_restarts=-1)
class EvaluatorActor:
    def __init__(self, posting: Posting) -> None:
        self._site = posting.site()
        self._evaluator = Evaluator(self._site)

    def evaluate(self, candidate: Built) -> Verdict:
        return self._evaluator.evaluate(candidate)

    def compare(self, challenger: Built, incumbent: Built) -> Comparison | Verdict:
        # It brings SciPy, which only timed tasks need.
        from sla_ray.judging.confirmation import MAX_PAIRS, PAIRS_FOR_NOISE, confirm

        sides = {"challenger": challenger, "incumbent": incumbent}
        pairs, sign = PAIRS_FOR_NOISE if challenger == incumbent else MAX_PAIRS, self._site.task.spec.sign
        return confirm(lambda side: self._evaluator.evaluate(sides[side], "confirm"), sign, random.Random(), pairs)
