"""EvoX, from SkyDiscover. It evolves one file, one candidate at a time, and evolves its own way of choosing parents."""

import re
import shlex

from sla_ray.baselines.launch import NO_LIMIT, Launch, config_file, environment_with, from_kit
from sla_ray.errors import UserError, nearest
from sla_ray.judging.task import Task
from sla_ray.search.rendering import render
from sla_ray.settings import Settings

SWITCH_INTERVAL = 10  # EvoX's own is a tenth of its iterations, of which it has 100 by default.
ARGUMENTS = '"$SLA_WORKSPACE/$SLA_FILE" "$SLA_KIT/evaluator.py" --config "$SLA_KIT/config.yaml" --output evox'
REASONING_MODEL = re.compile(r"gpt-[5-9]|gpt-oss|o\d")


def launch(task: Task, settings: Settings) -> Launch:
    agent, read = settings.agent, environment_with("skydiscover", settings)
    if agent.provider != "openai":
        raise UserError("EvoX speaks only OpenAI's API. Name a model behind it: agent=api agent.model=gpt-5.5.")
    effort = agent.effort if REASONING_MODEL.match(agent.model or "") else None
    config = {
        "max_iterations": NO_LIMIT,
        "checkpoint_interval": NO_LIMIT,
        "llm": {"models": [{"name": agent.model}], "api_key": "${OPENAI_API_KEY}", "reasoning_effort": effort},
        "search": {"type": "evox", "share_llm": True, "switch_interval": SWITCH_INTERVAL},
        "evaluator": {"timeout": NO_LIMIT, "cascade_evaluation": False},
    }
    files = {
        "config.yaml": config_file(config, settings, {"prompt": {"system_message": render("task", task=task)}}),
        "evaluator.py": from_kit("evox_evaluator.py"),
        "main.py": from_kit("evox_main.py"),
    }
    python = shlex.quote(str(read[0] / "bin" / "python"))
    command = f'cd && exec {python} "$SLA_KIT/main.py" {ARGUMENTS}'
    return Launch(command, files, {"SLA_FILE": _evolved_file(task, settings.baseline.file)}, read)


def _evolved_file(task: Task, named: str | None) -> str:
    editable = [path for path, _ in task.editable_files({})]
    if named and named not in editable:
        raise UserError(f"baseline.file: the seed has no editable file '{named}'. {nearest(named, editable)}")
    if not named and len(editable) != 1:
        raise UserError(f"EvoX evolves one file, and the seed has {len(editable)} editable ones. Set baseline.file.")
    return named or editable[0]
