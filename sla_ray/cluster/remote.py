"""What runs in Ray's worker processes: the actors, and surveys and builds as tasks. It imports little."""

import contextlib
import errno
import functools
import os
import random
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sla_ray.agents.agent import ModelAccess
from sla_ray.agents.workshop import Workshop
from sla_ray.cluster.fitness import Fitness, try_node
from sla_ray.errors import UserError
from sla_ray.judging.build import Built, build
from sla_ray.judging.evaluator import Evaluator
from sla_ray.judging.site import Site
from sla_ray.judging.task import Task
from sla_ray.sandbox.host import open_sandbox
from sla_ray.sandbox.relay import Address, forwarded
from sla_ray.settings import AgentSettings, SandboxSettings
from sla_ray.state.calls import Call, Reply
from sla_ray.state.files import Changes
from sla_ray.state.records import Comparison, Status, Verdict, clip
from sla_ray.state.room import is_full

T = TypeVar("T")

LOGGED_CHARACTERS = 8000


@dataclass(frozen=True)
class Posting:
    """A task as it is sent out. A process fetches it once, however many calls it then serves."""

    task: "ray.ObjectRef[Task]"
    sandbox: SandboxSettings
    secret: tuple[Path, ...]

    def site(self) -> Site:
        sandbox = open_sandbox(self.sandbox.namespaces, self.sandbox.allow_unsafe)
        return Site(_fetch(self.task), sandbox, tuple(map(Path, self.sandbox.read)), self.secret)


@functools.lru_cache(maxsize=1)
def _fetch(task: "ray.ObjectRef[Task]") -> Task:
    return ray.get(task)


class Ticket(NamedTuple):
    """The gateway as one node sees it, and a token that is good for one call."""

    gateway: Address
    token: str


def actor_name(run: str, role: str) -> str:
    """For the dashboard. Ray wants it to be unique."""
    return f"{run} {role} ({os.urandom(2).hex()})"


def this_node() -> str:
    return ray.get_runtime_context().get_node_id()


def on_node(node: str) -> dict[str, Any]:
    return {"scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False)}


@ray.remote(num_cpus=0)
class DriverActor:
    """The face of `Driver`, so that only the process that runs one pays for its imports."""

    async def drive(self, job: Any) -> None:
        """The job holds the key. Ray would keep a constructor's arguments, but a method's go straight to the actor."""
        from sla_ray.cluster.driver import Driver

        self._driver = Driver(job)
        await self._driver.drive()

    async def halt(self, reason: str) -> None:
        self._driver.halt(reason)

    async def check(self, changes: Changes) -> Verdict:
        return await self._driver.check(changes)


@ray.remote(num_cpus=0)
def survey_node(posting: Posting, agents: list[AgentSettings], gateway: Address | None) -> Fitness:
    try:
        site = posting.site()
        with site.sandbox:
            return try_node(site, agents, gateway)
    except (UserError, OSError) as error:
        return Fitness.for_nothing(str(error))


@ray.remote(num_cpus=0)
class WorkshopActor:
    """Each call has a thread, and a `Workshop` to itself."""

    def __init__(self, posting: Posting, driver: Any) -> None:
        self._posting, self._driver = posting, driver
        self._idle: list[Workshop] = []
        self._lock = threading.Lock()

    def warm_up(self) -> None:
        with self._workshop():
            pass

    def carry_out(self, call: Call, settings: AgentSettings, ticket: Ticket | None) -> Reply:
        cut_off: list[OSError] = []
        try:
            with self._workshop() as workshop, _access(ticket, cut_off) as model:
                reply = workshop.carry_out(call, settings, model, self._check)
            if cut_off and reply.failure == Status.AGENT_FAILED:
                reply = replace(reply, failure=Status.INTERRUPTED, detail=f"The gateway was out of reach: {cut_off[0]}")
        except (UserError, OSError) as error:
            reply = Reply(failure=Status.INTERRUPTED, detail=f"Its node failed it: {error}")
        with contextlib.suppress(OSError):  # To the stream that the dashboard shows first.
            sys.stderr.write(f"== {call.name}\n{clip(reply.transcript, LOGGED_CHARACTERS)}\n{reply.detail}\n")
            sys.stderr.flush()
        return reply

    def _check(self, changes: Changes) -> Verdict:
        return ray.get(self._driver.check.remote(changes))

    @contextlib.contextmanager
    def _workshop(self) -> Iterator[Workshop]:
        with self._lock:
            workshop = self._idle.pop() if self._idle else Workshop(self._posting.site())
        try:
            yield workshop
        finally:
            self._idle.append(workshop)


@contextlib.contextmanager
def _access(ticket: Ticket | None, errors: list[OSError]) -> Iterator[ModelAccess | None]:
    if ticket is None:
        yield None
        return
    with forwarded(ticket.gateway, errors) as port:
        yield ModelAccess(port, ticket.token)


@ray.remote(num_cpus=0, max_retries=0)
def build_candidate(posting: Posting, changes: Changes) -> Built | Verdict:
    site = _building_site(posting)
    return _unless_for_want_of_room(site, build(site, changes))


@functools.lru_cache(maxsize=4)
def _building_site(posting: Posting) -> Site:
    return posting.site()


@ray.remote
class EvaluatorActor:
    def __init__(self, posting: Posting) -> None:
        self._posting = posting

    def node(self) -> str:
        return this_node()

    def evaluate(self, candidate: Built) -> Verdict:
        site, evaluator = _evaluator(self._posting)
        return _unless_for_want_of_room(site, evaluator.evaluate(candidate))

    def compare(self, challenger: Built, incumbent: Built) -> Comparison | Verdict:
        # It brings SciPy, which only timed tasks need.
        from sla_ray.judging.confirmation import MAX_PAIRS, PAIRS_FOR_NOISE, confirm

        (site, evaluator), sides = _evaluator(self._posting), {"challenger": challenger, "incumbent": incumbent}
        pairs, sign = PAIRS_FOR_NOISE if challenger == incumbent else MAX_PAIRS, site.task.spec.sign
        result = confirm(lambda side: evaluator.evaluate(sides[side], "confirm"), sign, random.Random(), pairs)
        return _unless_for_want_of_room(site, result)


@functools.cache
def _evaluator(posting: Posting) -> tuple[Site, Evaluator]:
    """Made at the first evaluation, so that a node's failure to make it is that evaluation's error."""
    site = posting.site()
    return site, Evaluator(site)


def _unless_for_want_of_room(site: Site, result: T) -> T:
    """A failure on a full disk says nothing of the candidate. Raising has it tried again where there is room."""
    if isinstance(result, Verdict) and result.score is None and is_full(site.sandbox.folder):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(site.sandbox.folder))
    return result
