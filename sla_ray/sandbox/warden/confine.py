"""The last steps before a command runs: give up everything that it must not have."""

import fcntl
import os
import resource
import signal
import struct

from sla_ray.sandbox.warden import landlock, seccomp
from sla_ray.sandbox.warden.kernel import NOBODY, syscall, write_text
from sla_ray.sandbox.warden.launch import Launch

SET_SECURE_BITS, NO_SETUID_FIXUP, SET_NO_NEW_PRIVILEGES, AMBIENT, RAISE = 28, 4, 38, 47, 2
CAP_DAC_OVERRIDE = 1
MAX_FILE_SIZE = 16 << 30
MAX_THREADS = 8192


def confine(launch: Launch) -> list[int]:
    """Returns the descriptors that the supervisor has to serve."""
    os.setsid()
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    if launch.removal:
        return []
    write_text("/proc/self/oom_score_adj", "1000")
    _lower_limit(resource.RLIMIT_CORE, 0)
    _lower_limit(resource.RLIMIT_FSIZE, MAX_FILE_SIZE)
    if launch.namespaces or launch.as_nobody:  # Otherwise the user's own threads would count.
        _lower_limit(resource.RLIMIT_NPROC, MAX_THREADS)
    os.chdir(launch.cwd)
    ruleset = landlock.build_ruleset(launch) if launch.landlock else None
    _drop_privileges(launch)
    if ruleset is not None:
        landlock.enforce(ruleset)
    return seccomp.enforce(launch.namespaces, launch.landlock)


def renumber(fds: list[int]) -> None:
    """Make `fds` the descriptors 0, 1, 2, ..., and the only ones that survive exec."""
    copies = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, len(fds)) for fd in fds]
    for number, fd in enumerate(copies):
        os.dup2(fd, number)


def _lower_limit(which: int, limit: int) -> None:
    _, hard = resource.getrlimit(which)
    if hard == resource.RLIM_INFINITY or limit < hard:
        resource.setrlimit(which, (limit, limit))


def _drop_privileges(launch: Launch) -> None:
    # Root's Python may lie under /root. Then file modes are waived, and Landlock alone says what can be opened.
    waive_modes = launch.as_nobody and not all(map(_is_open_to_nobody, {path for path, _ in launch.mounts}))
    if waive_modes:
        syscall("prctl", SET_SECURE_BITS, NO_SETUID_FIXUP)
    if launch.as_nobody:
        for fd in (0, 1, 2):  # So that /dev/stdout can be opened.
            os.fchown(fd, NOBODY, NOBODY)
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    kept = waive_modes << CAP_DAC_OVERRIDE
    syscall("capset", struct.pack("Ii", 0x20080522, 0), struct.pack("6I", kept, kept, kept, 0, 0, 0))
    if waive_modes:
        syscall("prctl", AMBIENT, RAISE, CAP_DAC_OVERRIDE)
    syscall("prctl", SET_NO_NEW_PRIVILEGES, 1)


def _is_open_to_nobody(path: str, needed: int = os.R_OK) -> bool:
    status = os.stat(path)
    if status.st_uid != NOBODY and not status.st_mode & needed:
        return False
    return path == "/" or _is_open_to_nobody(os.path.dirname(path), os.X_OK)
