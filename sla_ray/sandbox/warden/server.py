"""Forks a supervisor for each request. When its harness is gone, however that happened, it leaves nothing behind."""

import contextlib
import gc
import marshal
import os
import select
import signal
import socket
import time

from sla_ray.sandbox.warden import container, namespaces, seccomp, tree
from sla_ray.sandbox.warden.launch import Launch
from sla_ray.sandbox.warden.removal import remove
from sla_ray.sandbox.warden.supervisor import supervise

MAX_REQUEST, MAX_FDS = 1 << 18, 64


def main(folder: str, lifeline: str, lock: str) -> None:
    if os.fork():  # Ray kills a worker's direct children, and we have to outlive the worker to clean up.
        os._exit(0)
    for held in (lifeline, lock):
        os.set_inheritable(int(held), False)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Without a handler, no signal from inside reaches a PID 1.
    gc.freeze()
    os.umask(0o022)
    tree.adopt_orphans()
    harness = socket.socket(fileno=0)
    launches: dict[int, Launch] = {}
    exits: dict[int, int] = {}
    while True:
        ready, _, _ = select.select([0, *exits], [], [])
        for pidfd in set(ready) - {0}:
            os.close(pidfd)
            _see_off(exits.pop(pidfd), launches)
        if 0 in ready:
            request, fds = _take_request(harness)
            if not request:
                break
            launch = Launch(*marshal.loads(request))
            if supervisor := _fork_supervisor(launch, fds, int(lifeline)):
                exits[os.pidfd_open(supervisor)], launches[supervisor] = supervisor, launch
    for supervisor in [pid for pid, launch in launches.items() if launch.removal]:
        os.kill(supervisor, signal.SIGTERM)
        _see_off(supervisor, launches)
    tree.kill_all()
    _remove_last(folder)


def _take_request(harness: socket.socket) -> tuple[bytes, list[int]]:
    """Empty once the harness has gone."""
    try:
        request, fds, _, _ = socket.recv_fds(harness, MAX_REQUEST, MAX_FDS)
        harness.send(b".")
    except ConnectionError:
        return b"", []
    return request, fds


def _see_off(supervisor: int, launches: dict[int, Launch]) -> None:
    launch = launches.pop(supervisor)
    if os.waitpid(supervisor, 0)[1]:  # It was killed, so its tree is now ours.
        if launch.removal:
            container.remove(launch)
        tree.kill_all(sparing=launches)
    remove(launch.scratch)


def _fork_supervisor(launch: Launch, fds: list[int], lifeline: int) -> int | None:
    control, *inherited = fds
    try:
        for fd in fds:
            os.set_inheritable(fd, False)
        if launch.removal:
            tree.become_keeper()
        seccomp.compile_filter(launch.namespaces, launch.landlock)  # Cached here, for every fork to come.
        if pid := namespaces.fork(launch.as_nobody) if launch.namespaces else os.fork():
            return pid
        os.dup2(1, 0)  # Let go of the harness's socket.
        supervise(launch, [control, lifeline], inherited)
    except OSError as error:
        with contextlib.suppress(OSError):
            os.write(control, marshal.dumps(str(error)))
        return None
    finally:
        for fd in fds:
            os.close(fd)


def _remove_last(folder: str) -> None:
    """Processes that are dying with the harness, such as Ray's, may still be writing here."""
    for _ in range(20):
        remove(folder)
        if not os.path.exists(folder):
            return
        time.sleep(0.25)
