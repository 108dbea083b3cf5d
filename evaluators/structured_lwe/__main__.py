"""Applies the public checker to the candidate's solution.json."""

import functools
from collections import Counter
from pathlib import Path

from sla_ray.evaluation import Candidate, Result, serve
from sla_ray.tasks.structured_lwe.tools.lwe.instances import Instance, read_catalog
from sla_ray.tasks.structured_lwe.tools.lwe.submission import SOLUTION, check_file


def evaluate(catalog: dict[str, Instance], label: str, candidate: Candidate) -> Result:
    outcome = check_file(catalog, candidate.folder / SOLUTION)
    by_id_prefix = Counter(name.rpartition("_")[0] for name in outcome.secrets)
    return Result(outcome.score, str(outcome), {"solved": len(outcome.secrets), "by_prefix": by_id_prefix}, label)


if __name__ == "__main__":
    serve(functools.partial(evaluate, read_catalog(Path("tools/catalog.jsonl")), Path("label.txt").read_text()))
