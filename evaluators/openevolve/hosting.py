"""Runs another tool's evaluation code in this process, and prints the one result. CORAL's graders use it too."""

import json
import os
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from sla_ray.evaluation import Failure, Result

TIMED_OUT = re.compile(r"timed[ _]out|^timeout\b|TimeoutError|TimeoutExpired", re.IGNORECASE)
NO_NETWORK = "The sandbox has no network: a package must be installed beside sla_ray before the run."


def host(evaluate: Callable[[dict[str, Any], Path], Result], shims: Path) -> NoReturn:
    """`evaluate` gets the importer's plan and the candidate's folder."""
    result_stream = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Their prints must not mix with the result.
    sys.path.insert(0, str(shims))
    os.environ["PYTHONPATH"] = os.pathsep.join([str(shims), os.environ["PYTHONPATH"]])
    plan, candidate = json.loads(Path("plan.json").read_text()), Path(os.environ["SLA_CANDIDATE"])
    try:
        verdict = (_declared_result(plan, candidate) or evaluate(plan, candidate))._asdict()
    except Failure as failure:
        verdict = {"score": None, "status": failure.status, "feedback": str(failure)}
    except (Exception, SystemExit):  # noqa: BLE001 - their evaluators let a candidate's errors through
        verdict = {"score": None, "status": "crashed", "feedback": _last_error()}
    if "No module named" in verdict["feedback"]:
        verdict["feedback"] += f"\n{NO_NETWORK}"
    print(json.dumps(verdict, default=str), file=result_stream, flush=True)
    os._exit(0)  # A thread that was given up on would hold up a normal exit.


def _declared_result(plan: dict[str, Any], candidate: Path) -> Result | None:
    """A search needs a score to start from, and some seeds are only a placeholder."""
    if plan["seed_score"] is None or _contents(candidate) != _contents(Path("placeholder")):
        return None
    return Result(plan["seed_score"], "The seed was not evaluated: its score is task.seed_score.")


def _contents(folder: Path) -> dict[Path, bytes]:
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def load(load_evaluator: Callable[[], Any]) -> Any:
    """No candidate has run yet, so an error here is no evidence against one."""
    try:
        return load_evaluator()
    except Exception:  # noqa: BLE001
        raise Failure(f"The task's evaluator does not load: {_last_error()}", "evaluator_failed") from None


def reported_failure(reason: str, feedback: str) -> Failure:
    return Failure(feedback, "timeout" if TIMED_OUT.search(reason) else "invalid")


def _last_error() -> str:
    return traceback.format_exc(limit=-4)[-3000:]
