"""Every check of the SOL-ExecBench evaluator that needs a GPU, without Ray.

    python -m experiments.benchmarks.sol_gpu [--device cpu] [--only problems kernels ...] [--timer events]

It exits with 1 if a check fails. `--device cpu` rehearses the same code: its times are CPU times, and meet no target.
"""

import argparse
import contextlib
import functools
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from sla_ray.errors import UserError
from sla_ray.evaluators.sol_execbench.prepare import write_task
from sla_ray.evaluators.sol_execbench.runners import CPU_ENVIRONMENT
from sla_ray.evaluators.sol_execbench.settings import PLAN_FILE
from sla_ray.judging.build import Built, build
from sla_ray.judging.evaluator import Evaluator
from sla_ray.judging.loading import load_task
from sla_ray.judging.site import Site
from sla_ray.sandbox.host import open_sandbox
from sla_ray.state.files import File
from sla_ray.state.records import Verdict
from tests.sol_fixtures import CHEATS, cheat, honest

PROBLEMS = (1, 58, 210)
MEDIAN_TOLERANCE = 0.05
WARM_SHARE = 0.5
FAULT_TIME_LIMIT = 20
FAULTS = {
    "timeout": "import torch\ndef run(x):\n    while True:\n        x.is_cuda and torch.cuda._sleep(1 << 62)\n",
    "crashed": "def run(x):\n    return x.flatten()[x.new_tensor([1 << 30])].cpu()\n",
}


class Check(NamedTuple):
    passed: bool | None  # None: skipped, or a figure with no target on this device.
    name: str
    detail: str


class Bench:
    """A warm evaluator for one problem."""

    def __init__(self, stack: contextlib.ExitStack, **options: Any) -> None:
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_task(self.folder, anchors="local", **options)
        self.site = Site(load_task(self.folder), stack.enter_context(open_sandbox()))
        self.evaluator = stack.enter_context(contextlib.closing(Evaluator(self.site)))
        self.has_gpu = bool(self.site.task.spec.gpus)

    def build(self, files: dict[str, str]) -> Built | Verdict:
        return build(self.site, {path: File(text.encode()) for path, text in files.items()})

    def score(self, files: dict[str, str]) -> Verdict:
        built = self.build(files)
        return built if isinstance(built, Verdict) else self.evaluator.evaluate(built)

    def upstream(self, built: Built, timer: str) -> tuple[list[float], float]:
        """The medians and the whole time of a cold process that follows upstream's steps."""
        script = Path(__file__).with_name("sol_gpu_upstream.py").absolute()
        root = os.pathsep.join([str(script.parents[2]), os.environ.get("PYTHONPATH", "")])
        changes = {path: file for layer in built for path, file in layer.items()}
        with self.site.workspace(changes) as checkout, tempfile.TemporaryDirectory() as cache:
            env = (
                os.environ | {"PYTHONPATH": root, "TRITON_CACHE_DIR": cache} | ({} if self.has_gpu else CPU_ENVIRONMENT)
            )
            command, started = [sys.executable, str(script), str(self.folder / PLAN_FILE), timer], time.monotonic()
            output = subprocess.check_output(command, cwd=checkout.folder, env=env)
            return json.loads(output.splitlines()[-1]), time.monotonic() - started


Open = Callable[..., Bench]


def problems(open_bench: Open) -> Iterator[Check]:
    for problem in PROBLEMS:
        yield from against_upstream(open_bench(problem=problem), f"sol_{problem} seed", {})


def kernels(open_bench: Open) -> Iterator[Check]:
    bench = open_bench(problem=210)
    has_nvcc = shutil.which("nvcc") or bench.site.task.spec.toolchain
    for file, is_possible in (("triton_rmsnorm.py", importlib.util.find_spec("triton")), ("rmsnorm.cu", has_nvcc)):
        if is_possible:
            yield from against_upstream(bench, file, honest(file))
        else:
            yield Check(None, file, "skipped: its compiler is not installed")


def against_upstream(bench: Bench, name: str, files: dict[str, str]) -> Iterator[Check]:
    """The evaluator is warmed by another candidate, so this one pays for its own process and its own compilation."""
    warming, built = bench.score({"unused.py": ""}), bench.build(files)
    if warming.score is None or isinstance(built, Verdict):
        yield Check(False, name, summary(built if isinstance(built, Verdict) else warming))
        return
    theirs, cold = bench.upstream(built, json.loads(warming.metrics)["timer"])
    verdict = bench.evaluator.evaluate(built)
    yield Check(verdict.score is not None, name, f"{summary(verdict)} {verdict.metrics}")
    if verdict.score is None:
        return
    gaps = [ours / other - 1 for ours, other in zip(json.loads(verdict.metrics)["times_us"], theirs, strict=True)]
    is_close, is_quick = max(map(abs, gaps)) <= MEDIAN_TOLERANCE, verdict.seconds <= WARM_SHARE * cold
    shown = " ".join(f"{gap:+.1%}" for gap in gaps)
    yield Check(is_close if bench.has_gpu else None, f"{name}: medians within 5% of upstream's method", shown)
    shown = f"{verdict.seconds:.2f} s against {cold:.2f} s"
    yield Check(is_quick if bench.has_gpu else None, f"{name}: warm in half the time of cold", shown)


def cheats(open_bench: Open) -> Iterator[Check]:
    bench = open_bench(problem=58, max_workloads=1)
    for name, (refusal, needs_gpu) in CHEATS.items():
        if needs_gpu and not bench.has_gpu:
            yield Check(None, name, "skipped: it needs a GPU")
        else:
            verdict = summary(bench.score(cheat(name)))
            yield Check(re.match(refusal, verdict) is not None, f"{name} is refused", verdict)
    metrics = json.loads(bench.score(cheat("shaved_timer")).metrics)
    yield Check(bool(metrics.get("flagged")) and metrics["geomean_us"] > 4000, "shaved_timer is charged", str(metrics))


def faults(open_bench: Open) -> Iterator[Check]:
    bench = open_bench(problem=58, max_workloads=1, time_limit=FAULT_TIME_LIMIT)
    for status, source in FAULTS.items():
        verdict, following = bench.score({"solution.py": source}), bench.score({})
        passed = verdict.status == status and following.score is not None
        yield Check(passed, f"{status} costs one trial", f"{summary(verdict)} Then {summary(following)}")


def sandbox(open_bench: Open) -> Iterator[Check]:
    bench = open_bench(problem=210, max_workloads=1)
    verdict = bench.score(honest("confined.py"))
    yield Check(verdict.score is not None, "the sandbox has the device and no evaluator", summary(verdict))
    if bench.has_gpu:
        metrics = json.loads(verdict.metrics)
        yield Check(bool(metrics.get("sm_mhz")), "NVML answers inside the sandbox", verdict.metrics)
        yield beside_a_foreign_process(bench)


def beside_a_foreign_process(bench: Bench) -> Check:
    holder = [sys.executable, "-c", "import sys, torch; print(torch.ones(1).cuda(), flush=True); sys.stdin.read()"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as foreign:
        assert foreign.stdout
        foreign.stdout.readline()
        metrics = bench.score({}).metrics
    return Check(bool(json.loads(metrics).get("remeasured")), "a foreign process causes a new measurement", metrics)


def summary(verdict: Verdict) -> str:
    shown = verdict.feedback if verdict.score is None else verdict.feedback.partition("\n")[0]
    return f"{verdict.status}: {' '.join(shown.split())[-600:]}"


GROUPS = {group.__name__: group for group in (sandbox, problems, kernels, cheats, faults)}


def run_group(name: str, **options: Any) -> Iterator[Check]:
    """One evaluator lives at a time, since a second would be a foreign process on the GPU."""
    with contextlib.ExitStack() as stack:

        def open_bench(**own: Any) -> Bench:
            stack.close()
            return Bench(stack, **options, **own)

        yield from GROUPS[name](open_bench)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--timer", choices=["auto", "cupti", "events"], default="auto")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    given = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    say, failures = functools.partial(print, flush=True), 0
    say("On the CPU: no time below is a GPU result." if given.device == "cpu" else "On the GPU.")
    try:
        for name in given.only:
            for check in run_group(name, device=given.device, timer=given.timer):
                say(f"{ {True: 'pass', False: 'FAIL', None: '-'}[check.passed]:4} {check.name}\n     {check.detail}")
                failures += check.passed is False
    except UserError as error:
        sys.exit(str(error))
    say(f"{failures} failed")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
