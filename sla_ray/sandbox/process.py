"""A handle on one sandboxed process tree: feed it, read it, bound it, end it."""

import contextlib
import marshal
import math
import os
import select
import socket
import time
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Self

Ending = Literal["exited", "timeout", "out_of_memory", "output_limit", "stopped"]
MAX_OUTPUT = 32 << 20
MAX_MESSAGE = 1 << 18


class SandboxError(Exception):
    """The sandbox could not be set up, so the command never ran."""


class Completed(NamedTuple):
    """How a process ended. Time and memory are measured from outside it."""

    ending: Ending
    code: int
    seconds: float
    peak_memory: int
    stdout: bytes = b""
    stderr: bytes = b""

    @property
    def ok(self) -> bool:
        return self.ending == "exited" and self.code == 0

    def explain(self, limit: int = 2000) -> str:
        """Why it ended, and the last thing it said."""
        reason = {
            "exited": f"exited with code {self.code}" if self.code >= 0 else f"was killed by signal {-self.code}",
            "timeout": "ran past its time limit",
            "out_of_memory": "went over its memory limit",
            "output_limit": "wrote too much output",
            "stopped": "was stopped",
        }[self.ending]
        said = (self.stderr.strip() or self.stdout.strip())[-limit:].decode(errors="replace")
        return f"{reason}:\n{said}" if said else reason


class Process:
    """The tree lives as long as `control` is open, so it cannot outlive its owner.

    `launch` is given the far ends: control, stdin, stdout and stderr.
    """

    def __init__(self, launch: Callable[[Sequence[int]], None]) -> None:
        self.control, far_control = socket.socketpair(type=socket.SOCK_SEQPACKET)
        (far_in, stdin), (stdout, far_out), (stderr, far_err) = os.pipe(), os.pipe(), os.pipe()
        self.stdin = os.fdopen(stdin, "wb", buffering=0)
        self.stdout = os.fdopen(stdout, "rb", buffering=0)
        self.stderr = os.fdopen(stderr, "rb", buffering=0)
        self._completed: Completed | None = None
        far_ends = [far_control.detach(), far_in, far_out, far_err]
        try:
            launch(far_ends)
        except BaseException:
            self._close_ends()
            raise
        finally:
            for fd in far_ends:
                os.close(fd)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def communicate(
        self,
        stdin: bytes = b"",
        *,
        timeout: float = math.inf,
        idle_timeout: float = math.inf,
        max_output: int = MAX_OUTPUT,
        until: Callable[[bytearray], bool] = lambda stdout: False,
        serve: dict[int, Callable[[], bool]] | None = None,
    ) -> Completed:
        """Run to the end, to a limit, or until `until(stdout)` holds; then end the whole tree.

        `serve` maps other descriptors to what to do when they are readable. A handler returns False to be dropped.
        """
        ending, stdout, stderr = self.pump(stdin, timeout, idle_timeout, max_output, until, serve or {})
        try:
            return self.stop(ending)._replace(stdout=bytes(stdout), stderr=bytes(stderr))
        except SandboxError as error:
            said = stderr.strip()[-2000:].decode(errors="replace")
            raise SandboxError(f"{error}: {said}" if said else str(error)) from None

    def pump(
        self,
        stdin: bytes,
        timeout: float,
        idle_timeout: float,
        max_output: int,
        until: Callable[[bytearray], bool],
        serve: dict[int, Callable[[], bool]],
    ) -> tuple[Ending, bytearray, bytearray]:
        """`communicate` without ending the tree. Returns "stopped" when `until` held."""
        stdout, stderr, unsent = bytearray(), bytearray(), memoryview(stdin)
        buffers = {self.stdout.fileno(): stdout, self.stderr.fileno(): stderr}
        poller, awaited = select.poll(), {*buffers, self.control.fileno()}
        for fd in (*awaited, *serve):
            poller.register(fd, select.POLLIN)
        if unsent:
            os.set_blocking(self.stdin.fileno(), False)
            poller.register(self.stdin, select.POLLOUT)
        else:
            self.stdin.close()
        deadline = time.monotonic() + timeout
        while awaited:
            patience = min(deadline - time.monotonic(), idle_timeout, 2e6)
            if patience <= 0 or not (events := poller.poll(patience * 1000)):
                return "timeout", stdout, stderr
            for fd, _ in events:
                if fd in serve:
                    is_open = serve[fd]()
                elif fd in buffers:
                    buffers[fd] += (chunk := os.read(fd, 1 << 16))
                    is_open = bool(chunk)
                elif fd in awaited:
                    is_open = False
                else:
                    unsent = self._feed(unsent)
                    is_open = bool(unsent)
                if not is_open:
                    poller.unregister(fd)
                    awaited.discard(fd)
            if len(stdout) + len(stderr) > max_output:
                return "output_limit", stdout, stderr
            if until(stdout):
                return "stopped", stdout, stderr
        return "exited", stdout, stderr

    def _feed(self, unsent: memoryview) -> memoryview:
        try:
            unsent = unsent[self.stdin.write(unsent) or 0 :]
        except BrokenPipeError:
            unsent = unsent[:0]
        if not unsent:
            self.stdin.close()
        return unsent

    def stop(self, reason: Ending = "stopped") -> Completed:
        """End the tree if it still runs. Returns once its last process is gone."""
        if self._completed is None:
            self.control.shutdown(socket.SHUT_WR)
            report = marshal.loads(self.control.recv(MAX_MESSAGE) or marshal.dumps("its supervisor was killed"))
            if isinstance(report, str):
                raise SandboxError(report)
            self._completed = Completed(*report)
            if self._completed.ending == "stopped" or reason == "output_limit":  # A flood may end before we stop it.
                self._completed = self._completed._replace(ending=reason)
        return self._completed

    def close(self) -> None:
        with contextlib.suppress(SandboxError, OSError):
            self.stop()
        self._close_ends()

    def _close_ends(self) -> None:
        for handle in (self.control, self.stdin, self.stdout, self.stderr):
            handle.close()
