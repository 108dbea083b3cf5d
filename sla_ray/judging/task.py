"""The task contract: what `task.yaml` says, and the files that go with it."""

import functools
from dataclasses import dataclass, field
from typing import Literal

from pathspec import GitIgnoreSpec

from sla_ray.judging.knobs import Knob, find_knobs, may_hold_knobs
from sla_ray.state.files import SYMLINK, Changes, File, Files, FolderError, with_changes

# Never part of a candidate: caches, and the files by which one coding agent could instruct the next.
NEVER_CARRIED = (
    *(".[gG][iI][tT]", "__pycache__/", ".*_cache/", ".venv/", "node_modules/", ".DS_Store"),
    *("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md"),
    *(".agents", ".claude", ".codex", ".cursor", ".cursorrules", ".mcp.json"),
)
COMPILED = (b"\x7fELF", b"!<arch>\n")
MAX_CHANGES, MAX_TASK_BYTES = 64 << 20, 2 << 30


@dataclass(frozen=True)
class Guard:
    """The range that one of the evaluator's metrics must stay in."""

    min: float | None = None
    max: float | None = None

    def allows(self, value: object) -> bool:
        if not isinstance(value, int | float):
            return False
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)

    def __str__(self) -> str:
        bounds = {"at least": self.min, "at most": self.max}
        return " and ".join(f"{words} {bound:g}" for words, bound in bounds.items() if bound is not None)


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    """The keys of `task.yaml`; `docs/tasks.md` explains each."""

    description: str
    seed: str
    editable: tuple[str, ...]
    evaluate: str
    direction: Literal["minimize", "maximize"]
    timeout: float = 60
    name: str = ""
    tools: str | None = None
    serve: bool = False
    cache: bool = False
    noisy: bool = False
    env: dict[str, str] = field(default_factory=dict)
    guards: dict[str, Guard] = field(default_factory=dict)
    setup: str | None = None
    input: str | None = None
    run: str | None = None
    build: str | None = None
    build_when: tuple[str, ...] = ("*",)
    cpus: float = 1
    gpus: Literal[0, 1] = 0
    memory_gb: float = 8
    read: tuple[str, ...] = ()
    toolchain: tuple[str, ...] = ()
    image: str | None = None
    workdir: str | None = None
    sources_only: bool = False

    def __post_init__(self) -> None:
        for key in ("timeout", "cpus", "memory_gb"):
            if not getattr(self, key) > 0:
                raise ValueError(f"{key} must be above 0")
        if (self.input and not self.run) or (self.run and self.serve):
            raise ValueError("input needs run, and run cannot go with serve")
        if self.workdir and not (self.image and self.workdir.startswith("/") and self.workdir.strip("/.")):
            raise ValueError("workdir needs an image, and must be an absolute path below / in it")
        if self.image and self.gpus:
            raise ValueError("a task with an image cannot have a GPU")

    @property
    def sign(self) -> int:
        """A higher `sign * score` is better."""
        return 1 if self.direction == "maximize" else -1


@dataclass(frozen=True)
class Task:
    """A task by content. Agents get `description`, `seed` and `tools`; only the evaluator gets `hidden`."""

    spec: TaskSpec
    description: str
    seed: Files
    tools: Files
    hidden: Files
    set_up: Files = field(default_factory=dict)  # Lies beside every copy of a candidate, and is never carried back.

    @functools.cached_property
    def base(self) -> Files:
        return {**self.set_up, **self.seed}

    @functools.cached_property
    def _patterns(self) -> tuple[GitIgnoreSpec, GitIgnoreSpec, GitIgnoreSpec]:
        ignored = self.seed[".gitignore"].data.decode("utf-8-sig", "replace") if ".gitignore" in self.seed else ""
        editable, never, ignore = map(
            GitIgnoreSpec.from_lines, (self.spec.editable, NEVER_CARRIED, ignored.splitlines())
        )
        return editable, never, ignore

    def is_editable(self, path: str) -> bool:
        editable, never_carried, _ = self._patterns
        return editable.match_file(path) and not never_carried.match_file(path)

    def editable_files(self, changes: Changes) -> list[tuple[str, File]]:
        """Those that the search has changed come first."""
        changed = sorted((path, file) for path, file in changes.items() if file)
        return changed + [(path, self.seed[path]) for path in self._editable_in_seed if path not in changes]

    @functools.cached_property
    def _editable_in_seed(self) -> list[str]:
        return sorted(filter(self.is_editable, self.seed))

    def is_clutter(self, path: str) -> bool:
        """True for a new path that is left behind unread."""
        _, never_carried, ignored = self._patterns
        return never_carried.match_file(path) or ignored.match_file(path)

    def knobs(self, changes: Changes) -> tuple[list[Knob], list[str]]:
        """A candidate's knobs, and a complaint for each declaration that makes no sense."""
        return find_knobs(with_changes(self._seed_files_with_knobs, changes).items())

    @functools.cached_property
    def _seed_files_with_knobs(self) -> Files:
        return {path: file for path, file in self.editable_files({}) if may_hold_knobs(file)}

    def accept(self, parent: Changes, edits: Changes) -> Changes:
        """The candidate that `edits` make of `parent`. New files that are not editable are dropped."""
        changes = dict(parent)
        for path, file in edits.items():
            if path in self.set_up or (self.spec.sources_only and path not in self.seed and _is_build_product(file)):
                continue
            if file and file.mode == SYMLINK:
                raise FolderError(f"{path} is a symbolic link")
            if self.is_editable(path):
                changes[path] = file
            elif path in self.seed:
                raise FolderError(f"{path} is protected: only {', '.join(self.spec.editable)} may change")
        changes = {path: file for path, file in changes.items() if file != self.seed.get(path)}
        if sum(len(file.data) for file in changes.values() if file) > MAX_CHANGES:
            raise FolderError(f"the changed files are over {MAX_CHANGES >> 20} MB")
        return changes


def _is_build_product(file: File | None) -> bool:
    return file is not None and (file.mode == SYMLINK or file.data.startswith(COMPILED))
