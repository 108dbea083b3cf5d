"""The built-in agent with a real gateway and sandbox, against the scripted model."""

import asyncio
import itertools
import json
import os
import re
from dataclasses import dataclass

import pytest

import sla_ray
from sla_ray.agents.agent import ModelAccess
from sla_ray.agents.api.conversation import Said
from sla_ray.agents.api.memory import FILE, recall, remember
from sla_ray.agents.api.tools import MAX_OUTPUT, MAX_READ
from sla_ray.agents.workshop import Workshop
from sla_ray.gateway.route import Route
from sla_ray.gateway.server import Gateway
from sla_ray.judging.loading import load_task
from sla_ray.judging.site import Site
from sla_ray.search.rendering import render
from sla_ray.settings import AgentSettings
from sla_ray.state.calls import Call, Prompt, Reply
from sla_ray.state.records import Status, Verdict
from tests.scripted_model import (
    KEY,
    Cut,
    HttpError,
    NoUsage,
    Raw,
    Reasoned,
    Request,
    Say,
    ScriptedModel,
    Shell,
    Stall,
    Tool,
    Truncated,
    in_turn,
)
from tests.support import cli, toy_task
from tests.test_gateway import Books, events

MODELS = {
    "messages": ("anthropic", "claude-opus-5-5"),
    "responses": ("openai", "gpt-5.5"),
    "chat": ("openai", "local-model"),
}
OVERFLOWS = {
    "messages": "prompt is too long: 200082 tokens > 200000 maximum",
    "responses": "Your input exceeds the context window of this model.",
    "chat": "the request exceeds the available context size, try increasing it",
}
DONE = Say("Lowered it.")

every_api = pytest.mark.parametrize("api", MODELS)


@dataclass
class Outcome:
    reply: Reply
    requests: list[Request]
    books: Books

    @property
    def results(self):
        return self.requests[-1].tool_outputs

    @property
    def files(self):
        return {path: file.data for path, file in self.reply.changes.items()}


def judge(changes):
    return Verdict(status=Status.VALID, score=float(changes["value"].data))


def talk(request):
    return request.body.get("messages") or request.body["input"]


def unmarked(value):
    return json.loads(json.dumps(value).replace(', "cache_control": {"type": "ephemeral"}', ""))


def extends(request, earlier):
    return unmarked(talk(request)[: len(talk(earlier))]) == unmarked(talk(earlier))


def assert_calls_are_paired(request):
    ids = re.findall(r'"(?:id|call_id|tool_use_id|tool_call_id)": "((?:toolu|call)\w+)"', json.dumps(talk(request)))
    assert ids[::2] == ids[1::2] and len(ids) == 2 * request.tool_results


@pytest.fixture(scope="module")
def site(sandbox, tmp_path_factory):
    return Site(load_task(toy_task(tmp_path_factory.mktemp("task")), {}), sandbox)


@pytest.fixture
def carry_out(site):
    """carry_out(replies or a script, api, ...): one call. Other keywords are the agent's settings."""

    async def serve(script, api, call, allowance, options):
        books, (provider, name) = Books(allowance), MODELS[api]
        settings = AgentSettings(name="api", provider=provider, model=name, **options)
        with ScriptedModel(script if callable(script) else in_turn(*script)) as model:
            route = Route(provider, name, model.url, KEY)
            async with Gateway(books, patience=0.2) as gateway, gateway.session(1, route) as session:
                access = ModelAccess(gateway.port, session.token)
                reply = await asyncio.to_thread(Workshop(site).carry_out, call, settings, access, judge)
        assert {request.protocol for request in model.requests} <= {api}
        return Outcome(reply, model.requests, books)

    def carry_out(script, api="chat", *, call={}, allowance=1000, **options):  # noqa: B006
        defaults = {"name": "trial-1", "role": "worker", "prompt": Prompt("STANDING", "SITUATION"), "lanes": [0]}
        return asyncio.run(serve(script, api, Call(**defaults | call), allowance, options))

    return carry_out


@every_api
def test_a_worker_reads_edits_runs_and_reports(carry_out, api):
    read, edit = Tool("read", {"path": "value"}), Tool("edit", {"path": "value", "old": "1000", "new": "7"})
    outcome = carry_out([Reasoned(read, "THOUGHT"), edit, Shell("cat value"), DONE], api, effort="low")
    assert (outcome.reply.text, outcome.reply.failure, outcome.files) == (DONE.text, None, {"value": b"7\n"})
    assert outcome.results == ["1000\n", "Done.", "7"]
    assert [usage.output_tokens for usage in outcome.books.usages] == [r.usage.output_tokens for r in outcome.requests]
    assert all(map(extends, outcome.requests[1:], outcome.requests))
    last = outcome.requests[-1]
    assert last.tool_names == ["shell", "read", "edit"] and {"THOUGHT", "STANDING", "low"} <= set(last.text.split())
    assert json.dumps(last.body).count("cache_control") == (3 if api == "messages" else 0)
    events = list(map(json.loads, outcome.reply.transcript.splitlines()))
    assert [event["result"] for event in events if event["type"] == "tool"] == outcome.results


@every_api
def test_an_advisor_is_one_structured_call_without_tools(carry_out, api):
    outcome = carry_out([Say('{"assignments": []}')], api, call={"role": "advisor"})
    [request] = outcome.requests
    assert outcome.reply.text == '{"assignments": []}' and not request.tool_names
    assert {"json_schema", "assignments", "proposal"} <= set(request.text.split())


def test_an_advisor_that_may_read_the_record_is_not_held_to_the_schema(carry_out):
    prompt = Prompt("STANDING", render("reading", length=9, pages=[], limits=(1, 1, 1), may_read=True, lanes=[]))
    outcome = carry_out([Say('{"read": [0, 9]}')], call={"role": "advisor", "prompt": prompt})
    assert "response_format" not in outcome.requests[0].body


@every_api
def test_nothing_is_taken_from_the_environment(carry_out, api, monkeypatch):
    with ScriptedModel(in_turn(DONE)) as decoy:
        for maker in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{maker}_API_KEY", "planted")
            monkeypatch.setenv(f"{maker}_BASE_URL", decoy.url)
            monkeypatch.setenv(f"{maker}_CUSTOM_HEADERS", "Authorization: Bearer planted\nanthropic-beta: planted")
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, decoy.url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        outcome = carry_out([DONE], api)
    assert outcome.reply.text == DONE.text and not decoy.requests and "planted" not in str(outcome.requests[0].headers)


def test_tools_stay_in_the_sandbox(carry_out, tmp_path):
    (secret := tmp_path / "secret").write_text("CANARY")
    replies = [Shell(f"ln -s {secret} $TMPDIR/link; env")]
    for path in (str(secret), "$TMPDIR/link"):
        replies += [Tool("read", {"path": path}), Tool("edit", {"path": path, "old": "CANARY", "new": "x"})]
    outcome = carry_out([*replies, Tool("edit", {"path": str(secret), "new": "x"}), DONE])
    assert all(result.startswith("Error") for result in outcome.results[1:5]) and secret.read_text() == "CANARY"
    assert not re.search(r"sla-[0-9a-f]{48}|127\.0\.0\.1", outcome.results[0])


def test_the_shell_has_no_way_to_the_gateway(carry_out, site, monkeypatch):
    ports, launch = [], site.sandbox.launch
    monkeypatch.setattr(site.sandbox, "launch", lambda *args: (ports.append(args[1].port), launch(*args)))
    carry_out([Shell("true"), Tool("read", {"path": "value"}), DONE])
    assert ports == [0, 0]


def test_tmpdir_lasts_for_the_call_and_no_longer(carry_out):
    write = Tool("edit", {"path": "$TMPDIR/new/note", "new": "kept"})
    first = carry_out([write, Shell("cat $TMPDIR/new/note"), Shell("chmod 0 $TMPDIR/new; echo $TMPDIR"), DONE])
    assert first.results[1] == "kept" and not os.path.lexists(first.results[2])
    assert carry_out([Shell("ls -A $TMPDIR"), DONE]).results == ["(no output)"]


def test_sla_check_scores_the_files_as_they_are_each_time(carry_out):
    outcome = carry_out([*(Shell(f"echo {n} > value; sla-check") for n in (9, 8, 7)), DONE], call={"checks": 2})
    assert [result.splitlines()[0] for result in outcome.results] == [
        "valid, score 9",
        "valid, score 8",
        "No checks are left in this trial.",
    ]


def test_output_is_capped_and_the_rest_can_be_read(carry_out):
    def script(request):
        if not request.tool_results:
            return Shell("seq 20000; exit 3")
        path = re.search(r"\$TMPDIR/output-\w+", request.tool_outputs[0])[0]
        reads = [Tool("read", {"path": path} | lines) for lines in ({}, {"start": 9000, "end": 9001}, {"start": 20001})]
        return [*reads, Shell("yes"), Shell(r"printf 'a\xff'; echo b >&2; cat"), DONE][request.tool_results - 1]

    cut, head, middle, beyond, flood, odd = carry_out(script).results
    assert cut.startswith("1\n2\n") and cut.endswith("20000\n[The command exited with code 3.]")
    assert max(len(cut), len(flood)) < MAX_OUTPUT + 200 and "too much output" in flood
    assert len(head) < MAX_READ + 100 and re.search(r"\n(\d+)\n\[Lines 1-\1 of 20000.\]$", head)
    assert middle == "9000\n9001\n[Lines 9000-9001 of 20000.]" and "has 20000 lines" in beyond and odd == "a\ufffdb"


def test_a_command_that_hangs_is_ended(carry_out):
    outcome = carry_out([Tool("shell", {"command": "sleep 600", "timeout_seconds": 1}), Shell("sleep 600 &"), DONE])
    assert outcome.results == ["[The command ran past its time limit.]", "(no output)"]


def test_an_edit_must_match_once_and_keeps_other_bytes(carry_out):
    edits = [Tool("edit", {"path": "a.py", "old": old, "new": "é"}) for old in ("x", "z", "y")]
    outcome = carry_out([Shell(r"printf 'x\r\nx\xffy' > a.py"), *edits, Tool("read", {"path": "b.py"}), DONE])
    assert "2 times" in outcome.results[1] and "0 times" in outcome.results[2] and "No such" in outcome.results[4]
    assert outcome.files == {"a.py": b"x\r\nx\xff" + "é".encode()}


@every_api
def test_malformed_calls_are_answered_with_what_is_wrong(carry_out, api):
    wrong = [Tool("no such tool", {}), Tool("edit", {"path": "value"}), Shell("true"), Tool("shell", '{"command": "ec')]
    outcome = carry_out([*wrong, Tool("read", {"path": "a\0"}), Say(""), Shell("echo 5 > value"), DONE], api)
    assert "no tool" in outcome.results[0] and "new: Field required" in outcome.results[1]
    assert all("was not run" in result for result in outcome.results[3:5]) and "was empty" in outcome.requests[-1].text
    assert outcome.files == {"value": b"5\n"} and not outcome.reply.failure
    assert_calls_are_paired(outcome.requests[-1])


@every_api
def test_a_truncated_call_is_not_run(carry_out, api):
    outcome = carry_out([Truncated(Shell("echo 5 > value")), Truncated(Say("I think")), DONE], api)
    assert (outcome.reply.text, outcome.files, outcome.results) == (DONE.text, {}, [])
    assert outcome.requests[-1].text.count("was cut off") == 2


@pytest.mark.parametrize(
    "reply, requests, detail",
    [
        (Tool("shell", "{"), 4, "in a row"),
        (Truncated(DONE), 4, "in a row"),
        (Shell("true"), 6, "limit of 6 steps"),
        (Raw(b'{"choices": []}', "application/json"), 3, "no whole reply"),
        (HttpError(400, "No thanks."), 1, "No thanks."),
        (HttpError(400, OVERFLOWS["chat"]), 1, "cannot fit"),
    ],
)
def test_a_model_that_gets_nowhere_fails_the_call(carry_out, reply, requests, detail):
    outcome = carry_out([reply], max_steps=6)
    assert outcome.reply.failure == Status.AGENT_FAILED and detail in outcome.reply.detail
    assert len(outcome.requests) == requests and ("last step" in outcome.requests[-1].text) == (requests == 6)


@every_api
def test_cut_replies_are_asked_for_again_and_unknown_usage_is_estimated(carry_out, api):
    outcome = carry_out([Cut(Shell("echo 4 > value")), NoUsage(Shell("echo 5 >> value")), DONE], api)
    assert outcome.reply.text == DONE.text and outcome.files == {"value": b"1000\n5\n"}
    assert [usage.estimated for usage in outcome.books.usages] == [True, True, False]
    assert all(usage.input_tokens and usage.output_tokens for usage in outcome.books.usages)


@every_api
def test_a_spent_budget_ends_the_call_and_keeps_its_work(carry_out, api):
    outcome = carry_out([Shell("echo 5 > value")], api, allowance=1)
    assert len(outcome.requests) == 1 and "Stop now" in outcome.reply.detail and outcome.files == {"value": b"5\n"}


def test_the_time_limit_ends_a_silent_reply(carry_out):
    assert "time limit" in carry_out([Stall(DONE)], "responses", timeout=1).reply.detail


@every_api
def test_options_that_the_model_lacks_are_left_out(carry_out, api):
    refusals = [HttpError(400, "This model does not support the effort parameter."), HttpError(400, "No json_schema.")]
    outcome = carry_out([*refusals, Say("{}")], api, call={"role": "advisor"})
    assert outcome.reply.text == "{}" and not {"high", "json_schema"} & set(outcome.requests[-1].text.split())
    assert "without the effort" in outcome.reply.transcript


def test_reasoning_that_came_without_its_content_is_not_sent_back(carry_out):
    call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "read", "arguments": "{}"}
    response = {"status": "completed", "output": [{"type": "reasoning", "id": "rs_1", "summary": []}, call]}
    outcome = carry_out([events({"type": "response.completed", "response": response}), DONE], "responses")
    assert outcome.reply.text == DONE.text and not {"rs_1", "fc_1"} & set(outcome.requests[-1].text.split())


def test_a_character_cut_between_deltas_is_mended(carry_out):
    start = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    deltas = [
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}
        for text in ("\ud83d", "\ude00 \ud83d")
    ]
    stream = [start, *deltas, {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}, {"type": "message_stop"}]
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in stream)
    assert carry_out([Raw(body.encode())], "messages").reply.text == "\U0001f600 \ufffd"


def bulky_steps(count):
    return [*(Reasoned(Shell(f"echo STEP-{n}; seq 500"), f"THOUGHT-{n}") for n in range(count)), DONE]


@every_api
def test_old_turns_go_in_blocks(carry_out, api):
    outcome = carry_out(bulky_steps(16), api, context_tokens=5000)
    breaks = [new for old, new in itertools.pairwise(outcome.requests) if not extends(new, old)]
    assert 1 <= len(breaks) <= 3 and outcome.reply.text == DONE.text
    assert all(("THOUGHT" in request.text) == (api != "messages") and "STEP-0" in request.text for request in breaks)
    for step, request in enumerate(outcome.requests[1:]):
        assert "SITUATION" in request.text and f"STEP-{step}" in request.tool_outputs[-1] and len(request.text) < 15_000
        assert_calls_are_paired(request)
    assert outcome.reply.transcript.count(r"499\n500") == 16


def test_old_results_are_cleared_in_one_block(carry_out):
    requests = carry_out([*(Shell(f"echo STEP-{n}; seq 1300") for n in range(15)), DONE]).requests
    [cleared] = [new for old, new in itertools.pairwise(requests) if not extends(new, old)]
    assert ["cleared" in result for result in cleared.tool_outputs] == [True] * 3 + [False] * 10
    assert "echo STEP-0" in cleared.text and cleared.tool_outputs[0].endswith("1300")


@every_api
def test_an_overflow_shrinks_the_context_for_good(carry_out, api):
    steps = in_turn(*bulky_steps(12))
    outcome = carry_out(lambda r: HttpError(400, OVERFLOWS[api]) if len(r.text) > 10_000 else steps(r), api)
    assert outcome.reply.text == DONE.text and sum(request.usage is None for request in outcome.requests) == 1


def test_one_step_that_overflows_is_shortened(carry_out):
    steps = in_turn(Shell("seq 1400"), DONE)
    outcome = carry_out(lambda r: HttpError(400, OVERFLOWS["chat"]) if len(r.text) > 3000 else steps(r))
    assert outcome.reply.text == DONE.text and outcome.results[0].endswith("1400")


@every_api
def test_memory_carries_the_last_messages_in_whole_turns(carry_out, api):
    memory = {}

    def trial(number, messages):
        call = {"prompt": Prompt("STANDING", f"SITUATION-{number}"), "remembered_messages": messages}
        replies = [Reasoned(Shell(f"echo OUTPUT-{number}"), "THOUGHT"), Say(f"REPORT-{number}")]
        outcome = carry_out(replies, api, call=call | {"memory": memory})
        request = outcome.requests[0]
        memory.update(outcome.reply.memory)
        assert_calls_are_paired(request)
        assert talk(request)[api == "chat"]["role"] == "user"
        return " ".join(dict.fromkeys(re.findall(r"[A-Z]+-\d|THOUGHT", request.text)))

    assert trial(1, None) == "SITUATION-1"
    assert trial(2, None) == "SITUATION-1 OUTPUT-1 REPORT-1 SITUATION-2"
    assert trial(3, 3) == "OUTPUT-2 REPORT-2 SITUATION-3"
    assert trial(4, 2) == "REPORT-3 SITUATION-4"


@pytest.mark.parametrize(
    "damage", ["link", "pipe", "folder", b"\xff", b'[{"text": 1}]', b'[{"text": " "}]', b"[" * 999]
)
def test_damaged_memory_counts_as_none(tmp_path, damage):
    (memory := tmp_path / "memory").mkdir()
    (outside := tmp_path / "outside").write_text(planted := '[{"text": "PLANTED"}]')
    match damage:
        case "link":
            (memory / FILE).symlink_to(outside)
        case "pipe":
            os.mkfifo(memory / FILE)
        case "folder":
            (memory / FILE / "inner").mkdir(parents=True)
        case _:
            (memory / FILE).write_bytes(damage)
    assert recall(memory, None) == ()
    remember(memory, [Said("Hello.")])
    assert recall(memory, None) == (Said("Hello."),) and outside.read_text() == planted


def test_a_whole_run(tmp_path):
    def script(request):
        if not request.tool_names:
            return Say(json.dumps({"assignments": [{"lane": 0, "direction": "down", "proposal": "Count down."}]}))
        return DONE if request.tool_results else Shell("echo $(($(cat value) - 1)) > value; sla-check")

    with ScriptedModel(script) as model:
        arguments = ["agent=api", "agent.model=local-model", f"agent.base_url={model.url}", "workers=1", "run_dir=run"]
        task = toy_task(tmp_path / "task")
        cli(f"task_dir={task}", *arguments, "budget.trials=2", cwd=tmp_path, env={"OPENAI_API_KEY": KEY})
    run = sla_ray.load(tmp_path / "run")
    assert run.best.score == 998 and "score 998" in model.requests[-1].tool_outputs[0]
    assert run.usage[["input_tokens", "cached_tokens", "output_tokens"]].sum().sum() == model.total.tokens
