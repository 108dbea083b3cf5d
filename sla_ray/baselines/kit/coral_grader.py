"""CORAL's grader. It runs in CORAL's own Python, and only hands the commit's files to the bridge."""

import json
import subprocess
from typing import Any

from coral.grader import TaskGrader


class Grader(TaskGrader):  # type: ignore[misc]
    def evaluate(self) -> Any:
        subject = subprocess.check_output(["git", "-C", self.codebase_path, "log", "-1", "--format=%s"])
        answer = json.loads(subprocess.check_output(["sla-submit", self.codebase_path, subject]))
        if answer["score"] is None:
            return self.fail(f"{answer['status']}: {answer['feedback']}")
        return self.score(answer["score"], answer["feedback"])
