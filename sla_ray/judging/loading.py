"""Reads a task folder, and candidates that users bring."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pathspec import GitIgnoreSpec

from sla_ray.errors import UserError
from sla_ray.judging.task import MAX_CHANGES, MAX_TASK_BYTES, Task, TaskSpec
from sla_ray.state.files import Changes, File, FolderError, read_folder
from sla_ray.validation import validate

MAX_DESCRIPTION = 200_000
SMALL_SEED = 16 << 20  # The evaluator's copy of the task folder includes a seed up to this size.
NOT_PART_OF_A_TASK = GitIgnoreSpec.from_lines(
    [".git", "__pycache__/", ".*_cache/", ".DS_Store", ".env", ".env.*", "!.env.example"]
)
FOREIGN_MARKS = ("pyvenv.cfg", "journal.jsonl")  # A virtual environment; a run folder.


def load_task(folder: Path, overrides: Mapping[str, Any] = {}) -> Task:
    folder = folder.expanduser().resolve()
    spec = _read_spec(folder, overrides)
    for key in ("description", "seed", "tools"):
        if (name := getattr(spec, key)) and not (folder / name).exists():
            raise UserError(f"{folder / 'task.yaml'}: {key} names '{name[:80]}', which does not exist.")
    for key in ("seed", "tools"):
        if (name := getattr(spec, key)) and folder.is_relative_to((folder / name).resolve()):
            raise UserError(f"{key} holds all of {folder}, so agents would see the evaluator. Name a folder inside it.")
    description = _read_text(folder / spec.description).strip()
    if len(description) > MAX_DESCRIPTION:
        raise UserError(f"{spec.description} is over {MAX_DESCRIPTION:,} characters, and every call would pay for it.")
    tools = _read_files(folder / spec.tools) if spec.tools else {}
    seed = _read_files(folder / spec.seed)
    is_large = sum(len(file.data) + 4096 for file in seed.values()) > SMALL_SEED
    hidden = _read_files(folder, without=(folder / spec.seed).resolve() if is_large else None)
    return Task(spec, description, seed, tools, hidden)


def load_candidate(task: Task, path: Path) -> Changes:
    """Lay a file or folder over the seed. A file of another name stands for the only editable file of its type."""
    if not path.exists():
        raise UserError(f"The candidate {path} does not exist.")
    if path.is_dir():
        files = read_folder(path, lambda name: name not in task.seed and task.is_clutter(name), MAX_TASK_BYTES)
    else:
        files = {_place_in_seed(task, path): File(path.read_bytes())}
    # Modes are often lost in copying, so a file with the seed's bytes counts as the seed's.
    edits = {name: file for name, file in files.items() if name not in task.seed or file.data != task.seed[name].data}
    if not any(map(task.is_editable, files)):
        raise UserError(f"{path} holds no file that matches {', '.join(task.spec.editable)}.")
    return task.accept({}, edits)


def _place_in_seed(task: Task, file: Path) -> str:
    if file.stat().st_size > MAX_CHANGES:
        raise FolderError(f"{file.name} is over {MAX_CHANGES >> 20} MB")
    same_name = [name for name in task.seed if Path(name).name == file.name]
    same_type = [name for name in task.seed if Path(name).suffix == file.suffix and task.is_editable(name)]
    places = [file.name] if file.name in task.seed else same_name or same_type or [file.name]
    if len(places) > 1:
        raise UserError(f"{file.name} could stand for {' or '.join(places[:5])}. Name it so, or give a folder.")
    return places[0]


def _read_spec(folder: Path, overrides: Mapping[str, Any]) -> TaskSpec:
    file = folder / "task.yaml"
    if not file.is_file():
        raise UserError(f"{folder} is not a task folder: it has no task.yaml.")
    written = read_yaml(file)
    keys = {"name": folder.name} | {str(key).lower(): value for key, value in written.items()} | dict(overrides)
    if isinstance(direction := keys.get("direction"), str):
        keys["direction"] = direction.strip().lower().replace("mise", "mize")
    for key in ("editable", "build_when", "read", "toolchain"):
        if isinstance(keys.get(key), str):
            keys[key] = [keys[key]]
    spec = validate(TaskSpec, keys, str(file))
    return dataclasses.replace(spec, read=_existing(folder, spec.read), toolchain=_existing(folder, spec.toolchain))


def _existing(folder: Path, names: tuple[str, ...]) -> tuple[str, ...]:
    paths = [(folder / Path(name).expanduser()).resolve() for name in names]
    if missing := [path for path in paths if not path.exists()]:
        raise UserError(f"{folder / 'task.yaml'} names {missing[0]}, which does not exist.")
    return tuple(map(str, paths))


def read_yaml(file: Path) -> dict[str, Any]:
    try:
        written = yaml.safe_load(_read_text(file)) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:  # ValueError: a date such as 2024-13-01.
        raise UserError(f"{file} is not valid YAML (quote patterns that start with *): {error}") from None
    if not isinstance(written, dict):
        raise UserError(f"{file} must be a list of `key: value` lines.")
    return written


def is_left_out(folder: Path, name: str) -> bool:
    """True for what is never part of a task. The name of a subfolder ends with a slash."""
    is_foreign = name.endswith("/") and any((folder / name / mark).exists() for mark in FOREIGN_MARKS)
    return is_foreign or NOT_PART_OF_A_TASK.match_file(name)


def _read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except (UnicodeDecodeError, OSError) as error:
        raise UserError(f"{file} cannot be read as UTF-8 text: {error}") from None


def _read_files(path: Path, without: Path | None = None) -> dict[str, File]:
    def skip(name: str) -> bool:
        return path / name == without or is_left_out(path, name)

    try:
        if path.is_file():
            return read_folder(path.resolve().parent, lambda name: name != path.resolve().name, MAX_TASK_BYTES)
        return read_folder(path, skip, MAX_TASK_BYTES)
    except (FolderError, OSError) as error:
        raise UserError(
            f"{path} cannot be part of a task: {error}. The limit is {MAX_TASK_BYTES >> 30} GB;"
            " keep large data outside it and list it under `read`."
        ) from None
