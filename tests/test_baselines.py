"""The bridge, with a tiny framework of our own. `test_baselines_upstream.py` runs the real ones."""

import itertools
import json
import threading

import pytest
import yaml

import sla_ray
from sla_ray.baselines.kit import evox_evaluator
from sla_ray.baselines.launch import config_file
from sla_ray.cli.config import compose_config
from sla_ray.cli.resolve import resolve_routes, resolve_settings, resolve_task
from sla_ray.errors import UserError
from tests.scripted_model import KEY, Say, ScriptedModel
from tests.support import cli, no_process_left, toy_task

ASK = """
import json, os, urllib.request as http
body = json.dumps({"model": os.environ["SLA_MODEL"], "messages": [{"role": "user", "content": "A number?"}]}).encode()
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
reply = http.urlopen(http.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers))
print(json.load(reply)["choices"][0]["message"]["content"])
"""
FRAMEWORK = """
env; cat "$SLA_KIT/task.md" {task}/secret.txt
sla-submit
sla-agent python ask.txt & sla-agent python ask.txt; wait
echo tampered > fixed.txt; echo Notes > notes.md
python ask.txt > value; sla-submit . "a gain"
python ask.txt > value; sla-submit . "a loss"
ln -sf {task}/secret.txt value; sla-submit; rm value
setsid sleep 600 &
while python ask.txt > value; do sla-submit; done
"""


def test_a_framework_is_metered_scored_and_stopped(tmp_path):
    both_agents_asked, turns = threading.Barrier(2, timeout=120), itertools.count()

    def script(request):
        if (turn := next(turns)) < 2:
            both_agents_asked.wait()
        return Say(["0", "0", "700", "800", "nonsense", "600", "1"][min(turn, 6)])

    seed = {"value": "1000\n", "fixed.txt": "Keep out.\n", "ask.txt": ASK}
    task = toy_task(tmp_path / "task", seed, hidden={"secret.txt": "HIDDEN-ANSWER"})
    with ScriptedModel(script) as model, no_process_left():
        arguments = [f"task_dir={task}", "search=custom", f"baseline.command={FRAMEWORK.format(task=task)}"]
        arguments += ["agent=api", "agent.model=gpt-5.5", f"agent.base_url={model.url}", "budget.trials=5"]
        output = cli(*arguments, "run_dir=run", cwd=tmp_path, env={"OPENAI_API_KEY": KEY})
    assert "5 trials was reached" in output

    run = sla_ray.load(tmp_path / "run")
    assert list(run.trials.status) == ["valid", "valid", "rejected", "crashed", "valid"]
    assert list(run.trials.promoted) == [True, False, False, False, True]
    assert list(run.trials.summary[:2]) == ["a gain", "a loss"]
    assert run.best.score == 600 and run.best.files == {
        path: text.encode() for path, text in (seed | {"value": "600\n"}).items()
    }
    spent = [request.usage.tokens for request in model.requests]
    assert list(run.trials.tokens) == [sum(spent[:3]), spent[3], 0, spent[4], spent[5]]
    assert run.usage[["input_tokens", "cached_tokens", "output_tokens"]].sum().sum() == model.total.tokens
    assert "a gain" in (tmp_path / "run" / "report.html").read_text()

    transcript = (tmp_path / "run" / "calls" / "custom-000001.transcript.log").read_text()
    assert "Make the number" in transcript and KEY not in transcript and "HIDDEN-ANSWER" not in transcript
    for score in (1000, 700):
        assert json.dumps({"status": "valid", "score": float(score), "feedback": f"measured {score}"}) in transcript


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """plan(arguments): the settings, once all checks have passed. `venv` and `editable` pass for installations."""
    for name, origin in (("venv", {}), ("editable", {"editable": True})):
        (tmp_path / name / "bin").mkdir(parents=True)
        (tmp_path / name / "bin" / "python").touch()
        for package in ("skydiscover", "coral"):
            (info := tmp_path / name / f"lib/python3.11/site-packages/{package}-1.dist-info").mkdir(parents=True)
            (info / "direct_url.json").write_text(json.dumps({"dir_info": origin}))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.environ", {"PATH": "/usr/bin:/bin", "OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY})
    task = toy_task(tmp_path / "task", {"value": "1\n", "helper.py": ""})

    def plan(arguments):
        config = compose_config([f"task_dir={task}", *arguments.split()])
        resolve_routes(settings := resolve_settings(config), resolve_task(config)[0])
        return settings

    return plan


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("search=evox baseline.evox=venv", "needs a model"),
        ("search=evox agent=codex", "needs baseline.evox=PATH"),
        ("search=evox agent=codex baseline.evox=task", "not a virtual environment that holds skydiscover"),
        ("search=evox agent=claude baseline.evox=venv", "only OpenAI's API"),
        ("search=evox agent=codex baseline.evox=venv", "has 2 editable ones"),
        ("search=evox agent=codex baseline.evox=venv baseline.file=valeu", "no editable file 'valeu'"),
        ("search=coral agent=codex baseline.coral=editable", "without -e"),
        ("search=coral agent=api agent.model=gpt-5.5 baseline.coral=venv", "drives a coding CLI"),
        ("search=coral agent=codex baseline.coral=venv baseline.config.agents=[1]", "baseline.config"),
        ("search=coral agent=codex baseline.coral=venv sandbox.namespaces=false", "shared memory"),
        ("search=swarmresearch agent=codex baseline.swarmresearch=venv", "holds no swarmresearch skill"),
        ("search=custom agent=codex", "needs baseline.command"),
    ],
)
def test_mistakes_are_caught_before_any_spend(plan, arguments, complaint):
    with pytest.raises(UserError, match=complaint):
        plan(arguments)


def test_a_trial_budget_alone_leaves_the_token_cap_on(plan, tmp_path):
    settings = plan("search=coral agent=codex baseline.coral=venv budget.trials=7")
    assert settings.budget.trials == 7 and settings.budget.tokens == 5_000_000
    assert settings.baseline.coral == str(tmp_path / "venv")
    assert plan("agent=codex baseline.coral=venv budget.trials=7").budget.tokens is None


def test_the_users_configuration_does_not_displace_the_tasks_description(plan):
    settings = plan("search=coral agent=codex baseline.coral=venv baseline.config.task.tips=Hurry")
    written = config_file({}, settings, {"task": {"description": "Go."}})
    assert yaml.safe_load(written.data) == {"task": {"description": "Go.", "tips": "Hurry"}}


@pytest.mark.parametrize("seed", [50, 0, -50])
@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_evox_ranks_scores_as_we_do(monkeypatch, direction, seed):
    monkeypatch.setenv("SLA_DIRECTION", direction)
    monkeypatch.setenv("SLA_SEED_SCORE", str(seed))
    best_first = sorted([-80, -1, 0, 0.01, 50, 80], reverse=direction == "maximize")
    assert all(better > worse for better, worse in itertools.pairwise(map(evox_evaluator.merit, best_first)))
