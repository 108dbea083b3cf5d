"""What the command line and the head say to each other."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from sla_ray.gateway.route import Route
from sla_ray.settings import Settings
from sla_ray.state.records import Role


class Folders(NamedTuple):
    ray: Path
    scratch: Path


class Ready(NamedTuple):
    dashboard: str | None
    token_file: Path | None


class Job(NamedTuple):
    folder: Path
    settings: Settings
    routes: Mapping[Role, Route]
    session: str  # What to put on record about this start.
    side_by_side: int = 1  # How many jobs share the cluster.
    restarted: str = ""  # Why, if its last driver died.


class Halt(NamedTuple):
    reason: str


class Ended(NamedTuple):
    folder: Path
    error: str | None  # Set if the run could not even record why it ended.
