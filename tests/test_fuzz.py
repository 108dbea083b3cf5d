"""Our parsers on hostile input. Each has properties in its own test file too. SLA_FUZZ=100 runs 100 times as many."""

import json
import os
import re
import time
from array import array
from contextlib import suppress

import orjson
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sla_ray.gateway import meter, policy
from sla_ray.gateway.faults import http_fault, reply_fault
from sla_ray.gateway.meter import EventBuffer, Meter
from sla_ray.gateway.wire import Api
from sla_ray.judging.knobs import MAX_DECLARATIONS, Range, find_knobs, set_knobs
from sla_ray.judging.output import last_result, verdict_from
from sla_ray.project.writing import InitOptions, _project_keys
from sla_ray.search.assignments import InvalidReply, parse_reply
from sla_ray.state.files import File
from sla_ray.tasks.vliw.tools.vliw_machine.core import Core
from sla_ray.tasks.vliw.tools.vliw_machine.encoding import encode, load
from sla_ray.tasks.vliw.tools.vliw_machine.isa import ENGINES, OPERATIONS
from sla_ray.tasks.vliw.tools.vliw_machine.simulator import Fault

fuzz = settings(max_examples=50 * int(os.environ.get("SLA_FUZZ", 1)))
DEEP = "[" * 1000 + "]" * 1000  # orjson reads it, and Python cannot print it.
ODD = [None, True, 0, 1, -1, 2**31, 2**63, 10**400, 0.5, 1e308, float("nan"), "", " ", "\0", "\ud800", "DEEP"]
MEGABYTE = 1 << 20

apis = st.sampled_from(Api)


def values(words):
    """JSON made of a parser's own words, and of values that are hard to store."""
    names = st.sampled_from(words.split())
    return st.recursive(
        st.sampled_from(ODD) | names,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=4),
        max_leaves=8,
    )


def objects(keys, words):
    return st.dictionaries(st.sampled_from(keys.split()), values(words), max_size=4)


def written(value, deep=DEEP):
    return json.dumps(value).replace('"DEEP"', deep).encode()


def assert_storable(*fields):
    orjson.dumps(fields)
    for field in fields:
        pa.scalar(field)


def metered(api, chunks):
    account, buffer = Meter(api, 1), EventBuffer()
    for chunk in chunks:
        account.read_events(buffer.feed(chunk))
    return account


def vet(api, raw):
    with suppress(policy.Refused):
        return policy.vet(api, raw, model="m", cache_key="ours", openai_hosted=False)


def advice(reply):
    with suppress(InvalidReply):
        return parse_reply(reply, 2)


def knobs(text):
    return find_knobs([("file", File(text.encode("latin-1")))])


EVENT_WORDS = """type code message usage delta finish_reason error message_stop response.completed input_tokens
    output_tokens prompt_tokens total_tokens cached_tokens input_tokens_details cache_creation_input_tokens"""
events = objects("type usage message response choices delta error", EVENT_WORDS).map(written)
noise = st.sampled_from([b"\r", b"\n", b"\r\n", b"\n\n", b"data:", b"data: [DONE]", b"\xff", b": ping"])


@fuzz
@given(apis, st.lists(events.map(b"data: %b\n\n".__mod__) | noise, max_size=6), st.integers(1, 50))
def test_any_stream_counts_the_same_in_any_chunks(api, pieces, size):
    wire = b"".join(pieces)
    whole, cut = metered(api, [wire]), metered(api, [wire[at : at + size] for at in range(0, len(wire), size)])
    assert (whole.tokens(), whole.ended) == (cut.tokens(), cut.ended)
    if whole.error:
        assert_storable(reply_fault(whole.error).what)
    else:
        assert all(0 <= count < 2**32 for count in vars(whole.tokens()).values())


@fuzz
@given(st.sampled_from([400, 429, 500]), events, st.text(max_size=30))
def test_any_error_reply_is_diagnosed(status, body, wait):
    assert_storable(http_fault(status, {"retry-after": wait}, body).what)


def test_the_meter_does_not_grow_with_the_stream():
    account = metered(Api.CHAT, (b'data: {"usage": {"%d": 1}}\n\n' % number for number in range(1000)))
    assert len(account._usage) <= meter.MAX_USAGE_FIELDS


REQUEST_WORDS = "type role content source tools text message function namespace web_search image_url url file edits"


@fuzz
@given(apis, objects("model messages input tools tool_choice context_management stream n store", REQUEST_WORDS))
def test_any_request_is_refused_or_rebuilt_for_good(api, fields):
    if vetted := vet(api, written({"model": "m"} | fields)):
        body = json.loads(vetted.payload)
        assert body["model"] == "m" and body.keys() <= policy.FIELDS[api] | {"store", "stream_options"}
        assert all(tool["type"] in policy.CLIENT_TOOLS for tool in body.get("tools", ()))
        assert json.loads(vet(api, vetted.payload).payload) == body and vetted.input_tokens > 0


@pytest.mark.parametrize(
    "fields",
    [{"model": "DEEP"}, {"input": [{"type": "DEEP"}]}, {"input": [{"role": "user", "image_url": "DEEP"}]}],
)
def test_deep_nesting_is_refused(fields):
    assert vet(Api.RESPONSES, written({"model": "m"} | fields)) is None


operands = st.lists(st.sampled_from([*ODD, 7, 1535, 1536, -1537]) | st.integers(0, 20), max_size=5)
slots = st.builds(
    lambda op, given: {op.engine: [[op.name, *given[: op.operands]]]}, st.sampled_from(OPERATIONS), operands
)


@fuzz
@given(st.lists(slots | objects(" ".join(ENGINES), "+ const halt jump"), max_size=5))
def test_any_program_faults_or_leaves_words(bundles):
    core = Core(load(encode(bundles)), array("q", range(32)))
    with suppress(Fault):
        core.run(20)
    assert 0 <= min(core.memory + core.scratch) <= max(core.memory + core.scratch) < 2**32 and core.cycles <= 20


@fuzz
@given(values("1e3 inf"), objects("status feedback metrics device Score", "valid timeout running score"))
def test_any_result_is_a_verdict_that_can_be_stored(score, fields):
    verdict = verdict_from(last_result(written({"score": score} | fields, "[" * 500 + "]" * 500)))
    assert_storable(str(verdict.status), verdict.score, verdict.feedback, verdict.metrics, verdict.device)
    assert (verdict.status == "valid") == (verdict.score is not None) and "[" * 50 not in verdict.metrics


def test_long_metrics_keep_the_numbers_that_guards_read():
    verdict = verdict_from({"score": 1, "metrics": {"accuracy": 0.5, "log": "x" * 20_000}})
    assert verdict.metrics == '{"accuracy": 0.5}'


texts = st.sampled_from(["a", "\0 \0", "\ud800", "\u2028", "x" * 5000]) | values("lane")
entries = st.fixed_dictionaries({"lane": st.sampled_from([0, "1"]) | texts, "direction": texts, "proposal": texts})


@fuzz
@given(st.lists(entries, max_size=2), st.sampled_from(["", '{"a": ', '```json\n{"assignments": [', "\ud800"]))
def test_any_advice_is_refused_or_can_be_stored(assignments, before):
    for lane, proposal in (advice(before + written({"assignments": assignments}).decode()) or {}).items():
        assert_storable(lane, *proposal)
        assert proposal.direction.strip() and proposal.direction.isprintable()


ends = st.sampled_from(["0", "1", "-1", "0.5", "1e400", "nan", "9" * 30, "9" * 320, "\xb2", "1_0", '"a,b"', ""])
specs = st.tuples(ends, st.sampled_from(["..", " .. ", ","]), ends, st.sampled_from(["", " log", " */", "\r"]))


@fuzz
@given(st.text("x1=:\"' ,)e-.", max_size=8), specs.map("".join))
def test_any_knob_can_be_drawn_and_written_back(code, spec):
    text = f"{code} = 1 # knob: {spec}"
    for knob in knobs(text)[0]:
        files = {"file": File(text.encode("latin-1"))}
        assert set_knobs(files, [knob], {knob.name: knob.value}) == files
        if isinstance(knob.space, Range):
            assert_storable(*knob.space, knob.space.high - knob.space.low)


def test_endless_knobs_are_cut_off():
    found, [complaint] = knobs("x = 1 # knob: 1..2\n" * 5000)
    assert len(found) == MAX_DECLARATIONS and "only the first" in complaint


@pytest.mark.parametrize(("output", "last"), [("loss: 0.5\nloss: nan", "nan"), ("loss=1,200.5 loss2: 7", "1,200.5")])
def test_a_printed_metric_is_its_own_last_value(output, last):
    options = InitOptions(editable=(), test="", benchmark="", metric="loss", direction="minimize")
    assert re.findall(_project_keys(options, [], [])["patterns"]["loss"], output)[-1] == last


@pytest.mark.parametrize(
    "parse",
    [
        lambda: knobs(f"x = 1 # knob: a{' ' * 380}b\n" * 500),
        lambda: knobs(f"{'a' * 190}{' ' * 190}!1 # knob: 1..2\n" * 500),
        lambda: knobs(f"x = 1 # knob: {'.' * 380} a b\n" * 1000),
        lambda: advice('{"a":' * 200 + "[" + "1," * (MEGABYTE // 2) + '"assignments"'),
        lambda: last_result(b" {" + b"} " * (MEGABYTE // 2) + b"x"),
        lambda: vet(Api.CHAT, b'{"model": "m", "messages": [' + b"[]," * (8 * MEGABYTE) + b"1]}"),
        lambda: metered(Api.CHAT, [b"x" * 4096] * 2048),
    ],
    ids=["spec", "name", "range", "advice", "output", "request", "stream"],
)
def test_large_hostile_input_takes_little_time(parse):
    started = time.process_time()
    parse()
    assert time.process_time() - started < 2
