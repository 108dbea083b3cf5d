"""A folder kept equal to a set of files. Moving from one set to the next costs a `stat` a file, plus the edits."""

import os
import posixpath
import stat
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from sla_ray.state.files import SYMLINK, Entry, File, Files, Skip, walk

# Files are dated a little early, so that an edit shows even within one tick of the file system's clock.
BACKDATE_NS = 50_000_000

Stamp = tuple[int, int, int, int]


class Checkout:
    def __init__(self, folder: Path, owner: int | None = None) -> None:
        self.folder = folder
        self._owner = owner
        self._written: dict[str, tuple[File, Stamp]] = {}

    def reset(self, files: Files) -> None:
        """Make the folder hold exactly `files`, whatever was done to it. Nothing may be running in it."""
        wanted_folders = _folders_of(files)
        present_folders: set[str] = set()

        def enter(entry: Entry) -> bool:
            os.chmod(entry.name, 0o755, dir_fd=entry.folder_fd)
            present_folders.add(entry.path)
            return True

        self.folder.chmod(0o700)
        kept = {}
        for entry in walk(self.folder, enter):
            if self._is_untouched(entry) and self._written[entry.path][0] == files.get(entry.path):
                kept[entry.path] = self._written[entry.path]
            else:
                os.unlink(entry.name, dir_fd=entry.folder_fd)
        self._written = kept
        for path in sorted(present_folders - wanted_folders, reverse=True):
            (self.folder / path).rmdir()
        for path in sorted(wanted_folders - present_folders):
            (self.folder / path).mkdir()
            self._hand_over(f"{self.folder}/{path}")
        for path in files.keys() - kept.keys():
            self._write(path, files[path])

    def edits(self, skip: Skip, wanted: Callable[[str], bool], limit: int) -> dict[str, File | None]:
        """What differs from the last `reset`, in at most `limit` bytes.

        `skip` leaves out new paths. Of the rest, new files are read only if they are `wanted`, or are links.
        """
        known_folders = _folders_of(self._written)
        edits: dict[str, File | None] = dict.fromkeys(self._written)
        for entry in walk(self.folder, enter=lambda entry: entry.path in known_folders or not skip(f"{entry.path}/")):
            written = self._written.get(entry.path)
            if self._is_untouched(entry):
                del edits[entry.path]
            elif written or (not skip(entry.path) and (wanted(entry.path) or stat.S_ISLNK(entry.status.st_mode))):
                edits[entry.path] = file = entry.read(limit + (len(written[0].data) if written else 0))
                if written and file == written[0]:
                    del edits[entry.path]
                else:
                    limit -= len(file.data)
        return edits

    def _is_untouched(self, entry: Entry) -> bool:
        return entry.path in self._written and self._written[entry.path][1] == _stamp(entry.status)

    def _write(self, path: str, file: File) -> None:
        target = f"{self.folder}/{path}"
        if file.mode == SYMLINK:
            Path(target).symlink_to(os.fsdecode(file.data))
        else:
            with os.fdopen(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, file.mode & 0o777), "wb") as out:
                out.write(file.data)
        self._hand_over(target)
        os.utime(target, ns=(time.time_ns() - BACKDATE_NS,) * 2, follow_symlinks=False)
        self._written[path] = file, _stamp(os.lstat(target))

    def _hand_over(self, target: str) -> None:
        if self._owner:
            os.lchown(target, self._owner, self._owner)


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_mode, status.st_mtime_ns, status.st_ctime_ns


def _folders_of(paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    while paths := {posixpath.dirname(path) for path in paths} - folders - {""}:
        folders |= paths
    return folders
