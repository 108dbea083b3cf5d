"""Builds the task's grader, and turns its bundle of scores into a verdict."""

import pkgutil
import re
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from sla_ray.evaluation import Result
from sla_ray.evaluators.openevolve.hosting import host, load, reported_failure

SOUNDS_LIKE_FAILURE = re.compile(r"error|fail|invalid|timed out|not found|\bno \S+ found|is empty", re.IGNORECASE)


def evaluate(plan: dict[str, Any], candidate: Path) -> Result:
    sys.path.insert(0, str(Path(plan["import_path"]).resolve()))
    grader = load(lambda: pkgutil.resolve_name(plan["entrypoint"])(config=SimpleNamespace(**plan["grader"])))
    grader.codebase_path, grader.private_dir = str(candidate), str(Path("private").resolve())
    grader.tasks = [SimpleNamespace(id=plan["task"]["name"], metadata={}, **plan["task"])]
    returned = grader.evaluate()
    bundle = returned if hasattr(returned, "aggregated") else grader.score(returned)
    return result_of(bundle, is_maximised=plan["grader"]["direction"].lower().startswith("max"))


def result_of(bundle: Any, is_maximised: bool) -> Result:
    notes = [bundle.feedback, *(score.explanation for score in bundle.scores.values())]
    explanation = "\n".join(dict.fromkeys(str(note) for note in notes if note))
    feedback = explanation if bundle.is_public else ""
    if bundle.aggregated is None or (
        is_maximised and bundle.aggregated == 0 and SOUNDS_LIKE_FAILURE.search(explanation)
    ):
        raise reported_failure(explanation, feedback or "The grader gave no score.")
    scores = {name: score.value for name, score in bundle.scores.items() if name != "eval"}
    return Result(float(bundle.aggregated), feedback, scores | bundle.metadata if bundle.is_public else {})


if __name__ == "__main__":
    host(evaluate, Path(__file__).with_name("shims"))
