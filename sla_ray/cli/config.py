"""From the words on a command line to one plain dictionary, by way of Hydra's groups and override grammar.

Hydra takes a third of a second to start, so it is called only for what is more than a plain file or a plain number.
"""

import copy
import itertools
import json
import os
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

import yaml

from sla_ray.errors import UserError, nearest

if TYPE_CHECKING:
    from hydra.core.override_parser.types import Override

Config = dict[str, Any]

GROUPS = {"task": "task", "agent": "agent", "advisor": "agent", "search": "search"}  # Key: its folder in conf/.
# Commands and paths are taken as typed: a comma or a `${...}` in them means nothing to us.
COMMANDS = {"command", "evaluate", "build", "setup", "test", "held_out_test", "benchmark", "goal", "pattern"}
VERBATIM = COMMANDS | {"model", "base_url", "executable", "task_dir", "run_dir", "candidate", "at", "held_out"}
PLAIN_VALUE = re.compile(r"[+-]?(0|[1-9][0-9]{0,17})(\.[0-9]+)?|true|false|null")
NEEDS_HYDRA = re.compile(r"^defaults:|\$\{", re.MULTILINE)
AT_TOP_LEVEL = "# @package _global_"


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
    for key, choice in choices.items():
        if choice.lower() not in (known := choices_in(GROUPS[key])):
            hint = " For a folder of your own, use task_dir=." if key == "task" else ""
            raise UserError(f"There is no {key} '{choice}'. {nearest(choice, known)}{hint}")
    names = {key: choice.lower() for key, choice in choices.items()}
    return compose_plain_files(names) or compose_with_hydra(names)


def compose_plain_files(names: dict[str, str]) -> Config | None:
    """What Hydra would compose, or None if a file builds on another."""
    conf = files("sla_ray.conf")
    config: Config = {}
    *defaults, _ = yaml.safe_load(conf.joinpath("config.yaml").read_bytes())["defaults"]
    for key, name in ({key: name for default in defaults for key, name in default.items()} | names).items():
        if NEEDS_HYDRA.search(text := conf.joinpath(f"{GROUPS[key]}/{name}.yaml").read_text(encoding="utf-8")):
            return None
        config |= yaml.safe_load(text) if text.startswith(AT_TOP_LEVEL) else {key: yaml.safe_load(text)}
    return config


def compose_with_hydra(names: dict[str, str]) -> Config:
    from hydra import compose, initialize_config_module
    from omegaconf import OmegaConf

    overrides = [
        f"{key}={name}" if key in ("agent", "search") else f"+{GROUPS[key]}@{key}={name}" for key, name in names.items()
    ]
    with initialize_config_module("sla_ray.conf", version_base="1.3"):
        config: Any = OmegaConf.to_container(compose("config", overrides), resolve=True)
    return config


def _parse(text: str) -> "Override | None":
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    try:
        return OverridesParser.create().parse_override(f"value={text}")
    except HydraException:
        return None


def _parse_value(key: str, text: str) -> Any:
    if key.rpartition(".")[2] in VERBATIM and text != "null" and not text.startswith(("'", '"')):
        return text
    if PLAIN_VALUE.fullmatch(text):
        value = json.loads(text.removeprefix("+"))
    elif (override := _parse(text)) and not override.is_sweep_override():
        value = override.value()
    else:
        return text
    is_more = key.startswith("budget.") and key != "budget.target" and text.startswith("+")
    return More(value) if is_more and isinstance(value, int | float) else value


class More(NamedTuple):
    """A budget on top of what has been spent."""

    amount: float
