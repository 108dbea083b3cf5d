"""Finds the packages that an imported task lacks, without running any of its code."""

import ast
import shlex
import sys
from collections.abc import Iterable, Iterator
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from sla_ray.errors import UserError

PEERS = {"openevolve": "openevolve", "skydiscover": "openevolve", "coral": "coral"}  # And whose shims stand in.
ON_PYPI = {"sklearn": "scikit-learn", "cv2": "opencv-python", "PIL": "pillow", "pywt": "PyWavelets", "yaml": "pyyaml"}


def require_packages(entries: Iterable[Path], folder: Path) -> None:
    """Follow the imports that `entries` always make, through the files in `folder`.

    Requirement files are no guide: they often list what only a plot needs.
    """
    own = {path.stem for path in folder.rglob("*") if path.is_dir() or path.suffix == ".py"}
    queue, missing = [entry for entry in entries if entry.suffix == ".py" and entry.is_file()], set()
    for file in queue:
        for module in _certain_imports(file):
            package = module.partition(".")[0]
            if (beside := file.with_name(f"{package}.py")).is_file():
                queue += [beside] * (beside not in queue)
            elif package in PEERS:
                _require_shim(module, file)
            elif package not in own and package not in sys.stdlib_module_names and not find_spec(package):
                missing.add(package)
    if missing:
        install = shlex.join([sys.executable, "-m", "pip", "install", *(ON_PYPI.get(n, n) for n in sorted(missing))])
        raise UserError(
            f"This task imports {', '.join(sorted(missing))}, not found in its folder or in this Python. The sandbox"
            f" has no network, so install first (check the names against the task's requirements): {install}"
        )


def _certain_imports(file: Path) -> Iterator[str]:
    try:
        statements = ast.parse(file.read_bytes()).body
    except (SyntaxError, ValueError):  # The first evaluation reports it.
        return
    for statement in statements:
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
            yield statement.module
        elif isinstance(statement, ast.Expr | ast.If | ast.For) and "sys.path." in ast.unparse(statement):
            return  # Later imports may come from anywhere.


def _require_shim(module: str, file: Path) -> None:
    parts = module.split(".")
    shim = Path(str(files("sla_ray.evaluators")), PEERS[parts[0]], "shims", *parts)
    if not (shim.is_dir() or shim.with_suffix(".py").is_file()):
        raise UserError(
            f"{file.name} imports {module}, which sla_ray does not stand in for. Remove that import, or give the task"
            " an evaluator of its own (see docs/imported-tasks.md)."
        )
