"""Temp folders that a later process can remove if all of their owners were killed at once."""

import contextlib
import fcntl
import os
import tempfile
from pathlib import Path

from sla_ray.sandbox.warden.removal import remove

PREFIX = "sla-"


def held_folder(parent: Path | None = None) -> tuple[Path, int]:
    """A new temp folder, and a descriptor that keeps `remove_abandoned` off it while any copy of it is open."""
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent)).resolve()
    with contextlib.ExitStack() as undo:
        undo.callback(remove, str(folder))
        lock = os.open(folder, os.O_DIRECTORY)
        undo.callback(os.close, lock)
        if _take(lock):  # Where there are no locks it stays unmarked, and so is never taken for abandoned.
            (folder / _marker(folder)).touch()
        undo.pop_all()
    return folder, lock


def remove_abandoned(parent: Path | None = None) -> None:
    """Remove this user's `held_folder`s that nobody holds any more."""
    for folder in (parent or Path(tempfile.gettempdir())).glob(f"{PREFIX}*"):
        with contextlib.suppress(OSError):
            lock = os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                owners = {os.fstat(lock).st_uid, os.lstat(_marker(folder), dir_fd=lock).st_uid}
                if owners == {os.geteuid()} and _take(lock):
                    remove(str(folder))
            finally:
                os.close(lock)


def _marker(folder: Path) -> str:
    """It does not count in a renamed copy, nor on another host, which may not see our lock."""
    return f".{folder.name}@{os.uname().nodename.replace('/', '')}"


def _take(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
