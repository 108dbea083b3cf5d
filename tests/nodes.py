"""A real Ray cluster on one machine. Each node has its own network, host name, processes and disk. It takes root.

The nodes' network is a bridge with no way out. Every node has a folder at the same path, and none sees another's.
"""

import contextlib
import ctypes
import errno
import os
import re
import secrets
import shlex
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from sla_ray.sandbox.warden import kernel, namespaces, seccomp
from tests.support import wait_for

ADDRESS = "10.77.0.1:6379"
DISK_MB = 400
RAYS = re.compile(r"ray$|pymp-")  # The temp folders of `ray start` and of its dashboard.


class Node:
    def __init__(self, name, number, folder, token, options, lacking=""):
        self.name, self.ip, self.folder = name, f"10.77.0.{number}", folder
        self._options, self._lacking, self._system = options, lacking, None
        self.env = {
            "PATH": f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(folder / "home"),
            "TMPDIR": str(folder / "tmp"),
            "LANG": "C.UTF-8",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
        }
        set_up = f"""ip link set lo up; hostname {name}; mount -t tmpfs -o size={DISK_MB}m,mode=755 disk {folder}
        cd {folder}; mkdir -p home/.ray; mkdir -m 1777 tmp; echo {{}} > home/ray_bootstrap_config.yaml
        umask 077; printf {token} > home/.ray/auth_token; echo ready; exec cat"""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._machine = subprocess.Popen(["unshare", "-nmu", "sh", "-ec", set_up], env=self.env, **pipes)
        assert self._machine.stdout.readline()
        self.pid = self._machine.pid
        self.disk = Path(f"/proc/{self.pid}/root{folder}")  # Its folder, from outside.

    def shell(self, script):
        subprocess.run(["nsenter", f"-t{self.pid}", "-n", "sh", "-ec", script], env=self.env, check=True)

    def boot(self):
        """Returns at once. The first process ends, and takes all others with it, when its input is closed."""
        ray = ["ray", "start", f"--node-ip-address={self.ip}", f"--object-store-memory={100 << 20}", *self._options]
        ray = [sys.executable, "-m", "tests.nodes", self._lacking, *ray] if self._lacking else ray
        script = f"{shlex.join(ray)} < /dev/null >&2 && echo up || exit; read"
        command = ["nsenter", f"-t{self.pid}", "-n", "-m", "-u", f"--wd={Path(__file__).parents[1]}"]
        command += ["unshare", "-pf", "--mount-proc", "bash", "-c", script]
        with (self.disk / "boot.log").open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self._system = subprocess.Popen(command, env=self.env, **pipes)

    def wait_until_up(self):
        assert self._system.stdout.readline(), (self.disk / "boot.log").read_text()

    def power_off(self):
        if self._system:
            self._first_process().kill()
            self._system.communicate()
            self._system = None

    def close(self):
        with contextlib.suppress(IndexError):
            self.power_off()
        self._machine.communicate()

    @property
    def entrance(self):
        """What a command starts with to run on the node, in its folder."""
        return ["nsenter", f"-t{self._first_process().pid}", "-n", "-m", "-u", "-p", f"--wdns={self.folder}"]

    def processes(self, title=""):
        """Those whose command line holds `title`."""
        found, space = [], Path(f"/proc/{self.pid}/ns/uts").readlink()
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error, OSError):
                is_here = Path(f"/proc/{process.pid}/ns/uts").readlink() == space
                found += [process] * (is_here and title in " ".join(process.cmdline()))
        return sorted(found, key=lambda process: process.pid)

    @contextlib.contextmanager
    def network(self):
        """Sockets that this thread opens meanwhile are the node's."""
        with open("/proc/thread-self/ns/net") as ours, open(f"/proc/{self.pid}/ns/net") as theirs:  # noqa: PTH123
            assert not ctypes.CDLL(None).setns(theirs.fileno(), 0)
            try:
                yield
            finally:
                assert not ctypes.CDLL(None).setns(ours.fileno(), 0)

    def _first_process(self):
        return psutil.Process(self._system.pid).children()[0]


class Cluster:
    """A head that offers no CPUs, as KubeRay advises; a plain node; one like a pod; and one that cannot sandbox.

    The two in the middle claim GPUs of different kinds, which they do not have.
    """

    def __init__(self, dashboard):
        self._dashboard = dashboard

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="n", dir="/tmp")))
            token, joining = secrets.token_hex(32), [f"--address={ADDRESS}", "--num-cpus=1"]
            heading = ["--head", "--port=6379", "--num-cpus=0", f"--include-dashboard={self._dashboard}"]
            plain, pod = ([*joining, f"--num-gpus={n}", f"--labels=ray.io/accelerator-type=kind{n}"] for n in (1, 2))
            kinds = {"head": (heading,), "plain": (plain,), "pod": (pod, "namespaces"), "old": (joining, "landlock")}
            self.nodes = [
                stack.enter_context(contextlib.closing(Node(name, number, folder, token, *kind)))
                for number, (name, kind) in enumerate(kinds.items(), 1)
            ]
            self.head, self.plain, self.pod, self.old = self.nodes
            self._connect()
            for group in (self.nodes[:1], self.nodes[1:]):
                for node in group:
                    node.boot()
                for node in group:
                    node.wait_until_up()
            self._leaving = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._leaving.close()

    def assert_nothing_is_left(self):
        def leftovers():
            titles = ("warden", "sleep", "ray::Driver", "ray::Evaluator", "ray::Workshop", "-m sla_ray")
            processes = [(n.name, p.cmdline()) for n in self.nodes for title in titles for p in n.processes(title)]
            return processes + [
                (n.name, f.name) for n in self.nodes for f in n.disk.glob("tmp/*") if not RAYS.match(f.name)
            ]

        with contextlib.suppress(AssertionError):
            wait_for(lambda: not leftovers(), 60)
        assert not leftovers(), leftovers()

    def _connect(self):
        self.head.shell(f"ip link add hub type bridge; ip addr add {self.head.ip}/24 dev hub; ip link set hub up")
        for node in self.nodes[1:]:
            self.head.shell(f"ip link add {node.name} master hub up type veth peer name eth0 netns {node.pid}")
            node.shell(f"ip addr add {node.ip}/24 dev eth0; ip link set eth0 up")


def _run_on_a_kernel_that_lacks(feature, *command):
    call, flags = {"landlock": ("landlock_create_ruleset", 0), "namespaces": ("clone", namespaces.NEW_MOUNTS)}[feature]
    program = [
        *((seccomp.LOAD, 0, 0, 0), (seccomp.IF_EQUAL, 0, 4, kernel.SYSCALLS[call])),
        *((seccomp.LOAD, 0, 0, 16), (seccomp.AND, 0, 0, flags), (seccomp.IF_EQUAL, 0, 1, flags)),
        *((seccomp.RETURN, 0, 0, 0x50000 | errno.EPERM), (seccomp.RETURN, 0, 0, seccomp.ALLOW)),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    kernel.syscall("seccomp", 1, 0, struct.pack("HP", len(program), ctypes.addressof(code)))
    os.execvp(command[0], command)


if __name__ == "__main__":
    _run_on_a_kernel_that_lacks(*sys.argv[1:])
