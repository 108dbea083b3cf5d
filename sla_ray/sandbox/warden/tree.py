"""Find, weigh and end the descendants of this process."""

import contextlib
import os
import select
import signal
import time
from collections.abc import Collection

from sla_ray.sandbox.warden.kernel import read_bytes, syscall

SET_NAME, SET_CHILD_SUBREAPER = 15, 36
ALL_CHILDREN = 0x40000000  # Whatever signal they send when they exit.
KEEPER, KEEPER_SECONDS = b"sla-containers", 30


def adopt_orphans() -> None:
    """From now on no descendant can leave the tree, not even by `setsid` or a double fork."""
    syscall("prctl", SET_CHILD_SUBREAPER, 1)


def become_keeper() -> None:
    """Ask a `sweep` from above for time to remove containers, which outlive the processes that started them."""
    syscall("prctl", SET_NAME, KEEPER)


def children(pid: int) -> list[int]:
    found: list[int] = []
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                found += map(int, read_bytes(f"/proc/{pid}/task/{thread}/children").split())
    return found


def descendants(sparing: Collection[int] = ()) -> list[int]:
    found = [pid for pid in children(os.getpid()) if pid not in sparing]
    for pid in found:
        found += [child for child in children(pid) if child not in sparing]
    return found


def memory_used(limit: int) -> int:
    """Bytes that the tree holds, not counting mapped files. Pages that forks share count once where it matters."""
    pids = descendants()
    upper_bound = sum(_bytes(pid, "status", (b"RssAnon:", b"RssShmem:")) for pid in pids)
    if upper_bound <= limit:
        return upper_bound
    shares = (_bytes(pid, "smaps_rollup", (b"Pss_Anon:", b"Pss_Shmem:"), unreadable=upper_bound) for pid in pids)
    return sum(shares)


def _bytes(pid: int, file: str, fields: tuple[bytes, ...], unreadable: int = 0) -> int:
    try:
        lines = read_bytes(f"/proc/{pid}/{file}").splitlines()
    except PermissionError:
        return unreadable
    except OSError:
        return 0
    return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith(fields))


def sweep(sparing: Collection[int] = ()) -> None:
    """`kill_all`, but keepers go last: they clean up and leave once those whom they serve are dead."""
    keepers = {}
    for pid in descendants(sparing):
        with contextlib.suppress(OSError):
            if read_bytes(f"/proc/{pid}/comm").strip() == KEEPER:
                keepers[pid] = os.pidfd_open(pid)
    kill_all([*sparing, *keepers])
    deadline = time.monotonic() + KEEPER_SECONDS
    for exited in keepers.values():
        select.select([exited], [], [], max(0, deadline - time.monotonic()))
        os.close(exited)
    kill_all(sparing)


def kill_all(sparing: Collection[int] = ()) -> None:
    while doomed := descendants(sparing):
        for pid in doomed:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for pid in doomed:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)


def empty_namespace() -> None:
    """`kill_all` for PID 1, which can signal its whole namespace at once."""
    assert os.getpid() == 1
    try:
        while True:
            os.waitpid(-1, os.WNOHANG | ALL_CHILDREN)  # Usually there is none.
            os.kill(-1, signal.SIGKILL)
            os.waitpid(-1, ALL_CHILDREN)
    except (ChildProcessError, ProcessLookupError):
        pass
