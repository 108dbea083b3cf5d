"""What an agent may ask of a provider: inference with its own model and its own tools, at the standard price.

Options outside the allow-lists are removed. Content outside them is refused, because removing it would change what the
agent said.
"""

from dataclasses import dataclass
from typing import Any

import orjson

from sla_ray.gateway.wire import BYTES_A_TOKEN, Api, Json, as_object, as_text, objects_in, parse

_COMMON = "model stream temperature top_p tools tool_choice"
_OPENAI = f"{_COMMON} parallel_tool_calls reasoning top_logprobs prompt_cache_key prompt_cache_options"
FIELDS = {
    Api.MESSAGES: frozenset(
        f"{_COMMON} messages system max_tokens top_k stop_sequences thinking output_config output_format "
        "cache_control context_management".split()
    ),
    Api.RESPONSES: frozenset(f"{_OPENAI} input instructions max_output_tokens text include truncation".split()),
    Api.CHAT: frozenset(
        f"{_OPENAI} messages max_tokens max_completion_tokens stop seed response_format reasoning_effort verbosity "
        "frequency_penalty presence_penalty logit_bias logprobs top_k min_p repetition_penalty thinking "
        "cache_control".split()
    ),
}
STORED_STATE = ("previous_response_id", "conversation", "prompt", "container")
CLIENT_TOOLS = ("function", "custom", "namespace", "local_shell", "apply_patch")
ANTHROPIC_CLIENT_TOOLS = ("bash_20", "text_editor_20")  # followed by the rest of a date
TOOL_CHOICES = ("auto", "any", "none", "tool", *CLIENT_TOOLS)
CONTENT = {
    Api.MESSAGES: frozenset(
        """message text image document thinking redacted_thinking tool_use tool_result tool_reference tool_addition
        tool_removal base64 content""".split()  # noqa: SIM905
    ),
    Api.RESPONSES: frozenset(
        """message agent_message text input_text output_text input_image input_file refusal reasoning reasoning_text
        encrypted_content function_call function_call_output custom_tool_call custom_tool_call_output local_shell_call
        local_shell_call_output apply_patch_call apply_patch_call_output tool_search_call tool_search_output
        additional_tools configuration_update compaction""".split()  # noqa: SIM905
    ),
    Api.CHAT: frozenset({"message", "text", "image_url", "file", "refusal", "thinking"}),
}
NESTED = frozenset({"content", "output", "source", "tool"})
REFERENCES = frozenset({"url", "file_url", "file_id", "audio", "audio_url", "video_url"})
EXTRAS = REFERENCES | {"tools", "image_url", "file", "file_data", "data"}
ATTACHMENT_BYTES = 1600 * BYTES_A_TOKEN  # an image costs about 1,600 tokens, however long its encoding
MAX_VALUES = 1 << 20  # parsing holds up every lane, and takes far more memory than the text


class Refused(Exception):
    """The request breaks the policy. The message is for the agent."""


@dataclass(frozen=True)
class Vetted:
    """A request that may go upstream."""

    api: Api
    payload: bytes
    stream: bool
    input_tokens: int  # an estimate


def vet(api: Api, raw: bytes, *, model: str, cache_key: str, openai_hosted: bool) -> Vetted:
    """Rebuild a request from its allowed parts. The provider reads only what was checked, never the agent's bytes."""
    if len(raw) > 3 * MAX_VALUES and sum(map(raw.count, b",[{")) > MAX_VALUES:
        raise Refused("The request is too long: it would overflow any context window.")
    asked = parse(raw)
    _check_options(asked, model)
    body = {name: value for name, value in asked.items() if name in FIELDS[api]}
    _limit_tools(body)
    uncounted = _check_conversation(api, body)
    _pin_options(api, body, cache_key, openai_hosted)
    try:
        payload = orjson.dumps(body)
    except orjson.JSONEncodeError:
        raise Refused("The request is nested too deeply.") from None
    return Vetted(api, payload, body.get("stream") is True, max(1, (len(payload) - uncounted) // BYTES_A_TOKEN))


def _check_options(asked: Json, model: str) -> None:
    if not asked:
        raise Refused("The request must be a JSON object.")
    if asked.get("model") != model:
        raise Refused(f"Only the model '{model}' is available, not '{as_text(asked.get('model'))[:100]}'.")
    if not isinstance(asked.get("stream"), bool | None):
        raise Refused("'stream' must be true or false.")
    for name in STORED_STATE:
        if asked.get(name):
            raise Refused(f"'{name}' is not available: nothing is stored. Send the whole conversation each time.")


def _pin_options(api: Api, body: Json, cache_key: str, openai_hosted: bool) -> None:
    if "prompt_cache_key" in body:
        body["prompt_cache_key"] = cache_key
    if api is Api.CHAT and body.get("stream"):
        body["stream_options"] = {"include_usage": True}
    if api is Api.RESPONSES:
        body["store"] = False
    if openai_hosted:  # an account's defaults may differ; compatible servers may reject these fields
        body |= {"store": False, "service_tier": "default"}
    # Other edits, such as compaction, run the model again and are billed outside the reply's counts.
    edits = objects_in(as_object(body.pop("context_management", None)).get("edits"))
    if clearing := [edit for edit in edits if as_text(edit.get("type")).startswith("clear_")]:
        body["context_management"] = {"edits": clearing}


def _limit_tools(body: Json) -> None:
    choice = body.get("tool_choice")
    if isinstance(choice, dict) and choice.get("type") not in TOOL_CHOICES:
        del body["tool_choice"]
    if tools := _client_tools(body.pop("tools", None)):
        body["tools"] = tools
    elif body.get("tool_choice") not in ("auto", "none"):
        body.pop("tool_choice", None)


def _client_tools(tools: Any, in_namespace: bool = False) -> list[Json]:
    """The tools that the agent runs itself."""
    kept = [tool for tool in objects_in(tools) if _runs_on_client(tool) and not (in_namespace and "tools" in tool)]
    return [tool | {"tools": _client_tools(tool["tools"], True)} if "tools" in tool else tool for tool in kept]


def _runs_on_client(tool: Json) -> bool:
    kind = as_text(tool.get("type") or ("custom" if "input_schema" in tool else None))
    if kind == "tool_search":
        return tool.get("execution") == "client"
    return kind in CLIENT_TOOLS or kind.startswith(ANTHROPIC_CLIENT_TOOLS)


def _check_conversation(api: Api, body: Json) -> int:
    """Check every message and part. Returns the bytes of attachments that an estimate should not count as text."""
    allowed, uncounted = CONTENT[api], 0
    pending = [body.get(name) for name in ("system", "instructions", "messages", "input")]
    for node in pending:  # grows as it is read
        if type(node) is list:
            pending += node
        elif type(node) is dict:
            kind = node.get("type") or ("message" if "role" in node else "item_reference")
            if type(kind) is not str or kind not in allowed:
                raise Refused(f"Content of type '{as_text(kind)[:100]}' is not available. Send text or inline data.")
            for name in node:
                if name in NESTED:
                    pending.append(node[name])
            if not EXTRAS.isdisjoint(node):
                uncounted += _check_extras(node)
    return uncounted


def _check_extras(node: Json) -> int:
    """Limit tools declared inside the conversation, and accept an attachment only if its bytes are in the request."""
    if "tools" in node:
        node["tools"] = _client_tools(node["tools"])
    file, image = as_object(node.get("file")), node.get("image_url")
    links = [image.get("url") if isinstance(image, dict) else image, node.get("file_data"), file.get("file_data")]
    inline = [as_text(link) for link in links if link]
    remote = any(node.get(name) or file.get(name) for name in REFERENCES)
    if remote or not all(link.startswith("data:") for link in inline):
        raise Refused("URLs and stored files are not available. Send the data inline.")
    if node.get("type") == "base64":
        inline.append(as_text(node.get("data")))
    return sum(max(0, len(data) - ATTACHMENT_BYTES) for data in inline)
