"""What a run remembers of how it was started, for the commands that come back to it."""

from pathlib import Path
from typing import Any

from sla_ray.errors import UserError, nearest
from sla_ray.report.sessions import detail_of
from sla_ray.settings import Settings
from sla_ray.state.records import Event
from sla_ray.state.run import RunReader
from sla_ray.validation import validate


def open_run(arguments: list[str]) -> tuple[RunReader, list[str]]:
    """The run that the first argument names, and the other arguments."""
    if not arguments:
        raise UserError("Name the run folder, such as runs/vliw-20270102-093000.")
    return RunReader(Path(arguments[0]).expanduser().resolve()), arguments[1:]


def last_session(run: RunReader) -> dict[str, Any]:
    """`config` is what the user gave, which a resume builds on; `settings` is what came of it."""
    event = run.history.latest("settings", Event)
    session = detail_of(event) if event else run.header["session"]
    if "settings" not in session:
        raise UserError(f"{run.folder} has no record of its settings.")
    return session


def last_settings(run: RunReader) -> Settings:
    return validate(Settings, last_session(run)["settings"], str(run.folder))


def options_from(arguments: list[str], *known: str) -> dict[str, str]:
    options = {key: value for key, _, value in (argument.partition("=") for argument in arguments)}
    for key, value in options.items():
        if key not in known or not value:
            raise UserError(f"'{key}' is not KEY=VALUE with a key that this command knows. {nearest(key, known)}")
    return options
