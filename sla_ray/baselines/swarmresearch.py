"""SwarmResearch: three skills by which one coding agent sends others down git branches."""

import shlex
import shutil

from sla_ray.baselines.clis import NEW_REPOSITORY, agent_cli
from sla_ray.baselines.launch import Launch, from_kit, installation, script
from sla_ray.errors import UserError
from sla_ray.judging.task import MAX_CHANGES, Task
from sla_ray.search.rendering import render
from sla_ray.settings import Settings
from sla_ray.state.files import File, read_folder

GOAL = (
    "Follow the swarmresearch skill. Your search agent budget is unlimited; run at most {workers} at a time."
    " Keep going. Your task and objective is in prompt.md."
)
HOW_TO_EVALUATE = """

# Evaluation
Where a skill says `initial_program.py`, read: the files that may change. To score the files in your worktree, run
`./task-eval "what you changed"` there. The evaluator's code is out of reach; do not look for it.
"""


def launch(task: Task, settings: Settings) -> Launch:
    name, cli = settings.agent.name, agent_cli(settings)
    skills = installation(settings, "a checkout of SwarmResearch") / f".{name}" / "skills"
    if not (skills / "swarmresearch" / "SKILL.md").is_file():
        raise UserError(f"baseline.swarmresearch: {skills} holds no swarmresearch skill. Name the checkout's root.")
    if not shutil.which("jq"):
        raise UserError("SwarmResearch's skills use jq. Install it.")
    added = {f".{name}/skills/{path}": file for path, file in read_folder(skills, lambda _: False, MAX_CHANGES).items()}
    added["prompt.md"] = File((render("task", task=task) + HOW_TO_EVALUATE).encode())
    added["task-eval"] = script('exec sla-submit "$(dirname "$0")" "$1"')
    for path in added.keys() & task.seed.keys():
        raise UserError(f"SwarmResearch needs the name {path}, which the seed has already. Rename that file.")
    files = {f"added/{path}": file for path, file in added.items()} | {"orchestrate": from_kit(f"swarm-{name}.sh")}
    goal = shlex.quote(GOAL.format(workers=settings.workers))
    return cli.plus(
        Launch(f'cp -R "$SLA_KIT/added/." . && {NEW_REPOSITORY} && exec "$SLA_KIT/orchestrate" {goal}', files)
    )
