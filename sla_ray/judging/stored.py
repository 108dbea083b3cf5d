"""A run keeps its task by content, so that no later edit to the task folder can mix two kinds of score."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sla_ray.judging.task import Guard, Task, TaskSpec
from sla_ray.state import run
from sla_ray.state.files import SYMLINK


def create_run(folder: Path, task: Task, session: Mapping[str, Any] = {}, source: Path | None = None) -> None:
    """`source` is the user's task folder, which sandboxes must never see."""
    header = {"session": session, "secret": [str(source)] if source else []}
    trees = {"seed": task.seed, "tools": task.tools, "hidden": task.hidden, "set_up": task.set_up}
    run.create(folder, {"task": dataclasses.asdict(task.spec), "description": task.description, **header}, trees)


def spec_of(reader: run.RunReader) -> TaskSpec:
    keys: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in reader.header["task"].items()}
    keys["guards"] = {name: Guard(**bounds) for name, bounds in keys["guards"].items()}
    return TaskSpec(**keys)


def task_of(reader: run.RunReader) -> Task:
    trees = {name: reader.store.files(tree) for name, tree in reader.header["trees"].items() if name != "seed"}
    return Task(spec_of(reader), reader.header["description"], reader.seed_files, **trees)


def edited_since(reader: run.RunReader, task: Task) -> Path | None:
    """A file in the user's task folder that is no longer as the run has it."""
    for source in map(Path, reader.header["secret"][:1]):
        files = ((source / path, file) for path, file in task.hidden.items() if file.mode != SYMLINK)
        return next((path for path, file in files if path.is_file() and path.read_bytes() != file.data), None)
    return None
