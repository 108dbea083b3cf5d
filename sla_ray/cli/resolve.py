"""From a composed config to typed settings, a task and model routes. Every mistake is caught here, before any spend."""

import dataclasses
import os
import pkgutil
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Any

from sla_ray.agents.programs import BUNDLED, find_program
from sla_ray.baselines.adapters import ADAPTERS, launch_for
from sla_ray.cli.config import Config, choices_in
from sla_ray.errors import UserError, nearest
from sla_ray.gateway.prices import is_priced
from sla_ray.gateway.route import Route
from sla_ray.importers.detection import importer_for
from sla_ray.judging.loading import load_task
from sla_ray.judging.setup import set_up
from sla_ray.judging.task import Task, TaskSpec
from sla_ray.settings import AgentSettings, BaselineSettings, Budget, Settings
from sla_ray.state.records import Role
from sla_ray.validation import validate

DEFAULT_BUDGET = Budget(trials=30, tokens=5_000_000)
NOT_SETTINGS = ("task", "task_dir", "run_dir", "candidate")
NAME_A_MODEL = "To use one, add agent=codex (with OPENAI_API_KEY set) or agent=claude (with ANTHROPIC_API_KEY set)."


def resolve_settings(config: Config) -> Settings:
    keys = {key: value for key, value in config.items() if key not in NOT_SETTINGS}
    for key in keys.keys() - (known := {field.name for field in dataclasses.fields(Settings)}):
        raise UserError(f"There is no setting '{key}'. {nearest(key, [*known, *NOT_SETTINGS])}")
    agent, advisor = keys["agent"], keys.get("advisor", {})
    keys["advisor"] = agent | advisor if advisor.get("name", agent["name"]) == agent["name"] else advisor
    settings = validate(Settings, keys, "Settings")
    settings = dataclasses.replace(
        settings, agent=_with_provider(settings.agent), advisor=_with_provider(settings.advisor)
    )
    readable = tuple(str(_readable(Path(path).expanduser().absolute())) for path in settings.sandbox.read)
    return dataclasses.replace(
        settings,
        budget=_with_default_caps(settings),
        sandbox=dataclasses.replace(settings.sandbox, read=readable),
        baseline=_with_absolute_paths(settings.baseline),
    )


def _with_absolute_paths(baseline: BaselineSettings) -> BaselineSettings:
    paths = {name: path for name in ADAPTERS if (path := getattr(baseline, name, None))}
    absolute: dict[str, Any] = {name: str(Path(path).expanduser().absolute()) for name, path in paths.items()}
    return dataclasses.replace(baseline, **absolute)


def _with_provider(agent: AgentSettings) -> AgentSettings:
    if agent.provider or not agent.model:
        return agent
    return dataclasses.replace(agent, provider="anthropic" if agent.model.startswith("claude") else "openai")


def _with_default_caps(settings: Settings) -> Budget:
    """Every run has an end: a budget that could never be reached does not count as one."""
    budget, uses_model = settings.budget, bool(settings.agent.model or settings.advisor.model)
    trials_will_end_it = budget.trials and settings.search not in ADAPTERS  # A framework can spend and never submit.
    if trials_will_end_it or budget.hours or (uses_model and (budget.tokens or budget.usd)):
        return budget
    trials, tokens = budget.trials or DEFAULT_BUDGET.trials, DEFAULT_BUDGET.tokens if uses_model else None
    return Budget(trials=trials, tokens=tokens, target=budget.target)


def _readable(path: Path) -> Path:
    if not path.exists():
        raise UserError(f"sandbox.read names {path}, which does not exist.")
    if Path(tempfile.gettempdir()).resolve().is_relative_to(path.resolve()):
        raise UserError(f"sandbox.read names {path}, which holds every lane's files. Name a folder inside it.")
    return path


def resolve_task(config: Config) -> tuple[Task, Path | None]:
    """The task, set up, and the folder that it came from if that is the user's."""
    task, source = _load_task(config)
    return set_up(task), source


def _load_task(config: Config) -> tuple[Task, Path | None]:
    options = dict(config.get("task", {}))
    spec_keys = [field.name for field in dataclasses.fields(TaskSpec)]
    overrides = {key: options.pop(key) for key in spec_keys if key in options}
    if isinstance(seed := overrides.get("seed"), str) and Path(seed).expanduser().exists():
        overrides["seed"] = str(Path(seed).expanduser().resolve())
    built_in, prepare, own = options.pop("folder", None), options.pop("prepare", None), config.get("task_dir")
    if bool(built_in or prepare) == bool(own):
        raise UserError(f"Name one task: task_dir=FOLDER, or +task= one of {', '.join(choices_in('task'))}.")
    if prepare:
        return _prepare(pkgutil.resolve_name(prepare), options, overrides), None
    folder = Path(own).expanduser().resolve() if own else Path(str(files("sla_ray.tasks") / built_in))
    if own and (importer := importer_for(folder)):
        return _prepare(importer, {"source": folder, **options}, overrides), folder
    for key in options:
        raise UserError(f"There is no setting 'task.{key}'. {nearest(key, spec_keys)}")
    return load_task(folder, overrides), folder if own else None


def _prepare(write_task: Any, options: Config, overrides: Config) -> Task:
    with tempfile.TemporaryDirectory(prefix="sla-") as folder:
        write_task(Path(folder), **options)
        return load_task(Path(folder), overrides)


def resolve_routes(settings: Settings, task: Task) -> dict[Role, Route]:
    """Where each role's model is. A role without one has no route."""
    roles = _roles(settings)
    for key, agent in roles.values():
        _check_agent(key, agent)
    if settings.search in ADAPTERS:
        launch_for(task, settings)
    elif settings.agent.name == "tuner":
        knobs, complaints = task.knobs({})
        if complaints or not knobs:
            cause = complaints[0] if complaints else "this task declares no knobs for the tuner (see docs/agents.md)."
            raise UserError(f"No model is in use, and {cause} {NAME_A_MODEL}")
    check_prices(settings)
    return {role: _route(key, agent) for role, (key, agent) in roles.items() if agent.model}


def check_prices(settings: Settings) -> None:
    for key, agent in _roles(settings).values():
        if settings.budget.usd and agent.model and not is_priced(_keyless_route(agent)):
            raise UserError(
                f"No price is known for '{agent.model}', so budget.usd cannot be kept. Use budget.tokens, or give"
                f" {key}.price.input and {key}.price.output in dollars a million tokens."
            )


def _roles(settings: Settings) -> dict[Role, tuple[str, AgentSettings]]:
    return {"worker": ("agent", settings.agent), "advisor": ("advisor", settings.advisor)}


def _check_agent(key: str, agent: AgentSettings) -> None:
    if (agent.name == "command") != bool(agent.command):
        raise UserError(f"{key}=command and {key}.command='...' go together: give both, or neither.")
    if agent.name == "tuner" and (agent.model or agent.base_url):
        raise UserError(f"The tuner uses no model. Name an agent that does, such as {key}=codex or {key}=claude.")
    if not agent.model and (agent.base_url or agent.provider):
        raise UserError(f"Set {key}.model too: the gateway passes requests for one model only.")
    if agent.name == "api" and not agent.model:
        raise UserError(f"{key}=api needs {key}.model, and {key}.base_url unless that is Anthropic's or OpenAI's.")
    if agent.name in BUNDLED:
        find_program(agent.name, agent.executable)


def _keyless_route(agent: AgentSettings) -> Route:
    assert agent.model and agent.provider
    base_url = agent.base_url or os.environ.get(f"{agent.provider.upper()}_BASE_URL") or None
    return Route(agent.provider, agent.model, base_url, "", agent.price)


def _route(key: str, agent: AgentSettings) -> Route:
    route = _keyless_route(agent)
    secret = os.environ.get(variable := f"{route.provider.upper()}_API_KEY", "").strip()
    if not secret and not route.base_url:
        raise UserError(f"{key}={agent.name} needs a key: set {variable}.")
    return dataclasses.replace(route, key=secret)
