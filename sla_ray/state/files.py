"""Folders as values: what travels between the store, agents and evaluators."""

import os
import stat
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

PLAIN, EXECUTABLE, SYMLINK = 0o100644, 0o100755, 0o120000  # Git's modes.
MAX_DEPTH, MAX_ENTRIES = 64, 500_000


class File(NamedTuple):
    data: bytes
    mode: int = PLAIN


Files = Mapping[str, File]
Changes = Mapping[str, File | None]  # A candidate, as its differences from the seed. None deletes.
Skip = Callable[[str], bool]  # Is given each path; a folder's ends with a slash.


class FolderError(Exception):
    """A folder holds something that cannot be carried by content."""

    @property
    def refusal(self) -> str:
        return f"The files were refused: {self}."


class Entry(NamedTuple):
    """A name in an open folder. It is never reached by path, so a link swapped in meanwhile leads nowhere."""

    path: str
    name: str
    folder_fd: int
    status: os.stat_result

    def read(self, limit: int) -> File:
        if stat.S_ISLNK(self.status.st_mode):
            return File(os.readlink(os.fsencode(self.name), dir_fd=self.folder_fd), SYMLINK)
        if not stat.S_ISREG(self.status.st_mode):
            raise FolderError(f"{self.path} is not a regular file")
        if self.status.st_size > limit:
            raise FolderError(f"{self.path} takes the files past their size limit")
        with os.fdopen(os.open(self.name, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self.folder_fd), "rb") as file:
            data = file.read(self.status.st_size) or b""
        return File(data, EXECUTABLE if self.status.st_mode & stat.S_IXUSR else PLAIN)


def with_changes(files: Files, changes: Changes) -> dict[str, File]:
    return {path: file for path, file in {**files, **changes}.items() if file is not None}


def walk(folder: Path, enter: Callable[[Entry], bool]) -> Iterator[Entry]:
    """Everything but folders. `enter` chooses the folders to go into."""
    for count, entry in enumerate(_walk(str(folder), None, "", enter)):
        if count == MAX_ENTRIES:
            raise FolderError(f"it holds over {MAX_ENTRIES:,} files")
        yield entry


def _walk(name: str, parent_fd: int | None, prefix: str, enter: Callable[[Entry], bool]) -> Iterator[Entry]:
    if prefix.count("/") > MAX_DEPTH:
        raise FolderError(f"folders are nested over {MAX_DEPTH} deep")
    fd = os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent_fd)
    try:
        for child in os.listdir(fd):  # noqa: PTH208 - by descriptor
            entry = Entry(prefix + child, child, fd, os.lstat(child, dir_fd=fd))
            if not stat.S_ISDIR(entry.status.st_mode):
                yield entry
            elif enter(entry):
                yield from _walk(child, fd, f"{entry.path}/", enter)
    finally:
        os.close(fd)


def read_folder(folder: Path, skip: Skip, limit: int) -> dict[str, File]:
    """`limit` bounds the bytes of all the files together."""
    files = {}
    for entry in walk(folder.resolve(), enter=lambda entry: not skip(f"{entry.path}/")):
        if not skip(entry.path):
            files[entry.path] = entry.read(limit)
            limit -= entry.status.st_size
    return files
