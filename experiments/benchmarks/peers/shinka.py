"""ShinkaEvolve, through its command line."""

import contextlib
import json
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from experiments.benchmarks.peers import task
from experiments.benchmarks.peers.harness import ENDLESS, Place, version
from experiments.benchmarks.peers.stand_in import MODEL, Propose, as_diff
from tests.scripted_model import Reply, Request, Say

# It does without ShinkaEvolve's evaluation helper, which would import the whole package for each candidate.
EVALUATE = """
import os, sys
options = dict(zip(sys.argv[1::2], sys.argv[2::2]))
results = {"metrics": '{"combined_score": %r}' % score(options["--program_path"]), "correct": '{"correct": true}'}
os.makedirs(options["--results_dir"], exist_ok=True)
for name, text in results.items():
    with open(f"{options['--results_dir']}/{name}.json", "w") as file:
        file.write(text)
"""
WITH_CORES = "import os; os.cpu_count = lambda: {}; from shinka.cli.run import main; main()"


@dataclass(frozen=True)
class Shinka:
    python: Path
    cores: int | None = None  # What it is told that the host has. It makes at most one request for every two cores.
    tally = "scores"
    how = "One request; scored in a new Python"

    @property
    def title(self) -> str:
        return f"ShinkaEvolve, told of {self.cores} cores" if self.cores else "ShinkaEvolve"

    def version(self) -> str:
        return version(self.python, "shinka-evolve")

    def prepare(self, place: Place) -> list[str]:
        files = {
            "initial.py": task.program(task.SEED_VALUE),
            "evaluate.py": task.python_scorer(place.folder / self.tally) + EVALUATE,
        }
        task.write(place.folder / "task", files)
        model = f"local/{MODEL}@{place.url}/v1?api_key_env=OPENAI_API_KEY"
        program = (
            [self.python, "-c", WITH_CORES.format(self.cores)] if self.cores else [self.python.with_name("shinka_run")]
        )
        return [
            *map(str, program),
            *("--task-dir=task", "--results_dir=run", f"--num_generations={ENDLESS}"),
            *(f"--max-evaluation-jobs={place.workers}", f"--max-proposal-jobs={place.workers}", "--max-db-workers=4"),
            *(f"--set=evo.llm_models={json.dumps([model])}", "--set=evo.embedding_model=null"),
        ]

    def answer(self, request: Request, propose: Propose, place: Place) -> Reply:
        value = propose()
        if "<DIFF>" in request.text:
            change = f"<DIFF>\n{as_diff(request, value)}\n</DIFF>"
        else:
            change = f"<CODE>\n```python\n{task.program(value)}```\n</CODE>"
        return Say(f"<NAME>number</NAME>\n<DESCRIPTION>Another number.</DESCRIPTION>\n{change}")

    def kept(self, place: Place, scored: dict[float, float]) -> set[float]:
        with contextlib.closing(sqlite3.connect(place.folder / "run" / "programs.sqlite")) as database:
            return {score for (score,) in database.execute("SELECT combined_score FROM programs")}
