"""Stands over one confined command: starts it, watches it, sweeps up after it, and reports how it ended."""

import marshal
import os
import select
import signal
import time
from typing import NoReturn

from sla_ray.sandbox.warden import command, container, namespaces, seccomp, tree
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
        else:
            tree.adopt_orphans()
        try:
            report = _run_container(launch, fds, stops) if launch.removal else _run(launch, fds, stops)
        finally:
            tree.empty_namespace() if launch.namespaces else tree.kill_all()
    except OSError as error:
        report = str(error)
    finally:
        try:
            os.write(stops[0], marshal.dumps(report))
        finally:
            os._exit(0)


def _run(launch: Launch, fds: list[int], stops: list[int]) -> Report:
    pid, listeners = (command.spawn(launch, fds), []) if launch.namespaces else command.fork(launch, fds)
    if not pid:
        return "exited", command.NOT_STARTED, 0.0, 0
    return _finish(pid, *_watch(pid, listeners, stops, launch.memory))


def _run_container(launch: Launch, fds: list[int], stops: list[int]) -> Report:
    container.stop_when_asked(stops[0])
    bell = container.hang_bell(launch)
    way_out = (container.open_door(launch), fds.pop()) if launch.port else None
    client, _ = command.fork(launch, fds)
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
