"""How a policy that names an image becomes a disposable container with no network."""

import csv
import functools
import io
import re
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path, PurePath

from sla_ray.sandbox.engine import engine_environment, engine_with
from sla_ray.sandbox.policy import Policy, access_changes
from sla_ray.sandbox.warden.container import BELL, DOOR
from sla_ray.sandbox.warden.launch import Launch

CALL, PYTHON = "/.sla/call", "/.sla/python"
ISOLATED = (
    *("--rm", "--interactive", "--pull=never", "--network=none", "--log-driver=none"),
    *("--security-opt=no-new-privileges", "--security-opt=label=disable", "--cap-drop=ALL"),
)
FILE_POWERS = ("DAC_OVERRIDE", "FOWNER")
ADMINISTRATOR_POWERS = (*FILE_POWERS, "CHOWN", "FSETID", "KILL", "SETGID", "SETUID", "NET_BIND_SERVICE")
# Toolchains keep things in the image's own home. It is thrown away, so our files go there too.
ENTER_HOME = f"""[ -w "$HOME" ] || export HOME=/tmp/home
mkdir -p "$HOME" && cp -R {CALL}/home/. "$HOME" || exit"""

Mount = tuple[Path, str, bool]  # Source, target, and whether it is writable.


def container_launch(argv: list[str], policy: Policy, scratch: Path, memory: int, extra_fds: int) -> Launch:
    assert policy.image
    engine, name = engine_with(policy.image), f"{scratch.parent.name}-{scratch.name}"
    (scratch / "start.sh").write_text(_start_script(argv, policy), encoding="utf-8", errors="surrogateescape")
    powers = ADMINISTRATOR_POWERS if policy.administrator else FILE_POWERS
    words = [engine.program, "run", f"--name={name}", *ISOLATED, *engine.run_options(memory)]
    words += [f"--user={'0:0' if policy.administrator else engine.user}", *(f"--cap-add={power}" for power in powers)]
    words += [f"--preserve-fds={extra_fds}"] * bool(extra_fds)
    words += [_mount_option(*mount) for mount in _mounts(policy, scratch)]
    words += ["--entrypoint=/bin/sh", "--", policy.image, f"{CALL}/start.sh"]
    unconfined = {"mounts": [], "rules": [], "namespaces": False, "landlock": 0, "as_nobody": False}
    return Launch(
        argv=words,
        env=engine_environment(),
        cwd="/",
        scratch=str(scratch),
        port=policy.port,
        memory=memory,
        removal=engine.removal(name),
        **unconfined,  # type: ignore[arg-type]
    )


def _start_script(argv: list[str], policy: Policy) -> str:
    """In a file, so that no token shows in a command line. The shell stays, as the first process, to reap orphans."""
    lines = [_bridge_command(policy.port)] if policy.port else []
    lines += [ENTER_HOME, 'export LANG="${LANG:-C.UTF-8}"']
    lines += [f"export {shlex.quote(f'{name}={value}')}" for name, value in policy.env.items()]
    lines += [f'export PATH={shlex.quote(str(folder))}:"$PATH"' for folder in reversed(policy.path)]
    if policy.cwd in (*policy.read, *policy.write):
        lines.append(f"cd {shlex.quote(policy.aliases.get(policy.cwd, str(policy.cwd)))} || exit")
    return "\n".join([*lines, f"echo > {CALL}/{BELL}", f"(exec {shlex.join(argv)})", "exit\n"])


def _mounts(policy: Policy, scratch: Path) -> list[Mount]:
    mounts: list[Mount] = [(scratch, CALL, False), *(_own_python() if policy.port else [])]
    for name, access in access_changes(policy.read, policy.write, policy.hide).items():
        path = Path(name)
        source = scratch / "tmp" if access == "hide" else path  # An empty folder covers a hidden one.
        targets = {str(path), policy.aliases.get(path, str(path))}
        mounts += [(source, target, access == "write") for target in targets]
    return mounts


def _mount_option(source: Path, target: str, writable: bool) -> str:
    fields = io.StringIO()
    csv.writer(fields).writerow(["type=bind", f"source={source}", f"target={target}", *["readonly"] * (not writable)])
    return f"--mount={fields.getvalue().rstrip()}"


def _bridge_command(port: int) -> str:
    """An image need hold nothing that can listen on a port, so this Python goes in, with its own C library."""
    loader = next(target for _, target, _ in _own_python() if PurePath(target).name.startswith("ld-"))
    words = [loader, "--library-path", f"{PYTHON}/shared", f"{PYTHON}/bin/python", "-S", "-P", "-B"]
    words += [f"{PYTHON}/bridge.py", str(port), f"{CALL}/{DOOR}"]
    return f"env -i PYTHONHOME={PYTHON} {shlex.join(words)} || exit"


@functools.cache
def _own_python() -> list[Mount]:
    program, library = Path(sys.executable).resolve(), Path(sysconfig.get_path("stdlib"))
    linked = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    places = {Path(file): f"shared/{PurePath(file).name}" for file in re.findall(r"(/\S+) \(0x", linked)}
    places |= {program: "bin/python", library: f"{sys.platlibdir}/{library.name}"}
    places[Path(__file__).with_name("bridge.py")] = "bridge.py"
    return [(source.resolve(), f"{PYTHON}/{place}", False) for source, place in places.items()]
