"""What the tests and benchmarks share: a network of their own, a toy task, and the command line as a user runs it."""

import contextlib
import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import yaml

from sla_ray.sandbox.warden import namespaces, tree

# The score is the number in `value`.
EVALUATE = """read v < $SLA_CANDIDATE/value; printf '{"score": %s, "feedback": "measured %s"}' $v $v"""
ADVISOR = """
printf '{"assignments": ['; comma=; IFS=,
for lane in $SLA_LANES; do
  printf '%s{"lane": %s, "direction": "way-%s", "proposal": "Go on."}' "$comma" $lane $lane; comma=,
done; echo ']}'
"""
COUNT_DOWN = "read v < value; echo $((v - 1)) > value; echo Counted down."


def go_offline():
    """Move this process into a network namespace with only loopback. False where the host does not allow it."""
    uid, gid = os.geteuid(), os.getegid()
    if subprocess.run(["unshare", "-rn" if uid else "-n", "true"], capture_output=True).returncode:
        return False
    if ctypes.CDLL(None).unshare(namespaces.NEW_NETWORK | (namespaces.NEW_USERS if uid else 0)):
        return False
    if uid:
        for name, text in (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")):
            Path("/proc/self", name).write_text(text)
    namespaces.start_network(0, None)
    return True


def toy_task(folder, seed=None, hidden={}, **keys):  # noqa: B006
    spec = {"description": "task.md", "seed": "seed", "editable": ["value", "*.py"], "evaluate": EVALUATE}
    files = {"task.md": "Make the number in `value` small.", **hidden}
    files["task.yaml"] = yaml.safe_dump(spec | {"direction": "minimize", "timeout": 60} | keys)
    files |= {f"seed/{name}": text for name, text in (seed or {"value": "1000\n", "fixed.txt": "Keep out.\n"}).items()}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def command_agent(worker=COUNT_DOWN, advisor=ADVISOR):
    return ["agent=command", f"agent.command={worker}", f"advisor.command={advisor}"]


def start_cli(*arguments, cwd, env={}, prefix=(), **options):  # noqa: B006
    """Nothing of this process's environment reaches it, so no real key can."""
    (home := Path(cwd) / "home").mkdir(exist_ok=True)
    clean = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}
    clean |= {name: os.environ[name] for name in ("XDG_CACHE_HOME",) if name in os.environ}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    command = [*prefix, sys.executable, "-m", "sla_ray", *map(str, arguments)]
    starts_ray = "=" in str(arguments[0]) or arguments[0] in ("resume", "fork", "-m")
    if starts_ray and "ray.dashboard=true" not in arguments:
        command.append("ray.dashboard=false")  # It doubles the time that Ray takes to start.
    return subprocess.Popen(command, cwd=cwd, env=clean | env, stdin=subprocess.DEVNULL, **options)


def cli(*arguments, code=0, timeout=400, **options):
    """Its output, both streams together, once it has exited with `code`."""
    with start_cli(*arguments, stderr=subprocess.STDOUT, **options) as process:
        try:
            output, _ = process.communicate(timeout=timeout)
        finally:
            process.kill()
    assert process.returncode == code, output
    assert code == 0 or "Traceback" not in output, output
    return output


def wait_for(condition, seconds=180):
    """A costly condition is asked less often, so that it does not starve what it waits for."""
    deadline = time.monotonic() + seconds
    while True:
        asked = time.thread_time()
        if result := condition():
            return result
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(min(max(0.05, 20 * (time.thread_time() - asked)), 0.5))


@contextlib.contextmanager
def no_process_left():
    """Whatever is started in here stays our descendant, however it detaches, and must be gone soon after."""
    tree.adopt_orphans()
    before = set(psutil.Process().children(recursive=True))

    def alive(name=None):
        found = []
        for process in set(psutil.Process().children(recursive=True)) - before:
            with contextlib.suppress(psutil.NoSuchProcess):
                found += [process] * (process.status() != psutil.STATUS_ZOMBIE and name in (None, process.name()))
        return found

    try:
        yield alive
        with contextlib.suppress(AssertionError):
            wait_for(lambda: not alive(), 30)
        assert not alive(), [process.cmdline() for process in alive()]
    finally:
        for process in alive():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
