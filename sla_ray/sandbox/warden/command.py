"""A supervisor's two ways to start its command. Each returns once the command runs, and closes `fds`."""

import errno
import fcntl
import os
import signal
import socket
from collections.abc import Callable
from typing import NoReturn

from sla_ray.sandbox.warden.confine import confine
from sla_ray.sandbox.warden.kernel import write_text
from sla_ray.sandbox.warden.launch import Launch

NOT_STARTED = 127
IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
OOM_SCORE, FIRST_TO_GO = "/proc/self/oom_score_adj", "1000"


def spawn(launch: Launch, fds: list[int]) -> int:
    """The PID, or 0 if there is no such program. It saves a second fork of Python, by confining the supervisor too.

    Only for a PID 1, which the command cannot signal.
    """
    os.setsid()
    score = os.open(OOM_SCORE, os.O_RDWR)
    our_score = os.read(score, 16)
    os.write(score, FIRST_TO_GO.encode())
    confine(launch, fds[:3])
    copies = _above(len(fds), fds)
    moves = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(copies)]

    def start(path: str) -> int:
        return os.posix_spawn(
            path, launch.argv, launch.env, file_actions=moves, setpgroup=0, setsigdef=IGNORED_BY_PYTHON
        )

    try:
        pid = _along_path(start, launch, fds[2])
    except ValueError as error:
        raise OSError(str(error)) from None
    os.write(score, our_score)
    for fd in (*fds, *copies):
        os.close(fd)
    return pid


def fork(launch: Launch, fds: list[int]) -> tuple[int, list[int]]:
    """The PID, and the seccomp listener if it has one. The supervisor stays outside."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    if (pid := os.fork()) == 0:
        _become_command(launch, fds, theirs)
    theirs.close()
    for fd in fds:
        os.close(fd)
    error, listeners, _, _ = socket.recv_fds(ours, 4096, 1)
    if error != b"confined":
        raise OSError(error.decode())
    ours.recv(1)  # Closed by exec.
    return pid, listeners


def _become_command(launch: Launch, fds: list[int], supervisor: socket.socket) -> NoReturn:
    try:
        supervisor = socket.socket(fileno=_above(len(fds), [supervisor.fileno()])[0])
        for number, fd in enumerate(_above(len(fds), fds)):
            os.dup2(fd, number)
        os.setsid()
        for ignored in IGNORED_BY_PYTHON:
            signal.signal(ignored, signal.SIG_DFL)
        listeners = []
        if not launch.removal:  # An engine's client does its own confining.
            write_text(OOM_SCORE, FIRST_TO_GO)
            listeners = confine(launch, [0, 1, 2])
        socket.send_fds(supervisor, [b"confined"], listeners)
        _along_path(lambda path: os.execve(path, launch.argv, launch.env), launch, 2)
    except (OSError, ValueError) as error:
        supervisor.send(str(error).encode())
    finally:
        os._exit(NOT_STARTED)


def _above(lowest: int, fds: list[int]) -> list[int]:
    """Copies that are out of the way of the command's 0, 1, 2, ..., and that do not survive exec."""
    return [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, lowest) for fd in fds]


def _along_path(start: Callable[[str], int], launch: Launch, stderr: int) -> int:
    """Look the program up as a shell does. `os.execvpe` would import a module for that, on every launch."""
    name, fault = launch.argv[0], None
    for path in (
        [name] if "/" in name else [f"{at or '.'}/{name}" for at in launch.env.get("PATH", os.defpath).split(":")]
    ):
        try:
            if os.access(path, os.F_OK):
                return start(path)
        except OSError as error:
            fault = fault or error.errno
    os.write(stderr, os.fsencode(f"{name[:1000]}: {os.strerror(fault or errno.ENOENT)}\n"))
    return 0
