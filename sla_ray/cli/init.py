"""`init`: turn a repository into a task, and prove it."""

import shlex
import shutil
from pathlib import Path

from sla_ray.cli.config import apply_overrides, split_arguments
from sla_ray.errors import UserError
from sla_ray.project.proof import prove
from sla_ray.project.writing import InitOptions, write_task
from sla_ray.report.terminal import say
from sla_ray.sandbox.host import open_sandbox
from sla_ray.settings import SandboxSettings
from sla_ray.validation import validate

USAGE = "python -m sla_ray init REPO editable=src test='pytest -q' benchmark='python bench.py'"


def init(arguments: list[str]) -> int:
    has_repository = bool(arguments) and "=" not in arguments[0]
    keys = apply_overrides({}, split_arguments(arguments[has_repository:]))
    repository = Path(arguments[0] if has_repository else str(keys.pop("repo", "."))).expanduser().resolve()
    folder = Path(str(keys.pop("task_dir", f"{repository}-task"))).expanduser().resolve()
    sandboxing = validate(SandboxSettings, keys.pop("sandbox", {}), "sandbox")
    for key in ("editable", "include", "toolchain"):
        if isinstance(keys.get(key), str):
            keys[key] = keys[key].strip("[]").split(",")
    try:
        options = validate(InitOptions, keys, "init")
    except UserError as error:
        raise UserError(f"{error}\nusage: {USAGE}") from None
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} exists already. Name a new one with task_dir=.")
    try:
        write_task(repository, folder, options)
        with open_sandbox(sandboxing.namespaces, sandboxing.allow_unsafe) as sandbox:
            for finding in prove(folder, options, sandbox):
                say(finding)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)  # An unproven task must not be left lying about.
        raise
    say(f"\nThe task is in {folder}; task.md there is what agents read. Next:")
    say(f"  python -m sla_ray {shlex.quote(f'task_dir={folder}')} agent=claude budget.usd=20")
    say("  python -m sla_ray export RUN")
    return 0
