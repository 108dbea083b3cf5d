"""CORAL, through its command line, with a shell loop in place of its agents' CLI."""

import json
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import yaml

from experiments.benchmarks.peers import task
from experiments.benchmarks.peers.harness import Place, version
from experiments.benchmarks.peers.stand_in import SHELL_AGENT, Propose, to_shell_agent
from tests.scripted_model import Reply, Request

GRADER = """
from coral.grader import TaskGrader

class Grader(TaskGrader):
    def evaluate(self):
        return score(f"{self.codebase_path}/solution.py")
"""
# CORAL interrupts an agent to make it reflect. This one first finishes its candidate, so that no reply is wasted.
AGENT = """#!/bin/sh
trap 'interrupted=1' INT
while [ -z "$interrupted" ]; do (
trap '' INT
{ask}
{coral} eval -m 'Another number.'
) || exit; done
"""


@dataclass(frozen=True)
class Coral:
    python: Path
    title = "CORAL"
    tally = "scores"
    how = "A shell agent in a git worktree; committed, checked out and scored in a fork"

    def version(self) -> str:
        return version(self.python, "coral")

    def prepare(self, place: Place) -> list[str]:
        program = str(self.python.with_name("coral"))
        config = {
            "task": {"name": "number", "description": task.DESCRIPTION},
            "grader": {"parallel": {"max_workers": place.workers}},
            "agents": {"count": place.workers},
            "workspace": {"repo_path": "task/seed", "run_dir": "run"},
            "run": {"session": "local"},
        }
        files = {
            "task/task.yaml": yaml.safe_dump(config),
            "task/seed/solution.py": task.program(task.SEED_VALUE),
            "task/eval/grader.py": task.python_scorer(place.folder / self.tally) + GRADER,
            "bin/claude": AGENT.format(ask=SHELL_AGENT, coral=shlex.quote(program)),
            "home/.gitconfig": "[user]\nname = Benchmark\nemail = benchmark@localhost\n",
        }
        task.write(place.folder, files)
        return [program, "start", "-c", "task/task.yaml"]

    def answer(self, request: Request, propose: Propose, place: Place) -> Reply:
        return to_shell_agent(propose())

    def kept(self, place: Place, scored: dict[float, float]) -> set[float]:
        """Every attempt on record: a resume grades those that are still pending."""
        attempts = [json.loads(path.read_text()) for path in place.folder.glob("run/.coral/public/attempts/*.json")]
        show = ["git", "-C", place.folder / "run" / "repo", "show"]
        codes = (
            subprocess.check_output([*show, f"{a['commit_hash']}:solution.py"], env={}, text=True) for a in attempts
        )
        return {float(task.value_in(code)) for code in codes}
