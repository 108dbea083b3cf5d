"""OpenAI's Responses API, with nothing stored: reasoning comes back encrypted, and is sent again."""

import json

import httpx2
import openai

from sla_ray.agents.agent import ModelAccess
from sla_ray.agents.api.conversation import Said, Step, ToolCall, Turn
from sla_ray.agents.api.dialect import OVERFLOW, Answer, Broken, Question, Refusal, given, library_errors, sendable
from sla_ray.agents.api.openai_client import openai_client
from sla_ray.gateway.wire import Json

LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "error")


async def ask(question: Question, access: ModelAccess, http: httpx2.AsyncClient) -> Answer:
    with library_errors(openai):
        async with await openai_client(access, http).responses.create(stream=True, **_request(question)) as events:
            ends = [event async for event in events if event.type in LAST_EVENTS]
        if not ends:
            raise Broken("The stream ended early.")
        return _answer(ends[-1].to_dict(warnings=False))


def _answer(last_event: Json) -> Answer:
    response = last_event.get("response", {"error": last_event})
    if error := response.get("error"):
        raise (Refusal if OVERFLOW.search(str(error)) else Broken)(str(error))
    items = response["output"]
    calls = (ToolCall(x["call_id"], x["name"], x["arguments"]) for x in items if x["type"] == "function_call")
    parts = (part for item in items if item["type"] == "message" for part in item["content"])
    text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
    # Reasoning that came without its content is only a reference to something unstored, and would be refused.
    is_whole = all(item.get("encrypted_content") for item in items if item["type"] == "reasoning")
    return Answer(Step(text, tuple(calls), tuple(items) if is_whole else ()), response["status"] == "incomplete")


def _request(question: Question) -> Json:
    schema = question.schema and {"type": "json_schema", "name": "answer", "strict": True, "schema": question.schema}
    return {"store": False} | given(
        model=question.model,
        instructions=question.system,
        input=[item for turn in question.turns for item in _items(turn)],
        tools=[{"type": "function", "strict": False} | tool for tool in question.tools],
        text=given(format=schema),
        reasoning=given(effort=question.effort),
        include=question.effort and ["reasoning.encrypted_content"],
        max_output_tokens=question.output_tokens,
        prompt_cache_key="sla",  # The gateway puts in its own.
    )


def _items(turn: Turn) -> list[Json]:
    if isinstance(turn, Said):
        return [{"role": "user", "content": turn.text}]
    text = [{"role": "assistant", "content": turn.text}] if turn.text else []
    results = [{"type": "function_call_output", "call_id": call.id, "output": call.result} for call in turn.calls]
    return [*(turn.verbatim or [*text, *map(_function_call, turn.calls)]), *results]


def _function_call(call: ToolCall) -> Json:
    name, arguments = sendable(call)
    return {"type": "function_call", "call_id": call.id, "name": name, "arguments": json.dumps(arguments)}
