"""The adapters by name. An adapter changes nothing and checks all that it needs, so calling it is also the check."""

from collections.abc import Callable

from sla_ray.agents.programs import BUNDLED
from sla_ray.baselines import coral, evox, swarmresearch
from sla_ray.baselines.clis import agent_cli
from sla_ray.baselines.launch import Launch
from sla_ray.errors import UserError
from sla_ray.judging.task import Task
from sla_ray.search.rendering import render
from sla_ray.settings import Settings
from sla_ray.state.files import File


def _custom(task: Task, settings: Settings) -> Launch:
    if not settings.baseline.command:
        raise UserError("search=custom needs baseline.command='...': the shell command that starts your framework.")
    own = Launch(f"(\n{settings.baseline.command}\n)", {"task.md": File(render("task", task=task).encode())})
    return agent_cli(settings).plus(own) if settings.agent.name in BUNDLED else own


ADAPTERS: dict[str, Callable[[Task, Settings], Launch]] = {
    "evox": evox.launch,
    "coral": coral.launch,
    "swarmresearch": swarmresearch.launch,
    "custom": _custom,
}


def launch_for(task: Task, settings: Settings) -> Launch:
    if not settings.agent.model:
        raise UserError(f"search={settings.search} needs a model: add agent=codex, agent=claude or agent.model.")
    if task.spec.image:
        raise UserError(f"search={settings.search} runs on this machine's programs, so not on a task with an image.")
    return ADAPTERS[settings.search](task, settings)
