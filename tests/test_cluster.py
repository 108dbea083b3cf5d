"""Searches on an existing cluster of four real nodes, which share no files."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from urllib.request import Request, urlopen

import pytest

import sla_ray
from tests.chaos import FAULTS, WORKER, Chaos
from tests.nodes import Cluster
from tests.scripted_model import KEY, Say, ScriptedModel
from tests.support import ADVISOR, COUNT_DOWN, cli, command_agent, toy_task

EVALUATE = """read v < $SLA_CANDIDATE/value; sleep 0.5; printf '{"score": %s, "feedback": "%s"}' $v $(uname -n)"""
UNIQUE = f"echo $SLA_CALL > unique.py; {COUNT_DOWN}"
DASHBOARD = "http://127.0.0.1:8265"


@pytest.fixture(scope="module")
def cluster(pytestconfig):
    if not (pytestconfig.is_offline and os.geteuid() == 0 and shutil.which("ip")):
        pytest.skip("It takes root, iproute2 and network namespaces.")
    with Cluster(dashboard=True) as cluster:
        yield cluster


def test_a_submitted_job_spreads_over_the_fit_nodes_under_one_budget_and_shows_no_key(cluster, tmp_path):
    head = cluster.head
    toy_task(head.disk / "task", evaluate=EVALUATE, build="touch built")
    (head.disk / "key").write_text(KEY)
    with head.network():
        model = ScriptedModel(lambda request: Say("Hello."))
    words = [f"task_dir={head.folder}/task", f"run_dir={head.folder}/night", "workers=6", "budget.tokens=1500"]
    words += [*command_agent(WORKER, ADVISOR), "agent.model=gpt-5.5", f"agent.base_url={model.url}"]
    entry = f"OPENAI_API_KEY=$(cat {head.folder}/key) {shlex.join([sys.executable, '-m', 'sla_ray', *words])}"
    with model:
        command = [*head.entrance, "ray", "job", "submit", f"--address={DASHBOARD}", "--", "sh", "-c", entry]
        job = subprocess.run(command, env=head.env, capture_output=True, text=True, timeout=300)
    assert job.returncode == 0 and "The budget of 1,500 tokens was reached" in job.stdout, job.stdout + job.stderr

    run = sla_ray.load(shutil.copytree(head.disk / "night", tmp_path / "night"))
    valid = run.trials[run.trials.status == "valid"]
    assert set(valid.summary) == set(valid.feedback) == {"plain", "pod"}
    assert "Node old (10.77.0.4) takes no work. This host cannot sandbox agents" in job.stdout
    each = model.requests[0].usage.tokens
    assert 1500 <= run.trials.tokens.sum() == model.total.tokens < 1500 + 6 * each
    assert not any((node.disk / "night").exists() for node in cluster.nodes[1:])
    cluster.assert_nothing_is_left()

    (head.disk / "key").unlink()
    files = [file for node in cluster.nodes for file in node.disk.rglob("*") if file.is_file()]
    assert any(file.name == "gcs_server.out" for file in files)
    assert not [file for file in files if KEY.encode() in file.read_bytes()]
    headers = {"Authorization": f"Bearer {(head.disk / 'home/.ray/auth_token').read_text()}"}
    paths = ["api/jobs/", "logical/actors", *(f"api/v0/{kind}?detail=1" for kind in ("actors", "tasks", "workers"))]
    with head.network():
        pages = [urlopen(Request(f"{DASHBOARD}/{path}", headers=headers)).read().decode() for path in paths]
    assert all("night" in page for page in pages[:4]) and KEY not in "".join(pages)


def test_timings_come_from_one_kind_of_gpu_and_only_from_nodes_with_the_data(cluster, tmp_path):
    head, data = cluster.head, cluster.head.folder / "data"
    toy_task(head.disk / "timed", evaluate=EVALUATE, gpus=1, cpus=0.5, read=[str(data)])
    words = ["task_dir=timed", "run_dir=gpu", "ray.address=auto", "budget.trials=6", *command_agent(UNIQUE)]

    def search(*nodes_with_the_data):
        for node in nodes_with_the_data:
            (node.disk / "data").mkdir()
        command = [*head.entrance, "sla-ray", *words]
        return subprocess.run(command, env=head.env, capture_output=True, text=True, timeout=300)

    refused = search(head)
    assert refused.returncode == 2 and "No node can take evaluations" in refused.stderr, refused
    assert f"pod (10.77.0.3): {data} does not exist there" in refused.stderr
    assert search(cluster.plain, cluster.pod).returncode == 0
    assert set(sla_ray.load(shutil.copytree(head.disk / "gpu", tmp_path / "gpu")).trials.feedback) == {"pod"}


def test_one_fault_of_each_kind_loses_nothing(cluster, tmp_path):
    shutil.rmtree(cluster.head.disk / "task", ignore_errors=True)
    outcomes = Chaos(cluster, seed=0, outage=2).run(len(FAULTS), tmp_path)
    assert outcomes["valid"] and outcomes["interrupted"]


JOB = {"RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps({"runtime_env": {"env_vars": {"OPENAI_API_KEY": KEY}}})}


@pytest.mark.parametrize(
    ("words", "env", "message"),
    [
        (["ray.address=127.0.0.1:9"], {}, "No Ray cluster answers at 127.0.0.1:9"),
        (["ray.address=ray://127.0.0.1:10001"], {}, "use `ray job submit`"),
        (["agent.model=gpt-5.5"], JOB | {"OPENAI_API_KEY": KEY}, "The key is in the job's runtime environment"),
        (["run_dir=working_dir_files/run"], JOB, "Give run_dir as an absolute path"),
    ],
)
def test_a_cluster_that_would_lose_the_run_or_show_the_key_is_refused(tmp_path, words, env, message):
    task = toy_task(tmp_path / "task")
    assert message in cli(f"task_dir={task}", *command_agent(), *words, cwd=tmp_path, env=env, code=2)
