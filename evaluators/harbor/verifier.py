"""One run of the verifier, and what it left."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sla_ray.evaluation import Candidate, Failure, Invalid

FAILURES_SHOWN = 6
NO_NEWS = re.compile(r"^reward\.json:|# TODO")  # TAP marks a known breakage as TODO.


class Trial(NamedTuple):
    rewards: dict[str, Any]
    failures: list[str]

    def reward(self, key: str | None = None) -> float:
        keys = [key] if key else ["reward", "score", *(self.rewards if len(self.rewards) == 1 else ())]
        value = next((self.rewards[name] for name in keys if name in self.rewards), None)
        if not is_number(value):
            raise Invalid(
                f"The verifier gave no finite number for '{keys[0]}': {json.dumps(self.rewards):.500}."
                " The setting task.reward_key chooses among several rewards."
            )
        return float(value)  # type: ignore[arg-type]

    def feedback(self, *first: str) -> str:
        examples = ["Some of the failures:", *self.failures] if self.failures else []
        return "\n".join(filter(None, [f"{self.rewards.get('reason') or ''!s:.500}", *first, *examples]))


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def read_plan() -> dict[str, Any]:
    return json.loads(Path("plan.json").read_text(encoding="utf-8"))


def run_verifier(candidate: Candidate, plan: Mapping[str, Any]) -> Trial:
    script = Path(__file__).with_name("trial.sh").read_text(encoding="utf-8")
    completed = candidate.verify(script, plan["env"] | {"SLA_FOLDER": plan["folder"], "SLA_START": plan["start"]})
    if completed.ending != "exited":
        raise Failure.of(completed)
    if not completed.ok or completed.stdout.count(b"\0") < 3:
        raise Failure(f"The verifier's container {completed.explain()}", "evaluator_failed")
    as_json, as_text, failures, ending = completed.stdout.decode(errors="replace").split("\0", 3)
    if not (as_json or as_text):
        raise Failure(f"The verifier wrote no reward file. Its output ends:\n{ending}")
    return Trial(_parse(as_json, as_text), _a_few(failures.splitlines()))


def _parse(as_json: str, as_text: str) -> dict[str, Any]:
    try:
        rewards = json.loads(as_json) if as_json else float(as_text)
    except (ValueError, RecursionError):
        raise Invalid(f"The verifier's reward file cannot be read: {as_json or as_text:.300}") from None
    return rewards if isinstance(rewards, dict) else {"reward": rewards}


def _a_few(lines: list[str]) -> list[str]:
    """One of each kind, spread over the whole log."""
    kinds = list({re.sub(r"\d+", "", line): line for line in sorted(lines) if not NO_NEWS.search(line)}.values())
    return kinds[:: math.ceil(len(kinds) / FAILURES_SHOWN) or 1]
