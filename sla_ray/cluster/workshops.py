"""The actors that carry out agent calls. Agents mostly wait, so several share a process, and none reserves a CPU."""

import asyncio
import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import ray

from sla_ray.cluster.nodes import Node, Nodes
from sla_ray.cluster.remote import Posting, Ticket, WorkshopActor, actor_name, on_node
from sla_ray.settings import AgentSettings
from sla_ray.state.calls import Call, Reply
from sla_ray.state.records import Status

CALLS_A_WORKSHOP = 8  # More would save memory, but one lost process would take more paid work with it.
NAMED_CALLS = 1000  # Ray keeps about 50 KB of metrics for each name of a task, for good.


@dataclass(eq=False)
class Opened:
    actor: Any
    node: Node
    busy: int = 0


class Workshops:
    def __init__(self, posting: Posting, nodes: Nodes, run_name: str) -> None:
        self._posting, self._nodes, self._run_name = posting, nodes, run_name
        self._opened: list[Opened] = []
        self._numbers, self._calls = itertools.count(), itertools.count()

    def warm_up(self) -> None:
        """So that the first call need not wait for a process."""
        for node in self._nodes.for_trials()[:1]:
            self._open(node).actor.warm_up.remote()

    async def carry_out(self, node: Node, call: Call, settings: AgentSettings, ticket: Ticket | None) -> Reply:
        """It costs money, so it is never run again unasked."""
        try:
            with self._workshop_on(node) as actor:
                method = actor.carry_out.options(name=f"{self._run_name} {self._name_for(call)}")
                reply: Reply = await method.remote(call, settings, ticket)
        except ray.exceptions.RayTaskError:
            raise
        except ray.exceptions.RayError as error:
            reply = Reply(failure=Status.INTERRUPTED, detail=f"Ray lost it on {node.name}: {type(error).__name__}.")
        if reply.failure == Status.INTERRUPTED:
            self._nodes.doubt(node)
        return reply

    def _name_for(self, call: Call) -> str:
        is_named = next(self._calls) < NAMED_CALLS
        if call.role == "advisor":
            return call.name if is_named else "advisor"
        return f"{call.name} lane {call.lanes[0]} {call.direction}" if is_named else f"trial lane {call.lanes[0]}"

    @contextlib.contextmanager
    def _workshop_on(self, node: Node) -> Iterator[Any]:
        """Calls are only ever cancelled all together. So that, like a loss, ends the actor and all its sandboxes."""
        with_room = (each for each in self._opened if each.node is node and each.busy < CALLS_A_WORKSHOP)
        workshop = next(with_room, None) or self._open(node)
        workshop.busy += 1
        try:
            yield workshop.actor
        except (asyncio.CancelledError, ray.exceptions.RayError):
            if workshop in self._opened:
                self._opened.remove(workshop)
                ray.kill(workshop.actor)
            raise
        finally:
            workshop.busy -= 1

    def _open(self, node: Node) -> Opened:
        name = actor_name(self._run_name, f"workshop {next(self._numbers)}")
        options = WorkshopActor.options(name=name, max_concurrency=CALLS_A_WORKSHOP, **on_node(node.id))  # type: ignore[attr-defined]
        self._opened.append(Opened(options.remote(self._posting, ray.get_runtime_context().current_actor), node))
        return self._opened[-1]
