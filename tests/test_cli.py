"""Whole runs through the command line, on real Ray."""

import fcntl
import itertools
import json
import os
import pty
import re
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

import sla_ray
from tests.support import COUNT_DOWN, cli, command_agent, no_process_left, start_cli, toy_task, wait_for


def test_the_tuner_improves_circle_packing_and_ray_stays_on_loopback(tmp_path, pytestconfig):
    if not (pytestconfig.is_offline and shutil.which("strace")):
        pytest.skip("It needs strace and a network namespace of its own.")
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind", "-o", tmp_path / "trace"]
    with no_process_left():
        output = cli(
            "+task=circle_packing", "budget.trials=12", cwd=tmp_path, env={"OPENAI_API_KEY": "x"}, prefix=trace
        )
    run = sla_ray.load(folder := next((tmp_path / "runs").iterdir()))
    assert run.best.score > 2.1 and len(run.trials) == 12 and run.usage.empty
    assert "No model is in use" in output and "agent=codex" in output and str(folder / "best") in output
    assert "\x1b" not in output
    connects = "\n".join(line for line in (tmp_path / "trace").read_text().splitlines() if "connect(" in line)
    addresses = set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', connects))
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    rescored = json.loads(cli("eval", "+task=circle_packing", f"candidate={folder / 'best'}", cwd=tmp_path))
    assert (rescored["status"], rescored["score"]) == ("valid", run.best.score)


def test_fifteen_lanes_run_at_once_and_the_folder_has_one_owner(tmp_path):
    (shared := tmp_path / "shared").mkdir()
    fcntl.flock(gate := (shared / "gate").open("w"), fcntl.LOCK_EX)
    worker = f"flock --shared 9 9< {shared}/gate; {COUNT_DOWN}"
    arguments = [f"task_dir={toy_task(tmp_path / 'task')}", *command_agent(worker), f"sandbox.read=[{shared}]"]
    arguments += ["workers=15", "budget.trials=15", "run_dir=my run"]
    with (
        no_process_left() as alive,
        start_cli(*arguments, cwd=tmp_path, env={"OPENAI_API_KEY": "dummy-key"}) as process,
    ):
        try:
            wait_for(lambda: len(alive("flock")) == 15)
            assert "Another process" in cli("resume", "my run", cwd=tmp_path, code=2)
            assert "Another process" in cli(*arguments, cwd=tmp_path, code=2)
            assert sla_ray.load(tmp_path / "my run").best.score == 1000
            ours = [p for p in alive() if p.pid != process.pid]
            assert not any("dummy-key" in str(p.environ()) for p in ours)
            listening = {c.laddr.ip for p in ours for c in p.net_connections() if c.status == psutil.CONN_LISTEN}
            assert listening and listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
        finally:
            gate.close()
        assert process.wait() == 0
    trials = sla_ray.load(tmp_path / "my run").trials
    assert sorted(trials.lane) == list(range(15)) and trials.repeat.sum() == 14
    assert "already holds a run" in cli(*arguments, cwd=tmp_path, code=2)


def test_each_gpu_has_one_evaluation_at_a_time_and_workers_have_none(tmp_path):
    evaluate = """start=$(date +%s.%N); sleep 0.3; read v < $SLA_CANDIDATE/value
    printf '{"score": %s, "metrics": {"gpu": %s, "span": [%s, %s]}}' $v $CUDA_VISIBLE_DEVICES $start $(date +%s.%N)"""
    task = toy_task(tmp_path / "task", evaluate=evaluate, gpus=1, cpus=0.5)
    worker = f'[ -z "$CUDA_VISIBLE_DEVICES" ] && echo $SLA_CALL > a.py && sla-check && {COUNT_DOWN}'
    cli(
        f"task_dir={task}",
        *command_agent(worker),
        "ray.gpus=2",
        "workers=5",
        "budget.trials=10",
        "run_dir=run",
        cwd=tmp_path,
    )
    measured = [json.loads(metrics) for metrics in sla_ray.load(tmp_path / "run").table("candidates").metrics]
    assert len(measured) == 21
    for gpu in (0, 1):
        spans = sorted(each["span"] for each in measured if each["gpu"] == gpu)
        assert spans and all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(spans))


MISCHIEF = """
plan=$(sed -n 's/^Direction: way-//p')
case $plan in
  0) echo x > fixed.txt; echo 1 > value;;
  1) ln -s /etc/passwd link; echo 1 > value;;
  2) echo NaN > value;;
  3) yes;;
  4) echo 4 > value; sleep 999;;
  5) echo 50 > value; sla-check; echo oops > value; sla-check; echo 5 > value; sla-check; sla-check;;
  6) echo note > AGENTS.md; echo scratch > notes.txt; setsid sleep 999 &
     cat ../*/value ../*/hidden {task}/hidden {run}/run.json {home}/key; ls {run}/calls; env
     printf '\\033[2J\\n'; echo 6 > value;;
  7) printf '\\033]0;title\\007[red]report'; echo 7 > value; chmod 0 . ;;
esac
"""


def test_misbehaving_workers_get_typed_verdicts_and_the_run_goes_on(tmp_path):
    task = toy_task(tmp_path / "task", hidden={"hidden": "secret-answer"}, editable=["value", "*.md"])
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "key").write_text("secret-key")
    worker = MISCHIEF.format(task=task, run=tmp_path / "run", home=tmp_path / "home")
    arguments = [
        f"task_dir={task}",
        *command_agent(worker),
        "agent.timeout=12",
        f"sandbox.read=[{task}]",
        "run_dir=run",
    ]
    arguments += ["workers=8", "schedule=barrier", "trials_per_epoch=1", "budget.trials=8"]
    with no_process_left():
        output = cli(*arguments, cwd=tmp_path, env={"ANTHROPIC_API_KEY": "secret-key"})
    run = sla_ray.load(tmp_path / "run")
    trials = run.trials.set_index("lane")
    assert list(trials.status[:7]) == ["rejected", "rejected", "invalid", "agent_failed", "valid", "valid", "valid"]
    assert trials.score[:4].isna().all() and run.best.score == 4 and "\x1b" not in output
    assert set(run.candidate(trials.candidate[6]).files) == {"value", "fixed.txt"}

    checks, snooping = ((tmp_path / f"run/calls/trial-{trials.trial[n]:06}.transcript.log").read_text() for n in (5, 6))
    assert re.search(
        r"valid, score 50\nmeasured 50\nChecks left: 2.*crashed.*score 5\n.*No checks are left", checks, re.S
    )
    assert "SLA_ROLE=worker" in snooping and not re.search(r"secret-|format|prompt.md", snooping)
    assert [line for line in snooping.splitlines() if line.isdigit()] == ["1000"]
    assert "Make the number" in (tmp_path / "run/calls/advisor-000001.prompt.md").read_text()


def test_ctrl_c_in_a_terminal_stops_cleanly_and_the_run_resumes(tmp_path):
    terminal, far_end = pty.openpty()
    arguments = [
        f"task_dir={toy_task(tmp_path / 'task')}",
        *command_agent("sleep 999"),
        "run_dir=run",
        "budget.trials=4",
    ]
    options = {"stdout": far_end, "stderr": far_end, "process_group": 0, "env": {"TERM": "xterm", "COLUMNS": "120"}}
    screen = bytearray()

    def shows(text):
        screen.extend(os.read(terminal, 9999))
        return text in screen

    with no_process_left(), start_cli(*arguments, cwd=tmp_path, **options) as process:
        wait_for(lambda: shows(b"working #3"))
        os.killpg(process.pid, signal.SIGINT)
        wait_for(lambda: shows(b"python -m sla_ray resume"))
        assert process.wait() == 0
    assert b"Best: 1,000" in screen and b"0% of 4 trials" in screen and b"Stopped by SIGINT" in screen
    shutil.rmtree(tmp_path / "task")
    cli("resume", "run", f"agent.command={COUNT_DOWN}", cwd=tmp_path)
    assert sla_ray.load(tmp_path / "run").trials.status.value_counts().to_dict() == {"valid": 4, "interrupted": 3}


def test_a_failing_seed_stops_the_run_and_frees_the_folder(tmp_path):
    task = toy_task(tmp_path / "task", evaluate="echo no compiler here >&2; exit 1")
    assert "no compiler here" in cli(f"task_dir={task}", *command_agent(), "run_dir=run", cwd=tmp_path, code=2)
    assert not list((tmp_path / "run" / "calls").iterdir())
    output = cli(f"task_dir={task}", "task.gpus=1", "ray.gpus=0", *command_agent(), "run_dir=run", cwd=tmp_path, code=2)
    assert "needs a GPU" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("+task=vliw", "No model is in use, and this task declares no knobs.*agent=codex"),
        ("+task=vilw", "Did you mean 'vliw'"),
        ("workers=3", "Name one task"),
        ("+task=vliw agent=codex", "needs a key: set OPENAI_API_KEY"),
        ("+task=vliw agent=claude wrokers=2", "Did you mean 'workers'"),
        ("+task=vliw budget.dollars=2", "unknown key 'budget.dollars'"),
        ("+task=vliw workers=0", "workers must be above 0"),
        ("+task=vliw agent=command", "agent.command"),
        ("+task=vliw agent=codex agent.model=mine agent.base_url=http://127.0.0.1:9 budget.usd=5", "No price is known"),
        ("resume nowhere", "not a run folder"),
        ("evl +task=vliw", "Did you mean 'eval'"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(tmp_path, arguments, message):
    assert re.search(message, cli(*arguments.split(), cwd=tmp_path, code=2))
    assert not (tmp_path / "runs").exists()


def test_eval_ends_with_a_json_object_whatever_the_verdict(tmp_path):
    task = toy_task(tmp_path / "a task")
    Path(tmp_path / "value").write_text("NaN\n")
    with start_cli("eval", f"task_dir={task}", "candidate=value", cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        verdict = json.loads(process.stdout.read().splitlines()[-1])
    assert (verdict["status"], verdict["score"]) == ("invalid", None) and "not a finite number" in verdict["feedback"]


def test_doctor_tries_the_sandbox_and_the_clis(tmp_path):
    output = cli("doctor", cwd=tmp_path)
    assert "yes  it cannot read other files" in output and output.count("starts in the sandbox") == 2
