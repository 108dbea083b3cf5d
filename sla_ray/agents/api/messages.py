"""Anthropic's Messages API."""

import json

import anthropic
import httpx2

from sla_ray.agents.agent import ModelAccess
from sla_ray.agents.api.conversation import Said, Step, ToolCall, Turn
from sla_ray.agents.api.dialect import Answer, Broken, Question, given, library_errors, sendable
from sla_ray.gateway.wire import Json

DEFAULT_OUTPUT_TOKENS = 64_000
CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
GROWING = {"text", "thinking", "signature", "partial_json"}
CUT_SHORT = ("max_tokens", "model_context_window_exceeded")


async def ask(question: Question, access: ModelAccess, http: httpx2.AsyncClient) -> Answer:
    client = anthropic.AsyncAnthropic(
        base_url=access.url, api_key=access.token, http_client=http, max_retries=0, timeout=None, open_telemetry=False
    )
    with library_errors(anthropic):
        async with await client.messages.create(stream=True, **_request(question)) as events:
            return _answer([event.to_dict(warnings=False) async for event in events])


def _answer(events: list[Json]) -> Answer:
    """The library's own accumulator fails on a reply without usage."""
    blocks: dict[int, Json] = {}
    stop_reason = None
    for event in events:
        match event:
            case {"type": "content_block_start", "index": index, "content_block": block}:
                blocks[index] = block
            case {"type": "content_block_delta", "index": index, "delta": delta}:
                for name in GROWING & delta.keys():
                    blocks[index][name] = (blocks[index].get(name) or "") + delta[name]
            case {"type": "message_delta", "delta": {"stop_reason": str(reason)}}:
                stop_reason = reason
    if not stop_reason:
        raise Broken("The stream ended early.")
    return Answer(_step(_mended(list(blocks.values()))), stop_reason in CUT_SHORT)


def _mended(blocks: list[Json]) -> list[Json]:
    """A server may cut a character between two deltas. Half of one could be neither counted nor sent back."""
    text = json.dumps(blocks, ensure_ascii=False)
    return json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def _step(blocks: list[Json]) -> Step:
    text, calls, verbatim = "", [], []
    for block in blocks:
        if block["type"] == "tool_use":
            calls.append(ToolCall(block["id"], block["name"], block.get("partial_json") or json.dumps(block["input"])))
            verbatim.append(_tool_use(calls[-1]))
        elif block["type"] == "text":
            text += block["text"]
            verbatim += _text(block["text"])
        else:
            verbatim.append(block)
    return Step(text, tuple(calls), tuple(verbatim))


def _request(question: Question) -> Json:
    schema = question.schema and {"type": "json_schema", "schema": question.schema}
    messages = [message for turn in question.turns for message in _messages(turn)]
    if question.tools:  # Only a conversation that goes on repays the dearer write. The earlier mark finds the last one.
        for message in [message for message in messages if message["role"] == "user"][-2:]:
            message["content"][-1] |= CACHE_MARK
    return given(
        model=question.model,
        max_tokens=question.output_tokens or DEFAULT_OUTPUT_TOKENS,
        system=[{"type": "text", "text": question.system} | CACHE_MARK],
        messages=messages,
        tools=[_tool(**tool) for tool in question.tools],
        thinking=question.effort and {"type": "adaptive"},
        output_config=given(effort=question.effort, format=schema),
    )


def _tool(name: str, description: str, parameters: Json) -> Json:
    return {"name": name, "description": description, "input_schema": parameters}


def _messages(turn: Turn) -> list[Json]:
    text = _text(turn.text)
    if isinstance(turn, Said):
        return [{"role": "user", "content": text}]
    verbatim = [] if turn.is_moved else list(turn.verbatim)  # Thinking is signed together with all that precedes it.
    reply = {"role": "assistant", "content": verbatim or [*text, *map(_tool_use, turn.calls)]}
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": call.result} for call in turn.calls]
    return [reply, {"role": "user", "content": results}] if results else [reply]


def _text(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []  # A blank block is refused.


def _tool_use(call: ToolCall) -> Json:
    name, arguments = sendable(call)
    return {"type": "tool_use", "id": call.id, "name": name, "input": arguments}
