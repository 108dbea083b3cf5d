"""Finds the strongest isolation that really works on this host, and says what it leaves open."""

import contextlib
import os
import sys
from pathlib import Path

from sla_ray.errors import UserError
from sla_ray.sandbox.policy import Policy
from sla_ray.sandbox.process import SandboxError
from sla_ray.sandbox.sandbox import Isolation, Sandbox
from sla_ray.sandbox.scratch import remove_abandoned
from sla_ray.sandbox.warden import kernel, landlock


def open_sandbox(namespaces: bool = True, allow_unsafe: bool = False) -> Sandbox:
    if sys.platform != "linux" or os.uname().machine not in kernel.MACHINES:
        raise UserError("sla_ray needs Linux on x86-64 or arm64. Elsewhere, use a Linux virtual machine.")
    if not Path(f"/proc/self/task/{os.getpid()}/children").exists():
        raise UserError(
            "This host's /proc does not list a process's children, so agents could not be cleaned up after."
        )
    remove_abandoned()
    with contextlib.ExitStack() as undo:
        sandbox = undo.enter_context(Sandbox(Isolation(namespaces, landlock.abi_version())))
        # Namespaces can fail late (Ubuntu 24.04, Docker), so only a whole launch tells.
        if (fault := _self_test(sandbox)) and namespaces:
            sandbox.isolation = sandbox.isolation._replace(namespaces=False)
            fault = _self_test(sandbox)
        if not fault and not allow_unsafe and (hole := fatal_hole(sandbox.isolation)):
            fault = f"{hole} To run anyway, with that open to agents and candidates, pass sandbox.allow_unsafe=true."
        if fault:
            raise UserError(f"This host cannot sandbox agents: {fault}")
        undo.pop_all()
    return sandbox


def check_image(sandbox: Sandbox, image: str) -> None:
    """A container of it must start, and an edit must happen there."""
    if fault := _self_test(sandbox, image):
        raise UserError(f"The task's container cannot run: {fault}")


def fatal_hole(isolation: Isolation) -> str | None:
    if not isolation.landlock:
        return "its kernel has no Landlock (Linux 5.13 or later, with `landlock` in `lsm=`), which guards your files."
    if not isolation.namespaces and isolation.landlock < landlock.ABI_TCP:
        return "without user namespaces, closing the network takes Linux 6.7 or later."
    return None


def _self_test(sandbox: Sandbox, image: str | None = None) -> str | None:
    """An edit must happen, and a canary beside it must stay unread."""
    work, canary = sandbox.new_folder("probe"), sandbox.new_folder("canary") / "secret"
    canary.write_text("canary")
    try:
        with sandbox.start(
            ["sh", "-c", 'echo done > edit; cat "$0"', str(canary)], Policy(work, write=(work,), image=image)
        ) as shell:
            completed = shell.communicate(timeout=60)
    except SandboxError as error:
        return f"{error}."
    if not (work / "edit").exists():
        return f"a test command {completed.explain()}"
    if completed.stdout and sandbox.isolation.landlock:
        return "a sandboxed process could read a file that it was not given."
    return None
