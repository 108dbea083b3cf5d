"""The set-up step: the user's own command, run once on the seed, before any agent exists."""

import dataclasses
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from sla_ray.errors import UserError
from sla_ray.judging.task import MAX_TASK_BYTES, Task
from sla_ray.sandbox.policy import without_keys
from sla_ray.state.checkout import Checkout
from sla_ray.state.files import Files, FolderError, read_folder


def set_up(task: Task) -> Task:
    """The task with whatever its `setup` leaves beside the seed: dependencies, and a warm build cache."""
    if not task.spec.setup:
        return task
    cache = cache_folder(f"{task.spec.setup}{task.spec.toolchain}", task.seed)
    if not (cache / "set-up").exists():
        _run(task, work := cache / f"work-{os.getpid()}")
        work.rename(cache / "set-up")
    try:
        files = read_folder(cache / "set-up", lambda path: path in task.seed or "__pycache__" in path, MAX_TASK_BYTES)
    except FolderError as error:
        raise UserError(f"What `setup` left cannot be used: {error}.") from None
    return dataclasses.replace(task, set_up=files)


def cache_folder(command: str, files: Files) -> Path:
    """One for each command and version of its files, so that no task can plant anything for another."""
    digest = hashlib.sha256(command.encode())
    for path, file in sorted(files.items()):
        digest.update(f"{path!r}{len(file.data)}".encode())
        digest.update(file.data)
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sla_ray" / digest.hexdigest()[:32]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _run(task: Task, folder: Path) -> None:
    """Not sandboxed, because it may have to download things."""
    print(f"Setting up, once: {task.spec.setup}", file=sys.stderr, flush=True)
    folder.mkdir()
    Checkout(folder).reset(task.seed)
    path = os.pathsep.join([*(f"{prefix}/bin" for prefix in task.spec.toolchain), os.environ.get("PATH", os.defpath)])
    done = subprocess.run(
        ["sh", "-c", f"exec </dev/null 2>&1; {task.spec.setup}"],
        cwd=folder,
        env=without_keys() | {"PATH": path},
        stdout=subprocess.PIPE,
    )
    if done.returncode:
        shutil.rmtree(folder, ignore_errors=True)
        raise UserError(f"`setup` exited with code {done.returncode}:\n{done.stdout[-2000:].decode(errors='replace')}")
