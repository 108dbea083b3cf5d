"""What reaches the provider, where it is sent, and what it costs."""

import json
import subprocess
import sys
from email.utils import formatdate

import pytest

from sla_ray.errors import UserError
from sla_ray.gateway.faults import http_fault
from sla_ray.gateway.policy import Refused, vet
from sla_ray.gateway.prices import Tokens, bill, is_priced
from sla_ray.gateway.provider import api_root
from sla_ray.gateway.route import Price, Route
from sla_ray.gateway.wire import Api

REMOTE = "https://example.invalid/a.png"
INLINE = "data:image/png;base64," + "A" * 400_000
FUNCTION = {"type": "function", "name": "f", "parameters": {"properties": {"url": {"type": "string"}}}}


def vetted(api, raw=None, openai_hosted=False, **fields):
    raw = json.dumps({"model": "m"} | fields).encode() if raw is None else raw
    return vet(api, raw, model="m", cache_key="ours", openai_hosted=openai_hosted)


def sent(api, **fields):
    return json.loads(vetted(api, **fields).payload)


def saying(api, part):
    return {"input" if api is Api.RESPONSES else "messages": [{"role": "user", "content": [part]}]}


@pytest.mark.parametrize("api", Api)
def test_options_outside_the_list_are_removed(api):
    names = "n best_of service_tier speed inference_geo background store mcp_servers web_search_options plugins models"
    expected = {"model": "m", "top_p": 1} | ({"store": False} if api is Api.RESPONSES else {})
    assert sent(api, top_p=1, **dict.fromkeys(names.split(), 2)) == expected


def test_pinned_options():
    asked = {"stream": True, "stream_options": {"include_usage": False}, "prompt_cache_key": "theirs"}
    assert sent(Api.CHAT, openai_hosted=True, **asked) == {
        "model": "m",
        "stream": True,
        "stream_options": {"include_usage": True},
        "prompt_cache_key": "ours",
        "store": False,
        "service_tier": "default",
    }


def test_only_context_edits_that_clear_are_kept():
    clear, compact = {"type": "clear_thinking_20251015", "keep": "all"}, {"type": "compact_20260112"}
    assert sent(Api.MESSAGES, context_management={"edits": [clear, compact]})["context_management"]["edits"] == [clear]


@pytest.mark.parametrize(
    "hosted",
    [
        *({"type": kind} for kind in ("web_search", "mcp", "code_interpreter", "file_search", "shell", "tool_search")),
        *({"type": kind, "name": "x"} for kind in ("web_fetch_20250910", "code_execution_20250825", "mcp_toolset")),
        {"type": ["function"]},
        {"google_search": {}},
    ],
)
def test_provider_side_tools_are_removed_wherever_they_are_declared(hosted):
    own = [FUNCTION, {"name": "Bash", "input_schema": {}}, {"type": "tool_search", "execution": "client"}]
    assert sent(Api.MESSAGES, tools=[hosted, *own])["tools"] == own
    assert sent(Api.CHAT, tools=[hosted], tool_choice="required") == {"model": "m"}
    assert "tool_choice" not in sent(Api.RESPONSES, tools=own, tool_choice=hosted)
    item = {"type": "additional_tools", "tools": [hosted, {"type": "namespace", "tools": [hosted, FUNCTION]}]}
    assert sent(Api.RESPONSES, input=[item])["input"][0]["tools"] == [{"type": "namespace", "tools": [FUNCTION]}]


@pytest.mark.parametrize(
    ("api", "part"),
    [
        (Api.MESSAGES, {"type": "image", "source": {"type": "url", "url": REMOTE}}),
        (Api.MESSAGES, {"type": "tool_result", "content": [{"type": "document", "source": {"type": "file"}}]}),
        (Api.MESSAGES, {"type": "container_upload", "file_id": "file_1"}),
        (Api.MESSAGES, {"type": "tool_addition", "tool": {"type": "web_search_20250305"}}),
        (Api.RESPONSES, {"type": "input_image", "image_url": REMOTE}),
        (Api.RESPONSES, {"type": "function_call_output", "output": [{"type": "input_file", "file_url": REMOTE}]}),
        (Api.RESPONSES, {"type": "input_file", "file_id": "file_1"}),
        (Api.RESPONSES, {"id": "msg_1"}),
        (Api.CHAT, {"type": "image_url", "image_url": {"url": REMOTE}}),
        (Api.CHAT, {"type": "text", "video_url": {"url": REMOTE}}),
        (Api.CHAT, {"type": "file", "file": {"file_data": REMOTE}}),
        (Api.CHAT, {"type": "file", "file": {"file_id": "file_1"}}),
        (Api.CHAT, {"type": {}}),
    ],
)
def test_remote_and_stored_content_is_refused(api, part):
    with pytest.raises(Refused, match="not available"):
        vetted(api, **saying(api, part))


@pytest.mark.parametrize(
    ("api", "part"),
    [
        (Api.MESSAGES, {"type": "image", "source": {"type": "base64", "data": INLINE}}),
        (Api.MESSAGES, {"type": "tool_use", "input": {"type": "url", "url": REMOTE, "tools": [1]}}),
        (Api.RESPONSES, {"type": "input_image", "image_url": INLINE}),
        (Api.CHAT, {"type": "image_url", "image_url": {"url": INLINE}}),
    ],
)
def test_inline_content_passes_unchanged_and_is_not_counted_as_text(api, part):
    request = vetted(api, **saying(api, part))
    assert saying(api, part).items() <= json.loads(request.payload).items()
    assert request.input_tokens < 2000


@pytest.mark.parametrize("name", ["previous_response_id", "conversation", "prompt", "container"])
def test_stored_state_is_refused(name):
    with pytest.raises(Refused, match=name):
        vetted(Api.RESPONSES, **{name: "id_1"})


@pytest.mark.parametrize(
    "raw",
    [
        b"",
        b"[]",
        b"\xff",
        b'{"model": "m", "model": "other"}',
        b'{"model": "m", "stream": "yes"}',
        b'{"model": "m", "input": ' + b"[" * 900 + b"]" * 900 + b"}",
    ],
    ids=range(6),
)
def test_malformed_requests_are_refused(raw):
    with pytest.raises(Refused):
        vetted(Api.RESPONSES, raw)


@pytest.mark.parametrize(
    ("provider", "base_url", "root"),
    [
        ("anthropic", None, "https://api.anthropic.com/v1"),
        ("openai", None, "https://api.openai.com/v1"),
        ("openai", "http://host:8000/", "http://host:8000/v1"),
        ("anthropic", "http://host/team/v1/", "http://host/team/v1"),
        ("anthropic", "http://host/v1/team", "http://host/v1/team/v1"),
        ("openai", "http://host/v1beta/openai/", "http://host/v1beta/openai"),
        ("openai", "http://host/openai?api-version=preview", "http://host/openai/v1?api-version=preview"),
    ],
)
def test_base_urls(provider, base_url, root):
    assert str(api_root(Route(provider, "m", base_url, ""))) == root


@pytest.mark.parametrize(
    ("base_url", "key"),
    [("localhost:8000", ""), ("http://", ""), ("http://h:port", ""), ("http://me:secret@h", ""), (None, "secret\n")],
)
def test_a_bad_route_is_the_users_error_and_shows_no_secret(base_url, key):
    with pytest.raises(UserError) as error:
        Route("openai", "m", base_url, key)
    assert "secret" not in str(error.value)


def test_retry_after_forms():
    def wait(headers):
        return http_fault(429, headers, b"").retry_after

    assert wait({"retry-after": "3"}) == 3 and wait({"retry-after": "3", "retry-after-ms": "2500"}) == 2.5
    assert wait({"retry-after": formatdate(2**33, usegmt=True)}) > 0
    assert wait({"retry-after": "nan"}) == wait({"retry-after": "soon"}) == wait({}) == 0


@pytest.mark.parametrize(
    ("route", "tokens", "micro_dollars"),
    [
        (Route("anthropic", "claude-haiku-4-5", None, ""), Tokens(600, 1000, 10, 500, 100), 100 + 500 + 200 + 100 + 50),
        (Route("openai", "gpt-5.5", "http://proxy", ""), Tokens(1000, 1000, 10), 5000 + 500 + 300),
        (Route("openai", "gpt-5.5", None, ""), Tokens(1000, 300_000, 10), 10_000 + 300_000 + 450),
        (Route("openai", "gpt-5.5", None, "", Price(1, 2)), Tokens(10, 100, 1000), 2110),
        (Route("openai", "mine", None, "", Price(1, 2, cached=0)), Tokens(10, 100, 1000), 2010),
    ],
    ids=["cache writes", "through a proxy", "long context", "own price", "own cached price"],
)
def test_prices(route, tokens, micro_dollars):
    assert is_priced(route) and bill(route, tokens).usd == pytest.approx(micro_dollars / 1e6)


def test_a_model_is_priced_only_where_it_is_listed():
    local = Route("openai", "deepseek-chat", "http://localhost:8000", "")
    assert not is_priced(local) and bill(local, Tokens(1)).usd is None
    assert is_priced(Route("openai", "deepseek-chat", "https://api.deepseek.com", ""))


def test_trial_tasks_can_import_the_route_without_the_server():
    code = "import sys, sla_ray.gateway.route; print({'aiohttp', 'genai_prices', 'orjson'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
