"""A job is a run that is ready to go: checked in full, and one step from having its folder."""

import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sla_ray.cli.config import Config, More
from sla_ray.cli.resolve import NOT_SETTINGS, resolve_routes, resolve_settings
from sla_ray.cluster.joining import check_submitted, cluster_of_this_job
from sla_ray.cluster.messages import Job
from sla_ray.judging.stored import create_run
from sla_ray.judging.task import Task
from sla_ray.settings import Settings
from sla_ray.state.history import Totals
from sla_ray.state.run import claim, claim_new


@dataclasses.dataclass
class Plan:
    task: Task
    job: Job
    create: Callable[[], None] | None  # None if the run exists.

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        with (claim_new if self.create else claim)(self.job.folder):
            if self.create:
                self.create()
            for stale in self.job.folder.glob("inbox/*.stop"):
                stale.unlink()
            yield


def plan_resume(folder: Path, config: Config, task: Task, spent: Totals) -> Plan:
    config = with_absolute_budget(config, spent)
    settings = resolve_settings(config)
    ray = dataclasses.replace(settings.ray, address=settings.ray.address or cluster_of_this_job())
    settings = dataclasses.replace(settings, ray=ray)
    check_submitted(job := Job(folder, settings, resolve_routes(settings, task), json.dumps(session(config, settings))))
    return Plan(task, job, None)


def plan_start(folder: Path, config: Config, task: Task, source: Path | None) -> Plan:
    plan = plan_resume(folder, config, task, Totals())
    return dataclasses.replace(plan, create=lambda: create_run(folder, task, json.loads(plan.job.session), source))


def session(config: Config, settings: Settings) -> dict[str, Any]:
    """For the record. Paths are absolute in it, so that a resume can be typed anywhere."""
    resolved = dataclasses.asdict(settings)
    kept = {key: value for key, value in config.items() if key not in NOT_SETTINGS}
    return {"config": kept | {key: resolved[key] for key in ("sandbox", "baseline")}, "settings": resolved}


def with_absolute_budget(config: Config, spent: Totals) -> Config:
    """`budget.usd=+5` means five more than have been spent."""
    so_far = {"tokens": spent.tokens, "usd": spent.usd, "hours": spent.seconds / 3600, "trials": spent.trials}
    budget = config.get("budget")
    if not isinstance(budget, dict):
        return config
    more = {
        key: so_far[key] + value.amount for key, value in budget.items() if isinstance(value, More) and key in so_far
    }
    return config | {"budget": budget | more}
