"""The container engine, podman or docker. It is only ever asked for images that it already has."""

import functools
import os
import pwd
import re
import resource
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from sla_ray.sandbox.process import SandboxError

CHOICE = "SLA_CONTAINER_ENGINE"
OWN_VARIABLE = re.compile(r"PATH$|XDG_|CONTAINERS_|DOCKER_|DBUS_SESSION_BUS_ADDRESS$")
ANSWER_SECONDS = 120
MOST_PROCESSES = 32768


class Engine(NamedTuple):
    program: str
    is_podman: bool
    user: str  # Who to be in a container, so that we can remove the files that it writes to our folders.

    def run_options(self, memory: int) -> list[str]:
        # Podman's defaults are more than some hosts let it set.
        files, processes = (resource.getrlimit(limit)[1] for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC))
        processes = MOST_PROCESSES if processes == resource.RLIM_INFINITY else min(processes, MOST_PROCESSES)
        options = [f"--ulimit=nofile={files}:{files}", f"--ulimit=nproc={processes}:{processes}"]
        if self.is_podman:  # Its containers descend from our supervisor, which weighs them without needing cgroups.
            return [*options, "--http-proxy=false"]
        return [*options, f"--memory={memory}", f"--memory-swap={memory}", f"--pids-limit={processes}"]

    def removal(self, name: str) -> tuple[str, ...]:
        return (self.program, "rm", "--force", "--volumes", *["--time=0"] * self.is_podman, name)


def find_engine() -> str | None:
    names = [chosen] if (chosen := os.environ.get(CHOICE)) else ["podman", "docker"]
    return next(filter(None, map(shutil.which, names)), None)


@functools.cache
def engine_with(image: str) -> Engine:
    if not (program := find_engine()):
        raise SandboxError(f"the image {image} needs {os.environ.get(CHOICE) or 'podman or docker'} on PATH")
    if (found := _ask(program, "image", "inspect", "--", image)).returncode:
        name = Path(program).name
        raise SandboxError(f"{name} has no image {image}. Pull or build it first. It said: {found.stderr.strip()}")
    is_podman = "podman" in _ask(program, "--version").stdout  # `docker` may be another name for it.
    root_is_us = is_podman or "rootless" in _ask(program, "info", "--format={{.SecurityOptions}}").stdout
    return Engine(program, is_podman, "0:0" if root_is_us else f"{os.geteuid()}:{os.getegid()}")


def engine_environment() -> dict[str, str]:
    """An engine keeps its images under the user's home, which is not the HOME of Ray's processes."""
    own = {name: value for name, value in os.environ.items() if OWN_VARIABLE.match(name)}
    return own | {"HOME": pwd.getpwuid(os.geteuid()).pw_dir}


def _ask(*words: str) -> "subprocess.CompletedProcess[str]":
    options = {"stdin": subprocess.DEVNULL, "env": engine_environment(), "cwd": "/", "timeout": ANSWER_SECONDS}
    try:
        return subprocess.run(words, capture_output=True, text=True, **options)  # type: ignore[call-overload]
    except subprocess.TimeoutExpired:
        raise SandboxError(f"{words[0]} does not answer") from None
