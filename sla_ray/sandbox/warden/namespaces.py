"""A private machine for one tree: its own processes and network, and a file system of only the granted paths."""

import fcntl
import os
import signal
import socket
import struct

from sla_ray.sandbox.warden.kernel import NOBODY, syscall, write_text
from sla_ray.sandbox.warden.launch import Launch

NEW_MOUNTS, NEW_IPC, NEW_USERS, NEW_PIDS, NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
NO_SUID, NO_DEVICES, BIND, RECURSIVE, PRIVATE = 2, 4, 0x1000, 0x4000, 0x40000
READ_ONLY = struct.pack("QQQQ", 1, 0, 0, 0)
AT_CWD, AT_RECURSIVE, DETACH, SET_INTERFACE_FLAGS = -100, 0x8000, 2, 0x8914
LINKS = {"/dev/fd": "/proc/self/fd", "/dev/ptmx": "pts/ptmx"} | {
    f"/dev/{name}": f"/proc/self/fd/{fd}" for fd, name in enumerate(("stdin", "stdout", "stderr"))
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
    root = f"{launch.scratch}/root"
    os.mkdir(root)
    syscall("mount", None, "/", None, RECURSIVE | PRIVATE, None)
    syscall("mount", "tmpfs", root, "tmpfs", NO_SUID | NO_DEVICES, f"mode=755,size={launch.memory // 2}")
    for folder in ("/proc", "/dev", "/dev/pts", "/dev/shm", "/tmp"):
        os.mkdir(root + folder)
    for folder in ("/dev/shm", "/tmp"):
        os.chmod(root + folder, 0o1777)
    for link, target in LINKS.items():
        os.symlink(target, root + link)
    syscall("mount", "proc", f"{root}/proc", "proc", NO_SUID | NO_DEVICES | 8, None)
    syscall("mount", "devpts", f"{root}/dev/pts", "devpts", NO_SUID, "newinstance,ptmxmode=666")
    for path, access in launch.mounts:
        _mount(path, root + path, access)
    os.chdir(root)
    syscall("pivot_root", ".", ".")
    syscall("umount2", ".", DETACH)


def _mount(source: str, target: str, access: str) -> None:
    if not os.path.lexists(target):
        is_folder = os.path.isdir(source)
        os.makedirs(target if is_folder else os.path.dirname(target), exist_ok=True)
        if not is_folder:
            os.mknod(target)
    if access == "hide" and os.path.isdir(source):
        syscall("mount", "tmpfs", target, "tmpfs", NO_SUID | NO_DEVICES, "mode=755,size=4k")
        return
    syscall("mount", os.devnull if access == "hide" else source, target, None, BIND | RECURSIVE, None)
    if access == "read":
        syscall("mount_setattr", AT_CWD, target, AT_RECURSIVE, READ_ONLY, len(READ_ONLY))


def start_network(port: int, door: int | None) -> None:
    """Bring loopback up. If there is a gateway, listen on its port in here and hand the listener out by `door`."""
    with socket.socket() as listener:
        fcntl.ioctl(listener, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", 1))
        if door is not None:
            listener.bind(("127.0.0.1", port))
            listener.listen()
            outside = socket.socket(fileno=door)
            socket.send_fds(outside, [b"."], [listener.fileno()])
            outside.detach()  # It stays open until we exit: that is how the relay knows.
