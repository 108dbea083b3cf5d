"""How long the structured_lwe evaluator takes over 200 valid solutions, through its sandbox.

The built-in catalogue's secrets are not known, so this plants a catalogue of the same sizes.
"""

import contextlib
import random
import statistics
import tempfile
from pathlib import Path

from sla_ray.evaluators.structured_lwe.generate import generate
from sla_ray.evaluators.structured_lwe.prepare import write_task
from sla_ray.judging.evaluator import Evaluator
from sla_ray.judging.loading import load_task
from sla_ray.judging.site import Site
from sla_ray.sandbox.host import open_sandbox
from sla_ray.state.files import File
from sla_ray.tasks.structured_lwe.tools.lwe.instances import serialise
from sla_ray.tasks.structured_lwe.tools.lwe.submission import serialise_solutions

REPEATS = 10


def main() -> None:
    planted = list(generate(random.Random(0)))
    solutions = serialise_solutions({record["instance_id"]: secret for record, secret in planted})
    with tempfile.TemporaryDirectory() as folder, open_sandbox() as sandbox:
        catalog, task = Path(folder, "catalog.jsonl"), Path(folder, "task")
        catalog.write_text("\n".join(serialise(record) for record, _ in planted))
        write_task(task, catalog=catalog)
        with contextlib.closing(Evaluator(Site(load_task(task), sandbox))) as evaluator:
            candidate = ({"solution.json": File(solutions.encode())},)
            cold, *warm = [evaluator.evaluate(candidate) for _ in range(1 + REPEATS)]
    assert all(verdict.score == 100 for verdict in (cold, *warm)), cold.feedback
    seconds = [verdict.seconds for verdict in warm]
    print(f"{len(planted)} solutions, cold: {cold.seconds:.2f} s")
    print(f"warm: median {statistics.median(seconds):.3f} s, worst {max(seconds):.3f} s of {REPEATS}")


if __name__ == "__main__":
    main()
