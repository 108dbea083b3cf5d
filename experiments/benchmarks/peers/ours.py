"""sla_ray, through its command line."""

import json
import sys
from dataclasses import dataclass
from importlib.metadata import version

import sla_ray
from experiments.benchmarks.peers import task
from experiments.benchmarks.peers.harness import ENDLESS, Place
from experiments.benchmarks.peers.stand_in import MODEL, SHELL_AGENT, Propose, to_shell_agent
from tests.scripted_model import Reply, Request, Say, Shell
from tests.support import command_agent, toy_task

# The cache is the one folder where a sandboxed evaluator can leave a tally.
EVALUATE = """{ read _; read _ _ v; } < $SLA_CANDIDATE/solution.py; echo $v >> $SLA_CACHE/scores
printf '{"score": %s}' $v"""
HOW = {
    "command": "A shell agent in a new sandbox, through the gateway; scored in another",
    "api": "Two requests through the gateway and a sandboxed tool call; scored in a new sandbox",
}


@dataclass(frozen=True)
class SlaRay:
    agent: str
    tally = "home/.cache/sla_ray/*/scores"

    @property
    def title(self) -> str:
        return f"sla_ray, `agent={self.agent}`"

    @property
    def how(self) -> str:
        return HOW[self.agent]

    def version(self) -> str:
        return version("sla_ray")

    def prepare(self, place: Place) -> list[str]:
        seed, files = {"solution.py": task.program(task.SEED_VALUE)}, {"task.md": task.DESCRIPTION}
        toy_task(place.folder / "task", seed, files, evaluate=EVALUATE, direction="maximize", cache=True)
        agent = command_agent(f"{SHELL_AGENT}; echo Done.") if self.agent == "command" else ["agent=api"]
        return [
            *(sys.executable, "-m", "sla_ray", "task_dir=task", "run_dir=run", *agent),
            *(f"agent.model={MODEL}", f"agent.base_url={place.url}"),
            *(f"workers={place.workers}", f"budget.trials={ENDLESS}"),
        ]

    def answer(self, request: Request, propose: Propose, place: Place) -> Reply:
        if self.agent == "command":
            return to_shell_agent(propose())
        if not request.tool_names:  # the Advisor
            lanes = [{"lane": lane, "direction": f"way-{lane}", "proposal": "Go on."} for lane in range(place.workers)]
            return Say(json.dumps({"assignments": lanes}))
        return Say("Done.") if request.tool_results else Shell(f"printf '{task.program(propose())}' > solution.py")

    def kept(self, place: Place, scored: dict[float, float]) -> set[float]:
        """Every trial whose files are on record: a resume scores those that have no verdict yet."""
        run = sla_ray.load(place.folder / "run")
        records = map(json.loads, (place.folder / "run" / "journal.jsonl").read_text().split("\n")[:-1])
        ids = {record["row"].get("candidate") for record in records if record["table"] == "trials"} - {None}
        return {float(task.value_in(run.candidate(id).files["solution.py"].decode())) for id in ids}
