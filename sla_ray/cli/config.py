"""From the words on a command line to one plain dictionary, by way of Hydra's groups and override grammar."""

import copy
import itertools
import os
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from hydra import compose, initialize_config_module
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import OmegaConf

from sla_ray.errors import UserError, nearest

Config = dict[str, Any]

GROUPS = {"task": "task", "agent": "agent", "advisor": "agent", "search": "search"}  # Key: its folder in conf/.
# Commands and paths are taken as typed: a comma or a `${...}` in them means nothing to us.
COMMANDS = {"command", "evaluate", "build", "setup", "test", "held_out_test", "benchmark", "goal", "pattern"}
VERBATIM = COMMANDS | {"model", "base_url", "executable", "task_dir", "run_dir", "candidate", "at", "held_out"}


def compose_config(arguments: Sequence[str], base: Config | None = None) -> Config:
    """With a `base`, as in a resume, only what the arguments name changes."""
    pairs = split_arguments(arguments)
    choices = {key: pairs.pop(key) for key in GROUPS if key in pairs}
    if base is None:
        choices.setdefault("agent", os.environ.get("SLA_AGENT") or "tuner")
    composed = _compose_groups(choices) if choices else {}
    config = composed if base is None else copy.deepcopy(base) | {key: composed[key] for key in choices}
    return apply_overrides(config, pairs)


def split_arguments(arguments: Sequence[str]) -> dict[str, str]:
    return dict(map(_split, arguments))


def values_of(key: str, text: str) -> list[str]:
    """The values of a sweep's axis, such as `1,3,7` or `range(5)`; or the one value of any other setting."""
    override = _parse(text)
    if not override or not override.is_discrete_sweep() or key.rpartition(".")[2] in COMMANDS:
        return [text]
    return list(itertools.islice(override.sweep_string_iterator(), 10_000))


def apply_overrides(config: Config, pairs: dict[str, str]) -> Config:
    for key, text in pairs.items():
        *parents, leaf = key.split(".")
        section = config
        for parent in parents:
            if not isinstance(section := section.setdefault(parent, {}), dict):
                raise UserError(f"'{key}' makes no sense: '{parent}' has no keys of its own.")
        section[leaf] = _parse_value(key, text)
    return config


def choices_in(group: str) -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in files("sla_ray.conf").joinpath(group).iterdir())


def _split(argument: str) -> tuple[str, str]:
    key, equals, value = argument.partition("=")
    if not equals or key.startswith("-"):
        raise UserError(f"Settings are written KEY=VALUE, as in workers=7; '{argument}' is not. See --help.")
    return key.lstrip("+"), value


def _compose_groups(choices: dict[str, str]) -> Config:
    overrides = []
    for key, choice in choices.items():
        if (name := choice.lower()) not in (known := choices_in(GROUPS[key])):
            hint = " For a folder of your own, use task_dir=." if key == "task" else ""
            raise UserError(f"There is no {key} '{choice}'. {nearest(choice, known)}{hint}")
        overrides.append(f"{key}={name}" if key in ("agent", "search") else f"+{GROUPS[key]}@{key}={name}")
    with initialize_config_module("sla_ray.conf", version_base="1.3"):
        config: Any = OmegaConf.to_container(compose("config", overrides), resolve=True)
    return config


def _parse(text: str) -> Override | None:
    try:
        return OverridesParser.create().parse_override(f"value={text}")
    except HydraException:
        return None


def _parse_value(key: str, text: str) -> Any:
    is_verbatim = key.rpartition(".")[2] in VERBATIM and text != "null"
    if (is_verbatim and not text.startswith(("'", '"'))) or not (override := _parse(text)):
        return text
    if override.is_sweep_override():
        return text
    value = override.value()
    is_more = key.startswith("budget.") and key != "budget.target" and text.startswith("+")
    return More(value) if is_more and isinstance(value, int | float) else value


class More(NamedTuple):
    """A budget on top of what has been spent."""

    amount: float
