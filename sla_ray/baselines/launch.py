"""What an adapter makes: the command that starts a framework, and the files that configure it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import distributions
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from sla_ray.errors import UserError
from sla_ray.gateway.wire import as_object
from sla_ray.settings import Settings
from sla_ray.state.files import EXECUTABLE, File, Files

NO_LIMIT = 10**6  # For a framework's own limits on iterations and seconds: our budget and deadlines stand in for them.


@dataclass(frozen=True)
class Launch:
    command: str  # For the shell, in a copy of the best candidate.
    files: Files = field(default_factory=dict)  # Readable at $SLA_KIT, whose `bin` is on PATH.
    env: Mapping[str, str] = field(default_factory=dict)
    read: tuple[Path, ...] = ()

    def plus(self, more: "Launch") -> "Launch":
        """This, and then `more`."""
        command = f"{self.command} && {more.command}"
        return Launch(command, {**self.files, **more.files}, {**self.env, **more.env}, self.read + more.read)


def from_kit(name: str) -> File:
    return File(files(__package__).joinpath("kit", name).read_bytes(), EXECUTABLE)


def script(line: str) -> File:
    return File(f"#!/bin/sh\n{line}\n".encode(), EXECUTABLE)


def config_file(config: dict[str, Any], settings: Settings, verbatim: dict[str, Any]) -> File:
    """Our configuration under the user's. `verbatim` holds the sections whose text OmegaConf must not parse."""
    try:
        merged: Any = OmegaConf.to_container(OmegaConf.merge(config, settings.baseline.config))
    except (OmegaConfBaseException, TypeError) as error:
        raise UserError(f"baseline.config does not fit the configuration of {settings.search}: {error}") from None
    for name, section in verbatim.items():
        merged[name] = section | as_object(merged.get(name))
    return File(yaml.safe_dump(merged).encode())


def installation(settings: Settings, what: str) -> Path:
    if not (path := getattr(settings.baseline, settings.search)):
        raise UserError(f"search={settings.search} needs baseline.{settings.search}=PATH: {what}.")
    return Path(path)


def environment_with(package: str, settings: Settings) -> tuple[Path, ...]:
    """The user's virtual environment, and after it the Python that this is made from."""
    folder = installation(settings, f"a virtual environment in which {package} is installed")
    found = list(distributions(name=package, path=[str(path) for path in folder.glob("lib/python*/site-packages")]))
    if not found or not (python := folder / "bin" / "python").exists():
        raise UserError(f"baseline.{settings.search}: {folder} is not a virtual environment that holds {package}.")
    if json.loads(found[0].read_text("direct_url.json") or "{}").get("dir_info", {}).get("editable"):
        raise UserError(
            f"{package} is installed as editable in {folder}. Install it without -e: its checkout holds solutions,"
            " which the sandbox must not show."
        )
    linked = [(python.parent / python.readlink()).parent] if python.is_symlink() else []
    return folder, python.resolve().parents[1], *linked
