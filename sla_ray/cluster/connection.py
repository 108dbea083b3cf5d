"""The command line's end of a Ray session. Ray itself lives in a child process, `head`, which sweeps up when we go.

This is the one way in which Ray is started: privately, on loopback, reaching out to nothing, and never holding a key.
"""

import contextlib
import multiprocessing
import os
import secrets
import site
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from sla_ray.errors import UserError
from sla_ray.gateway.route import Route
from sla_ray.sandbox.policy import without_keys
from sla_ray.sandbox.warden import tree
from sla_ray.sandbox.warden.server import remove
from sla_ray.settings import RaySettings, Settings
from sla_ray.state.records import Role

MAX_TEMP_PATH = 12  # What the path of a Unix socket has left once we and Ray have added to it.


class Opening(NamedTuple):
    settings: RaySettings
    workers: int
    ray_folder: Path
    scratch: Path


class Job(NamedTuple):
    folder: Path
    settings: Settings
    routes: Mapping[Role, Route]
    session: str  # What to put on record about this start.
    side_by_side: int = 1  # How many jobs share the cluster.


class Halt(NamedTuple):
    reason: str


class Dashboard(NamedTuple):
    address: str
    token_file: Path | None


class Ended(NamedTuple):
    folder: Path
    error: str | None  # Set if the run could not even record why it ended.


class Cluster:
    def __init__(self, head: Connection, log: Path) -> None:
        self._head, self._log = head, log

    def send(self, message: Job | Halt) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` will say why.
            self._head.send(message)

    def receive(self, timeout: float) -> Dashboard | Ended | None:
        try:
            return self._head.recv() if self._head.poll(timeout) else None
        except (EOFError, ConnectionError):
            said = self._log.read_text(errors="replace").strip().splitlines()[-5:]
            raise UserError("\n".join(["Ray stopped. Nothing on record is lost.", *said])) from None


@contextlib.contextmanager
def running_ray(settings: RaySettings, workers: int) -> Iterator[Cluster]:
    """Returns at once; jobs wait for Ray to be up."""
    scratch = Path(tempfile.mkdtemp(prefix="sla-")).resolve()
    scratch.chmod(0o711)  # Sandboxes, which may run as another user, work below it.
    is_short = len(os.fsencode(scratch.parent)) <= MAX_TEMP_PATH
    ray_folder = Path(tempfile.mkdtemp(prefix="ray-", dir=scratch if is_short else "/tmp"))
    env = without_keys() | {"TMPDIR": str(scratch), "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
    env |= {} if settings.address else private_environment(ray_folder)
    ours, theirs = multiprocessing.Pipe()
    ours.send(Opening(settings, workers, ray_folder, scratch))
    tree.adopt_orphans()
    others = tree.children(os.getpid())
    with theirs, (log := ray_folder / "head.log").open("wb") as output:
        command = [sys.executable, "-m", "sla_ray.cluster.head"]
        head = subprocess.Popen(
            command,
            stdin=theirs.fileno(),
            stdout=output,
            stderr=output,
            cwd=ray_folder,
            env=env,
            start_new_session=True,
        )
    try:
        yield Cluster(ours, log)
    finally:
        ours.close()
        if head.wait():  # It was killed, so the sweeping falls to us.
            sweep_up(ray_folder, scratch, sparing=others)


def private_environment(home: Path) -> dict[str, str]:
    # Without this file Ray asks cloud metadata addresses where it is, even with usage statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    (home / ".ray").mkdir()
    (home / ".ray" / "auth_token").write_text(secrets.token_hex(32))
    return {
        "HOME": str(home),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this keeps the node on 127.0.0.1.
        "RAY_AUTH_MODE": "token",
        "RAY_memory_monitor_refresh_ms": "0",  # The sandbox bounds memory, and knows whose fault it is.
    }


def sweep_up(*folders: Path, sparing: Collection[int] = ()) -> None:
    tree.sweep(sparing)
    for folder in folders:
        remove(str(folder))
