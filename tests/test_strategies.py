"""What each strategy adds or withholds, seen in the requests that the model received.

The gateway, the sandbox and the agents are real. Only Ray is left out.
"""

import asyncio
import itertools
import json
import re

import pytest

from sla_ray.agents.agent import ModelAccess
from sla_ray.agents.workshop import Workshop
from sla_ray.cluster.accounts import Accounts
from sla_ray.gateway.route import Route
from sla_ray.gateway.server import Gateway
from sla_ray.judging.site import Site
from sla_ray.search.ablations import MAX_READ, MAX_READ_IN_ALL, MAX_READS
from sla_ray.search.rendering import estimate_tokens
from sla_ray.settings import AgentSettings
from sla_ray.state.calls import Reply
from sla_ray.state.files import File
from tests.scripted_model import KEY, Say, ScriptedModel, Shell
from tests.simulation import Simulation, advice, count_down, steady_advisor, submit, toy, value_of

AGENTS = {
    "api": AgentSettings(name="api", provider="anthropic", model="claude-opus-5-5"),
    "claude": AgentSettings(name="claude", provider="anthropic", model="claude-opus-5-5"),
    "codex": AgentSettings(name="codex", provider="openai", model="gpt-5.5"),
}


class Metered(Simulation):
    def __init__(self, folder, sandbox, model, agent):
        super().__init__(folder)
        self.agent, self.route = agent, Route(agent.provider, agent.model, model.url, KEY)
        self.site = Site(self.task, sandbox)

    async def call(self, call):
        accounts = Accounts(self.search)
        with accounts.open(call.name, call.role, self.agent.model) as account:
            async with Gateway(accounts) as gateway, gateway.session(account, self.route) as session:
                access = ModelAccess(gateway.port, session.token)
                return await asyncio.to_thread(Workshop(self.site).carry_out, call, self.agent, access, self.evaluator)


@pytest.fixture
def requests_of(tmp_path, sandbox):
    """Two epochs of one trial a lane. Returns the last Advisor request, and the two of the last trial."""

    def requests_of(search, agent="api", workers=2, trials=4):
        numbers = itertools.count(1)

        def script(request):
            if "You are the Advisor" in request.text:
                if "# The record" in request.text and "Read 1:" not in request.text:
                    return Say('{"read": [0, 9999]}')
                return Say(advice({lane: f"way-{lane}" for lane in range(workers)}).text)
            if request.text.rfind("OUTPUT-") > request.text.rfind("Your folder holds"):
                number = max(map(int, re.findall(r"OUTPUT-(\d+)", request.text)))
                return Say(f"REPORT-{number}\nCHAT-{number}")
            number = next(numbers)
            look = '[ -z "$SLA_RECORD" ] || (cd $SLA_RECORD; grep -r . .)'
            return Shell(f"echo {999 - number} CODE-$(({number})) > value; {look}; echo OUTPUT-{number}")

        with ScriptedModel(script) as model:
            run = Metered(tmp_path, sandbox, model, AGENTS[agent])
            run.run(search=search, workers=workers, trials_per_epoch=1, schedule="barrier", trials=trials)
        assert [trial.status for trial in run.trials] == ["valid"] * trials, model.requests[-1].tool_outputs
        advisor = [request.text for request in model.requests if "You are the Advisor" in request.text]
        worker = [request.text for request in model.requests if f"OUTPUT-{trials}" in request.text]
        return advisor[-1] if advisor else None, worker[-1]

    return requests_of


def count(mark, text):
    return len(set(re.findall(rf"{mark}-\d+", text)))


def test_sla(requests_of):
    advisor, worker = requests_of("sla")
    assert "## Directions" in advisor and (
        count("REPORT", advisor),
        count("CHAT", advisor),
        count("CODE", advisor),
    ) == (2, 0, 1)
    assert [count(mark, worker) for mark in ("plan-for-way", "OUTPUT", "REPORT", "CHAT", "CODE")] == [1, 1, 0, 0, 0]


def test_no_reconstruction_gives_the_advisor_the_raw_record_and_no_summary(requests_of):
    advisor, worker = requests_of("no_reconstruction")
    assert "## Directions" not in advisor and "# Evidence" not in advisor
    assert "## Trial 1, lane" in advisor and (count("REPORT", advisor), count("CODE", advisor)) == (2, 1)
    assert (count("plan-for-way", worker), count("REPORT", worker)) == (1, 0)


def test_no_isolation_lets_workers_read_other_lanes_and_the_history(requests_of):
    _, worker = requests_of("no_isolation")
    assert (count("plan-for-way", worker), count("REPORT", worker), count("CHAT", worker)) == (2, 2, 0)
    assert re.search(r"lane-\d/value:99\d CODE-\d", worker)


def test_no_assignments_runs_the_advisor_and_tells_workers_nothing_of_it(requests_of):
    advisor, worker = requests_of("no_assignments")
    assert "## Directions" in advisor and "way-" not in worker


@pytest.mark.parametrize("agent", AGENTS)
def test_stateful_lanes_resume_their_own_conversation_only(requests_of, agent):
    advisor, worker = requests_of("stateful", agent)
    assert [count(mark, worker) for mark in ("plan-for-way", "OUTPUT", "CHAT")] == [1, 2, 1]
    assert count("CHAT", advisor) == 0


def test_react_has_no_advisor_a_bounded_conversation_and_the_history_on_request(requests_of):
    advisor, worker = requests_of("react", workers=1, trials=9)
    summary = worker[worker.rindex("# Iteration 9") :].partition("All earlier experiments")[0]
    assert advisor is None and count("REPORT", summary) == 5 and "CHAT-8" in summary and count("CODE", worker) == 0
    assert "OUTPUT-8" in worker and "OUTPUT-1" not in worker and 'history.md:Summary: "REPORT-1"' in worker


def test_full_history_reads_every_result_and_all_code_again(requests_of):
    advisor, worker = requests_of("full_history", workers=1, trials=7)
    assert advisor is None and [count(mark, worker) for mark in ("REPORT", "CODE", "CHAT", "OUTPUT")] == [6, 6, 0, 1]


@pytest.mark.parametrize(("length", "reads"), [(10, MAX_READS), (10**9, MAX_READ_IN_ALL // MAX_READ)])
def test_an_advisor_that_reads_the_record_is_held_to_its_limits(tmp_path, length, reads):
    def advisor(call):
        if "is 0 characters" in call.prompt.text:
            return Reply(text=json.dumps({"assignments": [{"lane": 0, "direction": "a", "proposal": "x" * 4000}]}))
        return steady_advisor(call) if "no more" in call.prompt.text else Reply(text=f'{{"read": [0, {length}]}}')

    run = Simulation(tmp_path, advisor=advisor)
    run.run(search="no_reconstruction", workers=1, trials_per_epoch=12, schedule="barrier", trials=13)
    assert len(run.prompts("advisor")) == 2 + reads and f"Read {reads}:" in run.prompts("advisor")[-1]


@pytest.mark.parametrize(("search", "role"), [("sla", "advisor"), ("sla", "worker"), ("react", "worker")])
def test_prompts_do_not_grow(tmp_path, search, role):
    run = Simulation(tmp_path, lambda call: submit(value_of(call.parent) + 1, "Tried.\nA note.", note=call.name))
    sizes = [estimate_tokens(prompt) for prompt in run.run(search=search, workers=1, trials=150).prompts(role)]
    assert sizes[-1] < 1.1 * sizes[len(sizes) // 3]


def test_the_advisor_can_hand_a_lane_to_the_tuner_for_a_bounded_turn(tmp_path):
    def advisor(call):
        lanes = [{"lane": lane, "direction": "a", "proposal": "p", "tuner": lane == 1} for lane in call.lanes]
        return Reply(text=json.dumps({"assignments": lanes}))

    async def slow(call):
        await asyncio.sleep(0.02)
        return count_down(call)

    task = toy()
    task.seed["knobs"] = File(b"X = 1  # knob: 1..9")
    run = Simulation(tmp_path, lambda call: count_down(call) if call.tuned else slow(call), advisor, task=task)
    run.run(workers=2, trials_per_epoch=2, trials=20)
    first_epoch = [trial for trial in run.trials if trial.epoch == 1]
    assert all(trial.tuned == (trial.lane == 1) for trial in run.trials)
    assert sum(trial.tuned for trial in first_epoch) <= 8 and sum(not trial.tuned for trial in first_epoch) >= 4
    assert "declares 1 knobs" in run.prompts("advisor")[0] and "knob: 4, 8, 16" in run.prompts("worker")[0]


def test_workers_take_a_tuner_lane_that_has_no_knobs(tmp_path):
    answer = {"assignments": [{"lane": 0, "direction": "a", "proposal": "p", "tuner": True}]}
    run = Simulation(tmp_path, advisor=lambda call: Reply(text=json.dumps(answer))).run(workers=1, trials=2)
    assert [(trial.tuned, trial.status) for trial in run.trials] == [(False, "valid")] * 2
