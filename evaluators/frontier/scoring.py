"""Scores and pass rates, from a verifier's nested reward.json."""

from collections.abc import Iterator, Mapping
from typing import Any

from sla_ray.evaluation import Invalid
from sla_ray.evaluators.harbor.verifier import is_number


def subscores(rewards: Mapping[str, Any]) -> dict[str, float]:
    parts = [part for part in rewards.get("subscores") or () if isinstance(part, dict)]
    return {_name(part): part["score"] for part in parts if is_number(part.get("score"))}


def libexpat_score(reward: float, parts: Mapping[str, float]) -> float:
    """The leaderboard's formula. The raw reward adds uncapped speed, so a parser that does nothing wins it."""
    if reward == 0:
        return 0.0
    if not {"correctness", "performance"} <= parts.keys():
        raise Invalid("reward.json lacks the subscores 'correctness' and 'performance'.")
    return 0.5 * parts["correctness"] if parts["correctness"] < 1 else 0.5 + 0.5 * parts["performance"]


def pass_rates(rewards: Mapping[str, Any]) -> dict[str, str]:
    """Each group of tests, as "passed/total". Those with the most failures come first."""
    groups = sorted(_groups("all", rewards), key=lambda group: group[1] - group[2])
    return {name: f"{passed:g}/{total:g}" for name, passed, total in groups}


def _groups(name: str, node: object) -> Iterator[tuple[str, float, float]]:
    if isinstance(node, list):
        for item in node:
            yield from _groups(_name(item, name) if isinstance(item, dict) else name, item)
    elif isinstance(node, dict):
        if is_number(node.get("passed")) and is_number(node.get("total")) and node["total"] and node.get("weight") != 0:
            yield name[:60], node["passed"], node["total"]
        for key, child in node.items():
            yield from _groups(key, child)


def _name(part: Mapping[str, Any], otherwise: str = "unnamed") -> str:
    return str(part.get("subtask") or part.get("name") or otherwise)
