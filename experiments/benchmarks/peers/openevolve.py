"""OpenEvolve, through its command line."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from experiments.benchmarks.peers import task
from experiments.benchmarks.peers.harness import ENDLESS, Place, version
from experiments.benchmarks.peers.stand_in import MODEL, Propose, as_diff
from tests.scripted_model import KEY, Reply, Request, Say

EVALUATE = """
def evaluate(path):
    return {"combined_score": score(path)}
"""


@dataclass(frozen=True)
class OpenEvolve:
    python: Path
    title = "OpenEvolve"
    tally = "scores"
    how = "One request; scored inside a pool process"

    def version(self) -> str:
        return version(self.python, "openevolve")

    def prepare(self, place: Place) -> list[str]:
        config = {
            "max_iterations": ENDLESS,
            "llm": {"api_base": f"{place.url}/v1", "api_key": KEY, "primary_model": MODEL},
            "evaluator": {"parallel_evaluations": place.workers},
        }
        files = {
            "solution.py": task.program(task.SEED_VALUE),
            "evaluator.py": task.python_scorer(place.folder / self.tally) + EVALUATE,
            "config.yaml": yaml.safe_dump(config),
        }
        task.write(place.folder, files)
        program = self.python.with_name("openevolve-run")
        return [str(program), "solution.py", "evaluator.py", "--config", "config.yaml", "--output", "run"]

    def answer(self, request: Request, propose: Propose, place: Place) -> Reply:
        return Say(as_diff(request, propose()))

    def kept(self, place: Place, scored: dict[float, float]) -> set[float]:
        """All from before the last checkpoint: one that its population has dropped on purpose is not lost."""
        saved = [path.stat().st_mtime for path in place.folder.glob("run/checkpoints/*/metadata.json")]
        return {score for score, time in scored.items() if time <= max(saved, default=0)}
