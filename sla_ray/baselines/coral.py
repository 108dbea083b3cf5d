"""CORAL: long-lived coding agents in git worktrees, who share notes and choose their own work."""

import shlex

from sla_ray.baselines.clis import NEW_REPOSITORY, agent_cli
from sla_ray.baselines.launch import NO_LIMIT, Launch, config_file, environment_with, from_kit, script
from sla_ray.errors import UserError
from sla_ray.judging.task import Task
from sla_ray.search.rendering import render
from sla_ray.settings import Settings

RUNTIMES = {"codex": "codex", "claude": "claude_code"}
PLACES = 'workspace.repo_path="$SLA_WORKSPACE" workspace.results_dir="$HOME/results"'


def launch(task: Task, settings: Settings) -> Launch:
    agent, read, cli = settings.agent, environment_with("coral", settings), agent_cli(settings)
    if not settings.sandbox.namespaces:
        raise UserError("CORAL needs shared memory, which the sandbox gives only with sandbox.namespaces=true.")
    config = {
        "grader": {
            "direction": task.spec.direction,
            "timeout": NO_LIMIT,
            "parallel": {"max_workers": settings.workers},
        },
        "agents": {"count": settings.workers, "runtime": RUNTIMES[agent.name], "model": agent.model, "research": False},
        "run": {"session": "local", "verbose": True},
    }
    description = render("task", task=task).replace("${", "$ {")  # CORAL would expand it, escaped or not.
    files = {
        "task.yaml": config_file(config, settings, {"task": {"name": task.spec.name, "description": description}}),
        "eval/grader.py": from_kit("coral_grader.py"),
        "bin/coral": script(f'exec {shlex.quote(str(read[0] / "bin" / "coral"))} "$@"'),
    }
    return cli.plus(Launch(f'{NEW_REPOSITORY} && exec coral start -c "$SLA_KIT/task.yaml" {PLACES}', files, read=read))
