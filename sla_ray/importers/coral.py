"""CORAL folders: a task.yaml of their own, a seed, and a grader class."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sla_ray.errors import UserError
from sla_ray.importers.folders import check_options, copy, inside, only, settings_from, write_contract
from sla_ray.importers.packages import require_packages
from sla_ray.judging.loading import read_yaml

NO_TIME_LIMIT = 7 * 24 * 3600
LOCAL_INSTALL = re.compile(r"""pip install\s+(?:-\S+\s+)*(?:"([^"\[]+)|'([^'\[]+)|([^\s\[]+))""")


@dataclass(frozen=True)
class About:
    description: str
    name: str = ""
    tips: str = ""


@dataclass(frozen=True)
class Grader:
    entrypoint: str = ""
    setup: tuple[str, ...] = ()
    timeout: int = 300
    args: dict[str, Any] = field(default_factory=dict)
    private: tuple[str, ...] = ()
    direction: str = "maximize"


@dataclass(frozen=True)
class Workspace:
    repo_path: str = "."


@dataclass(frozen=True)
class Config:
    task: About
    grader: Grader = field(default_factory=Grader)
    workspace: Workspace = Workspace()


def write_task(folder: Path, source: Path, **options: Any) -> None:
    check_options(options, ["repo_path", "seed_score"])
    config = settings_from(Config, read_yaml(file := inside(source, source / "task.yaml")), file)
    about, grader = config.task, config.grader
    private = _private_paths(source, grader)
    for path in private:
        copy(source, path, folder / "private" / path.name)
    (folder / "seed").mkdir()
    for root, layer in _seed_layers(source, config.workspace.repo_path, options.get("repo_path")):
        copy(root, layer, folder / "seed", without=private)
    import_path, entrypoint = _place_grader(folder, source, grader)

    program = str(grader.args.get("program_file", ""))
    module_file = import_path / f"{entrypoint.partition(':')[0].replace('.', '/')}.py"
    require_packages([module_file, folder / "seed" / program], folder)
    plan = {"import_path": import_path.relative_to(folder), "entrypoint": entrypoint}
    plan |= {"task": vars(about), "grader": vars(grader), "seed_score": options.get("seed_score")}
    write_contract(
        folder,
        "coral",
        about.description + (f"\n\n## Tips\n\n{about.tips}" if about.tips else ""),
        plan,
        name=source.name,
        editable=[only(Path(program).as_posix()) if program else "*"],
        direction=grader.direction,
        timeout=grader.timeout or NO_TIME_LIMIT,
    )


def _private_paths(source: Path, grader: Grader) -> list[Path]:
    paths = [source / name for name in grader.private]
    if missing := [path for path in paths if not path.exists()]:
        raise UserError(f"{source / 'task.yaml'}: grader.private names {missing[0]}, which does not exist.")
    return [source / "eval", *paths] if (source / "eval").is_dir() else paths


def _seed_layers(source: Path, repo_path: str, chosen: object) -> Iterator[tuple[Path, Path]]:
    """The repository, then `seed/` over it; each after the folder that its links must stay in."""
    if chosen is not None:
        if not (repository := Path(str(chosen)).expanduser().resolve()).is_dir():
            raise UserError(f"task.repo_path names {repository}, which is not a folder.")
        yield repository, repository
    elif (found := _repository(source, repo_path)) and found != source / "seed":
        yield source, found
    if (source / "seed").is_dir():
        yield source, source / "seed"


def _repository(source: Path, repo_path: str) -> Path | None:
    """CORAL's examples name it from some folder above the task."""
    from_above = [(parent / repo_path).resolve() for parent in source.parents]
    places = [(source / repo_path).resolve(), *(path for path in from_above if path.is_relative_to(source))]
    found = next((path for path in places if path.is_dir() and not source.is_relative_to(path)), None)
    if found and not found.is_relative_to(source):
        raise UserError(
            f"workspace.repo_path leads to {found}, outside {source}. If agents may read all of it, add"
            f" task.repo_path={found}."
        )
    return found


def _place_grader(folder: Path, source: Path, grader: Grader) -> tuple[Path, str]:
    """The folder to import from, and `module:Class`. Nothing is installed: `setup` only says where the package is."""
    if not grader.entrypoint:
        if not (source / "eval/grader.py").is_file():
            raise UserError(f"{source} has no grader: add eval/grader.py, or set grader.entrypoint in task.yaml.")
        return folder / "private/eval", "grader:Grader"
    if not (named := re.fullmatch(r"(\w+)[\w.]*:\w+", grader.entrypoint)):
        raise UserError(f"grader.entrypoint is '{grader.entrypoint}'. Write it as package.module:Class.")
    projects = ["".join(match) for command in grader.setup for match in LOCAL_INSTALL.findall(command)]
    for project in (source / name for name in (*projects, "grader")):
        for root in ("src", "."):
            if (project / root / named[1]).is_dir() or (project / root / f"{named[1]}.py").is_file():
                copy(source, project, folder / "grader")
                return folder / "grader" / root, grader.entrypoint
    if not find_spec(named[1]):
        raise UserError(f"The grader's package, {named[1]}, is not in {source / 'grader'}. Install it in this Python.")
    return folder, grader.entrypoint
