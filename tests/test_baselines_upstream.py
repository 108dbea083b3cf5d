"""The real frameworks against a scripted loopback model. Each is skipped unless its variable names an installation."""

import itertools
import os
import re

import pytest

import sla_ray
from tests.scripted_model import KEY, Say, ScriptedModel, Shell
from tests.support import cli, no_process_left, start_cli, toy_task, wait_for

KEYS = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
HEARTBEAT = "After planning, continue optimizing."  # With this CORAL resumes an agent after a score.
# A line of EvoX's first search strategy, and what the scripted one does before it.
ADDING, ANNOUNCE = "self.programs[program.id] = program", 'print("The new strategy holds", program.solution); '


def baseline(name):
    if not (path := os.environ.get(variable := f"SLA_TEST_{name.upper()}")):
        pytest.skip(f"{variable} is not set")
    return [f"search={name}", f"baseline.{name}={path}", "run_dir=run"]


def tokens(run):
    return run.usage[["input_tokens", "cached_tokens", "output_tokens"]].sum().sum()


def test_evox_evolves_programs_and_its_own_strategy(tmp_path):
    arguments, values = baseline("evox"), itertools.chain([900, "oops", 800], itertools.count(950))

    def script(request):
        assert request.body["reasoning_effort"] == "high" and not {"temperature", "max_tokens"} & request.body.keys()
        if "<<<<<<< SEARCH" in request.text and "Make the number" in request.text.split("<<<<<<<")[0]:
            return Say(f"<<<<<<< SEARCH\n# Next\n=======\n# Next\n{next(values)}\n>>>>>>> REPLACE")
        if "class EvolvedProgramDatabase" in request.text:
            blocks = re.findall(r"```python\n(.*?)```", request.text, re.DOTALL)
            strategy = max((block for block in blocks if "class EvolvedProgramDatabase" in block), key=len)
            return Say(f"```python\n{strategy.replace(ADDING, ANNOUNCE + ADDING)}```")
        return Say("Try other numbers.")

    evaluate = """printf '{"score": %s}' $(sed -n 2p $SLA_CANDIDATE/main.py)"""
    task = toy_task(tmp_path / "task", {"main.py": "# Next\n1000\n"}, evaluate=evaluate)
    with ScriptedModel(script) as model, no_process_left():
        arguments += ["agent=api", "agent.model=gpt-5.5", f"agent.base_url={model.url}", "budget.trials=8"]
        cli(f"task_dir={task}", *arguments, "baseline.config.search.switch_interval=2", cwd=tmp_path, env=KEYS)
    run = sla_ray.load(tmp_path / "run")
    assert len(run.trials) == 8 and run.trials.score.isna().sum() == 1 and run.best.score == 800
    assert tokens(run) == model.total.tokens
    assert "The new strategy holds # Next" in (tmp_path / "run/calls/evox-000001.transcript.log").read_text()


@pytest.mark.parametrize("agent", ["codex", "claude"])
def test_coral_agents_submit_until_they_are_stopped(tmp_path, agent):
    arguments, values = baseline("coral"), itertools.count(999, -1)

    def script(request):
        value = next(values)
        return Shell(f"echo {value} > value; coral eval -m 'Try {value}'")

    with ScriptedModel(script) as model, no_process_left():
        arguments += [f"task_dir={toy_task(tmp_path / 'task')}", f"agent={agent}", f"agent.base_url={model.url}"]
        with start_cli(*arguments, "workers=2", "budget.hours=0.05", cwd=tmp_path, env=KEYS) as process:
            wait_for(lambda: process.poll() is not None or any(HEARTBEAT in r.text for r in model.requests))
            cli("stop", "run", cwd=tmp_path)
            output, _ = process.communicate(timeout=60)
    assert process.returncode == 0 and "user's request" in output, output
    run = sla_ray.load(tmp_path / "run")
    scored = run.trials.dropna(subset="score")
    assert len(scored) and run.best.score == scored.score.min() < 1000
    assert all(summary == f"Try {score:g}" for summary, score in zip(scored.summary, scored.score, strict=True))
    assert any(HEARTBEAT in r.text for r in model.requests)
    assert all(any(f"agent-{n}" in r.text and "Make the number" in r.text for r in model.requests) for n in (1, 2))
    assert tokens(run) >= model.total.tokens > 0  # What `stop` cut off is charged at an estimate.


@pytest.mark.parametrize("agent", ["codex", "claude"])
def test_swarmresearch_spawns_by_its_skill_until_the_tokens_are_spent(tmp_path, agent):
    """The script reads the skill, and types its own command for an explorer, and then the one for an optimizer."""
    arguments, values = baseline("swarmresearch"), itertools.count(999, -1)

    def search_agent(request, branch):
        if any(f"{branch} done" in output for output in request.tool_outputs):
            return Say("Committed.")
        work = f"echo {next(values)} > value && ./task-eval {branch} && git commit -qam Lower && echo {branch} done"
        return Shell(f"git worktree add -q .worktrees/{branch} {branch} && cd .worktrees/{branch} && {work}")

    def script(request):
        typed = "\n".join(text for text in request.text.splitlines() if text.startswith("Follow the swarmresearch"))
        if branches := re.findall(r"researcher-\d", typed):
            return search_agent(request, branches[-1])
        outputs = "\n".join(request.tool_outputs)
        if not request.tool_results:
            return Shell(f"cat prompt.md; grep 'Follow the swarmresearch' .{agent}/skills/swarmresearch/SKILL.md")
        commands = [line for line in request.tool_outputs[0].splitlines() if "| jq" in line]
        explorer, optimizer = (line.partition("; rm -f")[0] for line in commands)  # Codex refuses that clean-up.
        if request.tool_results == 1:
            return Shell("git branch researcher-1 master; " + explorer.replace("branch_name", "researcher-1"))
        if request.tool_results == 2:
            optimizer = optimizer.replace("<parent_session_id>", re.search(r"session_id=([0-9a-f-]+)", outputs)[1])
            return Shell("git branch researcher-2 researcher-1; " + optimizer.replace("<branch_name>", "researcher-2"))
        return Say("I shall stop here.")

    with ScriptedModel(script) as model, no_process_left():
        arguments += [f"task_dir={toy_task(tmp_path / 'task')}", f"agent={agent}", f"agent.base_url={model.url}"]
        assert "tokens was reached" in cli(*arguments, "budget.tokens=300_000", cwd=tmp_path, env=KEYS)
    run = sla_ray.load(tmp_path / "run")
    assert list(run.trials.summary) == ["researcher-1", "researcher-2"] and run.best.score == 998
    assert "swarmresearch-explorer" in model.requests[0].text and "I shall stop here." in model.requests[-1].text
    assert tokens(run) == model.total.tokens
