"""Starts confined processes, through a warden of this process's own."""

import marshal
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from sla_ray.sandbox.container import container_launch
from sla_ray.sandbox.policy import Policy, environment, mounts_and_rules, own_code
from sla_ray.sandbox.process import Process, SandboxError
from sla_ray.sandbox.relay import start_relay
from sla_ray.sandbox.warden.kernel import NOBODY, can_become_nobody
from sla_ray.sandbox.warden.launch import Launch

START_WARDEN = (
    "import sys; sys.path += sys.argv[1:2]; from sla_ray.sandbox.warden.server import main; main(sys.argv[2])"
)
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
        self.folder = Path(tempfile.mkdtemp(prefix="sla-")).resolve()
        if self.owner:
            self.folder.chmod(0o711)
        self._warden, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with far_end:
            subprocess.run(
                [sys.executable, "-I", "-S", "-c", START_WARDEN, own_code()[0].parent, self.folder],
                stdin=far_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={},
                cwd="/",
                start_new_session=True,
                check=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._warden:
            self._warden.shutdown(socket.SHUT_WR)
            self._warden.recv(1)  # Returns when the warden has cleaned up and gone.

    def new_folder(self, prefix: str) -> Path:
        """An empty folder that a sandboxed process can be given."""
        return self.hand_over(Path(tempfile.mkdtemp(prefix=f"{prefix}-", dir=self.folder)))

    def start(self, command: Command, policy: Policy, fds: Sequence[int] = (), home: Mapping[str, str] = {}) -> Process:
        """Start a command (a string goes to the shell). `fds` become 3, 4, ...; `home` maps file names to text."""
        return Process(lambda ends: self.launch(command, policy, [*ends, *fds], home))

    def launch(self, command: Command, policy: Policy, fds: Sequence[int], home: Mapping[str, str] = {}) -> None:
        """`start`, for a `Process` that someone else holds."""
        scratch = self._new_scratch(home)
        argv = ["/bin/sh", "-c", command] if isinstance(command, str) else [str(word) for word in command]
        memory = min(int(policy.memory_gb * 2**30), HOST_MEMORY * 3 // 4)
        if policy.image:
            launch = container_launch(argv, policy, scratch, memory, extra_fds=len(fds) - OWN_FDS)
        else:
            grants = mounts_and_rules(policy, scratch, self.isolation.namespaces)
            place = environment(policy, scratch), str(policy.cwd), str(scratch)
            launch = Launch(argv, *place, *grants, policy.port, memory, *self.isolation, as_nobody=bool(self.owner))
        doors = [start_relay(policy.port)] if policy.port and (policy.image or self.isolation.namespaces) else []
        try:
            socket.send_fds(self._warden, [marshal.dumps(tuple(launch))], [*fds, *(door.fileno() for door in doors)])
        except OSError as error:
            raise SandboxError(f"the warden took no request: {error}") from error
        finally:
            for door in doors:
                door.close()

    def _new_scratch(self, home: Mapping[str, str]) -> Path:
        scratch = self.new_folder("scratch")
        for name in sorted({"home", "tmp", *(str(Path("home", name).parent) for name in home)}):
            (scratch / name).mkdir()
            self.hand_over(scratch / name)
        for name, text in home.items():
            (scratch / "home" / name).write_text(text, encoding="utf-8")
            self.hand_over(scratch / "home" / name)
        return scratch

    def hand_over(self, path: Path) -> Path:
        if self.owner:
            os.chown(path, self.owner, self.owner)
        return path
