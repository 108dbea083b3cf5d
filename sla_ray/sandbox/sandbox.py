"""Starts confined processes, through a warden of this process's own."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from sla_ray.sandbox.client import Warden
from sla_ray.sandbox.container import container_launch
from sla_ray.sandbox.policy import Policy, environment, mounts_and_rules
from sla_ray.sandbox.process import Process
from sla_ray.sandbox.relay import start_relay
from sla_ray.sandbox.scratch import held_folder
from sla_ray.sandbox.warden.kernel import NOBODY, can_become_nobody
from sla_ray.sandbox.warden.launch import Launch
from sla_ray.sandbox.warden.namespaces import MOUNT_POINT
from sla_ray.sandbox.warden.removal import remove

HOST_MEMORY = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
OWN_FDS = 4  # A `Process` brings control, stdin, stdout and stderr.

Command = str | Sequence[str]


class Isolation(NamedTuple):
    """The layers in use, besides seccomp and the supervisor."""

    namespaces: bool
    landlock: int

    def __str__(self) -> str:
        layers = (
            [f"Landlock (ABI {self.landlock})"] * bool(self.landlock) + ["seccomp"] + ["namespaces"] * self.namespaces
        )
        return ", ".join(layers)


class Sandbox:
    """Its `folder` and all its processes go when it is closed, or when this process dies."""

    def __init__(self, isolation: Isolation) -> None:
        self.isolation = isolation
        self.owner = NOBODY if can_become_nobody() else None  # Who must own a file for a sandbox to change it.
        self.folder, lock = held_folder()
        if self.owner:
            self.folder.chmod(0o711)
        self._warden = Warden(self.folder, lock)
        try:
            (self.folder / MOUNT_POINT).mkdir()
        except OSError:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._warden.close()

    def new_folder(self, prefix: str) -> Path:
        """An empty folder that a sandboxed process can be given."""
        return self.hand_over(Path(tempfile.mkdtemp(prefix=f"{prefix}-", dir=self.folder)))

    def start(self, command: Command, policy: Policy, fds: Sequence[int] = (), home: Mapping[str, str] = {}) -> Process:
        """Start a command (a string goes to the shell). `fds` become 3, 4, ...; `home` maps file names to text."""
        return Process(lambda ends: self.launch(command, policy, [*ends, *fds], home))

    def launch(self, command: Command, policy: Policy, fds: Sequence[int], home: Mapping[str, str] = {}) -> None:
        """`start`, for a `Process` that someone else holds."""
        scratch, doors = self.new_folder("scratch"), []
        try:
            self._furnish(scratch, home)
            launch = self._plan(command, policy, scratch, extra_fds=len(fds) - OWN_FDS)
            if policy.port and (policy.image or self.isolation.namespaces):
                doors.append(start_relay(policy.port))
            self._warden.send(launch, [*fds, *(door.fileno() for door in doors)])
        except Exception:
            remove(str(scratch))
            raise
        finally:
            for door in doors:
                door.close()

    def _plan(self, command: Command, policy: Policy, scratch: Path, extra_fds: int) -> Launch:
        argv = ["/bin/sh", "-c", command] if isinstance(command, str) else [str(word) for word in command]
        memory = min(int(policy.memory_gb * 2**30), HOST_MEMORY * 3 // 4)
        if policy.image:
            return container_launch(argv, policy, scratch, memory, extra_fds)
        grants = mounts_and_rules(policy, scratch, self.isolation.namespaces)
        place = environment(policy, scratch), str(policy.cwd), str(scratch)
        return Launch(argv, *place, *grants, policy.port, memory, *self.isolation, as_nobody=bool(self.owner))

    def _furnish(self, scratch: Path, home: Mapping[str, str]) -> None:
        for name in sorted({"home", "tmp", *(f"home/{name}".rpartition("/")[0] for name in home)}):
            (folder := scratch / name).mkdir()
            self.hand_over(folder)
        for name, text in home.items():
            (file := scratch / "home" / name).write_text(text, encoding="utf-8")
            self.hand_over(file)

    def hand_over(self, path: Path) -> Path:
        if self.owner:
            os.chown(path, self.owner, self.owner)
        return path
