"""Prompts stay small, and what agents wrote stays quoted."""

import dataclasses
import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sla_ray.judging.stored import create_run
from sla_ray.search.evidence import Tally
from sla_ray.search.listing import MAX_CHARACTERS, list_candidate
from sla_ray.search.rendering import estimate_tokens, fence, quote
from sla_ray.search.sla import Sla
from sla_ray.settings import AgentSettings, Settings
from sla_ray.state.files import File
from sla_ray.state.records import Assignment, Trial, Verdict
from sla_ray.state.run import RunWriter
from tests.simulation import toy


def crowded_run(folder, trials, workers, alphabet):
    """Every text is as long as it may be, and nearly every trial has a direction of its own."""
    chance, task = random.Random(0), toy()
    texts = ["".join(chance.choices(alphabet, k=4000)) for _ in range(20)]
    create_run(folder, task)
    run = RunWriter(folder)
    run.record(Verdict(candidate=run.seed, status="valid", score=1e9, feedback=texts[0], metrics=texts[1]))
    for number in range(1, trials + 1):
        tag, text = f"{number // 2}{chance.choice(texts)}"[:48], chance.choice(texts)
        lane = {"lane": number % workers, "epoch": number, "direction": tag, "since": number}
        outcome = (
            {"status": "valid", "score": 1e9 / (number + 0.3), "promoted": True}
            if number % 2
            else {"status": "crashed"}
        )
        ancestry = {"parent": run.seed, "parent_score": 1e9 / 3, "candidate": run.seed}
        run.history.apply(Assignment(**lane, proposal=text, after_trials=number), 0)
        run.history.apply(
            Trial(trial=number, **lane, **outcome, **ancestry, summary=text[:80], feedback=text, started=0), 0
        )
    agent = AgentSettings(name="command")
    return Sla(task, Settings(agent=agent, advisor=agent, workers=workers), run)


@pytest.mark.parametrize(("trials", "workers"), [(0, 3), (40, 3), (5000, 15), (600, 256)])
@pytest.mark.parametrize("alphabet", [string.ascii_lowercase + " " * 6, string.printable, "速度改善🙂\0"])
def test_the_advisors_context_is_bounded(tmp_path, trials, workers, alphabet):
    prompt = crowded_run(tmp_path, trials, workers, alphabet).for_advisor(complaint=alphabet * 99)
    assert estimate_tokens(prompt.text) < 4000
    assert not trials or f"trial {trials}," in prompt.text


def test_a_tally_that_keeps_up_is_one_made_afresh(tmp_path):
    sla, chance = crowded_run(tmp_path, 0, 1, "a"), random.Random(0)
    history, place = sla.run.history, {"lane": 0, "epoch": 1, "since": 1, "parent": "", "parent_score": 50.0}
    tally = Tally(history, -1)
    for number in range(1, 1500):
        score = chance.choice([None, chance.randrange(100)])
        ended = {"status": "crashed" if score is None else "valid", "score": score, "promoted": score == 0}
        history.apply(Trial(trial=number, direction=str(chance.randrange(99)), **place, **ended, started=0), 0)
        evidence = tally.gather(["7"])
    assert evidence == Tally(history, -1).gather(["7"]) and evidence.direction_count == 99
    trials = [trial for trial in history.trials.tail(1500) if trial.direction == "7"]
    scores, seven = [trial.score for trial in trials if trial.score is not None], evidence.directions[1]
    assert (seven.best, seven.improved, seven.last_trial) == (
        min(scores),
        sum(s < 50 for s in scores),
        trials[-1].trial,
    )
    assert (seven.improved + seven.no_better, seven.inconclusive) == (len(scores), len(trials) - len(scores))


def test_no_fault_counts_against_a_direction(tmp_path):
    sla = crowded_run(tmp_path, 0, 1, "a")
    place = {"lane": 0, "epoch": 1, "since": 1, "parent": sla.run.seed, "parent_score": 5.0, "started": 0}
    sla.run.record(Assignment(lane=0, epoch=1, since=1, direction="way", proposal="Go.", after_trials=0))
    for number, score in enumerate([4.0, 5.0, 6.0], 1):
        ended = {"status": "valid", "score": score, "cut_short": "provider_failed", "feedback": f"measured-{score}"}
        sla.run.record(Trial(trial=number, direction="way", **place, **ended))
    text = sla.for_advisor().text
    assert '"way" | 4 | 1 | 0 | 0 | 1 | 1' in text and "trial 1," in text
    assert "trial 2," not in text and "trial 3," not in text and "measured-6" not in text
    assert "measured-6" not in sla.for_worker(Trial(trial=4, direction="way", **place)).prompt.text


def test_a_large_candidate_is_outlined_and_a_small_file_beside_it_is_whole():
    big = "".join(f"def function_{n}(x):\n" + "    x += 1\n" * 50 for n in range(5000))
    many = {f"lib/{n}.py": File(b"x = 1\n") for n in range(100)}
    task = dataclasses.replace(toy(), seed=many)
    listing = list_candidate(
        task, {"big.py": File(big.encode()), "small.py": File(b"# whole\n"), "blob": File(b"\0" * 99)}
    )
    shown = {file.path: file for file in listing.files}
    assert sum(len(file.text) for file in listing.files) <= MAX_CHARACTERS and listing.omitted == 63
    assert shown["big.py"].is_outline and "def function_49" in shown["big.py"].text and "+=" not in shown["big.py"].text
    assert shown["small.py"].text == "# whole\n" and "binary" in shown["blob"].text


@given(st.text(alphabet='`"\\\n\r a#'))
def test_untrusted_text_cannot_end_its_quotation(text):
    opening, *inside, closing = fence(text).split("\n")
    assert opening == f"{closing}untrusted" and closing not in "\n".join(inside)
    assert "\n" not in quote(text) and '"' not in quote(text)[1:-1].replace("\\\\", "").replace('\\"', "")
