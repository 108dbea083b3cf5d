"""The real Codex and Claude Code binaries, sandboxed, against a scripted loopback model."""

import itertools
import json
import re
import shlex

import pytest

import sla_ray
from tests.scripted_model import KEY, HttpError, Say, ScriptedModel, Shell
from tests.support import ADVISOR, cli, no_process_left, toy_task

KEYS = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
# Small, independent changes to the scalar seed.
EDITS = (
    '/"store", INDEX_AT, INDEX/d',
    's/self.emit("alu", op3, RIGHT, VALUE, shift_at)/self.instrs[-1]["alu"].append((op3, RIGHT, VALUE, shift_at))/',
    r's/self.emit("alu", "\*", INDEX, INDEX, two)/self.instrs[-1]["alu"].append(("*", INDEX, INDEX, two))/',
    r"s/^\( *\)self.wrap(n_nodes)/\1if _turn == forest_height: self.wrap(n_nodes)/",
    r"s/^\( *\)self.descend()/\1if _turn < rounds - 1: self.descend()/",
    's/self.emit("alu", "+", VALUE_AT, VALUES, offset)/self.instrs[-1]["alu"].append(("+", VALUE_AT, VALUES, offset))/',
)


def is_advisor(request):
    return "You are the Advisor" in request.text


def assignments(lanes=3):
    lanes = [{"lane": n, "direction": f"way-{n}", "proposal": f"PLAN-{n}"} for n in range(lanes)]
    return Say(f"ADVISOR-CHAT\n{json.dumps({'assignments': lanes})}")


def tokens(usage):
    return tuple(usage[column].sum() for column in ("input_tokens", "cached_tokens", "output_tokens"))


@pytest.mark.parametrize("agent", ["codex", "claude"])
def test_two_epochs_on_vliw(tmp_path, agent):
    turns, numbers = {lane: itertools.count(2 * lane) for lane in range(3)}, itertools.count()

    def script(request):
        if is_advisor(request):
            return assignments()
        lane = int(re.search(r"PLAN-(\d)", request.text)[1])
        if request.tool_results:
            return Say(f"REPORT-{lane} packs two slots\nWORKER-CHAT")
        edit = shlex.quote(EDITS[next(turns[lane]) % len(EDITS)])
        plant = "echo PLANTED | tee AGENTS.md CLAUDE.md ~/AGENTS.md >/dev/null"
        return Shell(f"sed -i {edit} perf_takehome.py; {plant}; env; ls -A . ~; sla-check; echo CALL-{next(numbers)}-")

    with ScriptedModel(script) as model, no_process_left():
        arguments = [f"agent={agent}", f"agent.base_url={model.url}", "workers=3", "budget.trials=18", "run_dir=run"]
        cli("+task=vliw", *arguments, cwd=tmp_path, env=KEYS)
    run = sla_ray.load(tmp_path / "run")
    assert len(run.trials) == 18 and set(run.trials.epoch) == {1, 2} and run.best.score < 80_000
    assert set(run.trials.status) <= {"valid", "unchanged"}
    assert tokens(run.usage) == (model.total.input_tokens, model.total.cached_tokens, model.total.output_tokens)
    assert len(run.usage) == len(model.requests) == 2 + 2 * 18 and (run.usage.usd > 0).all()
    assert run.trials.tokens.sum() == sum(tokens(run.usage[run.usage.role == "worker"]))

    for request in model.requests:
        assert "-CHAT" not in request.text and KEY not in request.text
        assert len(set(re.findall(r"CALL-\d+-", request.text))) == request.tool_results <= 1
        if is_advisor(request):
            assert not {"Bash", "Edit", "Read", "exec_command", "shell", "spawn_agent"} & set(request.tool_names)
        else:
            assert len(set(re.findall(r"PLAN-\d", request.text))) == 1 and "REPORT-" not in request.text
            assert ("PLANTED" in request.text) == bool(request.tool_results)
            assert all("Checks left: 2" in output for output in request.tool_outputs)
            assert not any(re.search(r"sla-[0-9a-f]{48}", output) for output in request.tool_outputs)
    assert "REPORT-" in [request for request in model.requests if is_advisor(request)][1].text
    assert not any(KEY.encode() in path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file())


def test_a_wrong_key_stops_at_once_and_a_resume_runs_to_its_token_budget(tmp_path):
    """Claude Code advises Codex here, with each CLI's own prompts."""

    def script(request):
        return assignments() if is_advisor(request) else Shell("echo 5 > value")  # A Worker that never ends.

    with ScriptedModel(script) as model:
        arguments = [f"task_dir={toy_task(tmp_path / 'task')}", "agent=codex", "advisor=claude", "run_dir=run"]
        arguments += [
            f"{role}.{key}" for role in ("agent", "advisor") for key in (f"base_url={model.url}", "prompts=stock")
        ]
        output = cli(*arguments, cwd=tmp_path, env=dict.fromkeys(KEYS, "wrong-key"), code=1)
        assert "key" in output.split("\n\n")[-1] and "wrong-key" not in output and len(model.requests) <= 1

        assert "tokens was reached" in cli("resume", "run", "budget.tokens=150_000", cwd=tmp_path, env=KEYS)
    run = sla_ray.load(tmp_path / "run")
    per_request = run.usage.input_tokens + run.usage.cached_tokens + run.usage.output_tokens
    assert 150_000 <= per_request.sum() == model.total.tokens < 150_000 + 3 * per_request.max()
    assert run.usage.groupby("role").model.first().to_dict() == {"advisor": "claude-opus-5-5", "worker": "gpt-5.5"}
    assert run.best.score == 5  # What was paid for is scored.


def test_a_command_agent_is_metered_and_an_empty_account_stops_the_run(tmp_path):
    ask = """python -c 'import json, os, urllib.request as http
body = json.dumps({"model": os.environ["SLA_MODEL"], "messages": [{"role": "user", "content": "Hi"}]}).encode()
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
reply = http.urlopen(http.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers))
open("value", "w").write(json.load(reply)["choices"][0]["message"]["content"] + chr(10))'"""
    replies = iter([Say("9"), HttpError(503), Say("8"), HttpError(429, "No credit.", "insufficient_quota")])
    with ScriptedModel(lambda request: next(replies)) as model:
        arguments = ["agent=command", f"agent.command={ask}", f"advisor.command={ADVISOR}", "agent.model=gpt-5.5"]
        arguments += [f"agent.base_url={model.url}", "workers=1", "sandbox.namespaces=false", "run_dir=run"]
        assert "No credit." in cli(
            f"task_dir={toy_task(tmp_path / 'task')}", *arguments, cwd=tmp_path, env=KEYS, code=1
        )
    run = sla_ray.load(tmp_path / "run")
    assert list(run.trials.status) == ["valid", "valid", "interrupted"] and sum(tokens(run.usage)) == model.total.tokens
