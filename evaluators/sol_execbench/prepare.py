"""Write the task folder for one problem. Runs in the command line's process, so it does not import torch."""

import importlib.util
import os
import runpy
import shlex
import shutil
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import yaml

from sla_ray.errors import UserError
from sla_ray.tasks.sol_execbench.tools.sol_runner.solution import (
    COMPILED_SUFFIXES,
    HEADER_SUFFIXES,
    LIBRARY,
    MANIFEST_PATTERN,
)
from sla_ray.validation import validate

from .dataset import built_in_folder, load_problem
from .formats import Problem, StoredInput, Workload
from .settings import PLAN_FILE, Device, Options, Plan, Published
from .telemetry import gpu_architecture

PUBLIC = Path(str(files("sla_ray.tasks.sol_execbench")))
CPU_WORKLOADS = 4
CPU_WORKLOAD_BYTES = 4 << 20
LARGEST_CPU_WORKLOAD_BYTES = 512 << 20
ARCHITECTURE_WITHOUT_GPU = "sm_90a"
START_UP_SECONDS = 60


def write_task(folder: Path, **given: Any) -> None:
    options = validate(Options, given, "task")
    architecture = _find_gpu(options)
    plan = _plan(options, "cuda" if architecture else "cpu")
    folder.mkdir(parents=True, exist_ok=True)
    stored = _resolve_stored_inputs(plan.problem, options)
    (folder / PLAN_FILE).write_text(plan.model_dump_json(indent=1), encoding="utf-8")
    (folder / "task.yaml").write_text(yaml.safe_dump(_manifest(plan, architecture, stored), sort_keys=False))
    (folder / "task.md").write_text(_describe(plan, architecture), encoding="utf-8")
    (folder / "seed").mkdir()
    (folder / "seed/solution.py").write_text(_seed(plan.problem), encoding="utf-8")
    shutil.copytree(
        PUBLIC / "tools/sol_runner", folder / "tools/sol_runner", ignore=shutil.ignore_patterns("__pycache__")
    )


def _find_gpu(options: Options) -> str | None:
    """The architecture to compile for, or None to run on the CPU."""
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        raise UserError("SOL-ExecBench needs PyTorch: pip install torch")
    if options.device == "cpu":
        return None
    if options.gpu_arch:
        return options.gpu_arch
    architecture = gpu_architecture()
    if architecture is None and options.device == "cuda":
        raise UserError("No NVIDIA GPU was found. Set task.device=cpu, or task.gpu_arch=sm_90a if the cluster has one.")
    if architecture and not runpy.run_path(str(Path(torch.origin).with_name("version.py")))["cuda"]:
        raise UserError("This PyTorch has no CUDA support. Install a CUDA build of torch, or set task.device=cpu.")
    return architecture


def _plan(options: Options, device: Device) -> Plan:
    problem = load_problem(options.problem, options.dataset)
    workloads = _fitting_the_cpu(problem) if device == "cpu" else problem.workloads
    limit = options.max_workloads or (CPU_WORKLOADS if device == "cpu" else len(workloads))
    if len(workloads) > limit:
        by_size = sorted(workloads, key=problem.bytes_of)
        workloads = [by_size[round(index * (len(by_size) - 1) / max(limit - 1, 1))] for index in range(limit)]
    is_official = options.dataset is not None and workloads == problem.workloads
    chosen = problem.model_copy(update={"workloads": workloads})
    return Plan(options=options, device=device, problem=chosen, published=_published(chosen) if is_official else None)


def _fitting_the_cpu(problem: Problem) -> list[Workload]:
    smallest = min(problem.workloads, key=problem.bytes_of)
    if (size := problem.bytes_of(smallest)) > LARGEST_CPU_WORKLOAD_BYTES:
        raise UserError(f"The smallest workload holds {size >> 20} MB, too much to time on a CPU. Run it on a GPU.")
    return [each for each in problem.workloads if problem.bytes_of(each) <= CPU_WORKLOAD_BYTES] or [smallest]


def _published(problem: Problem) -> Published | None:
    if (folder := built_in_folder(problem.definition.name)) is None:
        return None
    published = Published.model_validate_json((folder / "published.json").read_bytes())
    return published if len(published.sol_us) == len(problem.workloads) else None


def _resolve_stored_inputs(problem: Problem, options: Options) -> list[str]:
    """Point each safetensors input at its file, whose path may repeat the end of the root's. Returns the files."""
    stored = [each for load in problem.workloads for each in load.inputs.values() if isinstance(each, StoredInput)]
    root = Path(options.blobs or options.dataset or "").expanduser()
    for each in stored:
        parts = Path(each.path).parts
        tried = (root.joinpath(*parts[start:]) for start in range(len(parts)))
        if (found := next(filter(_is_safetensors, tried), None)) is None:
            raise UserError(
                f"{Path(each.path).name} is missing, or is not a safetensors file. Run `hf download "
                "flashinfer-ai/flashinfer-trace --repo-type dataset --revision 1.0 --local-dir FOLDER` and set "
                "task.blobs=FOLDER."
            )
        each.path = str(found.resolve())
    return sorted({each.path for each in stored})


def _is_safetensors(path: Path) -> bool:
    """The dataset's own code can read whatever it names, and that must not be one of the user's keys."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return 0 < int.from_bytes(file.read(8), "little") < path.stat().st_size and file.read(1) == b"{"


def _manifest(plan: Plan, architecture: str | None, stored: list[str]) -> dict[str, Any]:
    compiled = [f"*{suffix}" for suffix in COMPILED_SUFFIXES] + [f"/{MANIFEST_PATTERN}"]
    cutlass = _existing_folder(os.environ.get("CUTLASS_DIR"), "/usr/local/cutlass")
    nvcc = shutil.which("nvcc")
    cuda = _existing_folder(os.environ.get("CUDA_HOME"), "/usr/local/cuda", nvcc and Path(nvcc).resolve().parents[1])
    build = f"python -P -m sol_runner.build {architecture or ARCHITECTURE_WITHOUT_GPU}"
    return {
        "name": f"sol_{plan.options.problem or plan.problem.definition.name}".replace("/", "_"),
        "description": "task.md",
        "seed": "seed",
        "tools": "tools",
        "editable": ["*.py", *compiled, *(f"*{suffix}" for suffix in HEADER_SUFFIXES), f"!/{LIBRARY.parent}/**"],
        "evaluate": "python -m sla_ray.evaluators.sol_execbench serve",
        "serve": True,
        "direction": "maximize",
        "timeout": 2 * plan.options.time_limit + START_UP_SECONDS,  # The first evaluation also measures the anchors.
        "noisy": True,
        "cache": True,
        "cpus": 2 if architecture else 1,
        "gpus": 1 if architecture else 0,
        "memory_gb": 16 if architecture else 8,
        "read": stored,
        "toolchain": [folder for folder in (cuda, cutlass) if folder],
        "build": f"CUTLASS_DIR={shlex.quote(cutlass)} {build}" if cutlass else build,
        "build_when": compiled,
    }


def _existing_folder(*choices: str | Path | None) -> str | None:
    return next((str(Path(choice).resolve()) for choice in choices if choice and Path(choice).is_dir()), None)


def _seed(problem: Problem) -> str:
    folder = built_in_folder(problem.definition.name)
    return (PUBLIC / f"seeds/{folder.name}.py").read_text() if folder else problem.definition.reference


def _describe(plan: Plan, architecture: str | None) -> str:
    source = (PUBLIC / "task.md.jinja").read_text()
    template = jinja2.Template(source, undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    problem = plan.problem
    return template.render(
        definition=problem.definition,
        workloads=problem.workloads,
        options=plan.options,
        architecture=architecture,
        default_architecture=ARCHITECTURE_WITHOUT_GPU,
    )
