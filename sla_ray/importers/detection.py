"""Tells whose format a task folder is in."""

from collections.abc import Callable
from pathlib import Path


def importer_for(source: Path) -> Callable[..., None] | None:
    """A function `(folder, source, **options)` that writes `source` out as a task of ours; None if it is one."""
    return None
