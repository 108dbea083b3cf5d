"""The gateway between an HTTP client and the scripted model."""

import asyncio
import functools
import json
import socket
import threading
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace

import aiohttp
import pytest

from sla_ray.gateway.route import Price, Route, Session, Usage
from sla_ray.gateway.server import Gateway
from sla_ray.gateway.wire import MAX_BYTES, Api
from tests.scripted_model import KEY, Cut, HttpError, NoUsage, Raw, Say, ScriptedModel, Shell, Stall, in_turn

MODELS = {"anthropic": "claude-opus-5-5", "openai": "gpt-5.5"}
STOP_STATUS = {"anthropic": 402, "openai": 429}
LONG = Say("word " * 200)

every_api = pytest.mark.parametrize("api", Api)
streamed_or_not = pytest.mark.parametrize("stream", [True, False])


def run(test):
    @functools.wraps(test)
    def wrapper(*args, **kwargs):
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), 60))

    return wrapper


def events(*data):
    return Raw(b"".join(b"data: %b\n\n" % json.dumps(event).encode() for event in data))


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


@dataclass
class Books:
    """A ledger that admits a fixed number of requests."""

    allowance: int = 1000
    admitted: list[tuple[int, Usage]] = field(default_factory=list)
    settled: list[tuple[int, Usage | None]] = field(default_factory=list)
    halts: list[str] = field(default_factory=list)

    def admit(self, call, estimate):
        if len(self.admitted) >= self.allowance:
            return None
        self.admitted.append((call, estimate))
        return len(self.admitted) - 1

    def settle(self, request, usage):
        self.settled.append((request, usage))

    def halt(self, reason):
        self.halts.append(reason)

    @property
    def usages(self):
        return [usage for _, usage in self.settled]


@dataclass
class Rig:
    api: Api
    model: ScriptedModel
    books: Books
    gateway: Gateway
    route: Route
    session: Session
    client: aiohttp.ClientSession

    def url(self, path):
        return f"http://127.0.0.1:{self.gateway.port}/v1/{path}"

    def post(self, *, token=None, path=None, headers=None, **fields):
        talk = "input" if self.api is Api.RESPONSES else "messages"
        body = {"model": self.route.model, "stream": True, talk: [{"role": "user", "content": "Hello. " * 50}]}
        token = token or self.session.token
        auth = {"x-api-key": token} if self.api is Api.MESSAGES else {"authorization": f"Bearer {token}"}
        return self.client.post(self.url(path or self.api), json=body | fields, headers=auth | (headers or {}))

    async def ask(self, **fields):
        async with self.post(**fields) as response:
            return response.status, await response.text()


@asynccontextmanager
async def rigged(script, api=Api.RESPONSES, *, patience=5, stall=30, model_key=KEY, **changes):
    """Also checks, for every test, that each admitted request was settled exactly once."""
    books = Books()
    with ScriptedModel(script, model_key) as model:
        route = replace(Route(api.provider, MODELS[api.provider], model.url, KEY), **changes)
        async with (
            aiohttp.ClientSession() as client,
            Gateway(books, patience=patience, stall=stall) as gateway,
            gateway.session(7, route) as session,
        ):
            yield Rig(api, model, books, gateway, route, session, client)
    assert sorted(number for number, _ in books.settled) == list(range(len(books.admitted)))


@every_api
@streamed_or_not
@run
async def test_usage_equals_the_providers(api, stream):
    async with rigged(in_turn(Shell("ls"), Say("Hi there")), api) as rig:
        assert "ls" in (await rig.ask(stream=stream))[1]
        assert "Hi there" in (await rig.ask(stream=stream))[1]
    for usage, request in zip(rig.books.usages, rig.model.requests, strict=True):
        assert vars(request.usage).items() <= vars(usage).items()
        assert usage.usd > 0 and not usage.estimated
    call, estimate = rig.books.admitted[0]
    assert call == 7 and estimate.estimated and estimate.input_tokens > 80 and estimate.usd > 0
    assert rig.session.failure is None


@every_api
@run
async def test_a_request_is_settled_before_its_final_event_is_sent(api):
    final = {Api.MESSAGES: b"message_stop", Api.RESPONSES: b"response.completed", Api.CHAT: b"[DONE]"}[api]
    async with rigged(in_turn(LONG), api) as rig:
        settle = rig.books.settle

        def fail_to_record(request, usage):
            settle(request, usage)
            raise OSError("disk full")

        rig.books.settle, seen = fail_to_record, b""
        async with rig.post() as response:
            with suppress(aiohttp.ClientPayloadError):
                async for chunk in response.content.iter_any():
                    seen += chunk
    assert rig.books.settled and final not in seen


@every_api
@run
async def test_streams_are_not_buffered_and_a_hang_up_is_estimated(api):
    async with rigged(in_turn(Stall(LONG, events=8)), api) as rig:
        async with rig.post() as response:
            for _ in range(8):
                await response.content.readuntil(b"\n\n")
            assert not rig.books.settled
        await until(lambda: rig.books.settled and rig.model.requests[0].hung_up.is_set())
    [usage] = rig.books.usages
    assert usage.estimated and usage.input_tokens > 0 and usage.output_tokens >= 6 * 64 // 4
    assert rig.session.failure is None


@every_api
@run
async def test_a_cut_stream_is_estimated_and_broken_for_the_agent_too(api):
    async with rigged(in_turn(Cut(LONG), LONG), api) as rig:
        with pytest.raises(aiohttp.ClientPayloadError):
            await rig.ask()
        assert rig.session.failure == "provider" and "dropped" in rig.session.detail
        await rig.ask()
        assert (rig.session.failure, rig.session.detail) == (None, "")
    usage = rig.books.usages[0]
    assert usage.estimated and usage.input_tokens and usage.output_tokens


@pytest.mark.parametrize("sent", [0, 3])
@run
async def test_a_stalled_provider_times_out(sent):
    async with rigged(in_turn(Stall(LONG, sent)), stall=0.1) as rig:
        with suppress(aiohttp.ClientPayloadError):
            await rig.ask()
    assert rig.session.failure == "provider" and "silent" in rig.session.detail and not rig.books.halts
    assert {usage.estimated for usage in rig.books.usages} == {True}


@every_api
@streamed_or_not
@run
async def test_a_reply_without_usage_is_estimated(api, stream):
    async with rigged(in_turn(NoUsage(LONG)), api) as rig:
        assert (await rig.ask(stream=stream))[0] == 200
    [usage] = rig.books.usages
    assert usage.estimated and usage.input_tokens > 80 and 240 <= usage.output_tokens <= 260


@run
async def test_a_chat_stream_may_end_without_done():
    last = {"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}
    async with rigged(in_turn(events(last)), Api.CHAT, price=Price(1e6, 2e6)) as rig:
        assert (await rig.ask())[0] == 200
    assert rig.books.usages == [Usage(9, 0, 2, 13, False)] and rig.session.failure is None


@run
async def test_leaving_a_session_cuts_settles_and_revokes():
    async with rigged(in_turn(Stall(LONG, events=0))) as rig:
        async with rig.gateway.session(8, rig.route) as other:
            asks = [asyncio.create_task(rig.ask(token=other.token)) for _ in range(3)]
            await until(lambda: rig.model.requests)
        [usage] = rig.books.usages
        assert usage.estimated and usage.output_tokens > 0
        for outcome in await asyncio.gather(*asks, return_exceptions=True):
            assert isinstance(outcome, aiohttp.ClientError) or outcome[0] == 401
        await until(rig.model.requests[0].hung_up.is_set)
        assert (await rig.ask(token=other.token))[0] == 401
        assert len(rig.model.requests) == 1


@every_api
@run
async def test_parallel_requests_overshoot_the_budget_by_one_at_most(api):
    async with rigged(in_turn(LONG), api) as rig:
        admit = rig.books.admit
        rig.books.admit = lambda call, estimate: None if rig.books.settled else admit(call, estimate)
        replies = await asyncio.gather(*(rig.ask() for _ in range(10)))
    assert sorted(status for status, _ in replies) == [200] + [STOP_STATUS[api.provider]] * 9
    assert len(rig.model.requests) == 1 and rig.session.failure == "budget"
    refused = next(text for status, text in replies if status != 200)
    assert not any(map(str.isdigit, refused))
    assert api is Api.MESSAGES or json.loads(refused)["error"]["type"] == "insufficient_quota"


@run
async def test_sessions_run_at_once_and_hand_on_their_cache_keys():
    both = threading.Barrier(2, timeout=30)

    def script(request):
        both.wait()
        return LONG

    async with rigged(script) as rig:
        for call in (8, 9):
            async with rig.gateway.session(call, rig.route) as other:
                await asyncio.gather(rig.ask(prompt_cache_key="a"), rig.ask(token=other.token, prompt_cache_key=call))
    keys = [request.body["prompt_cache_key"] for request in rig.model.requests]
    assert len(set(keys[:2])) == 2 and set(keys[:2]) == set(keys[2:])


@streamed_or_not
@run
async def test_passing_failures_are_absorbed(stream):
    overloaded = {"type": "error", "error": {"type": "overloaded_error"}}
    disguised = events(overloaded) if stream else Raw(json.dumps(overloaded).encode(), "application/json")
    failures = [HttpError(429), HttpError(500), HttpError(529), disguised, Cut(LONG, events=0)]
    async with rigged(in_turn(*failures, LONG), Api.MESSAGES) as rig:
        assert (await rig.ask(stream=stream))[0] == 200
    *unbilled, dropped, answered = rig.books.usages
    assert unbilled == [None] * 4 and dropped.estimated and not answered.estimated
    assert rig.session.failure is None and not rig.books.halts


@run
async def test_retry_after_is_honoured():
    arrivals, replies = [], in_turn(HttpError(429, headers={"retry-after": "0.2"}), LONG)
    async with rigged(lambda request: arrivals.append(time.monotonic()) or replies(request)) as rig:
        assert (await rig.ask())[0] == 200
    assert arrivals[1] - arrivals[0] >= 0.2


@pytest.mark.parametrize(("headers", "tries"), [({}, range(2, 40)), ({"retry-after": "3600"}, [1])])
@run
async def test_back_off_is_bounded(headers, tries):
    async with rigged(in_turn(HttpError(503, "down for now", headers=headers)), patience=0.2) as rig:
        assert (await rig.ask())[0] == 503
    assert len(rig.model.requests) in tries and not rig.books.halts
    assert rig.session.failure == "provider" and "down for now" in rig.session.detail


@run
async def test_attempts_that_may_be_billed_are_few():
    async with rigged(in_turn(Cut(LONG))) as rig:
        assert (await rig.ask(stream=False))[0] == 503
    assert [usage.estimated for usage in rig.books.usages] == [True] * 3


@run
async def test_a_stop_ends_the_retries():
    async with rigged(in_turn(HttpError(500))) as rig:
        rig.books.allowance = 2
        assert (await rig.ask())[0] == 429
    assert len(rig.model.requests) == 2 and rig.session.failure == "budget"


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (HttpError(401, f"Bad key {KEY[:9]}***"), "rejected the key"),
        (HttpError(402), "out of credit"),
        (HttpError(429, type="insufficient_quota"), "out of credit"),
        (HttpError(400, "Your credit balance is too low to access the API.", "invalid_request_error"), "out of credit"),
        (events({"type": "error", "error": {"type": "insufficient_quota"}}), "out of credit"),
        (HttpError(404, type="model_not_found"), "does not know the model"),
        (HttpError(404, "model: claude-typo", "not_found_error"), "does not know the model"),
        (HttpError(403, f"{KEY} may not"), "check base_url"),
        (HttpError(307, headers={"location": "/v1/responses"}), "redirect"),
        (Raw(b"<html>Welcome</html>", "text/html"), "text/html"),
    ],
)
@run
async def test_hopeless_failures_halt_the_run_once(reply, reason):
    async with rigged(in_turn(reply)) as rig:
        assert [(await rig.ask())[0] for _ in range(2)] == [429, 429]
    [halt] = rig.books.halts
    assert reason in halt and rig.model.url in halt and KEY[:9] not in halt
    assert (rig.session.failure, rig.session.detail) == ("provider", halt)
    assert rig.books.usages == [None] and len(rig.model.requests) == 1


@run
async def test_an_empty_account_reported_late_in_a_stream_halts():
    failed = {"type": "response.failed", "response": {"error": {"code": "insufficient_quota"}, "usage": None}}
    async with rigged(in_turn(events({"type": "response.created"}, failed))) as rig:
        await rig.ask()
    assert len(rig.books.halts) == 1 and rig.books.usages == [None]


@run
async def test_a_provider_that_was_never_reached_halts():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        async with rigged(in_turn(LONG), base_url=url, patience=0.1) as rig:
            assert (await rig.ask())[0] == 429
    assert url in rig.books.halts[0] and set(rig.books.usages) == {None}


@run
async def test_a_route_that_has_worked_survives_a_403():
    async with rigged(in_turn(LONG, HttpError(403), LONG)) as rig:
        assert [(await rig.ask())[0] for _ in range(3)] == [200, 503, 200]
    assert not rig.books.halts


@pytest.mark.parametrize("key", [KEY, "sk-1234"])
@run
async def test_the_agents_own_errors_reach_it_without_the_key(key):
    message = f"prompt is too long for {key}: insufficient_quota"
    in_stream = events({"type": "error", "error": {"type": "invalid_request_error", "message": message}})
    async with rigged(in_turn(HttpError(400, message), in_stream), key=key, model_key=key) as rig:
        for expected in (400, 200):
            status, text = await rig.ask()
            assert status == expected and "prompt is too long for [key]" in text
    assert rig.books.usages == [None, None] and rig.session.failure is None and not rig.books.halts


@pytest.mark.parametrize(("key", "shown"), [(KEY, "Try [key]."), ("anything", "Try anything."), ("", "Try .")])
@run
async def test_real_keys_are_removed_from_replies_and_placeholders_are_not(key, shown):
    async with rigged(in_turn(Say(f"Try {key}.")), key=key, model_key=key) as rig:
        assert shown in (await rig.ask())[1]


@run
async def test_only_needed_headers_pass_either_way():
    error = HttpError(400, headers={"anthropic-ratelimit-tokens-remaining": "5", "set-cookie": "a=b"})
    sent = {"anthropic-beta": "effort-2025-11-24", "cookie": "c=d", "openai-project": "other"}
    async with rigged(in_turn(error), Api.MESSAGES) as rig, rig.post(headers=sent) as response:
        assert not response.headers.keys() & error.headers.keys()
    headers = rig.model.requests[0].headers
    assert headers.keys() & sent.keys() == {"anthropic-beta"} and headers["x-api-key"] == KEY
    assert rig.session.token not in str(headers)


@run
async def test_a_path_prefix_is_kept():
    with ScriptedModel(in_turn(LONG)) as model:
        async with rigged(in_turn(LONG), base_url=f"{model.url}/team/v1/") as rig:
            assert (await rig.ask())[0] == 200
    assert model.requests[0].path == "/team/v1/responses"


@run
async def test_the_upstream_connection_is_reused(monkeypatch):
    monkeypatch.setattr("sla_ray.gateway.replies.LINGER_SECONDS", 30)
    async with rigged(in_turn(LONG)) as rig:
        await rig.ask()
        first = set(rig.model.connections)
        await rig.ask()
        assert len(first) == 1 and rig.model.connections == first


@run
async def test_other_requests_never_reach_the_ledger_or_the_provider():
    async with rigged(in_turn(LONG)) as rig:
        assert (await rig.ask(token=KEY))[0] == 401
        assert (await rig.ask(model="gpt-5.5:online"))[0] == 400
        assert (await rig.ask(input="x" * MAX_BYTES))[0] == 413
        for path in ("messages", "files", "embeddings", "responses/resp_1", "messages/batches"):
            assert (await rig.ask(path=path))[0] == 404
        async with rig.client.get(rig.url("responses")) as response:
            assert response.status == 405
    assert not rig.books.admitted and not rig.model.requests
