"""Landlock: which files and TCP ports a process may use."""

import os
import struct
from stat import S_ISDIR

from sla_ray.sandbox.warden.kernel import syscall
from sla_ray.sandbox.warden.launch import Launch

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 2, 4, 8
TRUNCATE, IOCTL_DEVICE = 1 << 14, 1 << 15
BIND_TCP, CONNECT_TCP = 1, 2
SCOPE_ABSTRACT_SOCKETS, SCOPE_SIGNALS = 1, 2
ABI_TCP, ABI_SCOPES, ABI_UNIX_SOCKETS = 4, 6, 9

FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEVICE
RIGHTS = {"list": READ_DIR, "read": EXECUTE | READ_FILE | READ_DIR, "write": -1}
RIGHTS_SINCE_ABI = {1: 13, 2: 14, 3: 15, 5: 16, ABI_UNIX_SOCKETS: 17}


def abi_version() -> int:
    try:
        return syscall("landlock_create_ruleset", None, 0, 1)
    except OSError:
        return 0


def build_ruleset(launch: Launch) -> int:
    abi = launch.landlock
    known = (1 << max(count for since, count in RIGHTS_SINCE_ABI.items() if since <= abi)) - 1
    # A private network has nothing to protect, so there a task may run servers of its own.
    tcp = BIND_TCP | CONNECT_TCP if abi >= ABI_TCP and not launch.namespaces else 0
    scopes = SCOPE_ABSTRACT_SOCKETS | SCOPE_SIGNALS if abi >= ABI_SCOPES else 0
    ruleset = syscall("landlock_create_ruleset", struct.pack("QQQ", known, tcp, scopes), 24, 0)
    for path, access in launch.rules:
        try:
            fd = os.open(path, os.O_PATH)
        except FileNotFoundError:
            continue
        rights = RIGHTS[access] & (known if S_ISDIR(os.fstat(fd).st_mode) else known & FILE_RIGHTS)
        syscall("landlock_add_rule", ruleset, 1, struct.pack("=Qi", rights, fd), 0)
        os.close(fd)
    if tcp and launch.port:
        syscall("landlock_add_rule", ruleset, 2, struct.pack("QQ", CONNECT_TCP, launch.port), 0)
    return ruleset


def enforce(ruleset: int) -> None:
    syscall("landlock_restrict_self", ruleset, 0)
