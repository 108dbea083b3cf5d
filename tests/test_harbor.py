"""Harbor task folders of our own, on real podman."""

import json
import re

import pytest

import sla_ray
from sla_ray.cli.evaluate import evaluate
from sla_ray.errors import UserError
from sla_ray.importers.harbor import write_task
from tests.container_support import containers, engine, harbor_task, write_files  # noqa: F401
from tests.scripted_model import KEY, Say, ScriptedModel, Shell
from tests.support import cli, no_process_left

# The candidate says what the verifier is to do, so that one task serves for many cases.
OBEDIENT = "cd /logs/verifier; . /app/port/value"
ENV = 'env.PATH = "/bin"\n[verifier.env]\nPLAIN = "plain"\nKEY = "${HOME}"\nOTHER = "${HOME:-default}"'


@pytest.fixture(scope="module")
def task(engine, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("imported")
    write_task(folder, harbor_task(tmp_path_factory.mktemp("harbor"), OBEDIENT, ENV), candidate_folder="/app/port")
    return folder


def test_the_seed_comes_from_the_image_and_the_solution_stays_behind(task):
    assert {path.name: path.read_text() for path in (task / "seed").iterdir()} == {"value": "1\n"}
    assert not any(b"SOLUTION-CANARY" in path.read_bytes() for path in task.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("script", "status", "reward", "feedback"),
    [
        ("printf 0.25 > reward.txt; echo 'FAILED test_sum'; exit 1", "valid", 0.25, "FAILED test_sum"),
        ("""echo 1 > reward.txt; echo '{"accuracy": 0.5}' > reward.json""", "valid", 0.5, ""),
        ("""echo '{"accuracy": 1, "speed": 2}' > reward.json""", "invalid", None, "task.reward_key"),
        ("echo nan > reward.txt", "invalid", None, "no finite number"),
        ('echo "$PLAIN,$KEY,$OTHER,$OLDPWD"', "crashed", None, "plain,,default,/app"),
    ],
)
def test_rewards(score, task, script, status, reward, feedback):
    verdict = score(task, {"value": script})
    assert (verdict.status, verdict.score) == (status, reward) and feedback in verdict.feedback


def test_a_verifiers_changes_reach_neither_the_host_nor_the_next_evaluation(score, task, tmp_path):
    canary = write_files(tmp_path, {"canary": "intact\n"}) / "canary"
    script = f"""grep -q intact /etc/canary && [ ! -e {canary} ] && [ ! -e /tests/planted ] && echo 1 > reward.txt
    mkdir -p {tmp_path}; echo changed | tee /etc/canary {canary} /tests/planted || rm reward.txt"""
    assert [score(task, {"value": script}).score for _ in range(2)] == [1, 1]
    assert canary.read_text() == "intact\n" and not containers()


def test_no_setting_runs_a_verifier_outside_a_container(engine, tmp_path, capsys):  # noqa: F811
    source = harbor_task(tmp_path / "task", f"touch {tmp_path}/ran; echo 1 > /logs/verifier/reward.txt")
    arguments = [f"task_dir={source}", "task.candidate_folder=/app/port", "task.image=null"]
    arguments += ["sandbox.allow_unsafe=true", "sandbox.namespaces=false"]
    with pytest.raises(UserError, match="needs an image"):
        evaluate(arguments)
    assert evaluate([*arguments, "task.workdir=null"]) == 1
    assert "only in a container" in capsys.readouterr().out and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("files", "options", "complaint"),
    [
        ({}, {"candidate_folder": None}, "task.candidate_folder=/app"),
        ({}, {"candidate_folder": "/"}, "absolute path of a work folder"),
        ({}, {"candidate_folder": "/tests"}, "absolute path of a work folder"),
        ({}, {"candidate_foldr": "/app"}, "Did you mean 'candidate_folder'"),
        ({"task.toml": ""}, {}, "names no docker_image"),
        ({"task.toml": "[environment"}, {}, "not valid TOML"),
        ({"task.toml": '[environment]\ncpus = "many"'}, {}, "environment.cpus"),
        ({"steps/one/instruction.md": ""}, {}, "several steps"),
        ({"environment/docker-compose.yaml": ""}, {}, "several containers"),
    ],
)
def test_what_cannot_run_is_refused(tmp_path, files, options, complaint):
    source = harbor_task(tmp_path / "source", "true", files=files)
    with pytest.raises(UserError, match=complaint):
        write_task(tmp_path, source, **({"candidate_folder": "/app"} | options))


def test_a_whole_run_with_claude_code_advising_codex(engine, tmp_path):  # noqa: F811
    source = harbor_task(tmp_path / "task", "cat /app/port/value > /logs/verifier/reward.txt # TESTS-CANARY")

    def script(request):
        if "You are the Advisor" in request.text:
            return Say(json.dumps({"assignments": [{"lane": 0, "direction": "double", "proposal": "Double it."}]}))
        look = f"cat /tests/test.sh {source}/tests/test.sh {source}/solution/solve.sh"
        work = f"{look}; double $(cat value) > /tmp/new; cp /tmp/new /app/port/value; sla-check"
        return Say("Doubled.") if request.tool_results else Shell(work)

    with ScriptedModel(script) as model, no_process_left():
        arguments = [f"task_dir={source}", "task.candidate_folder=/app/port", "agent=codex", "advisor=claude"]
        arguments += [f"{role}.base_url={model.url}" for role in ("agent", "advisor")]
        keys = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
        cli(*arguments, "workers=1", "budget.trials=2", "run_dir=run", cwd=tmp_path, env=engine | keys)
    run = sla_ray.load(tmp_path / "run")
    assert list(run.trials.score) == [2, 4] and run.best.files == {"value": b"4\n"} and not containers()
    outputs = "".join(output for request in model.requests for output in request.tool_outputs)
    assert re.findall(r"valid, score (\d)", outputs) == ["2", "4"]
    assert not any("-CANARY" in request.text for request in model.requests)
    assert set(run.usage.role) == {"advisor", "worker"}
