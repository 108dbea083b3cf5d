"""Starting and resuming a search."""

import dataclasses
import json
import re
import shlex
import signal
import time
from collections.abc import Callable
from pathlib import Path

from sla_ray.cli.config import Config, compose_config
from sla_ray.cli.resolve import NAME_A_MODEL, NOT_SETTINGS, resolve_routes, resolve_settings, resolve_task
from sla_ray.cluster.connection import Halt, Job, running_ray
from sla_ray.errors import UserError
from sla_ray.gateway.route import Route
from sla_ray.judging.stored import create_run, task_of
from sla_ray.report import words
from sla_ray.report.terminal import say, watching
from sla_ray.sandbox.host import fatal_hole, open_sandbox
from sla_ray.settings import AgentSettings, Settings
from sla_ray.state.records import Event, Role
from sla_ray.state.run import RunReader, claim, claim_new

REFRESH_SECONDS = 0.25


def start(arguments: list[str]) -> int:
    config = compose_config(arguments)
    if "candidate" in config:
        raise UserError("candidate= belongs to `eval`. To search from other files, set task.seed=FOLDER.")
    settings = resolve_settings(config)
    task, source = resolve_task(config)
    routes = resolve_routes(settings, task)
    folder = Path(config.get("run_dir") or _fresh_name(task.spec.name)).expanduser().resolve()
    config = _to_keep(config, settings)
    with claim_new(folder):
        create_run(folder, task, config=config, secret=[str(source)] if source else [])
        return _run(RunReader(folder), config, settings, routes)


def resume(arguments: list[str]) -> int:
    folder, overrides = run_and_overrides(arguments)
    run = RunReader(folder)
    config = compose_config(overrides, base=last_config(run))
    for key in config.keys() & NOT_SETTINGS:
        raise UserError(
            f"A run keeps the task and folder that it began with, so '{key}' cannot change. Start a new run."
        )
    settings = resolve_settings(config)
    routes = resolve_routes(settings, task_of(run))
    with claim(folder):
        return _run(run, _to_keep(config, settings), settings, routes)


def run_and_overrides(arguments: list[str]) -> tuple[Path, list[str]]:
    if not arguments:
        raise UserError("Name the run folder, such as runs/vliw-20270102-0930.")
    return Path(arguments[0]).expanduser().resolve(), arguments[1:]


def last_config(run: RunReader) -> Config:
    session = run.history.latest("started", Event)
    return json.loads(session.detail)["config"] if session else run.header["config"]


def _to_keep(config: Config, settings: Settings) -> Config:
    """What a later resume starts from, wherever it is typed."""
    kept = {key: value for key, value in config.items() if key not in NOT_SETTINGS}
    return kept | {"sandbox": dataclasses.asdict(settings.sandbox)}


def _fresh_name(task: str) -> Path:
    stem = re.sub(r"[^\w.-]+", "_", task) + time.strftime("-%Y%m%d-%H%M%S")
    return next(path for n in range(1000) if not (path := Path("runs", f"{stem}-{n}" if n else stem)).exists())


def _run(run: RunReader, config: Config, settings: Settings, routes: dict[Role, Route]) -> int:
    with open_sandbox(settings.sandbox.namespaces, settings.sandbox.allow_unsafe) as sandbox:
        isolation = sandbox.isolation
    say(f"Run: {run.folder}")
    say(f"Task: {run.header['task']['name']}; {settings.workers} lanes, {settings.schedule}")
    say(f"Workers: {_describe(settings.agent)}; Advisor: {_describe(settings.advisor)}")
    say(f"Sandbox: {isolation}" + (f". UNSAFE: {hole}" if (hole := fatal_hole(isolation)) else ""))
    is_default = dataclasses.asdict(settings.budget)["trials"] and "trials" not in config.get("budget", {})
    say(
        f"Budget: {words.budget_in_words(settings.budget)}"
        + " (the default; set budget.usd, .hours, ...)" * bool(is_default)
    )
    if settings.agent.name == "tuner":
        say(f"No model is in use: the tuner searches the task's knobs. {NAME_A_MODEL}")
    session = {"config": config, "settings": dataclasses.asdict(settings), "isolation": isolation._asdict()}
    with running_ray(settings.ray, settings.workers) as cluster, watching(run, settings) as update:
        cluster.send(Job(run.folder, settings, routes, json.dumps(session)))
        _on_signals(lambda name: cluster.send(Halt(f"Stopped by {name}.")))
        while not (ended := cluster.receive(timeout=REFRESH_SECONDS)):
            update()
        update()
    if ended.error:
        raise UserError(f"The driver died. Nothing on record is lost: resume {run.folder} to go on.\n{ended.error}")
    return _sum_up(run, settings)


def _on_signals(stop: Callable[[str], None]) -> None:
    """The first signal stops cleanly. A second one kills, which loses nothing on record either."""

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop(signal.Signals(number).name)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Which is what nohup does.
            signal.signal(number, handle)


def _describe(agent: AgentSettings) -> str:
    return f"{agent.name} with {agent.model}" if agent.model else agent.name


def _sum_up(run: RunReader, settings: Settings) -> int:
    history = run.history
    [end] = history.events.tail(1)
    if not history.seed and end.kind == "failed":
        raise UserError(end.detail)
    say(f"\n{end.detail}\n{words.best_in_words(history)}")
    if history.seed and (confirmation := words.confirmation_in_words(history, history.best.candidate)):
        say(f"Over the best before it: {confirmation}")
    say(words.spend_in_words(history, history.totals.seconds))
    if history.seed:
        say(f"The best candidate is in {run.folder / 'best'}")
    spent = [key for key in ("trials", "tokens", "usd", "hours") if getattr(settings.budget, key)]
    more = "".join(f" budget.{key}={2 * getattr(settings.budget, key)}" for key in spent) * (
        "budget" in end.detail[:12]
    )
    say(f"To go on: python -m sla_ray resume {shlex.quote(str(run.folder))}{more}")
    if settings.agent.name == "tuner":
        say(f"No model was used. {NAME_A_MODEL}")
    return int(end.kind == "failed")
