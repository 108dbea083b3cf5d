"""Writes one FrontierSWE task out of the user's checkout. That has no licence, so none of it is shipped."""

from importlib.resources import files
from pathlib import Path
from typing import Any

from sla_ray.errors import UserError
from sla_ray.importers.folders import check_options
from sla_ray.importers.harbor import import_task

OPTIONS = ("checkout", "id", "candidate_folder", "docker_image", "compile", "compile_first", "formula")
FORMULAS = ("reward", "libexpat")


def write_task(folder: Path, **options: Any) -> None:
    check_options(options, OPTIONS)
    if options["formula"] not in FORMULAS:
        raise UserError(f"task.formula is '{options['formula']}'. Choose from: {', '.join(FORMULAS)}.")
    shipped = files("sla_ray.tasks") / "frontier"
    notes = shipped.joinpath("notes.md").read_text()
    if options["formula"] == "libexpat":
        notes += shipped.joinpath("libexpat.md").read_text()
    plan = {key: options[key] for key in ("compile", "compile_first", "formula")}
    import_task(folder, _find(options["checkout"], options["id"]), options, "frontier", notes, plan)
    _ignore(folder / "seed/.gitignore", shipped.joinpath("build-products").read_bytes())


def _find(checkout: object, name: str) -> Path:
    if not checkout:
        raise UserError("Clone github.com/Proximal-Labs/frontier-swe, and name it: task.checkout=FOLDER.")
    source = Path(str(checkout)).expanduser().resolve() / "tasks" / name
    if not (source / "task.toml").is_file():
        raise UserError(f"{checkout} is not a checkout of FrontierSWE: it has no tasks/{name}/task.toml.")
    return source


def _ignore(gitignore: Path, patterns: bytes) -> None:
    """Build folders are then left behind unread, however large."""
    own = gitignore.read_bytes() + b"\n" if gitignore.is_file() and not gitignore.is_symlink() else b""
    gitignore.unlink(missing_ok=True)
    gitignore.write_bytes(own + patterns)
