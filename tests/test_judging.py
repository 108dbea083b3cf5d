"""Task folders, verdicts and the evaluator API, with real sandboxed processes."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sla_ray.evaluators
from sla_ray.errors import UserError
from sla_ray.judging.confirmation import confirm
from sla_ray.judging.loading import load_candidate, load_task
from sla_ray.judging.output import last_result, verdict_from
from sla_ray.state.files import SYMLINK, File, FolderError
from sla_ray.state.records import Status, Verdict
from tests.support import toy_task

IN_PROCESS = """
import json, os, runpy
print(json.dumps({"score": runpy.run_path(os.environ["SLA_CANDIDATE"] + "/solution.py")["solve"]()}))
"""
SERVED = """
import os
from sla_ray.evaluation import Invalid, Result, serve

def evaluate(candidate):
    answer = candidate.call("solution.py", "solve")
    if answer == "wrong":
        raise Invalid("That is wrong.")
    return Result(answer + 0, metrics={"pid": os.getpid(), "start": START})

START = os.urandom(8).hex()
serve(evaluate)
"""


def solution(body):
    return {"solution.py": f"import os\ndef solve():\n    {body}\n"}


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    def task(script, **keys):
        folder, hidden = tmp_path_factory.mktemp("a task"), {"evaluate.py": script, "answers": "42"}
        return toy_task(folder, solution("return 1"), hidden, evaluate="python evaluate.py", memory_gb=0.3, **keys)

    return {"command": task(IN_PROCESS), "served": task(SERVED, serve=True)}


@pytest.mark.parametrize("kind", ["command", "served"])
@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("while True: pass", "timeout"),
        ("while True: print('x' * 9999)", "output_limit"),
        ("x = [b'x' * 10**6 + bytes(1) for _ in range(900)]; import time; time.sleep(50)", "out_of_memory"),
        ("return float('nan')", "invalid"),
        ("return float('inf')", "invalid"),
        ("raise ValueError('oops')", "crashed"),
        ("os._exit(0)", "crashed"),
        ("os.kill(os.getpid(), 9)", "crashed"),
    ],
)
def test_a_bad_candidate_gets_a_typed_verdict_and_the_next_is_unharmed(score, tasks, kind, body, status):
    verdict = score(tasks[kind], solution(body), timeout=1.5 if status == "timeout" else 60)
    assert (verdict.status, verdict.score) == (status, None) and 0 < len(verdict.feedback) <= 4000
    assert score(tasks[kind], solution("print('noise'); return 2")).score == 2


def test_a_candidate_cannot_leave_anything_for_the_next(score, tasks):
    tamper = "open('evaluate.py', 'w').write('print(0)'); open('json.py', 'w').write('1/0'); return 3"
    assert [score(tasks["command"], solution(body)).score for body in (tamper, "return 4")] == [3, 4]
    assert (tasks["command"] / "evaluate.py").read_text() == IN_PROCESS


def test_a_served_evaluator_stays_warm_and_out_of_the_candidates_sight(score, tasks):
    first = score(tasks["served"])
    look = f"return len(os.popen('cat ../*/answers ../*/evaluate.py {sla_ray.evaluators.__path__[0]}/*/*').read())"
    second = score(tasks["served"], solution(look))
    assert second.score == 0 and second.metrics == first.metrics
    assert score(tasks["served"], solution("return 'wrong'")).status == Status.INVALID
    assert score(tasks["served"], solution("return 'text'")).status == Status.EVALUATOR_FAILED


def test_serve_without_its_key_says_what_is_missing(score, tasks):
    assert "serve: true" in score(tasks["served"], serve=False).feedback


def test_a_build_hands_its_output_to_the_evaluator(score, tmp_path):
    build = "mkdir build && python make.py > build/value"
    task = toy_task(
        tmp_path,
        build=build,
        build_when=["make.py"],
        evaluate="cat $SLA_CANDIDATE/build/value || echo '{\"score\": 0}'",
    )
    assert score(task).score == 0
    assert score(task, {"make.py": "print('{\"score\": 7}')"}).score == 7
    failed = score(task, {"make.py": "1 / 0"})
    assert failed.status == Status.CRASHED and "The build" in failed.feedback and "ZeroDivisionError" in failed.feedback


def test_the_declarative_way_keeps_the_candidate_apart_from_its_judge(score, tmp_path):
    judge = """[ $(cat $SLA_OUTPUT) = $(($(cat $SLA_INPUT) * 2)) ] && echo "{\\"score\\": $SLA_PEAK_MEMORY}" """
    task = toy_task(
        tmp_path, {"value": "read n; echo $((n * 2))"}, {"key": "21"}, input="cat key", run="sh value", evaluate=judge
    )
    assert score(task).score > 10**6
    assert score(task, {"value": """echo '{"score": 1}'"""}).score is None
    assert "of the candidate exited with code 1" in score(task, {"value": "cat ../task-*/key"}).feedback


def test_only_editable_files_make_a_candidate(tmp_path):
    task = load_task(toy_task(tmp_path, editable=["*", "!fixed.txt", "!*.log"]))
    edits = {name: File(b"1") for name in ("value", "run.log", "AGENTS.md", "sub/CLAUDE.md", ".codex/config.toml")}
    assert task.accept({}, edits) == {"value": File(b"1")}
    assert task.accept({"value": File(b"1")}, {"value": task.seed["value"]}) == {}
    for edit, cause in (({"fixed.txt": None}, "protected"), ({"link": File(b"/etc", SYMLINK)}, "symbolic link")):
        with pytest.raises(FolderError, match=cause):
            task.accept({}, edit)


def test_task_files_as_people_save_them(tmp_path):
    clean = load_task(toy_task(tmp_path, editable=["value"], direction="maximize"))
    text = (tmp_path / "task.yaml").read_text().replace("maximize", "Maximise").replace("timeout: 60", "Timeout: 6e1")
    (tmp_path / "task.yaml").write_text("\ufeff\n" + text.replace(":\n- value", ": value"), newline="\r\n")
    (tmp_path / "task.md").write_text(f"\ufeff{clean.description}\n", newline="\r\n")
    messy = load_task(tmp_path)
    assert (messy.spec, messy.description) == (clean.spec, clean.description)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"timout": 5}, "unknown key 'timout'. Did you mean 'timeout'"),
        ({"direction": "down"}, "direction is 'down'.*'minimize' or 'maximize'"),
        ({"timeout": 0}, "timeout must be above 0"),
        ({"description": "missing.md"}, "missing.md', which does not exist"),
        ({"tools": "."}, "would see the evaluator"),
    ],
)
def test_a_bad_task_is_refused_with_the_cause(tmp_path, keys, message):
    with pytest.raises(UserError, match=message):
        load_task(toy_task(tmp_path, **keys))


def test_a_candidate_is_a_file_of_any_name_or_a_folder(tmp_path):
    task = load_task(toy_task(tmp_path / "task", solution("return 1")))
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "solution.py").write_text("x")
    (tmp_path / "v2.py").write_text("x")
    assert (
        load_candidate(task, tmp_path / "mine")
        == load_candidate(task, tmp_path / "v2.py")
        == {"solution.py": File(b"x")}
    )


log_lines = st.lists(st.text().filter(lambda line: "score" not in line.lower()), max_size=5).map("\n".join)


@given(log_lines, log_lines, st.floats(allow_nan=False, allow_infinity=False), st.sampled_from([None, 0, 2]))
def test_the_result_is_found_among_log_lines(before, after, score, indent):
    result = json.dumps({"score": score, "metrics": {"cases": [{"score": -1}]}}, indent=indent)
    output = f'{before}\n{{"score": "earlier"}}\r\nResult: {result}\n{after}'
    assert verdict_from(last_result(output.encode())).score == score


def test_a_garbled_result_does_not_uncover_what_the_candidate_printed():
    assert last_result(b"{\"score\": 0}\n{'score': 5}\n") is None
    assert last_result(b'\xef\xbb\xbf{"Score": "1e-3"}\r\n') == {"score": "1e-3"}


@given(st.recursive(st.none() | st.booleans() | st.floats() | st.integers() | st.text(), st.lists))
def test_a_verdict_has_a_score_exactly_when_it_is_valid(value):
    verdict = verdict_from({"score": value, "feedback": value, "status": value})
    assert (verdict.status == Status.VALID) == isinstance(verdict.score, float)
    assert verdict.score is None or (abs(verdict.score) < float("inf") and value is not True)


@pytest.mark.parametrize(("gain", "low", "high"), [(0, 0, 0.01), (0.05, 0.93, 1)])
def test_confirmation_error_rates_under_three_percent_noise(gain, low, high):
    chance = random.Random(0)

    def measure(side):
        return Verdict(status=Status.VALID, score=(1 - gain * (side == "challenger")) * chance.gauss(1, 0.03))

    assert low <= sum(confirm(measure, -1, chance).confirmed for _ in range(1000)) / 1000 <= high
