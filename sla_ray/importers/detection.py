"""Tells whose format a task folder is in."""

from collections.abc import Callable
from pathlib import Path

from sla_ray.errors import UserError
from sla_ray.importers import coral, harbor, openevolve
from sla_ray.judging.loading import read_yaml

OUR_KEYS = {"description", "seed", "editable", "evaluate"}


def importer_for(source: Path) -> Callable[..., None] | None:
    """A function `(folder, source, **options)` that writes `source` out as a task of ours; None if it is one."""
    if (source / "task.yaml").is_file():
        return coral.write_task if _is_coral(source) else None
    if (source / "task.toml").is_file():
        return harbor.write_task
    has_evaluator_and_config = any(source.glob("evaluator*")) and any(source.glob(openevolve.CONFIGS))
    return openevolve.write_task if any(source.glob("initial_program*")) or has_evaluator_and_config else None


def _is_coral(source: Path) -> bool:
    try:
        config = read_yaml(source / "task.yaml")
    except UserError:  # Our own loader says what is wrong with it.
        return False
    has_grader = "grader" in config or (source / "eval/grader.py").is_file()
    return has_grader and isinstance(config.get("task"), dict) and not OUR_KEYS & {str(key).lower() for key in config}
