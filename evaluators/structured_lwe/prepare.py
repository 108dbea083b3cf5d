"""Writes the task folder around a catalogue."""

import hashlib
import shutil
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from sla_ray.errors import UserError
from sla_ray.tasks.structured_lwe.tools.lwe.instances import CATALOG, read_catalog, serialise
from sla_ray.tasks.structured_lwe.tools.lwe.submission import MAX_RECORDS
from sla_ray.validation import validate

OFFICIAL_SHA256 = "66c3a9a22200087206891cc2842b8ec8e88a67e0ec8479ae6cfc905ef06944b6"


@dataclass(frozen=True)
class Options:
    catalog: Path | None = None


def write_task(folder: Path, **given: Any) -> None:
    source = (validate(Options, given, "task").catalog or CATALOG).expanduser()
    text = _canonical_text(source)
    shutil.copytree(str(files("sla_ray.tasks") / "structured_lwe"), folder, dirs_exist_ok=True)
    (folder / "tools" / CATALOG.name).write_text(text)
    (folder / "label.txt").write_text(_label(text))


def _canonical_text(source: Path) -> str:
    try:
        catalog = read_catalog(source)
    except (OSError, ValueError) as error:
        raise UserError(f"task.catalog: {source} cannot be read as a catalog.jsonl: {error}.") from None
    if not 1 <= len(catalog) <= MAX_RECORDS:
        raise UserError(f"task.catalog: {source} has {len(catalog)} instances, and must have 1 to {MAX_RECORDS}.")
    return "".join(f"{serialise(instance.fields)}\n" for instance in catalog.values())


def _label(text: str) -> str:
    if text == CATALOG.read_text():
        return "sla_ray's own LWE catalogue, not the official one"
    if (digest := hashlib.sha256(text.encode()).hexdigest()) == OFFICIAL_SHA256:
        return "official Frontier-CS catalogue"
    return f"custom LWE catalogue {digest[:8]} of {len(text.splitlines())}"
