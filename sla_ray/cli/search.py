"""Starting, resuming and forking one search."""

import dataclasses
import json
import re
import shlex
import time
from pathlib import Path

from sla_ray.cli.config import Config, compose_config
from sla_ray.cli.jobs import Plan, plan_resume, plan_start
from sla_ray.cli.resolve import NAME_A_MODEL, NOT_SETTINGS, resolve_task
from sla_ray.cli.sessions import last_session, last_settings, open_run
from sla_ray.cli.stage import check_host, staged
from sla_ray.errors import UserError
from sla_ray.judging.stored import edited_since, task_of
from sla_ray.report import words
from sla_ray.report.terminal import say, watching
from sla_ray.settings import AgentSettings
from sla_ray.state.forking import ForkPoint, copy_up_to, find_fork_point
from sla_ray.state.run import REPORT, RunReader


def start(arguments: list[str]) -> int:
    config = compose_config(arguments)
    if "candidate" in config:
        raise UserError("candidate= belongs to `eval`. To search from other files, set task.seed=FOLDER.")
    task, source = resolve_task(config)
    return _run(plan_start(_folder(config, task.spec.name), config, task, source))


def resume(arguments: list[str]) -> int:
    run, overrides = open_run(arguments)
    config, task = continued_config(run, overrides), task_of(run)
    if edited := edited_since(run, task):
        say(
            f"{edited} has changed, but this run keeps the task that it began with, so that its scores stay comparable."
        )
        say(f"To use the new one, start a run with task.seed={run.folder / 'best'}.")
    return _run(plan_resume(run.folder, config, task, run.history.totals))


def fork(arguments: list[str]) -> int:
    origin, overrides = open_run(arguments)
    return _run(plan_fork(origin, overrides))


def plan_fork(origin: RunReader, arguments: list[str]) -> Plan:
    config = continued_config(origin, arguments, may_name=("run_dir",))
    point: ForkPoint = find_fork_point(origin, str(config.pop("at", 1.0)), config.pop("trial", None))
    folder = _folder(config, f"{origin.folder.name}-fork")
    plan = plan_resume(folder, config, task_of(origin), point.spent)
    return dataclasses.replace(plan, create=lambda: copy_up_to(point, folder))


def continued_config(run: RunReader, overrides: list[str], may_name: tuple[str, ...] = ()) -> Config:
    config = compose_config(overrides, base=last_session(run)["config"])
    for key in (config.keys() & NOT_SETTINGS) - set(may_name):
        raise UserError(f"A run keeps the task and folder that it began with, so '{key}' cannot change.")
    return config


def _folder(config: Config, name: str) -> Path:
    stem = re.sub(r"[^\w.-]+", "_", name) + time.strftime("-%Y%m%d-%H%M%S")
    fresh = next(path for n in range(1000) if not (path := Path("runs", f"{stem}-{n}" if n else stem)).exists())
    return Path(config.get("run_dir") or fresh).expanduser().resolve()


def _run(plan: Plan) -> int:
    job, settings = plan.job, plan.job.settings
    sandbox = check_host(settings, plan.task.spec.image)
    with plan.claimed():
        say(f"Run: {job.folder}")
        say(f"Task: {plan.task.spec.name}; search: {settings.search}, {settings.schedule}; lanes: {settings.workers}")
        say(f"Workers: {_describe(settings.agent)}; Advisor: {_describe(settings.advisor)}\n{sandbox}")
        is_default = settings.budget.trials and not json.loads(job.session)["config"].get("budget", {}).get("trials")
        hint = " (the default; set budget.usd, budget.hours or another)" if is_default else ""
        say(f"Budget: {words.budget_in_words(settings.budget)}{hint}")
        if settings.agent.name == "tuner":
            say(f"No model is in use: the tuner searches the task's knobs. {NAME_A_MODEL}")
        run = RunReader(job.folder)
        with staged(settings.ray) as stage, watching(run, last_settings) as update:
            stage.start(job)
            ended = stage.next_ending(meanwhile=update)
            update()
    if ended.error:
        raise UserError(f"The driver died. Nothing on record is lost: resume {run.folder} to go on.\n{ended.error}")
    return _sum_up(run)


def _describe(agent: AgentSettings) -> str:
    return f"{agent.name} with {agent.model}" if agent.model else agent.name


def _sum_up(run: RunReader) -> int:
    from sla_ray.report.page import write_report

    history, settings = run.history, last_settings(run)
    [end] = history.events.tail(1)
    if not history.seed and end.kind == "failed":
        raise UserError(end.detail)
    say(f"\n{end.detail}\n{words.best_in_words(history)}")
    if history.seed and (confirmation := words.confirmation_in_words(history, history.best.candidate)):
        say(f"Over the best before it: {confirmation}")
    say(words.spend_in_words(history, history.totals.seconds))
    write_report([run.folder], run.folder / REPORT)
    if history.seed:
        say(f"The best candidate is in {run.folder / 'best'}\nThe report is {run.folder / REPORT}")
    limits = {key: limit for key, limit in dataclasses.asdict(settings.budget).items() if limit and key != "target"}
    more = [f"budget.{key}={2 * limit}" for key, limit in limits.items()] if end.detail.startswith("The budget") else []
    say(f"To go on: python -m sla_ray resume {shlex.join([str(run.folder), *more])}")
    if settings.agent.name == "tuner":
        say(f"No model was used. {NAME_A_MODEL}")
    return int(end.kind == "failed")
