"""Which runs are repeats of one another, and what to call each group. Settings come under dotted keys."""

from collections.abc import Mapping, Sequence
from typing import Any

from sla_ray.state.records import clip

Settings = Mapping[str, Any]

REPEATS_VARY = "seed"
ALWAYS_NAMED = ("fork.at", "search", "workers", "agent.name", "agent.model")
TELLING_FIRST = (*ALWAYS_NAMED, "advisor.name", "advisor.model")
ONLY_GROUP = "all runs"
VALUE_LENGTH = 40


def differing_keys(runs: Sequence[Settings]) -> list[str]:
    """The most telling first. Where a run was hosted makes no difference."""
    keys = dict.fromkeys([*TELLING_FIRST, *(key for run in runs for key in run)])
    matter = [key for key in keys if key != REPEATS_VARY and not key.startswith("ray.")]
    return [key for key in matter if _kinds(runs, [key]) > 1]


def naming_keys(runs: Sequence[Settings]) -> list[str]:
    """Enough of the differing keys to tell the groups apart: `agent.model` stands for the price that goes with it."""
    kept: list[str] = []
    for key in differing_keys(runs):
        if key in ALWAYS_NAMED or _kinds(runs, [*kept, key]) > _kinds(runs, kept):
            kept.append(key)
    return kept


def group_names(runs: Sequence[Settings], keys: Sequence[str]) -> list[str]:
    """For each run. Runs share a name exactly when they agree on `keys`."""
    names: dict[tuple[str, ...], str] = {}
    for run in runs:
        if (values := _values(run, keys)) not in names:
            parts = [f"{key}={clip(_typed(run[key]), VALUE_LENGTH)}" for key in keys if key in run]
            name = " ".join(parts) or (f"without {keys[0]}" if keys else ONLY_GROUP)
            names[values] = f"{name} ({len(names) + 1})" if name in names.values() else name
    return [names[_values(run, keys)] for run in runs]


def sort_key(run: Settings, keys: Sequence[str]) -> list[tuple[bool, Any]]:
    """Numbers sort as numbers, and before words."""
    values = [run.get(key, "") for key in (*keys, REPEATS_VARY)]
    return [(False, value) if isinstance(value, int | float) else (True, str(value)) for value in values]


def _typed(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _values(run: Settings, keys: Sequence[str]) -> tuple[str, ...]:
    return tuple(_typed(run.get(key)) for key in keys)


def _kinds(runs: Sequence[Settings], keys: Sequence[str]) -> int:
    return len({_values(run, keys) for run in runs})
