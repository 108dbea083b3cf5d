"""Fills in the texts of `wording.toml`."""

import functools
import tomllib
from importlib.resources import files


def note(key: str, **values: object) -> str:
    return _texts()["notes"][key].format(**values)


def tool_description(name: str) -> str:
    return _texts()["tools"][name]


@functools.cache
def _texts() -> dict[str, dict[str, str]]:
    return tomllib.loads(files(__package__).joinpath("wording.toml").read_text(encoding="utf-8"))
