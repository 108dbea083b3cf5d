"""What every importer does: read another tool's settings, copy its files, and write a task of ours."""

import dataclasses
import json
import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import yaml

from sla_ray.errors import UserError, nearest
from sla_ray.judging.loading import is_left_out
from sla_ray.judging.task import TaskSpec

T = TypeVar("T")


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise UserError(f"{file} cannot be read: {error.strerror}.") from None


def settings_from(kind: type[T], written: dict[str, Any], file: Path) -> T:
    """The keys that `kind` names. The rest steer the other tool's own search."""
    try:
        return pydantic.TypeAdapter(kind).validate_python(_without_blanks(written))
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


def inside(root: Path, path: Path) -> Path:
    """`path`, if it leads to a part of `root`. Someone else's task must not be able to name the user's keys."""
    root, real = root.resolve(), Path(os.path.realpath(path))
    if not real.is_relative_to(root):
        raise UserError(
            f"{path} leads to {real}, outside {root}. An imported task may use only its own files. If you trust it,"
            " put a copy in that folder."
        )
    if any(_is_left_out(part) for part in (real, *real.parents) if root in part.parents):
        raise UserError(f"{path} leads to {real}, which may hold keys and is never part of a task.")
    return path


def copy(root: Path, source: Path, target: Path, without: Collection[Path] = ()) -> None:
    """Copy a file or folder of `root`. A link that stays within `root` becomes a copy of what it points to."""
    unwanted = {path.resolve() for path in without}

    def copy_entry(path: Path, to: Path, above: tuple[Path, ...]) -> None:
        if not path.is_dir():
            shutil.copy(path, to)
            return
        if (real := path.resolve()) in above:
            raise UserError(f"{path} is a link to a folder that holds it. Remove the link.")
        to.mkdir(exist_ok=True)
        for child in path.iterdir():
            if child.exists() and not _is_left_out(child) and child.resolve() not in unwanted:
                copy_entry(inside(root, child) if child.is_symlink() else child, to / child.name, (*above, real))

    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        copy_entry(inside(root, source), target, ())
    except OSError as error:
        raise UserError(f"{source} cannot be copied: {str(error)[:300]}") from None


def _is_left_out(path: Path) -> bool:
    return is_left_out(path.parent, path.name + "/" * path.is_dir())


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
        copy(folder, folder / "seed", folder / "placeholder")
