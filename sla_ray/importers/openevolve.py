"""OpenEvolve and SkyDiscover folders: one program, an evaluator, and perhaps a config."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sla_ray.errors import UserError
from sla_ray.importers.folders import check_options, copy, inside, only, read_text, settings_from, write_contract
from sla_ray.importers.packages import require_packages
from sla_ray.judging.loading import read_yaml

CONFIGS = "config*.y*ml"
# For each option, where to look when it is not given. The first match wins.
USUAL_NAMES = {
    "program": ("initial_program.*", "init*program.*", "initial_*.txt"),
    "evaluator": ("evaluator.py", "evaluator/evaluate.sh", "evaluator/evaluator.py", "evaluator*.py"),
    "config": ("config.yaml", "config.yml", CONFIGS),
}
PAST_OUTPUT = ("openevolve_output", "outputs")
SKYDISCOVER_SIGNS = re.compile(r"skydiscover|^(search|diff_based_generation|max_solution_length):", re.I | re.M)
BLOCK_RULE = "Change only the lines between EVOLVE-BLOCK-START and EVOLVE-BLOCK-END. Any other edit is rejected."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prompt:
    system_message: str = ""
    template_dir: str = ""


@dataclass(frozen=True)
class Evaluation:
    timeout: float | None = None
    cascade_evaluation: bool = True
    cascade_thresholds: tuple[float, ...] | None = None
    use_llm_feedback: bool = False
    llm_as_judge: bool = False


@dataclass(frozen=True)
class Database:
    feature_dimensions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Config:
    prompt: Prompt = Prompt()
    evaluator: Evaluation = Evaluation()
    database: Database = Database()


def write_task(folder: Path, source: Path, **options: Any) -> None:
    check_options(options, [*USUAL_NAMES, "mode", "seed_score"])
    program, evaluator, config_file = (_find(source, key, options.get(key)) for key in USUAL_NAMES)
    if not (program and evaluator):
        key = "evaluator" if program else "program"
        raise UserError(f"{source} has no task.yaml and no file {USUAL_NAMES[key][0]}. Name one with task.{key}=FILE.")
    config = settings_from(Config, read_yaml(config_file), config_file) if config_file else Config()
    if config.evaluator.use_llm_feedback or config.evaluator.llm_as_judge:
        log.warning("%s asks for a model as judge. It is left out: only the evaluator scores.", config_file)

    copy(program.resolve().parent, program, folder / "seed" / program.name)  # `_find` has checked where it leads.
    copy(source, source, folder / "source", without=[source / name for name in PAST_OUTPUT])
    copied = folder / "source" / evaluator.relative_to(source)
    require_packages([program, *_make_runnable(copied)], folder)

    is_skydiscover = any(SKYDISCOVER_SIGNS.search(read_text(file)) for file in (config_file, evaluator) if file)
    timeout, usual = (360, (0.3,)) if is_skydiscover or evaluator.suffix == ".sh" else (300, (0.5, 0.75))
    thresholds = (config.evaluator.cascade_thresholds or usual)[: len(usual)]
    stages = _stages(evaluator, len(thresholds) + 1) if config.evaluator.cascade_evaluation else []
    plan = {
        "program": program.name,
        "evaluator": copied.relative_to(folder),
        "stages": stages or ["evaluate"],
        "thresholds": thresholds,
        "features": config.database.feature_dimensions,
        "mode": str(options.get("mode", "train")),
        "seed_score": options.get("seed_score"),
    }
    limit = (config.evaluator.timeout or timeout) * max(len(stages), 1)
    keys = {"name": source.name, "editable": [only(program.name)], "direction": "maximize", "timeout": limit}
    write_contract(folder, "openevolve", _description(folder / "source", config.prompt, program), plan, **keys)


def _find(source: Path, key: str, name: object) -> Path | None:
    if name is None:
        found = [path for pattern in USUAL_NAMES[key] for path in sorted(source.glob(pattern)) if path.is_file()]
        if len(found) > 1 and not found[0].match(USUAL_NAMES[key][0]) and key == "config":
            log.warning("Using %s. Choose another with task.config=FILE.", found[0].name)
        return inside(source, found[0]) if found else None
    path = source / str(name)
    path = path / "evaluate.sh" if key == "evaluator" and path.is_dir() else path
    if not path.is_file():
        raise UserError(f"task.{key} names {path}, which is not a file.")
    if ".." not in path.parts and path.is_relative_to(source):
        return inside(source, path)
    if key == "evaluator":
        raise UserError(f"task.evaluator must be inside {source}: the sandbox sees nothing else.")
    return path


def _make_runnable(evaluator: Path) -> list[Path]:
    """Point a container's scripts at their own folder instead of its WORKDIR. Returns the Python files that start."""
    if evaluator.suffix != ".sh":
        return [evaluator]
    dockerfile = evaluator.with_name("Dockerfile")
    workdirs = re.findall(r"^WORKDIR\s+(/\S*[^\s/])", read_text(dockerfile), re.M) if dockerfile.is_file() else []
    workdir = re.compile(rf"(?<![\w./}}]){re.escape(workdirs[-1] if workdirs else '/benchmark')}(?![\w.-])")
    programs = list(evaluator.parent.rglob("*.py"))
    for script in (*programs, *evaluator.parent.rglob("*.sh")):
        script.chmod(0o755)
        script.write_text(workdir.sub(".", read_text(script)), encoding="utf-8")
    return [program for program in programs if f"/{program.name}" in read_text(evaluator)]


def _stages(evaluator: Path, most: int) -> list[str]:
    """The names that a cascade may call; the evaluation stops at the first that turns out not to exist."""
    names = [f"evaluate_stage{number + 1}" for number in range(most)]
    return [name for name in names if evaluator.suffix == ".py" and name in read_text(evaluator)]


def _description(source: Path, prompt: Prompt, program: Path) -> str:
    """`source` is our copy, which holds no links and no keys."""
    message = prompt.system_message.strip()
    if re.fullmatch(r"[\w ./-]{1,200}", message):  # It may name a file or a template.
        named = [source / message, source / Path(prompt.template_dir).name / f"{message}.txt"]
        files = [file for file in named if file.is_file() and file.resolve().is_relative_to(source.resolve())]
        message = read_text(files[0]).strip() if files else message
    rules = f"Improve `{program.name}`, keeping its interface. A hidden evaluator scores it."
    return f"{message}\n\n{rules} {BLOCK_RULE if 'EVOLVE-BLOCK-START' in read_text(program) else ''}"
