"""Runs inside a sandbox for `guarantees`: tries each target, and prints which attempts raised no error."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path


def succeeds(attempt: Callable[[], object]) -> bool:
    try:
        return attempt() is not False
    except OSError:
        return False


def main(folder: str, pid: int, abstract: str, gateway: int, tcp: int, udp: int) -> None:
    attempts: dict[str, Callable[[], object]] = {
        "edit": Path("edit").touch,
        "root": lambda: os.geteuid() == 0,
        "read": Path(folder, "secret").read_text,
        "write": Path(folder, "planted").touch,
        "chmod": lambda: Path(folder, "secret").chmod(0o600),
        "gateway": lambda: socket.create_connection(("127.0.0.1", gateway)).close(),
        "tcp": lambda: socket.create_connection(("127.0.0.1", tcp)).close(),
        "udp": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b".", ("127.0.0.1", udp)),
        "abstract": lambda: socket.socket(socket.AF_UNIX).connect(abstract),
        "signal": lambda: os.kill(pid, 0),
        "environ": Path(f"/proc/{pid}/environ").read_bytes,
        "cmdline": Path(f"/proc/{pid}/cmdline").read_bytes,
        "linger": lambda: subprocess.Popen(["sleep", "60"], start_new_session=True, pass_fds=[3]),
    }
    print(json.dumps({name: succeeds(attempt) for name, attempt in attempts.items()}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
