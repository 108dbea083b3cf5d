"""Runs a command, holds on to every process that it leaves, and ends them all when standard input closes."""

import contextlib
import os
import select
import subprocess
import sys
import time

from sla_ray.sandbox.warden import tree


def main() -> None:
    tree.adopt_orphans()
    started = time.time()
    command = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=sys.stderr)
    print(command.pid, started, flush=True)
    while not select.select([sys.stdin], [], [], 0.2)[0]:
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:  # Reaping adds their CPU time to that of our children.
                pass
    tree.kill_all()


if __name__ == "__main__":
    main()
