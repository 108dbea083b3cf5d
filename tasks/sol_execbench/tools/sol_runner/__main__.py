"""Import torch once, then fork a fresh process for each measurement of one candidate.

This process runs no candidate code. It ends as soon as a measurement leaves any other process behind.
"""

import ctypes
import gc
import os
import signal
import socket
import sys

CONTROL_FD = 3
PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER = 4, 36
ANY_KIND_OF_CHILD = 0x40000000  # __WALL


def main() -> None:
    gc.disable()  # A fifth of torch's import time goes on collections.
    from .session import serve

    gc.freeze()
    gc.enable()
    libc = ctypes.CDLL(None)
    libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)  # Children can neither trace this process nor write to its memory.
    libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    control = socket.socket(fileno=CONTROL_FD)
    control.send(b"ready")
    while fds := socket.recv_fds(control, 16, 2)[1]:
        if not (child := os.fork()):
            control.close()
            libc.prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)  # The CUDA driver reads and writes /proc/self.
            serve(socket.socket(fileno=fds[0]), fds[1])
            return
        for fd in fds:
            os.close(fd)
        control.recv(16)
        os.kill(child, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if _has_children():
            return
        control.send(b"%d" % code)


def _has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG | ANY_KIND_OF_CHILD)
    except ChildProcessError:
        return False
    return True


if __name__ == "__main__":
    main()
