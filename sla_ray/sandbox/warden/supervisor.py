"""Stands outside one confined command: starts it, watches it, sweeps up after it, and reports how it ended."""

import contextlib
import fcntl
import marshal
import os
import select
import signal
import socket
import time
from typing import NoReturn

from sla_ray.sandbox.warden import confine, container, namespaces, seccomp, tree
from sla_ray.sandbox.warden.launch import Launch

FASTEST_GROWTH = 4 << 30  # Bytes a second. It sets how soon memory must be looked at again.

Report = tuple[str, int, float, int]  # The first fields of `Completed`.


def supervise(launch: Launch, stops: list[int], fds: list[int]) -> NoReturn:
    """The tree is ended when one of `stops` is readable. The first of them takes the report."""
    report: Report | str = "the supervisor failed"
    try:
        if launch.namespaces:
            namespaces.build_file_system(launch)
            namespaces.start_network(launch.port, fds.pop() if launch.port else None)
        tree.adopt_orphans()
        try:
            report = _run_container(launch, fds, stops) if launch.removal else _run(launch, fds, stops)
        finally:
            tree.kill_all()  # Only from here on does /proc describe our own processes.
    except OSError as error:
        report = str(error)
    finally:
        with contextlib.suppress(OSError):
            os.write(stops[0], marshal.dumps(report))
        os._exit(0)


def _run(launch: Launch, fds: list[int], stops: list[int]) -> Report:
    pid, listeners = _start(launch, fds)
    return _finish(pid, *_watch(pid, listeners, stops, launch.memory))


def _run_container(launch: Launch, fds: list[int], stops: list[int]) -> Report:
    container.stop_when_asked(stops[0])
    bell = container.hang_bell(launch)
    way_out = (container.open_door(launch), fds.pop()) if launch.port else None
    client, _ = _start(launch, fds)
    try:
        if way_out:
            container.pass_listener_on(*way_out, client, stops)
        ending, seconds = _watch(client, [], stops, launch.memory)
    finally:
        container.end(launch, client, bell)
    report = _finish(client, ending, seconds)
    container.wait_for_helpers()
    if ending == "exited" and not select.select([bell], [], [], 0)[0]:
        raise OSError("its container did not start")
    return report


def _start(launch: Launch, fds: list[int]) -> tuple[int, list[int]]:
    """Returns once the command runs, with its PID and the seccomp listener if it has one."""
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
        supervisor = socket.socket(fileno=fcntl.fcntl(supervisor, fcntl.F_DUPFD_CLOEXEC, len(fds)))
        confine.renumber(fds)
        socket.send_fds(supervisor, [b"confined"], confine.confine(launch))
        try:
            os.execvpe(launch.argv[0], launch.argv, launch.env)
        except OSError as error:
            os.write(2, f"{launch.argv[0]}: {error.strerror}\n".encode())
    except (OSError, ValueError) as error:
        supervisor.send(str(error).encode())
    finally:
        os._exit(127)


def _watch(pid: int, listeners: list[int], stops: list[int], memory_limit: int) -> tuple[str, float]:
    started, exited, ending = time.monotonic(), os.pidfd_open(pid), ""
    next_weighing = started + _safe_wait(memory_limit)
    while not ending:
        ready, _, _ = select.select([exited, *stops, *listeners], [], [], max(0, next_weighing - time.monotonic()))
        if exited in ready:
            ending = "exited"
        elif not set(stops).isdisjoint(ready):
            ending = "stopped"
        elif ready:
            seccomp.answer_socket_call(*listeners)
        if not ending and time.monotonic() >= next_weighing:
            _reap_orphans(but=pid)
            headroom = memory_limit - tree.memory_used(memory_limit)
            ending = "out_of_memory" if headroom < 0 else ""
            next_weighing = time.monotonic() + _safe_wait(headroom)
    return ending, time.monotonic() - started


def _finish(pid: int, ending: str, seconds: float) -> Report:
    os.kill(pid, signal.SIGKILL)
    _, status, usage = os.wait4(pid, 0)
    return ending, os.waitstatus_to_exitcode(status), seconds, usage.ru_maxrss * 1024


def _safe_wait(headroom: int) -> float:
    return min(1.0, max(0.05, headroom / FASTEST_GROWTH))


def _reap_orphans(but: int) -> None:
    while (dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and dead.si_pid != but:
        os.waitpid(dead.si_pid, 0)
