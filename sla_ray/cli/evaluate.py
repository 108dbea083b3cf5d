"""`eval`: score one candidate, with no Ray and no run."""

import contextlib
import dataclasses
import json
from pathlib import Path

from sla_ray.cli.config import compose_config
from sla_ray.cli.resolve import resolve_settings, resolve_task
from sla_ray.judging.build import build
from sla_ray.judging.evaluator import Evaluator
from sla_ray.judging.loading import load_candidate
from sla_ray.judging.site import Site
from sla_ray.sandbox.host import check_image, open_sandbox
from sla_ray.state.files import FolderError
from sla_ray.state.records import Status, Verdict


def evaluate(arguments: list[str]) -> int:
    config = compose_config(arguments)
    settings = resolve_settings(config).sandbox
    task, source = resolve_task(config)
    try:
        changes = load_candidate(task, Path(config["candidate"]).expanduser()) if "candidate" in config else {}
    except FolderError as error:
        return _print(Verdict(status=Status.REJECTED, feedback=error.refusal))
    with open_sandbox(settings.namespaces, settings.allow_unsafe) as sandbox:
        if task.spec.image:
            check_image(sandbox, task.spec.image)
        site = Site(task, sandbox, tuple(map(Path, settings.read)), (source,) if source else ())
        if isinstance(built := build(site, changes), Verdict):
            return _print(built)
        with contextlib.closing(Evaluator(site)) as evaluator:
            return _print(evaluator.evaluate(built))


def _print(verdict: Verdict) -> int:
    fields = dataclasses.asdict(verdict) | {"metrics": json.loads(verdict.metrics, parse_constant=str)}
    del fields["candidate"]
    print(json.dumps(fields))
    return int(verdict.score is None)
