"""The Linux calls that `os` lacks."""

import ctypes
import os

# Numbers on (x86-64, arm64). Calls added since Linux 5.1 have one number everywhere.
_NUMBERS = {
    "add_key": (248, 217),
    "bpf": (321, 280),
    "capset": (126, 91),
    "clone": (56, 220),
    "io_uring_setup": (425, 425),
    "keyctl": (250, 219),
    "landlock_add_rule": (445, 445),
    "landlock_create_ruleset": (444, 444),
    "landlock_restrict_self": (446, 446),
    "mount": (165, 40),
    "mount_setattr": (442, 442),
    "mq_open": (240, 180),
    "msgget": (68, 186),
    "pivot_root": (155, 41),
    "prctl": (157, 167),
    "prlimit64": (302, 261),
    "request_key": (249, 218),
    "seccomp": (317, 277),
    "semget": (64, 190),
    "sendmmsg": (307, 269),
    "sendmsg": (46, 211),
    "sendto": (44, 206),
    "shmat": (30, 196),
    "shmget": (29, 194),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "umount2": (166, 39),
}
MACHINES = ("x86_64", "aarch64")
IS_ARM = os.uname().machine == "aarch64"
SYSCALLS = {name: numbers[IS_ARM] for name, numbers in _NUMBERS.items()}
NOBODY = 65534

_libc_syscall = ctypes.PyDLL(None, use_errno=True).syscall  # PyDLL keeps the GIL, as a clone needs.
_libc_syscall.restype = ctypes.c_long
_libc_syscall.argtypes = [ctypes.c_void_p] * 6  # It takes numbers too, and makes whole words of them.
_ZEROS = (None,) * 5


def syscall(name: str, *args: int | bytes | None) -> int:
    result = _libc_syscall(SYSCALLS[name], *args, *_ZEROS[len(args) :])
    if result < 0:
        errno = ctypes.get_errno()
        paths = [os.fsdecode(a) for a in args if isinstance(a, bytes) and b"\0" not in a]
        raise OSError(errno, f"{name}: {os.strerror(errno)}", *paths[:1])
    return result


def write_text(path: str, text: str) -> None:
    fd = os.open(path, os.O_WRONLY)
    try:
        os.write(fd, text.encode())
    finally:
        os.close(fd)


def read_bytes(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def can_become_nobody() -> bool:
    """True for root, unless it is root only of a user namespace that has no other user."""
    if os.geteuid() != 0:
        return False
    ranges = (map(int, line.split()) for line in read_bytes("/proc/self/uid_map").splitlines())
    return any(first <= NOBODY < first + count for first, _, count in ranges)
