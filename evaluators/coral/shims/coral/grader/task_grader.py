import contextlib
import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from coral.config import GraderConfig
from coral.types import Score, ScoreBundle

_run = functools.partial(subprocess.run, capture_output=True, text=True)


class TaskGrader:
    """The base of every grader. The names and signatures are CORAL's."""

    codebase_path: str
    private_dir: str
    budget_class, tune = "real", False

    def __init__(self, config: GraderConfig) -> None:
        self.config = config

    @property
    def args(self) -> dict[str, Any]:
        return self.config.args

    @property
    def timeout(self) -> int | None:
        return self.config.timeout or None

    @functools.cached_property
    def eval_logs_dir(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="eval_logs"))

    def eval_logs_worktree_path(self, abs_path: Path) -> Path:
        return Path(abs_path)

    def get_python_command(self) -> list[str]:
        return [sys.executable]

    def run_program(self, filename: str, *cmd_args: str) -> subprocess.CompletedProcess[str]:
        program = Path(self.codebase_path, filename).resolve(strict=True)
        return _run([*self.get_python_command(), program, *cmd_args], cwd=self.codebase_path, timeout=self.timeout)

    def run_script(self, script: str, *, timeout: int = 300) -> subprocess.CompletedProcess[str]:
        return _run([*self.get_python_command(), "-c", script], timeout=timeout)

    def run_script_json(self, script: str, *, timeout: int = 300) -> dict[str, Any]:
        ended = self.run_script(script, timeout=timeout)
        objects = [line for line in ended.stdout.splitlines() if line.lstrip().startswith("{")]
        for text in [] if ended.returncode else [ended.stdout, *reversed(objects)]:
            with contextlib.suppress(ValueError):
                return json.loads(text)
        raise RuntimeError(f"The script exited with code {ended.returncode} and no result:\n{ended.stderr[-2000:]}")

    def read_eval_path(self, relative_path: str) -> Path:
        return Path(self.private_dir, "eval", relative_path)

    def read_eval(self, relative_path: str) -> str:
        return self.read_eval_path(relative_path).read_text()

    def bundle(
        self,
        value: float | None,
        explanation: str = "",
        feedback: str | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> ScoreBundle:
        return ScoreBundle({"eval": Score(value, "eval", explanation)}, value, True, feedback, metadata or {})

    score = bundle

    def fail(self, explanation: str = "", feedback: str | None = None) -> ScoreBundle:
        return self.bundle(None, explanation, feedback)
