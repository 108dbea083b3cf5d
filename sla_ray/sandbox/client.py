"""The harness's end of its warden: starts it, replaces it if it is killed, and sees that it leaves nothing."""

import contextlib
import marshal
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from sla_ray.sandbox.policy import own_code
from sla_ray.sandbox.process import SandboxError
from sla_ray.sandbox.warden.launch import Launch
from sla_ray.sandbox.warden.removal import remove

START = "import sys; sys.path += sys.argv[1:2]; from sla_ray.sandbox.warden.server import main; main(*sys.argv[2:])"
ORPHAN_SECONDS = 60  # Containers take a while to end.


class Warden:
    """It takes over `folder`, and the `lock` on it."""

    def __init__(self, folder: Path, lock: int) -> None:
        self._folder, self._lock = folder, lock
        self._turn = threading.Lock()
        # Every supervisor holds the far end, and ends its tree when ours is shut: even one whose warden was killed.
        self._lifeline, self._far_lifeline = socket.socketpair()
        try:
            self._line = self._start()
        except BaseException:
            self._let_go()
            raise

    def send(self, launch: Launch, fds: Sequence[int]) -> None:
        request = marshal.dumps(tuple(launch))
        try:
            with self._turn:
                if self._offer(request, fds):
                    return
                dead, self._line = self._line, self._start()
                dead.close()
                if not self._offer(request, fds):
                    raise SandboxError("the warden does not start")
        except (OSError, subprocess.CalledProcessError) as error:
            raise SandboxError(f"the warden took no request: {error}") from error

    def close(self) -> None:
        with self._line, contextlib.suppress(ConnectionError):
            self._line.shutdown(socket.SHUT_WR)
            while self._line.recv(1):  # Ends when the warden has cleaned up and gone.
                pass
        self._let_go()

    def _offer(self, request: bytes, fds: Sequence[int]) -> bool:
        """The warden answers before it acts, so a request with no answer can safely be sent again."""
        try:
            socket.send_fds(self._line, [request], fds)
            return bool(self._line.recv(1))
        except ConnectionError:
            return False

    def _start(self) -> socket.socket:
        line, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        held = self._far_lifeline.fileno(), self._lock
        with far_end:
            subprocess.run(
                [sys.executable, "-I", "-S", "-c", START, own_code()[0].parent, self._folder, *map(str, held)],
                stdin=far_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=held,
                env={},
                cwd="/",
                start_new_session=True,
                check=True,
            )
        return line

    def _let_go(self) -> None:
        """Do what a killed warden could not."""
        self._far_lifeline.close()
        with self._lifeline, contextlib.suppress(TimeoutError):
            self._lifeline.shutdown(socket.SHUT_WR)
            self._lifeline.settimeout(ORPHAN_SECONDS)
            self._lifeline.recv(1)  # Returns when the last supervisor has gone.
        if self._folder.exists():
            remove(str(self._folder))
        os.close(self._lock)
