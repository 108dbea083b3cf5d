"""Proves a new task: the seed passes, its noise is known, and a broken edit fails. What it learns is written down."""

import contextlib
import json
import math
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sla_ray.errors import UserError
from sla_ray.judging.build import build
from sla_ray.judging.evaluator import Evaluator
from sla_ray.judging.loading import load_task
from sla_ray.judging.setup import set_up
from sla_ray.judging.site import Site
from sla_ray.project.writing import MEASURED, InitOptions, update
from sla_ray.sandbox.sandbox import Sandbox
from sla_ray.state.files import SYMLINK, Changes, File
from sla_ray.state.records import Verdict

MEASUREMENTS = 6
BROKEN = b"} this edit is broken on purpose (\n"
GUARD_SLACK = 0.05  # At least, for what the harness measures.

Score = Callable[[Changes, str], Verdict]


def prove(folder: Path, options: InitOptions, sandbox: Sandbox) -> Iterator[str]:
    """Yields each finding as it is made."""
    task = set_up(load_task(folder))
    with _scoring(Site(task, sandbox, secret=(folder,))) as score:
        first = _must_pass(score({}, "score"))
        yield f"The seed passes, in {first.seconds:.1f} s: {first.feedback}"
        runs = [json.loads(_must_pass(score({}, "confirm")).metrics) for _ in range(MEASUREMENTS)]
        values = [run[options.metric] for run in runs]
        noise = statistics.stdev(values) / (abs(statistics.fmean(values)) or 1)
        how = "each gain will be confirmed by paired measurements" if noise else "the metric repeats exactly"
        yield f"Noise: {noise:.1%} over {MEASUREMENTS} runs; {how}."
        broken = {path: File(BROKEN, file.mode) for path, file in task.editable_files({}) if file.mode != SYMLINK}
        if (verdict := score(broken, "score")).score is not None:
            raise UserError(
                "With every editable file broken, the tests and the benchmark still pass, so they do not use these"
                " files. Check `editable`, and if the code must be compiled, give build=COMMAND."
            )
        yield f"A broken edit fails, as it should ({verdict.status})."
    digests = {run["digest"] for run in runs}
    repeats = options.metric in MEASURED and not options.guard.keys() - MEASURED and len(digests) == 1
    checks = {"test_prints": json.loads(first.metrics)["tests"], "benchmark_digest": digests.pop() if repeats else None}
    update(folder / "project.yaml", checks)
    guards = {name: _guard([run[name] for run in runs], better, name) for name, better in options.guard.items()}
    timeout = options.timeout or max(60, math.ceil(10 * first.seconds))
    update(folder / "task.yaml", {"noisy": noise > 0, "guards": guards, "timeout": timeout})
    yield from _what_can_be_forged(options, checks)


@contextlib.contextmanager
def _scoring(site: Site) -> Iterator[Score]:
    seed = build(site, {})

    def score(changes: Changes, purpose: str) -> Verdict:
        built = build(site, changes) if changes else seed
        return built if isinstance(built, Verdict) else evaluator.evaluate(built, purpose)

    with contextlib.closing(Evaluator(site)) as evaluator:
        yield score


def _must_pass(verdict: Verdict) -> Verdict:
    if verdict.score is None:
        raise UserError(
            f"The repository as it stands does not pass. {verdict.feedback}\n\nThe sandbox has no network, and only the"
            " files that git tracks. Add others with include=, programs with toolchain=, and downloads with setup=."
        )
    return verdict


def _guard(values: list[float], better: str, name: str) -> dict[str, float]:
    slack = max(3 * statistics.stdev(values), GUARD_SLACK * max(values) * (name in MEASURED))
    return {"max": max(values) + slack} if better == "lower" else {"min": min(values) - slack}


def _what_can_be_forged(options: InitOptions, checks: dict[str, Any]) -> Iterator[str]:
    if options.metric in MEASURED:
        yield f"The metric, {options.metric}, is measured by the harness: a candidate cannot forge it."
        if checks["benchmark_digest"]:
            yield "The benchmark must print exactly what it prints now, so it cannot be cut short."
        else:
            yield "It could skip the benchmark's work, though. To stop that, have the benchmark print only its results."
    else:
        yield f"The metric, {options.metric}, is printed by a process that runs the candidate, which could forge it."
    if checks["test_prints"]:
        yield f"The tests must exit with 0 and print: {', '.join(checks['test_prints'])}."
    else:
        yield "The tests must exit with 0. To require a line of their output too, set test_prints in project.yaml."
