"""What both ports do to write their task folder."""

import platform
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path

from sla_ray.errors import UserError

ORACLE_MARK = Path("oracle-mode")
C_TOOLS = {"gcc": "gcc libc6-dev", "ld": "binutils"}
LIBRARY_FOLDERS = ("/usr/lib", "/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/local/lib")


def require(packages: Mapping[str, str]) -> None:
    """`packages` maps each program to the Debian packages that provide it."""
    if platform.machine() != "x86_64":
        raise UserError("This task runs x86-64 code, so it needs an x86-64 host.")
    if missing := [program for program in packages if not shutil.which(program)]:
        remedy = " ".join(dict.fromkeys(packages[program] for program in missing))
        raise UserError(f"This task needs {', '.join(missing)}: sudo apt-get install {remedy}")


def copy_task(name: str, folder: Path, oracle: bool) -> None:
    shutil.copytree(str(files("sla_ray.tasks") / name), folder, dirs_exist_ok=True)
    if oracle:
        (folder / ORACLE_MARK).touch()


def label(task: str) -> str:
    """For an evaluator, which runs in the task folder."""
    return f"unofficial {task}" + (", oracle mode" if ORACLE_MARK.exists() else "")


def installed(pattern: str, folders: Iterable[str] = LIBRARY_FOLDERS) -> set[Path]:
    return {path.resolve() for folder in folders for path in Path(folder).glob(pattern) if path.exists()}


def gcc(*arguments: str | Path) -> None:
    run_tool("gcc", "-w", f"-I{Path(__file__).parent}", *arguments)


def run_tool(*command: str | Path, cwd: Path | None = None) -> None:
    done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise UserError(f"{command[0]} failed while preparing the task:\n{done.stderr[-1500:].strip()}")
