"""Turns what an evaluator said into a verdict."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from sla_ray.evaluation import Failure
from sla_ray.sandbox.process import Completed
from sla_ray.state.records import OPEN, Status, Verdict, clip

MAX_FEEDBACK, MAX_METRICS, MAX_DEPTH = 4000, 16_000, 20
SEARCHED_BYTES, SEARCHED_OBJECTS = 1 << 20, 100
OBJECT_START = re.compile(r"^\ufeff?(?:[^\s{][^{\n]*)?\{|^[ \t]+\{(?=[^\n]*\}\s*\Z)", re.MULTILINE)
FAILURES = set(Status) - OPEN - {Status.VALID}


def last_result(stdout: bytes) -> dict[str, Any] | None:
    """The last JSON object with a score. Log lines may surround it, but a garbled result uncovers no older one."""
    text = stdout[-SEARCHED_BYTES:].decode(errors="replace").replace("\r", "\n")
    result, parsed_to = None, 0
    for start in [match.end() - 1 for match in OBJECT_START.finditer(text)][-SEARCHED_OBJECTS:]:
        if start < parsed_to:
            continue
        try:
            found, parsed_to = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            if "score" in text[start : start + 1000]:
                result = None
        else:
            found = {key.lower(): value for key, value in found.items()}
            result = found if "score" in found else result
    return result


def verdict_from(result: Mapping[str, Any]) -> Verdict:
    result = _shallow(dict(result), MAX_DEPTH)
    feedback = result.get("feedback") or ""
    feedback = feedback if isinstance(feedback, str) else json.dumps(feedback)
    status, score = str(result.get("status")), _finite(result.get("score"))
    if status in FAILURES:
        score = None
    elif score is not None:
        status = Status.VALID
    else:
        status = Status.INVALID
        if result.get("score") is not None or not feedback:
            feedback = f"The score, {result.get('score')!r:.80}, is not a finite number. {feedback}".strip()
    return Verdict(
        status=status,
        score=score,
        feedback=clip(feedback, MAX_FEEDBACK),
        metrics=_metrics(result.get("metrics") or {}),
        device=clip(str(result.get("device") or ""), 200),
    )


def _shallow(value: Any, depth: int) -> Any:
    """JSON that could just be parsed may be too deep to write, or to parse again elsewhere."""
    if isinstance(value, dict):
        return {key: _shallow(item, depth - 1) for key, item in value.items()} if depth else "..."
    if isinstance(value, list):
        return [_shallow(item, depth - 1) for item in value] if depth else "..."
    return value


def _metrics(metrics: Any) -> str:
    """If they are too long, the plain numbers are kept: guards read those."""
    if len(text := json.dumps(metrics)) > MAX_METRICS and isinstance(metrics, dict):
        text = json.dumps({name: value for name, value in metrics.items() if isinstance(value, int | float)})
    return text if len(text) <= MAX_METRICS else "{}"


def verdict_on_failure(subject: str, completed: Completed) -> Verdict:
    feedback = clip(f"{subject} {completed.explain(MAX_FEEDBACK - 200)}", MAX_FEEDBACK)
    return Verdict(status=Failure.of(completed).status, feedback=feedback)


def _finite(score: Any) -> float | None:
    try:
        return float(score) if not isinstance(score, bool) and math.isfinite(float(score)) else None
    except (TypeError, ValueError, OverflowError):
        return None
