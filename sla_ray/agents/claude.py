"""Claude Code, with everything that could carry state or start other agents switched off."""

import shlex

from sla_ray.agents.agent import Desk, reply_from
from sla_ray.agents.programs import events, find_program, instructions_and_input, last_session, until_event
from sla_ray.state.calls import Call, Reply

FLAGS = (
    *("--print", "--output-format", "stream-json", "--verbose", "--setting-sources", ""),
    *("--strict-mcp-config", "--disable-slash-commands", "--permission-mode", "dontAsk"),
)
ENVIRONMENT = {
    "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",  # It varies with the prompt, and would defeat the provider's cache.
    "CLAUDE_CODE_MAX_RETRIES": "2",  # The gateway does the waiting.
    "API_TIMEOUT_MS": "3600000",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_ERROR_REPORTING": "1",
}
# Read before each shell command. Without the token, a shell cannot start an agent of its own.
SHELL_SET_UP = "unset ANTHROPIC_API_KEY ANTHROPIC_BASE_URL\n"


def act(call: Call, desk: Desk) -> Reply:
    assert desk.model and desk.settings.model
    instructions, prompt = instructions_and_input(call, desk.settings)
    tools = "" if call.role == "advisor" else "Bash,Edit,Read" if instructions else "Bash,Edit,Read,Write"
    words = [str(find_program("claude", desk.settings.executable).executable), *FLAGS]
    words += [
        "--tools",
        tools,
        "--allowedTools",
        tools,
        "--model",
        desk.settings.model,
        "--effort",
        desk.settings.effort,
    ]
    mode = '--bare --system-prompt-file "$HOME/instructions.md"' if instructions else "--safe-mode"
    link_memory, session = "", ["--no-session-persistence"]
    if desk.memory:
        link_memory = 'mkdir ~/.claude && ln -s "$SLA_MEMORY" ~/.claude/projects && '
        session = ["--resume", str(desk.memory / last)] if (last := last_session(call)) else []
    completed = desk.run(
        f'{link_memory}CLAUDE_ENV_FILE="$HOME/shell.sh" exec {shlex.join([*words, *session])} {mode}',
        prompt.encode(),
        env=ENVIRONMENT | {"ANTHROPIC_BASE_URL": desk.model.url, "ANTHROPIC_API_KEY": desk.model.token},
        home={"instructions.md": instructions or "", "shell.sh": SHELL_SET_UP},
        until=until_event("result"),
    )
    result = next((event for event in events(completed.stdout) if event.get("type") == "result"), None)
    if result is None:
        return reply_from(completed, "", completed.explain())
    if result.get("is_error"):
        return reply_from(completed, "", f"gave up: {result.get('result') or result.get('terminal_reason')}")
    return reply_from(completed, str(result.get("result") or ""))
