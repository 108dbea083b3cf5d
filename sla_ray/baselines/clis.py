"""The agent CLI as a framework expects it: on PATH under its own name, with its stock prompts, in a git repository."""

import json
import shlex

from sla_ray.agents.claude import ENVIRONMENT
from sla_ray.agents.programs import BUNDLED, find_program
from sla_ray.baselines.launch import Launch, from_kit, script
from sla_ray.errors import UserError
from sla_ray.settings import Settings
from sla_ray.state.files import File

# The gateway passes one model, so that is what each of Claude Code's aliases must mean.
CLAUDE_MODELS = (
    *("ANTHROPIC_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL"),
    *(f"ANTHROPIC_DEFAULT_{alias}_MODEL" for alias in ("OPUS", "SONNET", "HAIKU")),
)
NEW_REPOSITORY = (
    "git config --global user.name agent && git config --global user.email agent@localhost"
    " && git init -qb master && git add -Af && git commit -qm Seed"
)


def agent_cli(settings: Settings) -> Launch:
    agent = settings.agent
    if agent.name not in BUNDLED:
        raise UserError(f"search={settings.search} drives a coding CLI: add agent=codex or agent=claude.")
    program = find_program(agent.name, agent.executable)
    path = "".join(f"{shlex.quote(str(folder))}:" for folder in program.path)
    command = {
        f"bin/{agent.name}": script(f'PATH={path}$PATH exec sla-agent {shlex.quote(str(program.executable))} "$@"')
    }
    if agent.name == "claude":
        env = ENVIRONMENT | dict.fromkeys(CLAUDE_MODELS, agent.model or "") | {"CLAUDE_CODE_EFFORT_LEVEL": agent.effort}
        return Launch(":", command, env, program.read)
    choices = f"model = {json.dumps(agent.model)}\nmodel_reasoning_effort = {json.dumps(agent.effort)}\n"
    config = File(from_kit("codex.toml").data + choices.encode())
    set_up = 'mkdir ~/.codex && sed "s|GATEWAY|$OPENAI_BASE_URL|" "$SLA_KIT/codex.toml" > ~/.codex/config.toml'
    return Launch(set_up, command | {"codex.toml": config}, read=program.read)
