"""Writes the task folder for a repository."""

import json
import os
import re
import shutil
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import jinja2
import yaml
from pathspec import GitIgnoreSpec

from sla_ray.errors import UserError
from sla_ray.judging.loading import NOT_PART_OF_A_TASK
from sla_ray.project import repository as repo
from sla_ray.project.export import ORIGIN

MEASURED = ("time", "memory")  # By the harness. Any other metric is a number that the benchmark prints.
# With nan and inf, so that a run that ends in one is not scored by an earlier line.
NUMBER = r"([-+]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?(?:e[-+]?\d+)?|[-+]?(?:nan|inf)\b)"


@dataclass(frozen=True, kw_only=True)
class InitOptions:
    """`docs/your-repository.md` explains each."""

    editable: tuple[str, ...]
    test: str
    benchmark: str
    metric: str = "time"
    pattern: str | None = None
    direction: Literal["minimize", "maximize"] | None = None
    goal: str = ""
    guard: dict[str, Literal["lower", "higher"]] = field(default_factory=dict)
    setup: str | None = None
    build: str | None = None
    held_out: str | None = None
    held_out_test: str | None = None
    include: tuple[str, ...] = ()
    toolchain: tuple[str, ...] = ()
    gpus: Literal[0, 1] = 0
    timeout: float | None = None

    def __post_init__(self) -> None:
        if self.metric not in MEASURED and not self.direction:
            raise ValueError(
                f"'{self.metric}' is read from the benchmark's output, so say direction=minimize or maximize"
            )
        if self.held_out_test and not self.held_out:
            raise ValueError("held_out_test needs held_out=FOLDER")
        try:
            if self.pattern and (self.metric in MEASURED or re.compile(self.pattern).groups != 1):
                raise ValueError("pattern needs one (group) around the number, and a metric= name of your own")
        except re.error as error:
            raise ValueError(f"pattern is not a regular expression: {error}") from None


def write_task(repository: Path, folder: Path, options: InitOptions) -> None:
    commands = [command for command in (options.test, options.benchmark, options.held_out_test) if command]
    paths, included = repo.files_of(repository, options.include)
    held_out = (repository / options.held_out).resolve() if options.held_out else None
    if held_out and (not held_out.is_dir() or repository.is_relative_to(held_out)):
        raise UserError(f"held_out names {held_out}. Name a folder inside the repository, or beside it.")
    paths = [
        p
        for p in paths
        if not NOT_PART_OF_A_TASK.match_file(p) and not (held_out and (repository / p).is_relative_to(held_out))
    ]
    named = repo.named_in(commands, repository)
    for path in set(repo.named_in([options.test, options.benchmark], repository)) - set(paths):
        if path.endswith((".py", ".js", ".mjs", ".sh")) and not options.held_out:
            raise UserError(f"{path} is not tracked by git, so agents would not get it. Add include={path}.")
    _copy(repository, paths, folder / "seed")
    if held_out:
        inside = held_out.relative_to(repository) if held_out.is_relative_to(repository) else ""
        shutil.copytree(held_out, folder / "held_out" / inside)
    toolchain = [Path(path).expanduser().resolve() for path in options.toolchain]
    toolchain += repo.toolchain_for(repository, [*commands, options.build or ""])
    roots = repo.import_roots(repository, toolchain, paths)
    template = jinja2.Template(files(__package__).joinpath("task.md.jinja").read_text(), trim_blocks=True)
    (folder / "task.md").write_text(template.render(name=repository.name, options=options) + "\n", encoding="utf-8")
    (folder / ORIGIN).write_text(json.dumps(repo.origin_of(repository, included, paths), indent=2), encoding="utf-8")
    update(folder / "project.yaml", _project_keys(options, roots, paths))
    update(
        folder / "task.yaml",
        _task_keys(repository, options, _editable(repository, options, paths, named), toolchain, roots),
    )


def update(file: Path, keys: dict[str, Any]) -> None:
    keys = (yaml.safe_load(file.read_bytes()) if file.exists() else {}) | {k: v for k, v in keys.items() if v}
    file.write_text(
        yaml.safe_dump(keys, sort_keys=False, allow_unicode=True, default_flow_style=None), encoding="utf-8"
    )


def _copy(repository: Path, paths: list[str], seed: Path) -> None:
    for path in paths:
        (seed / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(repository / path, seed / path, follow_symlinks=False)


def _editable(repository: Path, options: InitOptions, paths: list[str], named: list[str]) -> list[str]:
    wanted = []
    for pattern in options.editable:
        path = os.path.relpath(pattern, repository) if Path(pattern).is_absolute() else os.path.normpath(pattern)
        is_folder = (repository / path).is_dir()
        wanted.append("*" if path == "." else f"/{path}/**" if is_folder else f"/{path}" if path in paths else path)
    protected = [f"**/{pattern}" if "/" in pattern else pattern for pattern in repo.PROTECTED]
    patterns = [*wanted, *(f"!{pattern}" for pattern in protected), *(f"!/{path}" for path in named)]
    is_editable = GitIgnoreSpec.from_lines(patterns).match_file
    for given, pattern in zip(options.editable, wanted, strict=True):
        matches = list(GitIgnoreSpec.from_lines([pattern]).match_files(paths))
        if not pattern.startswith("!") and not any(map(is_editable, matches)):
            cause = "only tests, benchmarks and build files, which are protected" if matches else "no tracked file"
            raise UserError(f"editable names '{given}', which matches {cause}.")
    return patterns


def _project_keys(options: InitOptions, roots: list[str], paths: list[str]) -> dict[str, Any]:
    printed = [name for name in (options.metric, *options.guard) if name not in MEASURED]
    patterns = {name: rf"""\b{re.escape(name)}(?!\w)["']?\s*[:=]?\s*{NUMBER}""" for name in printed}

    def names_in(root: str) -> list[str]:
        return sorted({Path(path).relative_to(root).parts[0] for path in paths if Path(path).is_relative_to(root)})

    scripts = {
        str(Path(word).parent) for word in options.benchmark.split() + options.test.split() if word.endswith(".py")
    }
    return {
        "test": options.test,
        "benchmark": options.benchmark,
        "metric": options.metric,
        "patterns": patterns | ({options.metric: options.pattern} if options.pattern else {}),
        "held_out_test": options.held_out_test,
        "import_roots": {root: names for root in sorted({*roots, *scripts}) if (names := names_in(root))},
    }


def _task_keys(
    repository: Path, options: InitOptions, editable: list[str], toolchain: list[Path], roots: list[str]
) -> dict[str, Any]:
    return {
        "name": repository.name,
        "description": "task.md",
        "seed": "seed",
        "editable": editable,
        "evaluate": '"$SLA_PYTHON" -P -m sla_ray.evaluators.project',
        "serve": True,
        "direction": options.direction or "minimize",
        "timeout": options.timeout or 3600,
        "setup": options.setup or repo.default_setup(repository),
        "build": options.build,
        "gpus": options.gpus,
        "toolchain": [str(path) for path in dict.fromkeys(toolchain)],
        "env": {"PYTHONPATH": ":".join(os.path.normpath(f"$PWD/{root}") for root in roots)} if roots else {},
    }
