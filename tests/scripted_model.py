"""A loopback model that answers from a script, in Anthropic Messages, OpenAI Responses and Chat Completions.

    def script(request):
        return Say("Done.") if request.tool_results else Shell("echo hello > greeting")

    with ScriptedModel(script) as model:
        ...  # use model.url as the base URL and KEY as the key
    assert model.total.output_tokens > 0

Each request has a thread of its own, so a script may block.
"""

import json
import select
import socket
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import urlsplit

KEY = "dummy-provider-key-0123456789"
PROTOCOLS = {"/messages": "messages", "/responses": "responses", "/chat/completions": "chat"}

Json = dict[str, Any]


@dataclass(frozen=True)
class Say:
    """A text answer, which ends the agent's turn."""

    text: str


@dataclass(frozen=True)
class Shell:
    """A call of whichever shell tool the agent has."""

    command: str


@dataclass(frozen=True)
class Tool:
    """A call of a named tool, such as Claude Code's `StructuredOutput`."""

    name: str
    arguments: Json | str  # a string is sent as it is, JSON or not

    @property
    def json(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True)
class HttpError:
    status: int
    message: str = "scripted failure"
    type: str = "api_error"
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Cut:
    """The start of a reply, then a dropped connection. `events` is a slice's end; 0 sends not even the headers."""

    reply: Say | Shell | Tool
    events: int = 3


class Stall(Cut):
    """The start of a reply, then silence until the client hangs up."""


@dataclass(frozen=True)
class NoUsage:
    """A whole reply that reports no usage."""

    reply: Say | Shell | Tool


@dataclass(frozen=True)
class Truncated:
    """A reply that ends at the output limit."""

    reply: Say | Shell | Tool


@dataclass(frozen=True)
class Reasoned:
    """A reply that follows some reasoning, in the form that the provider wants sent back."""

    reply: Say | Shell | Tool
    reasoning: str


@dataclass(frozen=True)
class Raw:
    """A 200 reply, byte for byte."""

    body: bytes
    content_type: str = "text/event-stream"


Whole = Say | Shell | Tool | Truncated | Reasoned
Reply = Whole | HttpError | Cut | NoUsage | Raw


@dataclass(frozen=True)
class Reported:
    """Token counts in the ledger's terms."""

    input_tokens: int = 0  # uncached, cache writes included
    cached_tokens: int = 0
    output_tokens: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.cached_tokens + self.output_tokens

    @property
    def cache_write_tokens(self) -> int:
        """The part of the input that Messages replies report as written to the cache."""
        return self.input_tokens // 3


@dataclass
class Request:
    protocol: str  # messages, responses or chat
    path: str
    headers: dict[str, str]  # lower-case names
    body: Json
    size: int
    usage: Reported | None = None  # None unless a whole reply reported it
    hung_up: threading.Event = field(default_factory=threading.Event)  # set when the client leaves a `Stall`

    @cached_property
    def text(self) -> str:
        """Every string in the request, joined by newlines."""
        return "\n".join(value for value in _walk(self.body) if isinstance(value, str))

    @cached_property
    def tool_outputs(self) -> list[str]:
        """The text of each tool result in the conversation, oldest first."""
        kinds = ("tool_result", "function_call_output", "custom_tool_call_output")
        nodes = (node for node in _walk(self.body) if isinstance(node, dict))
        results = (node for node in nodes if node.get("type") in kinds or node.get("role") == "tool")
        return [_plain(result.get("output") or result.get("content") or "") for result in results]

    @property
    def tool_results(self) -> int:
        """How many tool calls the conversation has finished: 0 in an agent's first request."""
        return len(self.tool_outputs)

    @property
    def tool_names(self) -> list[str]:
        """The tools on offer, whether declared beside the conversation or inside it."""
        lists = (node.get("tools") for node in _walk(self.body) if isinstance(node, dict))
        tools = (tool for tools in lists if isinstance(tools, list) for tool in tools)
        return [tool.get("function", tool).get("name", tool.get("type")) for tool in tools]


class ScriptedModel:
    """The server. Leaving the block raises the first exception of the script, if there was one."""

    def __init__(self, script: Callable[[Request], Reply], key: str = KEY, port: int = 0) -> None:
        self.script = script
        self.key = key
        self.requests: list[Request] = []
        self.errors: list[Exception] = []
        self.connections: set[socket.socket] = set()
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.model = self
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self) -> "ScriptedModel":
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self.errors:
            raise self.errors[0]

    @property
    def total(self) -> Reported:
        usages = [request.usage for request in self.requests if request.usage]
        return Reported(
            sum(usage.input_tokens for usage in usages),
            sum(usage.cached_tokens for usage in usages),
            sum(usage.output_tokens for usage in usages),
        )

    def answer(self, request: Request) -> Reply:
        self.requests.append(request)
        key = request.headers.get("x-api-key") or request.headers.get("authorization", "").removeprefix("Bearer ")
        if key != self.key:
            return HttpError(401, f"Incorrect API key provided: {key}", "authentication_error")
        try:
            return self.script(request)
        except Exception as error:  # noqa: BLE001 - raised again in the test's thread
            self.errors.append(error)
            return HttpError(400, f"The script raised {error!r}", "invalid_request_error")


def in_turn(*replies: Reply) -> Callable[[Request], Reply]:
    """A script that gives these replies in order, and the last one from then on."""
    remaining = iter(replies)
    return lambda request: next(remaining, replies[-1])


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    model: ScriptedModel


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def log_message(self, format: str, *args: Any) -> None:
        """Keep test output clean."""

    def handle(self) -> None:
        self.server.model.connections.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.server.model.connections.discard(self.connection)

    def do_POST(self) -> None:
        size = int(self.headers["content-length"])
        raw = self.rfile.read(size)
        if len(raw) < size:
            raise ConnectionResetError
        path = urlsplit(self.path).path
        protocol = next((name for end, name in PROTOCOLS.items() if path.endswith(f"/v1{end}")), None)
        if protocol is None:
            return self._fail(HttpError(404, f"No such path: {path}", "not_found_error"))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(protocol, self.path, headers, json.loads(raw), size)
        match reply := self.server.model.answer(request):
            case HttpError():
                return self._fail(reply)
            case Raw():
                return self._send(200, {"content-type": reply.content_type}, [reply.body])
            case Cut():
                return self._break_off(request, reply)
            case NoUsage():
                return self._send(200, *render(request, reply.reply, None))
        usage = _count(request, reply)
        asked = request.body.get("stream_options", {}).get("include_usage")
        request.usage = None if protocol == "chat" and request.body.get("stream") and not asked else usage
        return self._send(200, *render(request, reply, request.usage))

    def _fail(self, error: HttpError) -> None:
        body = {"type": "error", "error": {"type": error.type, "code": error.type, "message": error.message}}
        self._send(error.status, {"content-type": "application/json", **error.headers}, [json.dumps(body).encode()])

    def _break_off(self, request: Request, cut: Cut) -> None:
        headers, chunks = render(request, cut.reply, _count(request, cut.reply))
        if cut.events:
            self._send(200, headers, chunks[: cut.events] if len(chunks) > 1 else [chunks[0][:20]], finish=False)
        if isinstance(cut, Stall):
            poll = select.poll()
            poll.register(self.connection, select.POLLIN)
            poll.poll()
            request.hung_up.set()
        self.close_connection = True

    def _send(self, status: int, headers: dict[str, str], chunks: list[bytes], finish: bool = True) -> None:
        self.send_response(status)
        for name, value in {**headers, "transfer-encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in [*filter(None, chunks), *[b""] * finish]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))


class _Manner(NamedTuple):
    truncated: bool
    reasoning: str


def render(request: Request, reply: Whole, usage: Reported | None) -> tuple[dict[str, str], list[bytes]]:
    """A reply's headers, and its body as one chunk an event."""
    speak = {"messages": _messages, "responses": _responses, "chat": _chat}[request.protocol]
    manner = _Manner(isinstance(reply, Truncated), reply.reasoning if isinstance(reply, Reasoned) else "")
    reply = reply.reply if isinstance(reply, Truncated | Reasoned) else reply
    whole, events = speak(request, _shell_call(request, reply) if isinstance(reply, Shell) else reply, usage, manner)
    if not request.body.get("stream"):
        return {"content-type": "application/json"}, [json.dumps(whole).encode()]
    if request.protocol == "chat":
        chunks = [f"data: {data}\n\n" for data in [*map(json.dumps, events), "[DONE]"]]
    else:
        chunks = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]
    return {"content-type": "text/event-stream"}, [chunk.encode() for chunk in chunks]


def _count(request: Request, reply: Whole) -> Reported:
    """Counts that follow the sizes but that no estimate would hit by chance."""
    prompt = request.size // 5 + 23
    return Reported(prompt - prompt // 4, prompt // 4, len(repr(reply)) // 3 + 11)


def _shell_call(request: Request, shell: Shell) -> Tool:
    if {"shell", "edit"} <= set(request.tool_names):  # the built-in agent
        return Tool("shell", {"command": shell.command})
    if request.protocol == "messages":
        return Tool("Bash", {"command": shell.command})
    if request.protocol == "chat":
        return Tool(next(iter(request.tool_names), "shell"), {"command": shell.command})
    arguments = {"cmd": shell.command, "yield_time_ms": 30_000}
    if "exec" in request.tool_names:  # Codex's code mode
        return Tool("exec", {"input": f"text((await tools.exec_command({json.dumps(arguments)})).output)"})
    return Tool("exec_command", arguments)


def _messages(request: Request, reply: Say | Tool, usage: Reported | None, manner: _Manner) -> tuple[Json, list[Json]]:
    block: Json
    if isinstance(reply, Say):
        block, stop = {"type": "text", "text": reply.text}, "end_turn"
        opening = block | {"text": ""}
        deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(reply.text)]
    else:
        block, stop = {"type": "tool_use", "id": _id("toolu"), "name": reply.name, "input": reply.arguments}, "tool_use"
        opening = block | {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in _pieces(reply.json)]
    first, last, whole = {}, {}, {}
    if usage:
        counts = {
            "input_tokens": usage.input_tokens - usage.cache_write_tokens,
            "cache_creation_input_tokens": usage.cache_write_tokens,
            "cache_read_input_tokens": usage.cached_tokens,
        }
        output = {"output_tokens": usage.output_tokens}
        first, last, whole = {"usage": counts | {"output_tokens": 1}}, {"usage": output}, {"usage": counts | output}
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": request.body["model"]}
    ending = {"stop_reason": "max_tokens" if manner.truncated else stop, "stop_sequence": None}
    thoughts = [{"type": "redacted_thinking", "data": manner.reasoning}] * bool(manner.reasoning)
    events = []
    for index, (start, steps) in enumerate([*((thought, []) for thought in thoughts), (opening, deltas)]):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in steps]
        events.append({"type": "content_block_stop", "index": index})
    return message | {"content": [*thoughts, block]} | ending | whole, [
        {"type": "message_start", "message": message | {"content": [], "stop_reason": None} | first},
        *events,
        {"type": "message_delta", "delta": ending} | last,
        {"type": "message_stop"},
    ]


def _responses(request: Request, reply: Say | Tool, usage: Reported | None, manner: _Manner) -> tuple[Json, list[Json]]:
    if isinstance(reply, Say):
        kind, text = "output_text", reply.text
        opening: Json = {"type": "message", "id": _id("msg"), "role": "assistant", "content": []}
        item = opening | {"content": [{"type": "output_text", "text": text, "annotations": []}]}
    elif reply.name in ("exec", "apply_patch"):  # free-text tools take {"input": text}
        kind, text = "custom_tool_call_input", reply.arguments["input"]
        opening = {"type": "custom_tool_call", "id": _id("ctc"), "call_id": _id("call"), "name": reply.name}
        opening, item = opening | {"input": ""}, opening | {"input": text}
    else:
        kind, text = "function_call_arguments", reply.json
        opening = {"type": "function_call", "id": _id("fc"), "call_id": _id("call"), "name": reply.name}
        opening, item = opening | {"arguments": ""}, opening | {"arguments": text}
    response = {"id": _id("resp"), "object": "response", "created_at": 0, "model": request.body["model"]}
    thought = {"type": "reasoning", "id": _id("rs"), "summary": [], "encrypted_content": manner.reasoning}
    status, output = "incomplete" if manner.truncated else "completed", [thought, item] if manner.reasoning else [item]
    whole = response | {"status": status, "output": output, "usage": _openai_usage(usage, "input", "output")}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    return whole, [
        {"type": "response.created", "response": response | {"status": "in_progress", "output": [], "usage": None}},
        {"type": "response.output_item.added", "output_index": 0, "item": opening},
        *({"type": f"response.{kind}.delta", "delta": piece} | place for piece in _pieces(text)),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": f"response.{status}", "response": whole},
    ]


def _chat(request: Request, reply: Say | Tool, usage: Reported | None, manner: _Manner) -> tuple[Json, list[Json]]:
    message: Json
    if isinstance(reply, Say):
        message, stop = {"content": reply.text}, "stop"
        deltas: list[Json] = [{"content": piece} for piece in _pieces(reply.text)]
    else:
        function = {"name": reply.name, "arguments": reply.json}
        call = {"index": 0, "id": _id("call"), "type": "function", "function": function}
        message, stop = {"content": None, "tool_calls": [call]}, "tool_calls"
        deltas = [{"tool_calls": [call]}]
    stop = "length" if manner.truncated else stop
    message |= {"reasoning_content": manner.reasoning} if manner.reasoning else {}
    head = {"id": _id("chatcmpl"), "created": 0, "model": request.body["model"]}
    counts = {"usage": _openai_usage(usage, "prompt", "completion")}
    choice = {"index": 0, "message": {"role": "assistant"} | message, "finish_reason": stop}
    chunk = head | {"object": "chat.completion.chunk", "usage": None}
    steps = [({"role": "assistant"}, None), *((delta, None) for delta in deltas), ({}, stop)]
    events = [chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": end}]} for delta, end in steps]
    if usage:
        events.append(chunk | {"choices": []} | counts)
    return head | {"object": "chat.completion", "choices": [choice]} | counts, events


def _openai_usage(usage: Reported | None, prompt: str, completion: str) -> Json | None:
    if usage is None:
        return None
    return {
        f"{prompt}_tokens": usage.input_tokens + usage.cached_tokens,
        f"{prompt}_tokens_details": {"cached_tokens": usage.cached_tokens},
        f"{completion}_tokens": usage.output_tokens,
        f"{completion}_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.tokens,
    }


def _pieces(text: str) -> list[str]:
    return [text[start : start + 64] for start in range(0, len(text), 64)]


def _id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def _plain(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _walk(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _walk(child)
