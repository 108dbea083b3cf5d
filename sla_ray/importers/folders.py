"""What every importer does: read another tool's settings, copy its files, and write a task of ours."""

import dataclasses
import json
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import yaml

from sla_ray.errors import UserError, nearest
from sla_ray.judging.loading import FOREIGN_MARKS, NOT_PART_OF_A_TASK
from sla_ray.judging.task import TaskSpec

T = TypeVar("T")


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise UserError(f"{file} cannot be read: {error.strerror}.") from None


def read_yaml(file: Path) -> dict[str, Any]:
    try:
        written = yaml.safe_load(read_text(file)) or {}
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not valid YAML: {error}") from None
    if not isinstance(written, dict):
        raise UserError(f"{file} must be a list of `key: value` lines.")
    return written


def read_settings(kind: type[T], file: Path) -> T:
    """The keys that `kind` names. The rest steer the other tool's own search."""
    try:
        return pydantic.TypeAdapter(kind).validate_python(_without_blanks(read_yaml(file)))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{file}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None


def _without_blanks(config: dict[str, Any]) -> dict[str, Any]:
    """A blank section, or a blank key of one, stands for its default."""
    return {
        name: {key: value for key, value in section.items() if value is not None}
        if isinstance(section, dict)
        else section
        for name, section in config.items()
        if section is not None
    }


def check_options(options: Mapping[str, Any], own: Collection[str] = ()) -> None:
    choices = [*own, *(field.name for field in dataclasses.fields(TaskSpec))]
    for key in options.keys() - set(choices):
        raise UserError(f"There is no setting 'task.{key}'. {nearest(key, choices)}")
    if not isinstance(options.get("seed_score", 0), int | float):
        raise UserError(f"task.seed_score is {options['seed_score']!r}. It must be a number.")


def copy(source: Path, target: Path, without: Collection[Path] = ()) -> None:
    """Copy a file or folder. Links are followed, since what they point to will be out of the sandbox's reach."""

    def is_left_out(path: Path) -> bool:
        is_foreign = path.is_dir() and any((path / mark).exists() for mark in FOREIGN_MARKS)
        is_clutter = NOT_PART_OF_A_TASK.match_file(path.name + "/" * path.is_dir())
        return is_foreign or is_clutter or not path.exists() or path.resolve() in without

    def left_out(parent: str, names: list[str]) -> list[str]:
        return [name for name in names if is_left_out(Path(parent, name))]

    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        if source.is_dir():
            shutil.copytree(source, target, ignore=left_out, dirs_exist_ok=True)
        else:
            shutil.copy(source, target)
    except OSError as error:
        raise UserError(f"{source} cannot be copied: {str(error)[:300]}") from None


def only(path: str) -> str:
    """The `editable` pattern that matches this one file."""
    return "/" + "".join(f"\\{letter}" if letter in "\\[]*?" else letter for letter in path)


def write_contract(folder: Path, evaluator: str, description: str, plan: Mapping[str, Any], **keys: Any) -> None:
    """`plan` is for the `evaluator` package, and `keys` go into task.yaml."""
    keys |= {"description": "task.md", "seed": "seed", "evaluate": f"python -m sla_ray.evaluators.{evaluator}"}
    (folder / "task.yaml").write_text(yaml.safe_dump(keys), encoding="utf-8")
    (folder / "task.md").write_text(description, encoding="utf-8")
    (folder / "plan.json").write_text(json.dumps(plan, default=str), encoding="utf-8")
    if plan["seed_score"] is not None:  # The evaluator knows the seed by this copy.
        copy(folder / "seed", folder / "placeholder")
