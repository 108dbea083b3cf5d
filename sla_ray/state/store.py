"""Candidates by content, in a bare git repository. A candidate's name is the id of its tree."""

import functools
import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import pygit2
from pygit2.enums import FileMode, Option

from sla_ray.state.files import Changes, File, FolderError

MANY_FILES = 200


class Store:
    def __init__(self, folder: Path) -> None:
        pygit2.option(Option.ENABLE_FSYNC_GITDIR, True)  # A record must never outlast the files that it names.
        pygit2.option(Option.SET_OWNER_VALIDATION, False)  # Nothing in it is run, so anyone's run can be opened.
        self.git = pygit2.Repository(str(folder)) if folder.exists() else pygit2.init_repository(str(folder), bare=True)
        self.changes = functools.lru_cache(maxsize=128)(self._changes)

    def put(self, changes: Changes, base: str | None = None) -> str:
        """The cost is that of the changes, however large the base."""
        try:
            return str(self._write_tree(changes, self._tree(base) if base else None).write())
        except (pygit2.GitError, ValueError) as error:
            raise FolderError(f"a file's name cannot be stored ({error})") from None

    def put_many(self, trees: Mapping[str, Changes]) -> dict[str, str]:
        """For whole repositories: one flush to disk, not one a file."""
        large = sum(map(len, trees.values())) > MANY_FILES
        pygit2.option(Option.ENABLE_FSYNC_GITDIR, not large)
        names = {name: self.put(files) for name, files in trees.items()}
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

    def _write_tree(self, changes: Changes, base: pygit2.Tree | None) -> pygit2.TreeBuilder:
        tree = self.git.TreeBuilder(base) if base else self.git.TreeBuilder()
        folders: dict[str, dict[str, File | None]] = defaultdict(dict)
        for path, file in changes.items():
            name, _, rest = path.partition("/")
            if rest:
                folders[name][rest] = file
            elif file:
                tree.insert(name, self.git.create_blob(file.data), file.mode)
            elif tree.get(name) is not None:
                tree.remove(name)
        for name, inner in folders.items():
            old = base[name] if base and name in base else None
            folder = self._write_tree(inner, old if isinstance(old, pygit2.Tree) else None)
            if len(folder):
                tree.insert(name, folder.write(), FileMode.TREE)
            elif isinstance(tree.get(name), pygit2.Tree):  # Unless a file has taken its place.
                tree.remove(name)
        return tree
