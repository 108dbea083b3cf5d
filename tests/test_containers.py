"""Sandboxes of an image, on real podman."""

import os
import select
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from sla_ray.errors import UserError
from sla_ray.judging.loading import load_task
from sla_ray.sandbox.host import check_image
from sla_ray.sandbox.policy import Policy
from sla_ray.sandbox.process import SandboxError
from sla_ray.sandbox.warden import tree
from sla_ray.state.files import SYMLINK, File
from tests.container_support import IMAGE, containers, engine, write_files  # noqa: F401
from tests.support import no_process_left, toy_task, wait_for

pytestmark = pytest.mark.usefixtures("engine")

HOARD = """awk 'BEGIN { for (n = 0; n < 3000; n++) held[n] = sprintf("%200000d", n); system("sleep 600") }'"""
HARNESS = f"""
import time
from sla_ray.sandbox.host import open_sandbox
from sla_ray.sandbox.policy import Policy
sandbox = open_sandbox()
process = sandbox.start("setsid sleep 600 & echo up; sleep 600", Policy(sandbox.folder, image="{IMAGE}"))
process.stdout.readline()
print(sandbox.folder, flush=True)
time.sleep(600)
"""


def run(sandbox, script, stdin=b"", timeout=60, **keys):
    work = sandbox.new_folder("work")
    with sandbox.start(script, Policy(work, write=(work,), image=IMAGE, **keys)) as process:
        return process.communicate(stdin, timeout=timeout)


def test_a_command_gets_the_image_and_only_what_was_granted(sandbox, tmp_path):
    write_files(tmp_path, {"open, too/note": "note\n", "open, too/closed/key": "KEY", "other/key": "KEY"})
    work, granted = sandbox.new_folder("work"), tmp_path / "open, too"
    script = f"""double 21; pwd; cat - ~/.kit ~/given "{granted}/note"; echo "$WORD"; echo made > made
    cat "{granted}/closed/key" {tmp_path}/other/key; touch "{granted}/new"; exit 7"""
    policy = Policy(work, (granted,), (work,), (granted / "closed",), {"WORD": "it's\n$x"}, image=IMAGE)
    policy.aliases[work] = "/app/port"
    with sandbox.start(script, policy, home={"given": "given\n"}) as process:
        completed = process.communicate(b"fed\n", timeout=60)
    assert completed.stdout.decode() == "42\n/app/port\nfed\nkept at home\ngiven\nnote\nit's\n$x\n", completed.stderr
    assert completed.code == 7 and (work / "made").exists() and not (granted / "new").exists()


def test_only_the_gateway_is_reachable(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as gateway, socket.create_server(("127.0.0.1", 0)) as other:
        ports = [server.getsockname()[1] for server in (gateway, other)]
        calls = "; ".join(f"echo hello > /dev/tcp/127.0.0.1/{port}" for port in ports)
        completed = run(sandbox, ["bash", "-c", f"{calls}; ls /sys/class/net"], port=ports[0])
        assert completed.stdout == b"lo\n" and b"refused" in completed.stderr
        gateway.settimeout(30)
        with gateway.accept()[0] as connection:
            assert connection.recv(10) == b"hello\n"
        assert not select.select([other], [], [], 0)[0]


@pytest.mark.parametrize(
    ("script", "limits", "ending"),
    [
        ("setsid sleep 600 &", {}, "exited"),
        ("sleep 600", {"timeout": 0.1}, "timeout"),  # While the engine is still starting it.
        ("setsid sleep 600 & sleep 600", {"timeout": 1.5}, "timeout"),
        (HOARD, {"memory_gb": 0.15}, "out_of_memory"),
        ("yes", {}, "output_limit"),
    ],
)
def test_a_container_is_bounded_and_leaves_nothing(sandbox, script, limits, ending):
    assert run(sandbox, script, **limits).ending == ending
    assert not containers()


@pytest.mark.parametrize("victim", ["harness", "supervisor", "everything below the head"])
def test_nothing_is_left_after_kill_9(victim):
    others = tree.children(os.getpid())
    with no_process_left() as alive:
        harness = subprocess.Popen([sys.executable, "-c", HARNESS], stdout=subprocess.PIPE, text=True)
        with harness.stdout:
            folder = Path(harness.stdout.readline().strip())
        assert len(containers()) == 1 and alive("sleep")
        if victim == "supervisor":
            alive("conmon")[0].parent().kill()
            wait_for(lambda: not containers(), 60)
        if victim == "everything below the head":
            tree.sweep(sparing=others)
        harness.kill()
        harness.wait()
        wait_for(lambda: not folder.exists(), 60)
        assert not containers()


def test_an_engines_failure_is_not_the_commands(sandbox):
    assert run(sandbox, "exit 125").code == 125
    work = sandbox.new_folder("work")
    with (
        sandbox.start("true", Policy(work, write=(work,), image=IMAGE, aliases={work: "/etc/canary"})) as process,
        pytest.raises(SandboxError, match=r"did not start: .*/etc/canary"),
    ):
        process.communicate(timeout=60)


def test_a_task_is_built_and_evaluated_in_its_image(score, tmp_path):
    evaluate = """printf '{"score": %s, "feedback": "%s"}' $(cat /app/port/built) $(cat /etc/canary); rm /etc/canary"""
    task = toy_task(tmp_path, image=IMAGE, workdir="/app/port", build="double $(cat value) > built", evaluate=evaluate)
    verdicts = [score(task, {"value": f"{value}\n"}) for value in (4, 5)]
    assert [(verdict.score, verdict.feedback) for verdict in verdicts] == [(8, "intact"), (10, "intact")]


def test_sources_only_leaves_compiled_files_and_links_behind(tmp_path):
    task = load_task(toy_task(tmp_path, editable=["*"], sources_only=True))
    edits = {"main.s": File(b"ret"), "prog": File(b"\x7fELF"), "x.a": File(b"!<arch>\n"), "so": File(b"prog", SYMLINK)}
    assert list(task.accept({}, edits)) == ["main.s"]


def test_what_cannot_work_is_refused(sandbox, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="podman has no image localhost/absent"):
        check_image(sandbox, "localhost/absent")
    for keys, complaint in [({"workdir": "/app"}, "needs an image"), ({"image": IMAGE, "gpus": 1}, "GPU")]:
        with pytest.raises(UserError, match=complaint):
            load_task(toy_task(tmp_path), keys)
    monkeypatch.setenv("SLA_CONTAINER_ENGINE", "no-such-engine")
    with pytest.raises(UserError, match="needs no-such-engine on PATH"):
        check_image(sandbox, "localhost/absent")
