"""A run keeps its task by content, so that no later edit to the task folder can mix two kinds of score."""

import dataclasses
from pathlib import Path
from typing import Any

from sla_ray.judging.task import Task, TaskSpec
from sla_ray.state import run


def create_run(folder: Path, task: Task, **header: Any) -> None:
    trees = {"seed": task.seed, "tools": task.tools, "hidden": task.hidden}
    run.create(folder, {"task": dataclasses.asdict(task.spec), "description": task.description, **header}, trees)


def spec_of(reader: run.RunReader) -> TaskSpec:
    keys: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in reader.header["task"].items()}
    return TaskSpec(**keys)


def task_of(reader: run.RunReader) -> Task:
    tools, hidden = (reader.store.files(reader.header["trees"][name]) for name in ("tools", "hidden"))
    return Task(spec_of(reader), reader.header["description"], reader.seed_files, tools, hidden)
