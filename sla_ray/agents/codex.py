"""Codex, with everything that could carry state or start other agents switched off."""

import json
import shlex
from importlib.resources import files

from sla_ray.agents.agent import Desk, reply_from
from sla_ray.agents.programs import events, find_program, instructions_and_input, last_session, until_event
from sla_ray.state.calls import Call, Reply

FLAGS = ("exec", "--json", "--skip-git-repo-check")
NO_SANDBOX_OF_ITS_OWN = "--dangerously-bypass-approvals-and-sandbox"  # It is in ours, where its own cannot start.
UUID_LENGTH = 36


def act(call: Call, desk: Desk) -> Reply:
    assert desk.model
    instructions, prompt = instructions_and_input(call, desk.settings)
    choices = {
        "model": desk.settings.model,
        "model_reasoning_effort": desk.settings.effort,
        "model_providers.sla.base_url": f"{desk.model.url}/v1",
        "features.shell_tool": call.role == "worker",
        f"projects.{json.dumps(str(desk.policy.cwd), ensure_ascii=False)}.trust_level": "untrusted",
    } | ({"model_instructions_file": "instructions.md"} if instructions else {})
    config = files(__package__).joinpath("codex.toml").read_text()
    config += "".join(f"{key} = {json.dumps(value)}\n" for key, value in choices.items())
    words = [str(find_program("codex", desk.settings.executable).executable), *FLAGS, NO_SANDBOX_OF_ITS_OWN]
    words += ["--cd", str(desk.policy.cwd)]
    link_memory, session = "", ["--ephemeral"]
    if desk.memory:
        link_memory = 'ln -s "$SLA_MEMORY" ~/.codex/sessions && '
        session = ["resume", last.removesuffix(".jsonl")[-UUID_LENGTH:]] if (last := last_session(call)) else []
    completed = desk.run(
        f"{link_memory}exec {shlex.join([*words, *session])} -",
        prompt.encode(),
        env={"SLA_KEY": desk.model.token},
        home={".codex/config.toml": config, ".codex/instructions.md": instructions or ""},
        until=until_event("turn.completed", "turn.failed"),
    )
    report, error = "", completed.explain()
    for event in events(completed.stdout):
        match event:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                report = text
            case {"type": "turn.completed"}:
                return reply_from(completed, report)
            case {"type": "turn.failed", "error": {"message": message}}:
                error = f"gave up: {message}"
    return reply_from(completed, "", error)
