"""From metrics and artifacts to a score, or to the failure that a score of 0 stands for."""

import math
import numbers
import statistics
from collections.abc import Collection
from typing import Any, NamedTuple

from sla_ray.evaluation import Failure, Result
from sla_ray.evaluators.openevolve.hosting import reported_failure

PASS_FLAGS = ("validity", "valid", "runs_successfully", "compile_success")
ERROR_NOTES = ("error", "error_type", "error_message", "failure_stage", "traceback")
MAX_NOTE = 1500


class Outcome(NamedTuple):
    metrics: dict[str, Any]
    artifacts: dict[str, Any]

    @property
    def figures(self) -> dict[str, float]:
        return {name: float(value) for name, value in self.metrics.items() if isinstance(value, numbers.Real)}

    @property
    def feedback(self) -> str:
        figures = self.figures
        notes = {name: value for name, value in self.metrics.items() if name not in figures} | self.artifacts
        lines = [f"{name}: {_text(note)}" for name, note in notes.items() if note is not None and _text(note)]
        return "\n".join([", ".join(f"{name}={value:.6g}" for name, value in figures.items()), *lines]).strip()

    def followed_by(self, later: "Outcome") -> "Outcome":
        merged = {name: value for name, value in (self.figures | later.figures).items() if name != "error"}
        notes = {name: value for name, value in later.metrics.items() if name not in later.figures}
        return Outcome(merged | notes, self.artifacts | later.artifacts)

    def fitness(self, without: Collection[str] = ()) -> float:
        """`combined_score`, or else the mean of the metrics. NaN if there is none."""
        if "combined_score" in self.metrics:
            try:
                return float(self.metrics["combined_score"])
            except (TypeError, ValueError):
                return math.nan
        figures = {n: v for n, v in self.figures.items() if not (isinstance(self.metrics[n], bool) or math.isnan(v))}
        counted = [value for name, value in figures.items() if name not in without] or list(figures.values())
        return statistics.fmean(counted) if counted else math.nan

    def raise_if_failed(self) -> None:
        if self.metrics.get("timeout") is True:
            raise Failure(self.feedback, "timeout")
        errors = [error for error in [self.metrics.get("error")] if isinstance(error, str) and error]
        if not self.fitness() > 0:  # Beside a real score, such a note is about one case among several.
            notes = self.metrics | self.artifacts
            errors += [notes[name] for name in ERROR_NOTES if isinstance(notes.get(name), str) and notes[name]]
        if errors or any(self.metrics.get(flag) == 0 for flag in PASS_FLAGS):
            raise reported_failure("\n".join(errors), self.feedback)

    def result(self, features: Collection[str]) -> Result:
        return Result(self.fitness(without=features), self.feedback, self.figures)


def _text(note: Any) -> str:
    try:
        text = (note.decode() if isinstance(note, bytes) else str(note)).strip()
    except UnicodeDecodeError:
        return f"({len(note)} bytes)"
    return text if len(text) <= MAX_NOTE else f"{text[: MAX_NOTE // 2]} ... {text[-MAX_NOTE // 2 :]}"
