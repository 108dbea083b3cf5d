"""Harbor folders: instruction.md, task.toml, and a verifier in tests/ that runs in the task's image."""

import logging
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from sla_ray.errors import UserError
from sla_ray.importers.folders import check_options, copy, inside, read_text, settings_from, write_contract
from sla_ray.sandbox.host import check_image, open_sandbox
from sla_ray.sandbox.policy import Policy

OPTIONS = ("candidate_folder", "docker_image", "reward_key")
NOT_FOR_CANDIDATES = ("tests", "logs", "solution", "proc", "sys", "dev", "bin", "etc", "lib", ".sla")
FROM_THE_HOST = re.compile(r"\$\{\w+(?::-(.*))?\}")
COPY_SECONDS = 600
RULES = """
## How your work is kept

Only the files in `{folder}`, your working folder, are kept and scored. They are tested in a new container of this
image, with no network, so nothing that you change elsewhere counts."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Environment:
    docker_image: str | None = None
    cpus: float = 1
    memory_mb: float = 8192
    gpus: int = 0
    env: dict[str, str] = field(default_factory=dict)
    workdir: str = ""
    network_mode: str = "public"
    allow_internet: bool = True


@dataclass(frozen=True)
class Verifier:
    timeout_sec: float = 600
    env: dict[str, str] = field(default_factory=dict)
    environment: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Config:
    environment: Environment = field(default_factory=Environment)
    verifier: Verifier = field(default_factory=Verifier)


def write_task(folder: Path, source: Path, **options: Any) -> None:
    check_options(options, OPTIONS)
    import_task(folder, source, options)


def import_task(
    folder: Path,
    source: Path,
    options: Mapping[str, Any],
    evaluator: str = "harbor",
    notes: str = "",
    plan: Mapping[str, Any] = {},
) -> None:
    """Another `evaluator` may score the verifier's results in its own way, given its own `notes` and `plan`."""
    config = _read_config(source)
    environment, verifier = config.environment, config.verifier
    place = _candidate_folder(options.get("candidate_folder"))
    if not (image := str(options.get("docker_image") or environment.docker_image or "")):
        raise UserError(
            f"{source / 'task.toml'} names no docker_image. Build one (podman build -t NAME {source / 'environment'})"
            " and add task.docker_image=NAME."
        )
    if environment.allow_internet and environment.network_mode != "no-network":
        log.warning("%s may expect a network. There is none, so its image must hold all that it needs.", source.name)
    instruction = read_text(inside(source, source / "instruction.md"))
    copy(source, source / "tests", folder / "tests")
    _take_seed(image, place, folder / "seed")
    description = "\n".join([instruction, RULES.format(folder=place), notes])
    trial = {"folder": place, "start": environment.workdir, "env": _without_host_values(environment.env | verifier.env)}
    write_contract(
        folder,
        evaluator,
        description,
        {**trial, "reward_key": options.get("reward_key"), "seed_score": None, **plan},
        name=source.name,
        editable=["*"],
        direction="maximize",
        serve=True,
        timeout=verifier.timeout_sec,
        cpus=environment.cpus,
        memory_gb=environment.memory_mb / 1024,
        env=_without_host_values(environment.env),
        image=image,
        workdir=place,
    )


def _read_config(source: Path) -> Config:
    file = inside(source, source / "task.toml")
    try:
        config = settings_from(Config, tomllib.loads(read_text(file)), file)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{file} is not valid TOML: {error}") from None
    unsupported = {
        "several steps": (source / "steps").is_dir(),
        "several containers": any(source.glob("environment/*compose.y*ml")),
        "a separate environment for its verifier": config.verifier.environment,
        "GPUs": config.environment.gpus,
    }
    if need := next(filter(unsupported.get, unsupported), None):
        raise UserError(f"{source} is a Harbor task with {need}, which sla_ray does not run.")
    if not (source / "tests/test.sh").is_file():
        raise UserError(f"{source} has no verifier: tests/test.sh is missing.")
    return config


def _candidate_folder(given: object) -> str:
    if given is None:
        raise UserError(
            "A Harbor task does not say which files are the candidate. Name their folder in the image, as in"
            " task.candidate_folder=/app."
        )
    path = PurePosixPath(str(given))
    if path.root != "/" or not path.name or ".." in path.parts or path.parts[1] in NOT_FOR_CANDIDATES:
        raise UserError(f"task.candidate_folder is '{given}'. Give the absolute path of a work folder, such as /app.")
    return str(path)


def _take_seed(image: str, place: str, seed: Path) -> None:
    """What the image has in the candidate's folder, which may be nothing."""
    seed.mkdir()
    with open_sandbox(allow_unsafe=True) as sandbox:  # Only containers run in it.
        check_image(sandbox, image)
        command = ["/bin/sh", "-c", '[ ! -e "$0" ] || cp -R "$0/." .', place]
        with sandbox.start(command, Policy(seed, write=(seed,), image=image)) as process:
            completed = process.communicate(timeout=COPY_SECONDS)
    if not completed.ok:
        raise UserError(f"Copying {place} out of {image} {completed.explain()}")


def _without_host_values(env: Mapping[str, str]) -> dict[str, str]:
    """Harbor fills `${NAME}` from the host, which holds keys. Here it gets its default, or stays unset."""
    values = {name: found[1] if (found := FROM_THE_HOST.fullmatch(value)) else value for name, value in env.items()}
    return {name: value for name, value in values.items() if value is not None}
