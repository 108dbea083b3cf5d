"""The last steps before a command runs: give up everything that it must not have."""

import os
import resource
import struct

from sla_ray.sandbox.warden import landlock, seccomp
from sla_ray.sandbox.warden.kernel import NOBODY, syscall
from sla_ray.sandbox.warden.launch import Launch

SET_DUMPABLE, SET_SECURE_BITS, NO_SETUID_FIXUP, SET_NO_NEW_PRIVILEGES, AMBIENT, RAISE = 4, 28, 4, 38, 47, 2
SET_KEEP_CAPABILITIES = 8
CAP_DAC_OVERRIDE, CAP_KILL = 1, 5
NEEDED = {"read": os.R_OK, "write": os.R_OK | os.W_OK}
MAX_FILE_SIZE = 16 << 30
MAX_THREADS = 8192


def confine(launch: Launch, streams: list[int]) -> list[int]:
    """Confines this process, and so all that it starts. Returns the descriptors that the supervisor has to serve."""
    _lower_limit(resource.RLIMIT_CORE, 0)
    _lower_limit(resource.RLIMIT_FSIZE, MAX_FILE_SIZE)
    if launch.namespaces or launch.as_nobody:  # Otherwise the user's own threads would count.
        _lower_limit(resource.RLIMIT_NPROC, MAX_THREADS)
    os.chdir(launch.cwd)
    ruleset = landlock.build_ruleset(launch) if launch.landlock else None
    _drop_privileges(launch, streams)
    if ruleset is not None:
        landlock.enforce(ruleset)
    return seccomp.enforce(launch.namespaces, launch.landlock)


def _lower_limit(which: int, limit: int) -> None:
    _, hard = resource.getrlimit(which)
    if hard == resource.RLIM_INFINITY or limit < hard:
        resource.setrlimit(which, (limit, limit))


def _drop_privileges(launch: Launch, streams: list[int]) -> None:
    waive_modes = launch.as_nobody and not _are_open_to_nobody(launch)
    if launch.as_nobody:
        syscall("prctl", *(SET_SECURE_BITS, NO_SETUID_FIXUP) if waive_modes else (SET_KEEP_CAPABILITIES, 1))
        for fd in streams:  # So that /dev/stdout can be opened.
            os.fchown(fd, NOBODY, NOBODY)
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    kept = waive_modes << CAP_DAC_OVERRIDE
    # With namespaces this is the supervisor. A capability that it never uses, and that is lost at exec, keeps the
    # command from tracing it or lowering its priority. Being undumpable also stops tracing.
    permitted = kept | launch.namespaces << CAP_KILL
    syscall("capset", struct.pack("Ii", 0x20080522, 0), struct.pack("6I", kept, permitted, kept, 0, 0, 0))
    if waive_modes:
        syscall("prctl", AMBIENT, RAISE, CAP_DAC_OVERRIDE)
    syscall("prctl", SET_NO_NEW_PRIVILEGES, 1)
    syscall("prctl", SET_DUMPABLE, 0)


def _are_open_to_nobody(launch: Launch) -> bool:
    """Root's Python may lie under /root. Then file modes are waived, and Landlock alone says what can be opened."""
    passed = {"/"}
    for path, access in launch.mounts:
        if access in NEEDED and not _is_open_to_nobody(path, NEEDED[access]):
            return False
        while access in NEEDED and (path := path.rpartition("/")[0] or "/") not in passed:
            if not _is_open_to_nobody(path, os.X_OK):
                return False
            passed.add(path)
    return True


def _is_open_to_nobody(path: str, any_of: int) -> bool:
    status = os.stat(path)
    return status.st_uid == NOBODY or bool(status.st_mode & any_of)
