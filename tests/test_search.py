"""The search rules, on the real loop and run folder."""

import asyncio
import dataclasses
import itertools
import json
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sla_ray.errors import UserError
from sla_ray.sandbox.process import Completed
from sla_ray.search.assignments import InvalidReply, parse_reply
from sla_ray.search.stopping import Stop
from sla_ray.state.calls import Reply
from sla_ray.state.records import Assignment, Status, Trial, Verdict
from sla_ray.state.run import replay
from tests.simulation import Simulation, advice, count_down, read_value, steady_advisor, submit, toy, value_of


def in_turn(*replies):
    replies = iter(replies)
    return lambda call: next(replies)


@settings(max_examples=25)
@given(
    seed=st.integers(),
    workers=st.integers(1, 5),
    share=st.integers(1, 3),
    schedule=st.sampled_from(["rolling", "barrier"]),
    direction=st.sampled_from(["minimize", "maximize"]),
)
def test_the_rules_hold_whatever_the_agents_do(tmp_path_factory, seed, workers, share, schedule, direction):
    chance = random.Random(seed)

    def advisor(call):
        lanes = chance.sample(call.lanes, chance.randint(1, workers))
        return advice({lane: chance.choice("aab") for lane in lanes}) if chance.random() < 0.9 else Reply(text="Hm.")

    def worker(call):
        wasted = [Reply(changes=call.parent), Reply(failure=Status.AGENT_FAILED), submit("broken")]
        return chance.choice(wasted) if chance.random() < 0.3 else submit(value_of(call.parent) + chance.randint(-4, 4))

    run = Simulation(tmp_path_factory.mktemp("run"), worker, advisor, task=toy(direction=direction))
    run.run(workers=workers, trials_per_epoch=share, schedule=schedule, trials=40)

    sign, best, lanes, kept, in_flight = run.task.spec.sign, (run.writer.seed, 1000), {}, {}, set()
    for record, _, _ in replay(run.folder / "journal.jsonl"):
        if isinstance(record, Assignment):
            assert not in_flight or schedule == "rolling"
            old = lanes.get(record.lane)
            is_new = old is None or old.direction != record.direction
            lanes[record.lane] = record
            assert record.since == (record.epoch if is_new else old.since)
        elif isinstance(record, Trial) and record.status == Status.RUNNING:
            assignment = lanes[record.lane]
            assert assignment.proposal and record.lane not in in_flight
            assert (record.direction, record.since) == (assignment.direction, assignment.since)
            assert (record.parent, record.parent_score) == kept.get((record.lane, record.since), best)
            in_flight.add(record.lane)
        elif isinstance(record, Trial) and record.finished:
            in_flight.remove(record.lane)
            baseline, is_valid = kept.get((record.lane, record.since)), record.status == Status.VALID
            assert is_valid == (record.score is not None)
            assert record.retained == (is_valid and (not baseline or sign * record.score > sign * baseline[1]))
            assert record.promoted == (is_valid and sign * record.score > sign * best[1])
            if record.retained:
                kept[record.lane, record.since] = record.candidate, record.score
            best = (record.candidate, record.score) if record.promoted else best
    assert len(run.trials) == 40 and not run.stop.failed
    assert run.history.best[:2] == best
    assert len(run.evaluated) == len(set(run.evaluated))
    assert schedule == "rolling" or max(Counter((t.epoch, t.lane) for t in run.trials).values()) <= share


@pytest.mark.parametrize("schedule", ["rolling", "barrier"])
def test_both_schedules_pay_for_one_pass_an_epoch(tmp_path, schedule):
    run = Simulation(tmp_path).run(workers=3, trials_per_epoch=3, schedule=schedule, trials=36)
    assert len(run.prompts("advisor")) == 4


def test_rolling_lanes_work_on_past_a_slow_lane_and_a_slow_advisor(tmp_path):
    async def held_up(reply):
        while len(run.history.trials) < 20:
            await asyncio.sleep(0)
        return reply

    def worker(call):
        return held_up(count_down(call)) if call.name == "trial-000001" else count_down(call)

    def advisor(call):
        return steady_advisor(call) if call.name == "advisor-000001" else held_up(advice({0: "new", 1: "new"}))

    run = Simulation(tmp_path, worker, advisor)
    run.run(workers=2, trials_per_epoch=2, trials=30)
    assert {trial.lane for trial in run.trials[:20]} == {1}
    assert '0: "way-0", its best none, trial in flight' in run.prompts("advisor")[1]
    assert run.history.trials.find("trial", 1).direction == "way-0"
    assert run.trials[-1].direction == "new"


def test_a_lane_that_keeps_failing_waits_for_the_next_pass(tmp_path):
    def worker(call):
        return submit("broken", note=call.name) if call.lanes == [0] else count_down(call)

    run = Simulation(tmp_path, worker).run(workers=4, trials_per_epoch=2, trials=48)
    assert max(Counter(trial.epoch for trial in run.trials if trial.lane == 0).values()) == 2


def test_a_new_direction_keeps_a_worse_first_candidate(tmp_path):
    workers = in_turn(submit(900), submit(950), submit(940), submit(960))
    advisors = in_turn(advice({0: "a"}), advice({0: "b"}), advice({0: "B"}), advice({0: "b"}))
    run = Simulation(tmp_path, workers, advisors).run(workers=1, trials_per_epoch=1, schedule="barrier", trials=4)
    outcomes = [(trial.parent_score, trial.retained) for trial in run.trials]
    assert outcomes == [(1000, True), (900, True), (950, True), (940, False)]
    assert run.history.best.score == 900


def test_work_that_a_fault_left_half_done_is_kept_only_if_it_is_a_gain(tmp_path):
    halves = (dataclasses.replace(submit(value), failure=Status.PROVIDER_FAILED) for value in (2000, 900))
    run = Simulation(tmp_path, in_turn(*halves)).run(workers=1, trials=2)
    assert [(trial.parent_score, trial.retained) for trial in run.trials] == [(1000, False), (1000, True)]


def test_a_worker_hears_nothing_of_other_lanes_but_the_best_score(tmp_path):
    run = Simulation(tmp_path).run(workers=3, trials=18)
    for call in (call for call in run.calls if call.role == "worker"):
        others = {0, 1, 2} - set(call.lanes)
        assert f"plan-for-way-{call.lanes[0]}" in call.prompt.text
        assert not any(f"way-{lane}" in call.prompt.text for lane in others)
        assert "report-of" not in call.prompt.text
    assert "measured 99" in run.prompts("worker")[-1]
    for role in ("worker", "advisor"):
        assert len({call.prompt.standing for call in run.calls if call.role == role}) == 1


def test_the_advisor_sees_kinds_of_outcome_apart_and_no_rejected_code(tmp_path):
    replies = (
        submit(900, "first line\nsecond line", note="best-code"),
        submit(950, "worse", note="rejected-code"),
        submit("broken", "crash", note="rejected-code"),
        Reply(failure=Status.PROVIDER_FAILED, detail="overloaded"),
        submit(1),
    )
    run = Simulation(tmp_path, in_turn(*replies)).run(workers=1, trials_per_epoch=4, schedule="barrier", trials=5)
    prompt = run.prompts("advisor")[1]
    assert '"way-0" | 900 | 1 | 1 | 1 | 1 | 3' in prompt
    assert "best-code" in prompt and "first line" in prompt
    assert not any(word in prompt for word in ("rejected-code", "second line", "overloaded", "provider", "budget"))


def test_an_invalid_answer_is_asked_again_a_bounded_number_of_times(tmp_path):
    run = Simulation(tmp_path, advisor=lambda call: advice({7: "far"})).run(trials=5)
    assert run.stop.failed and "from 0 to 2" in run.stop.reason
    assert len(run.prompts("advisor")) == 3 and not run.trials
    assert "from 0 to 2" in run.prompts("advisor")[1]


def test_lanes_carry_on_through_a_failed_pass_but_not_for_ever(tmp_path):
    answers = itertools.chain([advice({0: "a"})], itertools.repeat(Reply(text="no")))
    run = Simulation(tmp_path, advisor=lambda call: next(answers))
    run.run(workers=1, trials_per_epoch=1, schedule="barrier", trials=50)
    assert run.stop.failed and len(run.trials) == 3 and len(run.prompts("advisor")) == 10


@pytest.mark.parametrize(
    ("worker", "cause", "streak"),
    [
        (lambda call: Reply(changes=call.parent), "20 unchanged", 20),
        (lambda call: submit(1001), "20 repeat", 20),
        (lambda call: submit("broken", note=call.name), "That is no number.", 20),
        (lambda call: Reply(failure=Status.AGENT_FAILED, detail="no such flag"), "no such flag", 8),
    ],
)
def test_a_streak_of_futile_trials_stops_the_run_with_its_cause(tmp_path, worker, cause, streak):
    def same_again(call):  # An agent that finds its change made already makes none.
        return worker(call) if cause != "20 repeat" or call.name != "trial-000001" else submit(999)

    run = Simulation(tmp_path, same_again).run(workers=1, trials=100)
    assert run.stop.failed and cause in run.stop.reason
    assert streak <= len(run.trials) <= streak + 2


def test_a_failing_seed_stops_the_run_before_any_call(tmp_path):
    run = Simulation(tmp_path, evaluator=lambda changes: Verdict(status=Status.CRASHED, feedback="no module named x"))
    with pytest.raises(UserError, match="no module named x"):
        run.run(trials=5)
    assert not run.calls


def test_an_evaluators_failure_is_retried_and_never_held_against_the_candidate(tmp_path):
    failures = iter([False, True, True, True, True, False])

    def evaluator(changes):
        return Verdict(status=Status.EVALUATOR_FAILED) if next(failures) else read_value(changes)

    run = Simulation(tmp_path, lambda call: submit(5), evaluator=evaluator).run(workers=1, trials=2)
    assert [trial.status for trial in run.trials] == [Status.EVALUATOR_FAILED, Status.VALID]


@pytest.mark.parametrize(("kills", "status"), [(2, Status.VALID), (3, Status.CRASHED)])
def test_a_killed_evaluation_stands_only_if_it_is_killed_every_time(tmp_path, kills, status):
    killed = Verdict(status=Status.CRASHED, feedback=f"The evaluation {Completed('exited', -9, 0, 0).explain()}")
    left = iter([killed] * kills)
    run = Simulation(tmp_path, evaluator=lambda changes: (changes and next(left, None)) or read_value(changes))
    assert [trial.status for trial in run.run(workers=1, trials=1).trials] == [status]


def test_lost_calls_use_up_no_attempts_and_no_budget_but_cannot_go_on_for_ever(tmp_path):
    lost = Reply(failure=Status.INTERRUPTED, detail="Its node died.")
    advisor, worker = in_turn(*[lost] * 4, advice({0: "a"})), in_turn(*[lost] * 10, submit(1))
    run = Simulation(tmp_path, worker, advisor).run(workers=1, trials=1)
    assert run.history.best.score == 1 and not any("node died" in call.prompt.text for call in run.calls)
    run = Simulation(tmp_path, lambda call: lost).run(workers=1, trials=2)
    assert run.stop.failed and "20 interrupted" in run.stop.reason


def test_the_target_and_the_time_budget_end_the_run(tmp_path):
    assert Simulation(tmp_path / "a").run(workers=1, target=995, trials=99).history.best.score == 995
    run = Simulation(tmp_path / "b", lambda call: asyncio.sleep(999)).run(workers=1, hours=0.0005)
    assert "hours" in run.stop.reason and run.trials[-1].status == Status.INTERRUPTED


def test_resume_scores_what_was_paid_for_and_retries_what_was_cut_off(tmp_path):
    class StoppedWhileScoring(Simulation):
        async def evaluate(self, candidate):
            if candidate != self.writer.seed:
                self.search.halt(Stop("Enough."))
                await asyncio.sleep(999)
            return await super().evaluate(candidate)

    first = StoppedWhileScoring(tmp_path, lambda call: submit(7) if call.lanes == [0] else asyncio.sleep(999))
    first.run(workers=2, trials=2)
    second = Simulation(tmp_path).run(workers=2, trials=2)
    assert sorted((trial.trial, trial.status) for trial in second.trials) == [
        (1, "valid"),
        (2, "interrupted"),
        (3, "valid"),
    ]
    assert second.history.trials.find("trial", 1).score == 7
    assert [call.role for call in second.calls] == ["worker"]


def test_a_lucky_measurement_is_neither_promoted_nor_recorded(tmp_path):
    chance, seen = random.Random(1), set()

    def evaluator(changes):
        luck = 0.5 if changes and value_of(changes) not in seen else chance.gauss(1, 0.01)
        seen.add(value_of(changes))
        return Verdict(status=Status.VALID, score=value_of(changes) * luck)

    run = Simulation(tmp_path, in_turn(submit(1001), submit(800), submit(2)), evaluator=evaluator, task=toy(noisy=True))
    run.run(workers=1, trials_per_epoch=2, schedule="barrier", trials=3)
    lucky, real, _ = run.trials
    assert not lucky.promoted and lucky.score == pytest.approx(1001, rel=0.03)
    assert lucky.feedback.startswith("Not confirmed") and real.feedback.startswith("Confirmed")
    assert real.promoted and real.score == pytest.approx(800, rel=0.03)
    comparison = run.history.comparisons.find("challenger", real.candidate)
    assert 0.15 < comparison.gain_low < comparison.gain < comparison.gain_high < 0.25
    assert "Noise floor" in run.prompts("advisor")[0]


def test_a_gain_is_found_although_the_machine_has_slowed_down(tmp_path):
    def evaluator(changes):
        return Verdict(status=Status.VALID, score=value_of(changes) * (1.3 if run.calls else 1))

    run = Simulation(tmp_path, lambda call: submit(900), evaluator=evaluator, task=toy(noisy=True))
    assert run.run(workers=1, trials=1).trials[0].promoted


def test_scores_from_another_device_are_never_compared(tmp_path):
    def on(device):
        return lambda changes: Verdict(status=Status.VALID, score=value_of(changes), device=device)

    Simulation(tmp_path, evaluator=on("H100")).run(trials=2)
    with pytest.raises(UserError, match="from 'H100' and cannot be compared with 'CPU'"):
        Simulation(tmp_path, evaluator=on("CPU")).run(trials=4)


def test_a_resume_refuses_an_evaluator_that_has_changed(tmp_path):
    Simulation(tmp_path).run(trials=2)
    changed = Simulation(tmp_path, evaluator=lambda changes: Verdict(status=Status.VALID, score=value_of(changes) / 2))
    with pytest.raises(UserError, match="The evaluator has changed"):
        changed.run(trials=4)
    assert not changed.calls


ANSWER = {"assignments": [{"lane": 1, "direction": "a {b}", "proposal": 'Say "assignments".'}]}


@given(before=st.text(), after=st.text().filter(lambda text: "assignments" not in text), indent=st.none() | st.just(2))
def test_an_answer_is_found_in_any_prose(before, after, indent):
    reply = f'{before}{{"assignments": "a draft"}}\n```json\n{json.dumps(ANSWER, indent=indent)}\n```{after}'
    assert parse_reply(reply, 2) == {1: ("a {b}", 'Say "assignments".', False)}


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["lane", "direction", "proposal"]), inner),
)


@given(st.text() | JSON.map(lambda value: json.dumps({"assignments": value})))
def test_any_other_answer_is_invalid_and_nothing_worse(reply):
    try:
        proposals = parse_reply(reply, 2)
    except InvalidReply:
        return
    assert proposals and set(proposals) <= {0, 1}
