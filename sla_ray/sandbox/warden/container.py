"""A supervisor's extra duties when its command is a container engine's client, whose container could outlive it."""

import contextlib
import os
import select
import signal
import socket
import time

from sla_ray.sandbox.warden import tree
from sla_ray.sandbox.warden.launch import Launch

DOOR, BELL = "door", "bell"  # In the scratch folder, which the container sees.
START_SECONDS = 20
PAUSE, MOST_PAUSES = 0.02, 150


def stop_when_asked(control: int) -> None:
    """SIGTERM, from the warden, then has the effect of the owner letting go."""
    line = socket.socket(fileno=os.dup(control))
    signal.signal(signal.SIGTERM, lambda *_: line.shutdown(socket.SHUT_RD))


def hang_bell(launch: Launch) -> int:
    """Readable once the command has started. Without it, an engine's failure would pass for the command's."""
    os.mkfifo(bell := f"{launch.scratch}/{BELL}")
    return os.open(bell, os.O_RDWR)


def open_door(launch: Launch) -> socket.socket:
    os.chdir(launch.scratch)  # The whole path may be too long for a socket.
    return socket.create_server(DOOR, family=socket.AF_UNIX)


def pass_listener_on(door: socket.socket, relay: int, client: int, stops: list[int]) -> None:
    """Take the gateway's listener from inside the container, before the command starts, and hand it to the relay."""
    with door:
        if door.fileno() in select.select([door.fileno(), os.pidfd_open(client), *stops], [], [])[0]:
            with door.accept()[0] as inside:
                outside = socket.socket(fileno=relay)
                socket.send_fds(outside, [b"."], socket.recv_fds(inside, 1, 1)[1])
                outside.detach()  # It stays open until we exit: that is how the relay knows.


def end(launch: Launch, client: int, bell: int) -> None:
    """An engine that is killed while it makes a container leaves debris, so it gets to finish that first."""
    select.select([bell, os.pidfd_open(client)], [], [], START_SECONDS)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(client, signal.SIGKILL)  # Stuck on output that nobody reads, it would hold up the removal.
    remove(launch)


def wait_for_helpers() -> None:
    for _ in range(MOST_PAUSES):
        with contextlib.suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)
        if not tree.children(os.getpid()):
            return
        time.sleep(PAUSE)


def remove(launch: Launch) -> None:
    os.waitpid(os.posix_spawn(launch.removal[0], launch.removal, launch.env), 0)
