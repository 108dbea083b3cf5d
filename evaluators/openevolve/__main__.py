"""Checks the EVOLVE-BLOCK markers, then calls the task's Python evaluator or its container's script."""

import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from sla_ray.evaluation import Failure, Invalid, Result
from sla_ray.evaluators.openevolve.blocks import check_blocks
from sla_ray.evaluators.openevolve.hosting import host, load, reported_failure
from sla_ray.evaluators.openevolve.outcome import Outcome


def evaluate(plan: dict[str, Any], candidate: Path) -> Result:
    program, evaluator = candidate / plan["program"], Path(plan["evaluator"]).resolve()
    if not program.is_file():
        raise Invalid(f"{program.name} is missing.")
    check_blocks(*(file.read_text("utf-8-sig", "replace") for file in (Path("seed", program.name), program)))
    os.chdir(evaluator.parent)
    if evaluator.suffix == ".sh":
        return run_script(evaluator, program, plan["mode"]).result(plan["features"])
    sys.path.insert(0, str(evaluator.parent))
    module = load(lambda: importlib.import_module(evaluator.stem))
    stages = [getattr(module, name) for name in plan["stages"] if hasattr(module, name)]
    return run_cascade(stages or [load(lambda: module.evaluate)], plan["thresholds"], program).result(plan["features"])


def run_cascade(stages: list[Any], thresholds: list[float], program: Path) -> Outcome:
    outcome = run_stage(stages[0], program)
    for stage, threshold in zip(stages[1:], thresholds, strict=False):
        if not outcome.fitness(without=["error"]) >= threshold:
            outcome.artifacts["cascade"] = f"Under {threshold}, so {stage.__name__} was not run."
            break
        outcome = outcome.followed_by(run_stage(stage, program))
    return outcome


def run_stage(stage: Any, program: Path) -> Outcome:
    returned = stage(str(program))
    metrics = getattr(returned, "metrics", returned)
    if not isinstance(metrics, dict):
        raise Invalid(f"{stage.__name__}() returned {returned!r:.200} instead of metrics.")
    outcome = Outcome(metrics, dict(getattr(returned, "artifacts", None) or {}))
    outcome.raise_if_failed()
    return outcome


def run_script(script: Path, program: Path, mode: str) -> Outcome:
    ended = subprocess.run(["bash", script, program, mode], capture_output=True, text=True, errors="replace")
    if ended.returncode or not (report := _report_in(ended.stdout)):
        said = (ended.stderr or ended.stdout)[-2000:]
        raise Failure(f"{script.name} exited with code {ended.returncode} and no result:\n{said}")
    metrics = {"combined_score": report.get("combined_score")} | (report.get("metrics") or {})
    outcome = Outcome(metrics, report.get("artifacts") or {})
    outcome.raise_if_failed()
    if (status := report.get("status", "success")) != "success":
        raise reported_failure(str(status), outcome.feedback)
    return outcome


def _report_in(output: str) -> dict[str, Any]:
    """The JSON object that ends the output. Log lines may come before it."""
    starts = [match.start() for match in re.finditer(r"^\{", output, re.MULTILINE)]
    try:
        return json.loads(output[starts[-1] :]) if starts else {}
    except ValueError:
        return {}


if __name__ == "__main__":
    host(evaluate, Path(__file__).with_name("shims"))
