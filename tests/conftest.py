import dataclasses
import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from sla_ray import tasks
from sla_ray.judging.build import build
from sla_ray.judging.evaluator import Evaluator
from sla_ray.judging.loading import load_task
from sla_ray.judging.site import Site
from sla_ray.sandbox.host import open_sandbox
from sla_ray.state.files import File
from sla_ray.state.records import Verdict
from tests.support import go_offline

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SLOWEST = (
    "cluster",
    "sweeps",
    "sol_evaluator",
    "cli",
    "agent_clis",
    "crashes",
    "steering",
    "packaging",
    "your_repository",
    "harbor",
    "api_agent",
    "report",
    "baselines",
    "formats",
)


def pytest_configure(config):
    config.is_offline = go_offline()


def pytest_collection_modifyitems(items):
    """Workers take whole files in this order, so that they finish together on the short ones."""
    rank = {f"test_{name}.py": place for place, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: rank.get(item.path.name, len(rank)))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def sandbox():
    with open_sandbox() as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def score(sandbox):
    """score(built-in name or task folder, {path: text}, purpose, **task_overrides): the verdict, metrics parsed."""
    warm = {}

    def score(task, files={}, purpose="score", **overrides):  # noqa: B006
        key = str(task), repr(overrides)
        if key not in warm:
            site = Site(load_task(Path(tasks.__file__).parent / task, overrides), sandbox)
            warm[key] = site, Evaluator(site)
        site, evaluator = warm[key]
        edits = {path: None if text is None else File(text.encode()) for path, text in files.items()}
        built = build(site, site.task.accept({}, edits))
        verdict = built if isinstance(built, Verdict) else evaluator.evaluate(built, purpose)
        return dataclasses.replace(verdict, metrics=json.loads(verdict.metrics))

    yield score
    for _, evaluator in warm.values():
        evaluator.close()
