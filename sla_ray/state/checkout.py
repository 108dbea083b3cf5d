"""A folder kept equal to a set of files. Moving from one set to the next costs a `stat` a file, plus the edits."""

import os
import stat
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from sla_ray.state.files import SYMLINK, Changes, Entry, File, Files, Skip, walk, with_changes

# Files are dated a little early, so that an edit shows even within one tick of the file system's clock.
# Each layer is dated after the one below, so that build tools see what is stale.
TICK_NS = 50_000_000

Stamp = tuple[int, int, int, int]


class Checkout:
    def __init__(self, folder: Path, owner: int | None = None) -> None:
        self.folder = folder
        self._owner = owner
        self._base_date = time.time_ns() - 100 * TICK_NS
        self._written: dict[str, tuple[File, Stamp]] = {}
        self._folders: set[str] = set()
        self._layered: set[str] = set()
        self._is_torn = False  # A change failed half way, so only the folder itself can say what it holds.

    def reset(self, base: Files, *layers: Changes) -> None:
        """Make the folder hold exactly `base` under `layers`, whatever was done to it. Nothing may be running in it."""
        present, untouched = set(), {}

        def enter(entry: Entry) -> bool:
            if stat.S_IMODE(entry.status.st_mode) != 0o755:
                os.chmod(entry.name, 0o755, dir_fd=entry.folder_fd)
            present.add(entry.path)
            return True

        self._is_torn = True
        self.folder.chmod(0o700)
        for entry in walk(self.folder, enter):
            if self._is_untouched(entry):
                untouched[entry.path] = self._written[entry.path]
            else:
                os.unlink(entry.name, dir_fd=entry.folder_fd)
        self._written, self._folders = untouched, present
        self._move_to(base, layers)

    def switch(self, base: Files, *layers: Changes) -> None:
        """`reset`, for a folder that nobody else has touched since the last one."""
        if self._is_torn:
            self.reset(base, *layers)
        else:
            self._is_torn = True
            self._move_to(base, layers)

    def _move_to(self, base: Files, layers: tuple[Changes, ...]) -> None:
        files, now = dict(base), time.time_ns()
        dates = {path: now - TICK_NS * (len(layers) - n) for n, layer in enumerate(layers) for path in layer}
        for layer in layers:
            files = with_changes(files, layer)
        stale = {path for path, (file, _) in self._written.items() if files.get(path) != file}
        for path in stale | (self._written.keys() & (self._layered | dates.keys())):
            (self.folder / path).unlink()
            del self._written[path]
        folders, self._layered = _folders_of(files), set(dates)
        for path in sorted(self._folders - folders, reverse=True):
            (self.folder / path).rmdir()
        for path in sorted(folders - self._folders):
            (self.folder / path).mkdir()
            self._hand_over(f"{self.folder}/{path}")
        for path in files.keys() - self._written.keys():
            self._write(path, files[path], dates.get(path, self._base_date))
        self._folders, self._is_torn = folders, False

    def edits(self, skip: Skip, wanted: Callable[[str], bool], limit: int) -> dict[str, File | None]:
        """What differs from the last `reset`, in at most `limit` bytes.

        `skip` leaves out new paths. Of the rest, new files are read only if they are `wanted`, or are links.
        """
        edits: dict[str, File | None] = dict.fromkeys(self._written)
        for entry in walk(self.folder, enter=lambda entry: entry.path in self._folders or not skip(f"{entry.path}/")):
            path = entry.path
            if self._is_untouched(entry):
                del edits[path]
            elif path in edits or (not skip(path) and (wanted(path) or stat.S_ISLNK(entry.status.st_mode))):
                old = self._written[path][0] if path in self._written else None
                edits[path] = file = entry.read(limit + (len(old.data) if old else 0))
                if file == old:
                    del edits[path]
                else:
                    limit -= len(file.data)
        return edits

    def _is_untouched(self, entry: Entry) -> bool:
        written = self._written.get(entry.path)
        return written is not None and written[1] == _stamp(entry.status)

    def _write(self, path: str, file: File, date: int) -> None:
        target = f"{self.folder}/{path}"
        if file.mode == SYMLINK:
            Path(target).symlink_to(os.fsdecode(file.data))
        else:
            with os.fdopen(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, file.mode & 0o777), "wb") as out:
                out.write(file.data)
        self._hand_over(target)
        os.utime(target, ns=(date, date), follow_symlinks=False)
        self._written[path] = file, _stamp(os.lstat(target))

    def _hand_over(self, target: str) -> None:
        if self._owner:
            os.lchown(target, self._owner, self._owner)


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_mode, status.st_mtime_ns, status.st_ctime_ns


def _folders_of(paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    while paths := {path.rpartition("/")[0] for path in paths} - folders - {""}:
        folders |= paths
    return folders
