"""EvoX's evaluator. It runs in EvoX's own Python, and only hands the program to the bridge."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

BEYOND_ANY_RATIO = 1e12


def evaluate(program: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(os.environ["SLA_WORKSPACE"], folder, symlinks=True, dirs_exist_ok=True)
        shutil.copyfile(program, Path(folder, os.environ["SLA_FILE"]))
        answer = json.loads(subprocess.check_output(["sla-submit", folder]))
    if answer["score"] is None:
        return {"combined_score": 0.0, "validity": 0, "error": f"{answer['status']}: {answer['feedback']}"}
    return {"combined_score": merit(answer["score"]), "score": answer["score"], "feedback": answer["feedback"]}


def merit(score: float) -> float:
    """EvoX maximises, and expects a positive figure. A cost becomes a speed-up over the seed."""
    seed = float(os.environ["SLA_SEED_SCORE"])
    if os.environ["SLA_DIRECTION"] == "maximize":
        return score
    if seed <= 0:
        return -score
    return seed / score if score > 0 else BEYOND_ANY_RATIO - score
