"""The real search and run folder, with scripted agents and evaluator in place of Ray and the sandbox."""

import asyncio
import dataclasses
import inspect
import json
import random

from sla_ray.judging.confirmation import confirm
from sla_ray.judging.stored import create_run
from sla_ray.judging.task import Task, TaskSpec
from sla_ray.search.loop import Search
from sla_ray.settings import AgentSettings, Budget, Settings
from sla_ray.state.calls import Reply
from sla_ray.state.files import File
from sla_ray.state.records import Status, Verdict
from sla_ray.state.run import RunWriter


def toy(**keys):
    spec = {"description": "", "seed": "", "editable": ("*",), "evaluate": "", "direction": "minimize"} | keys
    return Task(TaskSpec(**spec), "Make the number in `value` small.", {"value": File(b"1000")}, {}, {})


def advice(tags):
    """`tags` maps lanes to directions."""
    lanes = [{"lane": lane, "direction": tag, "proposal": f"plan-for-{tag}"} for lane, tag in tags.items()]
    return Reply(text=json.dumps({"assignments": lanes}))


def steady_advisor(call):
    return advice({lane: f"way-{lane}" for lane in call.lanes})


def value_of(changes):
    return float(changes["value"].data.split()[0]) if "value" in changes else 1000.0


def submit(value, report="", note=""):
    return Reply(text=report, changes={"value": File(f"{value} {note}".strip().encode())})


def count_down(call):
    return submit(value_of(call.parent) - 1, f"report-of-{call.name}", note=call.name)


def read_value(changes):
    try:
        return Verdict(status=Status.VALID, score=value_of(changes), feedback=f"measured {value_of(changes)}")
    except ValueError:
        return Verdict(status=Status.CRASHED, feedback="That is no number.")


class Simulation:
    agent = AgentSettings(name="command")

    def __init__(self, folder, worker=count_down, advisor=steady_advisor, evaluator=read_value, task=None):
        self.folder, self.task = folder, task or toy()
        self.scripts, self.evaluator = {"worker": worker, "advisor": advisor}, evaluator
        self.calls, self.evaluated = [], []
        self.chance = random.Random(0)
        if not (folder / "run.json").exists():
            create_run(folder, self.task)

    def run(self, **settings):
        budget = Budget(**{key: settings.pop(key) for key in ("trials", "target", "hours") if key in settings})
        self.writer = RunWriter(self.folder)
        self.writer.note("started", "{}")
        self.history = self.writer.history
        self.search = Search(
            self.task,
            Settings(agent=self.agent, advisor=self.agent, budget=budget, **settings),
            self.writer,
            self,
            self,
        )
        try:
            self.stop = asyncio.run(self.search.run_to_end())
        finally:
            self.writer.close()
        return self

    @property
    def trials(self):
        """In the order in which they finished."""
        return self.history.trials.tail(len(self.history.trials))

    def prompts(self, role):
        return [call.prompt.text for call in self.calls if call.role == role]

    async def call(self, call):
        self.calls.append(dataclasses.replace(call, papers={}))  # Kept with each call, they would grow as n squared.
        await self._take_a_while()
        reply = self.scripts[call.role](call)
        return await reply if inspect.isawaitable(reply) else reply

    async def evaluate(self, candidate):
        self.evaluated.append(candidate)
        await self._take_a_while()
        return self.evaluator(self.writer.changes(candidate))

    async def compare(self, challenger, incumbent):
        sides = {"challenger": challenger, "incumbent": incumbent}
        return confirm(lambda side: self.evaluator(self.writer.changes(sides[side])), self.task.spec.sign, self.chance)

    async def _take_a_while(self):
        for _ in range(self.chance.randrange(30)):
            await asyncio.sleep(0)
