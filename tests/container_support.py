"""A private podman store with one image, made from this machine's own files, and Harbor folders that run in it."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from sla_ray.cli.evaluate import evaluate
from sla_ray.sandbox.engine import engine_environment

IMAGE = "localhost/sla-test:1"
IMAGE_FILES = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n",
    "etc/canary": "intact\n",
    "opt/kit/bin/double": "#!/bin/sh\necho $(($1 * 2))\n",
    "opt/kit/bin/make": "#!/bin/sh\nexec sh Makefile\n",
    "opt/kit/bin/zig": "#!/bin/sh\necho 'main.zig:1:1: expected a type' >&2; exit 1\n",
    "root/.kit": "kept at home\n",
    "app/port/value": "1\n",
}
C_LIBRARY = ("libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1")  # Claude Code needs it.


def podman(*words, **options):
    done = subprocess.run(["podman", *words], env=engine_environment(), capture_output=True, timeout=120, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def containers():
    return podman("ps", "--all", "--external", "--quiet").split()


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    """The variables that lead podman to the store. No container may be left in it."""
    if not (shutil.which("podman") and shutil.which("busybox")):
        pytest.skip("needs podman and busybox")
    if Path("/proc/self/uid_map").read_text().split()[2:] == ["1"]:
        pytest.skip("podman cannot start in the one-user namespace that takes an ordinary user's tests offline")
    with tempfile.TemporaryDirectory() as short, pytest.MonkeyPatch.context() as patch:  # Podman wants a short path.
        for name, value in (env := _private_store(Path(short))).items():
            patch.setenv(name, value)
        _import_image(tmp_path_factory.mktemp("image"))
        yield env
        left = containers()
        podman("rmi", "--force", IMAGE)
        for pause in Path(short).rglob("pause.pid"):  # It holds an ordinary user's store open.
            os.kill(int(pause.read_text()), signal.SIGKILL)
    assert not left


def _private_store(folder):
    runtime = 'runtime = "runc"' if shutil.which("runc") else ""
    settings = {
        "engine": f'[engine]\nevents_logger = "none"\ntmp_dir = "{folder}/tmp"\n{runtime}',
        "storage": f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/store"\nrunroot = "{folder}/run"',
    }
    write_files(folder, settings)
    env = {"CONTAINERS_CONF": f"{folder}/engine", "CONTAINERS_STORAGE_CONF": f"{folder}/storage"}
    return env | {"XDG_DATA_HOME": str(folder), "XDG_RUNTIME_DIR": str(folder), "SLA_CONTAINER_ENGINE": "podman"}


def _import_image(root):
    write_files(root, IMAGE_FILES).chmod(0o755)
    (root / "tmp").mkdir()
    (root / "tmp").chmod(0o1777)
    programs = [shutil.which("busybox"), shutil.which("bash")]
    linked = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    libraries = set(map(Path, re.findall(r"(/\S+) \(0x", linked)))
    libraries |= {path.with_name(name) for path in libraries if path.name == C_LIBRARY[0] for name in C_LIBRARY}
    places = {library: root / library.relative_to("/") for library in libraries}
    for source, target in (places | {program: root / "bin" / Path(program).name for program in programs}).items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
    for applet in set(subprocess.check_output([programs[0], "--list"], text=True).split()) - {"busybox", "bash"}:
        (root / "bin" / applet).symlink_to("busybox")
    archive = subprocess.check_output(["tar", "-C", root, "-c", "."])
    podman("import", "--change=ENV PATH=/opt/kit/bin:/bin", "--change=WORKDIR /app", "-", IMAGE, input=archive)


@pytest.fixture
def run_eval(engine, capsys):
    """The `eval` command, in this process."""

    def run_eval(*arguments):
        evaluate(list(arguments))
        return json.loads(capsys.readouterr().out.splitlines()[-1])

    return run_eval


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755 if text.startswith("#!") else 0o644)
    return folder


def harbor_task(folder, verifier, toml="", files={}):  # noqa: B006
    """Every verifier in these tests is harmless."""
    settings = f'schema_version = "1.4"\n[environment]\ndocker_image = "{IMAGE}"\n{toml}'
    own = {"instruction.md": "Make the number in /app/port/value large.", "task.toml": settings}
    own |= {"tests/test.sh": f"#!/bin/bash\n{verifier}\n", "solution/solve.sh": "echo SOLUTION-CANARY"}
    return write_files(folder, own | files)
