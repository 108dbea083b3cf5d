"""Candidates by content, in a bare git repository. A candidate's name is the id of its tree."""

import contextlib
import errno
import functools
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import pygit2
from pygit2.enums import FileMode, ObjectType, Option

from sla_ray.state.files import Changes, File, FolderError
from sla_ray.state.room import NO_ROOM, is_full, waits_for_room

MANY_FILES = 200


class Store:
    def __init__(self, folder: Path) -> None:
        pygit2.option(Option.ENABLE_FSYNC_GITDIR, True)  # A record must never outlast the files that it names.
        pygit2.option(Option.SET_OWNER_VALIDATION, False)  # Nothing in it is run, so anyone's run can be opened.
        if not folder.exists():
            with _writing(folder):
                pygit2.init_repository(str(folder), bare=True)
        self.git, self._folder = pygit2.Repository(str(folder)), folder
        self.changes = functools.lru_cache(maxsize=128)(self._changes)

    @waits_for_room
    def put(self, changes: Changes, base: str | None = None) -> str:
        """The cost is that of the changes, however large the base."""
        return self._put(changes, base)

    def put_many(self, trees: Mapping[str, Changes]) -> dict[str, str]:
        """For whole repositories: one flush to disk, not one a file. It does not wait for room."""
        large = sum(map(len, trees.values())) > MANY_FILES
        pygit2.option(Option.ENABLE_FSYNC_GITDIR, not large)
        try:
            names = {name: self._put(files, None) for name, files in trees.items()}
        finally:
            pygit2.option(Option.ENABLE_FSYNC_GITDIR, True)
        if large:
            os.sync()
        return names

    def files(self, tree: str) -> dict[str, File]:
        deltas = self._tree(tree).diff_to_tree(swap=True).deltas
        return {delta.new_file.path: self._file(delta.new_file) for delta in deltas}

    def diff(self, old: str, new: str) -> str:
        return self._tree(old).diff_to_tree(self._tree(new)).patch or ""

    def _changes(self, base: str, tree: str) -> Changes:
        deltas = list(self._tree(base).diff_to_tree(self._tree(tree)).deltas)
        removed = {delta.old_file.path: None for delta in deltas}
        return removed | {delta.new_file.path: self._file(delta.new_file) for delta in deltas if delta.new_file.mode}

    def _tree(self, name: str) -> pygit2.Tree:
        return self.git[name].peel(pygit2.Tree)

    def _file(self, entry: pygit2.DiffFile) -> File:
        return File(self.git[entry.id].read_raw(), int(entry.mode))

    def _put(self, changes: Changes, base: str | None) -> str:
        try:
            return str(self._save_tree(self._build_tree(changes, self._tree(base) if base else None)))
        except (pygit2.GitError, ValueError) as error:
            raise FolderError(f"a file's name cannot be stored ({error})") from None

    def _save_file(self, file: File) -> pygit2.Oid:
        with _writing(self._folder):
            return self.git.odb.write(ObjectType.BLOB, file.data)  # Unlike `create_blob`, it skips what is there.

    def _save_tree(self, tree: pygit2.TreeBuilder) -> pygit2.Oid:
        with _writing(self._folder):
            return tree.write()

    def _build_tree(self, changes: Changes, base: pygit2.Tree | None) -> pygit2.TreeBuilder:
        tree = self.git.TreeBuilder(base) if base else self.git.TreeBuilder()
        folders: dict[str, dict[str, File | None]] = defaultdict(dict)
        for path, file in changes.items():
            name, _, rest = path.partition("/")
            if rest:
                folders[name][rest] = file
            elif file:
                tree.insert(name, self._save_file(file), file.mode)
            elif tree.get(name) is not None:
                tree.remove(name)
        for name, inner in folders.items():
            old = base[name] if base and name in base else None
            folder = self._build_tree(inner, old if isinstance(old, pygit2.Tree) else None)
            if len(folder):
                tree.insert(name, self._save_tree(folder), FileMode.TREE)
            elif isinstance(tree.get(name), pygit2.Tree):  # Unless a file has taken its place.
                tree.remove(name)
        return tree


@contextlib.contextmanager
def _writing(folder: Path) -> Iterator[None]:
    """A write that fails is never the candidate's fault. libgit2 gives no error number, so it is worked out."""
    try:
        yield
    except (pygit2.GitError, OSError, LookupError, ValueError) as error:
        said = [number for number in NO_ROOM if os.strerror(number) in str(error)]
        if said or (folder.exists() and is_full(folder)):
            number = said[0] if said else errno.ENOSPC
            raise OSError(number, os.strerror(number), str(folder)) from error
        raise OSError(errno.EIO, str(error), str(folder)) from error
