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
from collections.abc import Collection, Iterator
from pathlib import Path

from sla_ray.cluster.messages import Ended, Folders, Halt, Job, Ready
from sla_ray.errors import UserError
from sla_ray.sandbox.policy import without_keys
from sla_ray.sandbox.scratch import held_folder, remove_abandoned
from sla_ray.sandbox.warden import tree
from sla_ray.sandbox.warden.removal import remove
from sla_ray.settings import RaySettings

MAX_TEMP_PATH = 24  # What the path of a Unix socket has left once we and Ray have added to it.


class RayStopped(UserError):
    pass


class Connection:
    """Its first message is the settings, which start Ray. Jobs wait for that."""

    def __init__(self, is_private: bool) -> None:
        temp = Path(tempfile.gettempdir()).resolve()
        short = temp if len(os.fsencode(temp)) <= MAX_TEMP_PATH else Path("/tmp")
        for parent in {temp, short}:
            remove_abandoned(parent)
        (scratch, scratch_lock), (ray_folder, ray_lock) = held_folder(temp), held_folder(short)
        self._locks = [scratch_lock, ray_lock]
        scratch.chmod(0o711)  # Sandboxes, which may run as another user, work below it.
        env = without_keys() | {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
        env |= private_environment(ray_folder) | {"TMPDIR": str(scratch)} if is_private else {}
        self._line, theirs = multiprocessing.Pipe()
        self._log, self._folders = ray_folder / "head.log", Folders(ray_folder, scratch)
        self._line.send(self._folders)
        tree.adopt_orphans()
        self._others = tree.children(os.getpid())
        with theirs, self._log.open("wb") as log:
            command = [sys.executable, "-m", "sla_ray.cluster.head"]
            self._head = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=log, stderr=log, cwd="/", env=env, start_new_session=True
            )

    def send(self, message: RaySettings | Job | Halt) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` will say why.
            self._line.send(message)

    def receive(self, timeout: float) -> Ready | Ended | None:
        try:
            return self._line.recv() if self._line.poll(timeout) else None
        except (EOFError, ConnectionError):
            said = self._log.read_text(errors="replace").strip().splitlines()[-5:]
            raise RayStopped("\n".join(["Ray stopped. Nothing on record is lost.", *said])) from None

    def close(self) -> None:
        self._line.close()
        if self._head.wait():  # It was killed, so the sweeping falls to us.
            sweep_up(*self._folders, sparing=self._others)
        while self._locks:
            os.close(self._locks.pop())


_spares: list[Connection] = []


@contextlib.contextmanager
def head_start() -> Iterator[None]:
    """A head imports Ray while the command checks its input. Ray itself starts only at `connect`."""
    _spares.append(Connection(is_private=True))
    try:
        yield
    finally:
        while _spares:
            _spares.pop().close()


def connect(settings: RaySettings) -> Connection:
    is_private = not settings.address
    connection = _spares.pop() if _spares and is_private else Connection(is_private)
    while _spares:
        _spares.pop().close()
    connection.send(settings)
    return connection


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
        "RAY_ENABLE_RECORD_ACTOR_TASK_LOGGING": "1",  # So that each trial has a log in the dashboard.
        "RAY_memory_monitor_refresh_ms": "0",  # The sandbox bounds memory, and knows whose fault it is.
    }


def sweep_up(*folders: Path, sparing: Collection[int] = ()) -> None:
    tree.sweep(sparing)
    for folder in folders:
        remove(str(folder))
