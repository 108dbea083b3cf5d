"""`-m`: one job for each combination of the values given, on one Ray."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import re
from collections import deque
from importlib.resources import files
from pathlib import Path

import yaml

from sla_ray.cli.config import choices_in, compose_config, split_arguments, values_of
from sla_ray.cli.jobs import Plan, plan_resume, plan_start
from sla_ray.cli.resolve import resolve_task
from sla_ray.cli.search import plan_fork
from sla_ray.cli.sessions import last_session, open_run
from sla_ray.cli.stage import Stage, check_host, staged
from sla_ray.errors import UserError, nearest
from sla_ray.judging.task import Task
from sla_ray.report import words
from sla_ray.report.page import write_report
from sla_ray.report.terminal import say
from sla_ray.search.stopping import budget_reached
from sla_ray.settings import Budget
from sla_ray.state.run import HEADER, REPORT, RunReader

MAX_JOBS = 1000

Pairs = dict[str, str]


def sweep(arguments: list[str]) -> int:
    origin = None
    if arguments[:1] == ["fork"]:
        origin, arguments = open_run(arguments[1:])
    pairs, forks = _with_experiment(split_arguments(arguments))
    parallel = pairs.pop("parallel", "1")
    if not parallel.isdigit() or not int(parallel):
        raise UserError("parallel must be a whole number above 0.")
    name = pairs.pop("run_dir", None) or f"runs/sweep-{_digest(pairs, forks, origin and str(origin.folder))}"
    folder = Path(name).expanduser().resolve()
    plans = _plan_all(pairs, folder, origin)
    say(f"Sweep: {folder}\n{check_host(plans[0].job.settings, plans[0].task.spec.image)}\n{_total_budget(plans)}")
    if forks:
        say(f"Then {len(_combinations(forks))} forks of each, with {' '.join(f'{k}={v}' for k, v in forks.items())}")
    with staged(plans[0].job.settings.ray) as stage:
        failures = _run_all(stage, plans, int(parallel))
        if forks and not failures and not stage.is_stopping:
            folder /= "forks"
            origins = [RunReader(plan.job.folder) for plan in plans]
            plans = [plan for run in origins for plan in _plan_all(forks, folder, run, prefix=f"{run.folder.name},")]
            say(_total_budget(plans))
            failures = _run_all(stage, plans, int(parallel))
    if runs := [plan.job.folder for plan in plans if (plan.job.folder / HEADER).exists()]:
        write_report(runs, folder / REPORT)
        say(f"\nThe comparison is {folder / REPORT}")
    if failures or stage.is_stopping:
        say(
            f"{failures} jobs failed. " * bool(failures)
            + "The same command goes on with the jobs that are not finished."
        )
    return int(failures > 0)


def _with_experiment(pairs: Pairs) -> tuple[Pairs, Pairs]:
    """An experiment is a list of arguments, and perhaps one for forks of its runs. The user's own come last."""
    if (name := pairs.pop("experiment", None)) is None:
        return pairs, {}
    if name not in choices_in("experiment"):
        raise UserError(f"There is no experiment '{name}'. {nearest(name, choices_in('experiment'))}")
    study = yaml.safe_load(files("sla_ray.conf").joinpath(f"experiment/{name}.yaml").read_text())
    if (size := pairs.pop("size", "published")) not in ("published", "smoke"):
        raise UserError("size must be published or smoke.")
    runs, forks = (split_arguments([*study.get(part, []), *study[size].get(part, [])]) for part in ("runs", "forks"))
    if "task_dir" in pairs:
        runs.pop("task", None)
    forks |= {key.removeprefix("forks."): pairs.pop(key) for key in list(pairs) if key.startswith("forks.")}
    return runs | pairs, forks


def _combinations(pairs: Pairs) -> dict[str, list[str]]:
    """Each job's name and arguments."""
    axes = {key: values_of(key, text) for key, text in pairs.items()}
    jobs: dict[str, list[str]] = {}
    for values in itertools.islice(itertools.product(*axes.values()), MAX_JOBS + 1):
        arguments = [f"{key}={value}" for key, value in zip(axes, values, strict=True)]
        name = ",".join(argument for argument, axis in zip(arguments, axes.values(), strict=True) if len(axis) > 1)
        is_plain = len(name) < 100 and re.fullmatch(r"[\w.,=+-]*", name)
        jobs[(name or "run") if is_plain else re.sub(r"[^\w.,=+-]", "_", name)[-80:] + _digest(name)] = arguments
    if len(jobs) > MAX_JOBS:
        raise UserError(f"A sweep may have at most {MAX_JOBS} jobs.")
    return jobs


def _plan_all(pairs: Pairs, folder: Path, origin: RunReader | None, prefix: str = "") -> list[Plan]:
    """Every job is checked before the first one starts."""
    tasks: dict[str, tuple[Task, Path | None]] = {}
    plans = []
    for name, arguments in _combinations(pairs).items():
        if origin:
            plan = plan_fork(origin, [*arguments, f"run_dir={folder / (prefix + name)}"])
        else:
            config = compose_config(arguments)
            if (key := _digest(config.get("task"), config.get("task_dir"))) not in tasks:
                tasks[key] = resolve_task(config)
            plan = plan_start(folder / name, config, *tasks[key])
        plans.append(_carried_on(plan) if (plan.job.folder / HEADER).exists() else plan)
    return plans


def _carried_on(plan: Plan) -> Plan:
    run = RunReader(plan.job.folder)
    if not run.history.seed:
        return plan
    config, before = json.loads(plan.job.session)["config"], last_session(run)["config"]
    if run.header["task"]["name"] != plan.task.spec.name or config.get("search") != before.get("search"):
        raise UserError(f"{run.folder} holds a run of another task or search. Name a new run_dir.")
    return plan_resume(run.folder, config, plan.task, run.history.totals)


def _is_finished(plan: Plan) -> bool:
    if plan.create:
        return False
    history = RunReader(plan.job.folder).history
    return bool(budget_reached(history, plan.job.settings.budget, plan.task.spec.sign, history.totals.last_time))


def _total_budget(plans: list[Plan]) -> str:
    budgets = [dataclasses.asdict(plan.job.settings.budget) for plan in plans]
    totals = {key: sum(budget[key] or 0 for budget in budgets) for key in ("tokens", "usd", "hours", "trials")}
    total = words.budget_in_words(Budget(**{key: amount for key, amount in totals.items() if amount}))
    return f"{len(plans)} jobs, with a total budget of {total}"


def _run_all(stage: Stage, plans: list[Plan], parallel: int) -> int:
    """Returns how many failed."""
    if parallel > 1 and any(plan.task.spec.noisy or plan.task.spec.gpus for plan in plans):
        say("The task is timed, so jobs run one at a time: side by side they would disturb each other's timings.")
        parallel = 1
    waiting, failures = deque(plans), 0
    running: dict[Path, contextlib.ExitStack] = {}
    while running or (waiting and not stage.is_stopping):
        if waiting and len(running) < parallel and not stage.is_stopping:
            plan = waiting.popleft()
            if _is_finished(plan):
                say(f"{plan.job.folder.name}: finished already")
                continue
            try:
                (claim := contextlib.ExitStack()).enter_context(plan.claimed())
            except UserError as error:
                say(f"{plan.job.folder.name}: FAILED. {error}")
                failures += 1
                continue
            say(f"{plan.job.folder.name}: started")
            running[plan.job.folder] = claim
            stage.start(plan.job._replace(side_by_side=parallel))
        else:
            ended = stage.next_ending()
            running.pop(ended.folder).close()
            failures += not _tell_outcome(ended.folder, ended.error)
    return failures


def _tell_outcome(folder: Path, error: str | None) -> bool:
    history = RunReader(folder).history
    if error or (end := history.events.tail(1)[0]).kind == "failed":
        say(f"{folder.name}: FAILED. {error or end.detail}")
        return False
    write_report([folder], folder / REPORT)
    say(f"{folder.name}: {words.best_in_words(history)}. {words.spend_in_words(history, history.totals.seconds)}")
    return True


def _digest(*things: object) -> str:
    return hashlib.sha256(json.dumps(things, sort_keys=True).encode()).hexdigest()[:8]
