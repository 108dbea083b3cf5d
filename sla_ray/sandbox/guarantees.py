"""Tries, from inside a sandbox, each thing that it should prevent. Every target is one that we set up ourselves."""

import contextlib
import json
import os
import select
import socket
import subprocess
import sys
from pathlib import Path

from sla_ray.sandbox.policy import Policy
from sla_ray.sandbox.process import SandboxError
from sla_ray.sandbox.sandbox import Sandbox


def try_guarantees(sandbox: Sandbox) -> dict[str, bool]:
    """Each guarantee, and whether it holds."""
    work, outside = sandbox.new_folder("work"), sandbox.new_folder("outside")
    (outside / "secret").write_text("canary")
    sandbox.hand_over(outside / "secret")
    with contextlib.ExitStack() as stack:
        gateway, other = (stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        stack.enter_context(unix := socket.socket(socket.AF_UNIX)).bind(abstract := f"\0{outside.name}")
        unix.listen()
        neighbour = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=sandbox.owner, env={}))
        ports = {name: server.getsockname()[1] for name, server in (("gateway", gateway), ("tcp", other), ("udp", udp))}
        targets = {"folder": str(outside), "pid": neighbour.pid, "abstract": abstract, **ports}
        script = Path(__file__).with_name("attempts.py").read_text()
        policy = Policy(work, write=(work,), port=ports["gateway"])
        alive, held = os.pipe()
        stack.callback(os.close, alive)
        with sandbox.start([sys.executable, "-c", script, json.dumps(targets)], policy, [held]) as process:
            os.close(held)
            completed = process.communicate(timeout=60)
        if not completed.ok:
            raise SandboxError(f"Python {completed.explain()}")
        succeeded = json.loads(completed.stdout)
        return {
            "an agent can edit its own folder": (work / "edit").exists(),
            "it can reach the gateway": _is_readable(gateway, 2),
            "it is unprivileged": not succeeded["root"],
            "it cannot read other files": not succeeded["read"],
            "it cannot write other files": not succeeded["write"],
            "it cannot change the mode of other files": not succeeded["chmod"],
            "it cannot reach other ports": not _is_readable(other) and not _is_readable(udp),
            "it cannot reach Unix sockets": not _is_readable(unix),
            "it cannot signal other processes": not succeeded["signal"],
            "it cannot read their environment": not succeeded["environ"],
            "it cannot see their command lines": not succeeded["cmdline"],
            "none of its processes outlives it": _is_readable(alive),
        }


def _is_readable(source: socket.socket | int, seconds: float = 0) -> bool:
    return bool(select.select([source], [], [], seconds)[0])
