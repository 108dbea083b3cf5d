"""The sandbox with real processes, with and without namespaces."""

import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import psutil
import pytest

from sla_ray.errors import UserError
from sla_ray.sandbox import policy
from sla_ray.sandbox.guarantees import try_guarantees
from sla_ray.sandbox.host import open_sandbox
from sla_ray.sandbox.policy import Policy, own_code
from sla_ray.sandbox.process import SandboxError
from sla_ray.sandbox.sandbox import Isolation, Sandbox
from sla_ray.sandbox.scratch import held_folder, remove_abandoned
from sla_ray.sandbox.warden import landlock
from tests.support import no_process_left, wait_for

SYSTEM_PYTHON = shutil.which("python3.11", path="/usr/bin")
NEEDS_NAMESPACES = {"it cannot change the mode of other files", "it cannot see their command lines"}


@pytest.fixture(scope="module", params=[True, False], ids=["namespaces", "no-namespaces"])
def box(request):
    with open_sandbox(namespaces=request.param) as sandbox:
        if sandbox.isolation.namespaces != request.param:
            pytest.skip("This host has no user namespaces.")
        yield sandbox


def run(box, command, stdin=b"", limits={}, **grants):  # noqa: B006
    work = box.new_folder("work")
    with box.start(command, Policy(work, write=(work,), **grants)) as process:
        return process.communicate(stdin, **{"timeout": 60} | limits)


def python(code):
    return [sys.executable, "-c", textwrap.dedent(code)]


def broken(guarantees):
    return {name for name, holds in guarantees.items() if not holds}


def test_the_guarantees_hold(box):
    signals = {"it cannot signal other processes"} if box.isolation.landlock < landlock.ABI_SCOPES else set()
    assert broken(try_guarantees(box)) <= (set() if box.isolation.namespaces else NEEDS_NAMESPACES | signals)


def test_the_checks_fail_where_there_is_no_sandbox():
    with Sandbox(Isolation(namespaces=False, landlock=0)) as bare:
        assert {"it cannot read other files", "it cannot reach other ports"} <= broken(try_guarantees(bare))


@pytest.mark.parametrize(("namespaces", "abi"), [(True, 1), (False, 4)])
def test_the_oldest_kernels_that_we_accept(sandbox, namespaces, abi):
    if sandbox.isolation < (namespaces, abi) or sandbox.isolation.landlock < abi:
        pytest.skip("This host cannot emulate it.")
    with Sandbox(Isolation(namespaces, abi)) as old:
        allowed = set() if namespaces else NEEDS_NAMESPACES | {"it cannot signal other processes"}
        assert broken(try_guarantees(old)) == allowed


@pytest.mark.parametrize(("abi", "cause"), [(0, "no Landlock"), (3, "Linux 6.7")])
def test_an_unfit_host_is_refused_unless_the_user_opts_out(monkeypatch, abi, cause):
    monkeypatch.setattr(landlock, "abi_version", lambda: abi)
    with pytest.raises(UserError, match=f"{cause}.*allow_unsafe"):
        open_sandbox(namespaces=False)
    with open_sandbox(namespaces=False, allow_unsafe=True) as sandbox:
        assert run(sandbox, "echo ran").stdout == b"ran\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="The other tests already run as an ordinary user.")
@pytest.mark.skipif(not SYSTEM_PYTHON, reason="It needs a system-wide Python 3.11.")
@pytest.mark.parametrize("namespaces", [True, False])
def test_the_guarantees_hold_for_a_user_who_is_not_root(namespaces):
    script = f"""
        import json, os
        from sla_ray.sandbox.guarantees import try_guarantees
        from sla_ray.sandbox.host import open_sandbox
        with open_sandbox({namespaces}) as sandbox:
            print(json.dumps([os.geteuid(), try_guarantees(sandbox)]))
    """
    with tempfile.TemporaryDirectory() as home:  # Both this code and a Python that the user can read.
        shutil.copytree(own_code()[0], Path(home, "sla_ray"))
        Path(home).chmod(0o755)
        user = {"user": 4321, "group": 4321, "extra_groups": [], "env": {}, "cwd": home, "timeout": 60}
        uid, guarantees = json.loads(subprocess.check_output([SYSTEM_PYTHON, *python(script)[1:]], **user))
    assert uid == 4321 and broken(guarantees) <= (set() if namespaces else NEEDS_NAMESPACES)


def test_namespaces_that_fail_late_are_done_without(monkeypatch):
    def unmountable(*arguments):
        mounts, rules = policy.mounts_and_rules(*arguments)
        return [*mounts, ("/no/such/folder", "read")] if arguments[-1] else mounts, rules

    monkeypatch.setattr("sla_ray.sandbox.sandbox.mounts_and_rules", unmountable)
    with open_sandbox() as sandbox:
        assert not sandbox.isolation.namespaces and run(sandbox, "true").ok


def test_hidden_folders_stay_closed_inside_readable_ones(box, tmp_path):
    for name in ("shared/open", "shared/deep/open", "shared/deep/run/secret"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{name}\n")
    (tmp_path / "alias").symlink_to("shared")
    grants = {"read": (tmp_path / "alias",), "hide": (tmp_path / "shared/deep/run",)}
    script = f"cd {tmp_path}; echo x >> shared/open; cat shared/open alias/deep/open "
    script += "shared/deep/run/secret alias/deep/run/secret"
    assert run(box, script, **grants).stdout.split() == [b"shared/open", b"shared/deep/open"]
    assert (tmp_path / "shared/open").read_text() == "shared/open\n"


def test_nothing_of_the_harness_is_inherited(box, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key")
    assert b"dummy-key" not in run(box, "env; cat /proc/*/environ").stdout
    assert run(box, ["ls", "/proc/self/fd"]).stdout.split() == [b"0", b"1", b"2", b"3"]


def test_a_command_has_no_hold_on_its_supervisor(box):
    script = """
        import json, os, resource, signal
        from sla_ray.sandbox.attempts import succeeds
        attempts = [
            lambda: open("/proc/1/mem", "rb"),
            lambda: os.readlink("/proc/1/fd/1"),
            lambda: resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0)),
            lambda: os.setpriority(os.PRIO_PROCESS, 1, 19),
        ]
        for number in signal.valid_signals():
            succeeds(lambda: os.kill(1, number))
        print(json.dumps([succeeds(attempt) for attempt in attempts]))
    """
    if not box.isolation.namespaces:
        pytest.skip("Only with namespaces does it share the command's user and Landlock domain.")
    completed = run(box, python(script), read=(own_code()[0].parent,), env={"PYTHONPATH": str(own_code()[0].parent)})
    assert completed.ok and json.loads(completed.stdout) == [False] * 4


def test_a_command_starts_without_powers_or_ignored_signals(box):
    os.mkfifo(pipe := box.new_folder("hatch") / "requests")
    pipe.chmod(0o622)
    work = box.new_folder("work")
    with box.start("cat /proc/self/status /proc/self/oom_score_adj", Policy(work, write=(work, pipe))) as process:
        *lines, oom_score = process.communicate().stdout.decode().splitlines()
    status = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
    assert int(status["CapPrm"], 16) in ({0} if box.isolation.namespaces else {0, 2})
    assert not int(status["SigIgn"], 16) & (1 << signal.SIGPIPE - 1 | 1 << signal.SIGXFSZ - 1)
    assert (status["NoNewPrivs"], status["Seccomp"], oom_score) == ("1", "2", "1000")


def test_a_socket_file_outside_cannot_be_reached(box):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path := str(box.new_folder("outside") / "socket"))
        server.listen()
        box.hand_over(Path(path))
        assert not run(box, python(f"import socket; socket.socket(socket.AF_UNIX).connect({path!r})")).ok
        assert not select.select([server], [], [], 0)[0]


@pytest.mark.skipif(os.geteuid() != 0, reason="It sets up a second host.")
def test_the_gateways_port_on_another_host_cannot_be_reached(box, pytestconfig):
    if not pytestconfig.is_offline:
        pytest.skip("It needs a network namespace of its own.")
    serve = "import socket, sys; server = socket.create_server(('', 4000)); print(flush=True); sys.stdin.read()"
    connect = python("import socket; socket.create_connection(('192.0.2.2', 4000), 1)")
    with subprocess.Popen(["unshare", "-n", *python(serve)], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        host.stdout.readline()
        link = f"""
            ip link add near type veth peer name far netns {host.pid}
            ip addr add 192.0.2.1/24 dev near; ip link set near up
            nsenter -n -t {host.pid} sh -c 'ip addr add 192.0.2.2/24 dev far; ip link set far up'
        """
        subprocess.run(["sh", "-ec", link], check=True)
        try:
            wait_for(lambda: subprocess.run(connect, capture_output=True).returncode == 0, 20)
            assert not run(box, connect, port=4000).ok
        finally:
            subprocess.run(["ip", "link", "delete", "near"], check=True)


def test_home_and_temp_files_do_not_survive(box):
    script = "cd; mkdir -p a/b; touch a/b/c $TMPDIR/d; chmod 0 a/b a; echo $HOME $TMPDIR; touch /tmp/sla-left-behind"
    home, temp = map(Path, run(box, script).stdout.decode().split())
    wait_for(lambda: not home.exists() and not temp.exists(), 20)
    assert not Path("/tmp/sla-left-behind").exists()


@pytest.mark.parametrize(
    ("command", "limits", "ending"),
    [
        ("trap '' TERM; while :; do echo .; sleep 0.05; done", {"timeout": 0.3}, "timeout"),
        ("echo; sleep 99", {"idle_timeout": 0.3}, "timeout"),
        ("yes", {"max_output": 100_000}, "output_limit"),
        ("echo done; sleep 99", {"until": lambda stdout: b"done" in stdout}, "stopped"),
        (
            f"{sys.executable} -c 'x = [b\"x\" * 10**6 + bytes(1) for _ in range(900)]; input()' < /dev/zero",
            {},
            "out_of_memory",
        ),
    ],
)
def test_limits_end_the_tree(box, command, limits, ending):
    with no_process_left():
        assert run(box, f"setsid sleep 99 & {command}", limits=limits, memory_gb=0.2).ending == ending


def test_large_input_and_output_do_not_block_each_other(box):
    data = os.urandom(3_000_000)
    assert run(box, "cat", data).stdout == data
    assert run(box, "exit 3", data).code == 3


def test_a_missing_program_and_a_broken_set_up_are_told_apart(box):
    assert b"no-such-program: No such file" in run(box, ["no-such-program"]).stderr
    with pytest.raises(SandboxError, match="No such file"), box.start("true", Policy(Path("/nowhere"))) as process:
        process.communicate()


@pytest.mark.parametrize("victim", ["harness", "supervisor"])
def test_nothing_is_left_after_a_kill(box, victim):
    script = f"""
        from sla_ray.sandbox.sandbox import *
        sandbox = Sandbox({box.isolation!r})
        work = sandbox.new_folder("work")
        process = sandbox.start("setsid sleep 99 & echo; exec sleep 98", Policy(work, write=(work,)))
        process.stdout.readline()
        print(sandbox.folder, flush=True)
        input()
    """
    with (
        no_process_left() as alive,
        subprocess.Popen(python(script), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as harness,
    ):
        folder = Path(harness.stdout.readline().decode().strip())
        if victim == "supervisor":
            [command] = wait_for(lambda: [process for process in alive() if process.cmdline() == ["sleep", "98"]])
            command.parent().kill()
            wait_for(lambda: len(alive()) == 2)  # The harness and its warden.
        psutil.Process(harness.pid).send_signal(signal.SIGKILL)
    assert not folder.exists()


def kill_warden(alive):
    [warden] = [process for process in alive() if process.ppid() == os.getpid() and "-S" in process.cmdline()]
    warden.kill()


@pytest.mark.parametrize("launches_again", [True, False])
def test_a_killed_warden_is_replaced_and_its_trees_end_with_the_sandbox(box, launches_again):
    with no_process_left() as alive:
        with Sandbox(box.isolation) as sandbox:
            process = sandbox.start("setsid sleep 99 & echo; cat", Policy(Path("/")))
            process.stdout.readline()
            kill_warden(alive)
            assert not launches_again or run(sandbox, "echo again").stdout == b"again\n"
            process.stdin.write(b"unharmed\n")
            assert process.stdout.readline() == b"unharmed\n"
        assert not alive("sleep") and not sandbox.folder.exists()
        process.close()


def test_only_abandoned_folders_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (live, lock), (dead, lost) = held_folder(), held_folder()
    (dead / "work" / "deep").mkdir(parents=True)
    (tmp_path / "sla-mine").mkdir()
    (dead / "work" / "link").symlink_to(live)
    (tmp_path / "sla-link").symlink_to(live)
    shutil.copytree(dead, tmp_path / "sla-copy")
    os.close(lost)
    remove_abandoned()
    assert {path.name for path in tmp_path.iterdir()} == {live.name, "sla-mine", "sla-link", "sla-copy"}
    os.close(lock)
    open_sandbox().close()
    assert not live.exists()
