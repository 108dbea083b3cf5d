"""The evaluator's end of the candidate's process. Whatever arrives from it is checked as data."""

import collections
import contextlib
import json
import socket
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from sla_ray.evaluation import Candidate, Completed, Failure
from sla_ray.tasks.sol_execbench.tools.sol_runner.arena import Arena

MAX_REPLY = 1 << 16
START_SECONDS = 300
EXIT_SECONDS = 30  # The driver takes a while to clear away a hung kernel.
KEPT_SANDBOXES = 2  # An incumbent and a challenger.
CANDIDATE_STATUSES = ("invalid", "crashed", "out_of_memory", "rejected")
# One thread, Triton's interpreter, and an allocator that keeps its pages, since page faults are slow and noisy.
CPU_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "TRITON_INTERPRET": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}


class Runner:
    """One process that holds the candidate's code. Raises ConnectionError once it has gone."""

    def __init__(self, channel: socket.socket, time_limit: float) -> None:
        self._channel, self._replies = channel, channel.makefile("rb")
        self._time_limit, self._deadline = time_limit, time.monotonic() + time_limit
        self._number = 0

    def request(self, operation: str, **arguments: Any) -> Any:
        self._number += 1
        self._channel.settimeout(max(self._deadline - time.monotonic(), 1e-3))
        try:
            self._channel.sendall(json.dumps([self._number, operation, arguments]).encode() + b"\n")
            line = self._replies.readline(MAX_REPLY)
        except TimeoutError:
            raise Failure(f"The candidate did not finish within {self._time_limit:g} s.", "timeout") from None
        if not line:
            raise ConnectionResetError
        return parse_reply(line, self._number)


def parse_reply(line: bytes, number: int) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(line):
            case [answered, "ok", value] if answered == number:
                return value
            case [answered, status, str(reason)] if answered == number and status in CANDIDATE_STATUSES:
                raise Failure(reason, status)
    raise Failure("The candidate wrote to the evaluator's channel.", "rejected")


class Sandbox:
    """A sandbox with torch imported. It serves one candidate only, and forks a process for each measurement."""

    def __init__(self, candidate: Candidate, device: str) -> None:
        self._control, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with far:
            self._process = candidate.start(
                [sys.executable, "-P", "-u", "-m", "sol_runner"],
                env=CPU_ENVIRONMENT if device == "cpu" else {},
                fds=[far.fileno()],
                gpu=device == "cuda",
                spare=True,
            )
        self._log: collections.deque[bytes] = collections.deque(maxlen=8)
        self._logger = threading.Thread(target=self._keep_log, daemon=True)
        self._logger.start()
        self._is_ready = False
        self.is_open = True

    def wait_until_ready(self) -> None:
        if not self._is_ready and self._receive(START_SECONDS) != b"ready":
            raise RuntimeError(f"The runner did not start: it {self.close().explain()}")
        self._is_ready = True

    @contextlib.contextmanager
    def fork(self, arena: Arena, time_limit: float) -> Iterator[Runner]:
        """No process with candidate code outlives this block: if one is left, the whole sandbox is closed."""
        self.wait_until_ready()
        channel, far = socket.socketpair()
        try:
            with far:
                socket.send_fds(self._control, [b"fork"], [far.fileno(), arena.fd])
            yield Runner(channel, time_limit)
        except ConnectionError:
            raise self._crash() from None
        finally:
            if self.is_open and self._end_child() is None:
                self.close()
            channel.close()

    def close(self) -> Completed:
        """Returns how the sandbox ended and what it last wrote."""
        self.is_open = False
        try:
            completed = self._process.stop()
            self._logger.join(EXIT_SECONDS)
            return completed._replace(stderr=b"".join(self._log))
        finally:
            self._process.close()
            self._control.close()

    def _crash(self) -> Failure:
        code = self._end_child()
        completed = self.close()
        return Failure.of(completed if code is None else completed._replace(ending="exited", code=code))

    def _end_child(self) -> int | None:
        """The exit code, or None unless the sandbox vouches that nothing else is running in it."""
        with contextlib.suppress(ConnectionError):
            self._control.send(b"end")
        reply = self._receive(EXIT_SECONDS)
        return int(reply) if reply else None

    def _receive(self, seconds: float) -> bytes:
        self._control.settimeout(seconds)
        try:
            return self._control.recv(16)
        except (TimeoutError, ConnectionError):
            return b""

    def _keep_log(self) -> None:
        while chunk := self._process.stderr.read(4096):
            self._log.append(chunk)


class Sandboxes:
    """Keeps the latest candidates' sandboxes for their confirmation, and an unused one for the next candidate."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._kept: dict[str, Sandbox] = {}
        self._spare: Sandbox | None = None

    @contextlib.contextmanager
    def lend(self, candidate: Candidate, identity: str) -> Iterator[Sandbox]:
        sandbox = self._kept.pop(identity, None)
        if sandbox is None:
            sandbox, self._spare = self._spare or Sandbox(candidate, self._device), None
        try:
            self._clear_the_way(candidate)
            yield sandbox
        finally:
            if sandbox.is_open:
                self._kept[identity] = sandbox
            if len(self._kept) > KEPT_SANDBOXES:
                self._kept.pop(next(iter(self._kept))).close()
            self._start_spare(candidate)

    def _clear_the_way(self, candidate: Candidate) -> None:
        """A spare may import torch during a GPU timing, but not during a CPU timing."""
        if self._device == "cuda":
            self._start_spare(candidate)
        elif self._spare:
            self._spare.wait_until_ready()

    def _start_spare(self, candidate: Candidate) -> None:
        if self._spare is None or not self._spare.is_open:
            self._spare = Sandbox(candidate, self._device)
