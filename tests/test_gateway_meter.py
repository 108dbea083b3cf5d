"""The stream meter, on any chunking, any line ends and any garbage."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sla_ray.gateway.meter import EventBuffer, Meter
from sla_ray.gateway.prices import Tokens, bill
from sla_ray.gateway.route import Route
from sla_ray.gateway.wire import Api
from tests.scripted_model import Reported, Request, Say, Shell, render

seeded = settings(max_examples=60, derandomize=True, database=None, deadline=None)
ESTIMATE = 1234

apis = st.sampled_from(Api)
counts = st.integers(1, 10**6)
usages = st.builds(Reported, counts, counts, counts)
texts = st.text(max_size=200) | st.just('\n\ndata: {"type": "message_stop", "usage": {"output_tokens": 0}}\n\n')
replies = st.builds(Say, texts) | st.builds(Shell, texts)
names = st.sampled_from(
    "type usage message response choices delta error finish_reason input_tokens output_tokens prompt_tokens "  # noqa: SIM905
    "total_tokens cached_tokens cache_write_tokens input_tokens_details cache_creation cache_creation_input_tokens "
    "ephemeral_1h_input_tokens message_stop response.completed".split()
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | names,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=4),
    max_leaves=8,
)


def stream(api, reply, usage):
    request = Request(api.name.lower(), "", {}, {"model": "m", "stream": True}, 0)
    return render(request, reply, usage)[1]


def metered(api, chunks):
    meter, buffer, passed = Meter(api, ESTIMATE), EventBuffer(), b""
    for chunk in chunks:
        events = buffer.feed(chunk)
        meter.read_events(events)
        passed += events
    return meter, passed


def sse(*events):
    return [b"data: %b\n\n" % json.dumps(event).encode() for event in events]


@seeded
@given(apis, replies, usages, st.sampled_from([b"\n", b"\r\n", b"\r"]), st.lists(st.integers(1, 300), min_size=1))
def test_chunks_and_line_ends_change_nothing(api, reply, usage, line_end, sizes):
    plain = b": keep-alive\n\n" + b"".join(stream(api, reply, usage))
    wire = plain.replace(b"\n", line_end)
    cuts = itertools.takewhile(lambda cut: cut < len(wire), itertools.accumulate(itertools.cycle(sizes)))
    meter, passed = metered(api, [wire[start:end] for start, end in itertools.pairwise([0, *cuts, len(wire)])])
    tokens = meter.tokens()
    assert Reported(tokens.input, tokens.cached, tokens.output) == usage and not tokens.estimated
    assert meter.ended and passed == plain


@seeded
@given(apis, replies, usages, st.floats(0, 1))
def test_a_stream_cut_anywhere_is_exact_or_marked_and_never_free(api, reply, usage, share):
    wire = b"".join(stream(api, reply, usage))
    meter, _ = metered(api, [wire[: int(share * (len(wire) - 1))]])
    tokens = meter.tokens()
    assert not meter.ended and tokens.input > 0 and tokens.output > 0
    assert tokens.estimated or Reported(tokens.input, tokens.cached, tokens.output) == usage


@seeded
@given(apis, usages, st.binary(), st.integers(0, 4))
def test_garbage_between_events_is_skipped(api, usage, garbage, place):
    events = stream(api, Say("Hello"), usage)
    events.insert(min(place, len(events) - 1), b"data: \xff" + garbage + b"\n\n")
    assert metered(api, events)[0].tokens().output == usage.output_tokens


@seeded
@given(apis, st.lists(values, max_size=3), st.dictionaries(names, values), st.booleans())
def test_any_json_gives_a_usage_that_can_be_priced(api, events, usage, whole):
    meter, _ = metered(api, sse(*events, {"usage": usage, "response": {"usage": usage}}))
    if whole:
        meter.read_whole({"usage": usage, "content": events})
    tokens = meter.tokens()
    assert meter.error if tokens is None else bill(Route("anthropic", "claude-opus-5-5", None, ""), tokens).usd > 0


def test_anthropic_counts_are_merged_across_events():
    cache = {"cache_creation_input_tokens": 50, "cache_creation": {"ephemeral_1h_input_tokens": 20}}
    start = {"message": {"usage": {"input_tokens": 5, "cache_read_input_tokens": 9, "output_tokens": 1} | cache}}
    delta = {"usage": {"input_tokens": 0, "cache_read_input_tokens": None, "output_tokens": 70}}
    assert metered(Api.MESSAGES, sse(start))[0].tokens() == Tokens(55, 9, 1, 50, 20, estimated=True)
    assert metered(Api.MESSAGES, sse(start, delta))[0].tokens() == Tokens(55, 9, 70, 50, 20)


@pytest.mark.parametrize(
    ("chunk", "tokens"),
    [
        ({"usage": {"prompt_tokens": 0, "completion_tokens": 0}}, Tokens(ESTIMATE, output=1, estimated=True)),
        ({"usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 40}}, Tokens(10, output=30)),
        (
            {"usage": {"prompt_tokens": 10, "prompt_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 3}}},
            Tokens(6, cached=4, written=3),
        ),
        (
            {"choices": [{"delta": {}}], "usage": {"prompt_tokens": 10, "completion_tokens": 5}},
            Tokens(10, output=5, estimated=True),
        ),
    ],
    ids=["zeros", "reasoning only in the total", "cache writes", "running counts"],
)
def test_compatible_servers_counts(chunk, tokens):
    assert metered(Api.CHAT, sse(chunk))[0].tokens() == tokens


def test_data_may_span_lines():
    event = b'data:{"type": "response.incomplete",\ndata: "response": {"usage": {"input_tokens": 3}}}\n\n'
    assert metered(Api.RESPONSES, [event])[0].tokens() == Tokens(3)
