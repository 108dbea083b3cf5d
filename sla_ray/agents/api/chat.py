"""Chat Completions, which every OpenAI-compatible server speaks. Unstreamed, since their streams differ the most."""

import json
import secrets

import httpx2
import openai

from sla_ray.agents.agent import ModelAccess
from sla_ray.agents.api.conversation import Said, Step, ToolCall, Turn
from sla_ray.agents.api.dialect import Answer, Question, given, library_errors, sendable
from sla_ray.agents.api.openai_client import openai_client
from sla_ray.gateway.wire import Json, as_object, objects_in

REASONING = ("reasoning_content", "reasoning_details")  # Servers that send one of these want it back.


async def ask(question: Question, access: ModelAccess, http: httpx2.AsyncClient) -> Answer:
    with library_errors(openai):
        completion = await openai_client(access, http).chat.completions.create(**_request(question))
        choice = objects_in(completion.to_dict(warnings=False)["choices"])[0]
        message = choice["message"]
        calls = tuple(map(_read_call, objects_in(message.get("tool_calls"))))
        step = Step(_read_text(message.get("content")), calls, (message,))
    return Answer(step, choice.get("finish_reason") == "length")


def _read_text(content: object) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in objects_in(content))


def _read_call(call: Json) -> ToolCall:
    """Some servers leave out the id, or give the arguments as an object."""
    function = as_object(call.get("function"))
    arguments = text if isinstance(text := function.get("arguments"), str) else json.dumps(text)
    return ToolCall(str(call.get("id") or f"call_{secrets.token_hex(8)}"), str(function.get("name")), arguments)


def _request(question: Question) -> Json:
    schema = {"name": "answer", "strict": True, "schema": question.schema}
    messages = [message for turn in question.turns for message in _messages(turn)]
    return given(
        model=question.model,
        messages=[{"role": "system", "content": question.system}, *messages],
        tools=[{"type": "function", "function": tool} for tool in question.tools],
        response_format=question.schema and {"type": "json_schema", "json_schema": schema},
        reasoning_effort=question.effort,
        max_tokens=question.output_tokens,
    )


def _messages(turn: Turn) -> list[Json]:
    if isinstance(turn, Said):
        return [{"role": "user", "content": turn.text}]
    original = turn.verbatim[0] if turn.verbatim else {}
    calls = list(map(_tool_call, turn.calls))
    for call, sent in zip(calls, objects_in(original.get("tool_calls")), strict=False):
        call |= given(extra_content=sent.get("extra_content"))  # Gemini's reasoning.
    reasoning = {name: original.get(name) for name in REASONING}
    reply = {"role": "assistant", "content": turn.text} | given(tool_calls=calls, **reasoning)
    return [reply, *({"role": "tool", "tool_call_id": call.id, "content": call.result} for call in turn.calls)]


def _tool_call(call: ToolCall) -> Json:
    name, arguments = sendable(call)
    return {"type": "function", "id": call.id, "function": {"name": name, "arguments": json.dumps(arguments)}}
