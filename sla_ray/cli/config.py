"""From the words on a command line to one plain dictionary, by way of Hydra's groups and override grammar."""

import copy
import os
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from hydra import compose, initialize_config_module
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf

from sla_ray.errors import UserError, nearest

Config = dict[str, Any]

GROUPS = {"task": "task", "agent": "agent", "advisor": "agent", "search": "search"}  # Key: its folder in conf/.
# Commands and paths are taken as typed: a comma or a `${...}` in them means nothing to us.
VERBATIM = {"command", "evaluate", "build", "model", "base_url", "executable", "task_dir", "run_dir", "candidate"}


def compose_config(arguments: Sequence[str], base: Config | None = None) -> Config:
    """With a `base`, as in a resume, only what the arguments name changes."""
    pairs = dict(map(_split, arguments))
    choices = {key: pairs.pop(key) for key in GROUPS if key in pairs}
    if base is None:
        choices.setdefault("agent", os.environ.get("SLA_AGENT") or "tuner")
    composed = _compose_groups(choices)
    config = composed if base is None else copy.deepcopy(base) | {key: composed[key] for key in choices}
    for key, text in pairs.items():
        *parents, leaf = key.split(".")
        section = config
        for parent in parents:
            if not isinstance(section := section.setdefault(parent, {}), dict):
                raise UserError(f"'{key}' makes no sense: '{parent}' has no keys of its own.")
        section[leaf] = _parse_value(leaf, text)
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


def _parse_value(leaf: str, text: str) -> Any:
    try:
        override = OverridesParser.create().parse_override(f"value={text}")
    except HydraException:
        return text
    is_quoted = text.startswith(("'", '"'))
    if override.is_sweep_override() or (leaf in VERBATIM and not is_quoted and text != "null"):
        return text
    return override.value()
