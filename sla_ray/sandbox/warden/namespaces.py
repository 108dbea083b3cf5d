"""A private machine for one tree: its own processes and network, and a file system of only the granted paths."""

import fcntl
import os
import signal
import socket
import struct
from stat import S_ISDIR

from sla_ray.sandbox.warden.kernel import NOBODY, syscall, write_text
from sla_ray.sandbox.warden.launch import Launch

NEW_MOUNTS, NEW_IPC, NEW_USERS, NEW_PIDS, NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
NO_SUID, NO_DEVICES, NO_EXEC, BIND, RECURSIVE, PRIVATE = 2, 4, 8, 0x1000, 0x4000, 0x40000
READ_ONLY = struct.pack("QQQQ", 1, 0, 0, 0)
LOOPBACK_UP = struct.pack("16sH22x", b"lo", 1)
AT_CWD, AT_RECURSIVE, DETACH, SET_INTERFACE_FLAGS = -100, 0x8000, 2, 0x8914
MOUNT_POINT = "root"  # An empty folder beside the scratch folders. Each tree sees only its own mount on it.
FOLDERS = (b"./proc", b"./dev", b"./dev/pts", b"./dev/shm", b"./tmp")
LINKS = {"dev/fd": "/proc/self/fd", "dev/ptmx": "pts/ptmx"} | {
    f"dev/{name}": f"/proc/self/fd/{fd}" for fd, name in enumerate(("stdin", "stdout", "stderr"))
}


def fork(as_nobody: bool) -> int:
    """Like `os.fork`, but the child is PID 1 of new namespaces. Root needs no user namespace for that."""
    uid, gid = os.geteuid(), os.getegid()
    pid = syscall("clone", NEW_MOUNTS | NEW_IPC | NEW_PIDS | NEW_NETWORK | NEW_USERS * (not as_nobody) | signal.SIGCHLD)
    if pid == 0 and not as_nobody:
        try:
            write_text("/proc/self/setgroups", "deny")
            write_text("/proc/self/uid_map", f"{NOBODY} {uid} 1")
            write_text("/proc/self/gid_map", f"{NOBODY} {gid} 1")
        except OSError:
            os._exit(1)
    return pid


def build_file_system(launch: Launch) -> None:
    root = f"{launch.scratch.rpartition('/')[0]}/{MOUNT_POINT}"
    syscall("mount", None, b"/", None, RECURSIVE | PRIVATE, None)
    options = b"mode=755,size=%d" % (launch.memory // 2)
    syscall("mount", b"tmpfs", os.fsencode(root), b"tmpfs", NO_SUID | NO_DEVICES, options)
    os.chdir(root)
    for folder in FOLDERS:
        os.mkdir(folder)
    for folder in (b"./dev/shm", b"./tmp"):
        os.chmod(folder, 0o1777)
    for link, target in LINKS.items():
        os.symlink(target, link)
    syscall("mount", b"proc", b"proc", b"proc", NO_SUID | NO_DEVICES | NO_EXEC, None)
    syscall("mount", b"devpts", b"dev/pts", b"devpts", NO_SUID, b"newinstance,ptmxmode=666")
    present = {b".", *FOLDERS}
    for path, access in launch.mounts:
        if access == "link":
            os.symlink(os.readlink(path), f".{path}")
        else:
            _mount(os.fsencode(path), access, present)
    os.chdir(root)
    syscall("pivot_root", b".", b".")
    syscall("umount2", b".", DETACH)


def _mount(source: bytes, access: str, present: set[bytes]) -> None:
    target, is_folder = b"." + source, S_ISDIR(os.stat(source).st_mode)
    _make(target, is_folder, present)
    if access == "hide" and is_folder:
        syscall("mount", b"tmpfs", target, b"tmpfs", NO_SUID | NO_DEVICES, b"mode=755,size=4k")
        return
    syscall("mount", b"/dev/null" if access == "hide" else source, target, None, BIND | RECURSIVE, None)
    if access == "read":
        syscall("mount_setattr", AT_CWD, target, AT_RECURSIVE, READ_ONLY, len(READ_ONLY))


def _make(target: bytes, is_folder: bool, present: set[bytes]) -> None:
    if (parent := target.rpartition(b"/")[0]) not in present:
        _make(parent, True, present)
    present.add(target)
    try:  # noqa: SIM105 - for speed
        os.mkdir(target) if is_folder else os.mknod(target)
    except FileExistsError:
        pass


def start_network(port: int, door: int | None) -> None:
    """Bring loopback up. If there is a gateway, listen on its port in here and hand the listener out by `door`."""
    listener = socket.SocketType()  # The plain C type: each page of Python that a fork touches is copied.
    try:
        fcntl.ioctl(listener, SET_INTERFACE_FLAGS, LOOPBACK_UP)
        if door is not None:
            listener.bind(("127.0.0.1", port))
            listener.listen()
            outside = socket.socket(fileno=door)
            socket.send_fds(outside, [b"."], [listener.fileno()])
            outside.detach()  # It stays open until we exit: that is how the relay knows.
    finally:
        listener.close()
