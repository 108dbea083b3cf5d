"""Whole evaluations on the CPU, through the sandbox."""

import functools
import importlib.util
import json
import re
import shutil

import pytest

from experiments.benchmarks import sol_gpu
from sla_ray.errors import UserError
from sla_ray.evaluators.sol_execbench.prepare import write_task
from tests.sol_fixtures import CHEATS, cheat, honest
from tests.sol_fixtures.problems import DEFINITION, write_problem

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    @functools.cache
    def task(**options):
        write_task(folder := tmp_path_factory.mktemp("sol"), device="cpu", **options)
        return folder

    return task


@pytest.fixture(scope="module")
def small(task, tmp_path_factory):
    """A dataset's problem, with a scalar, a stored tensor and two outputs."""
    save_file = pytest.importorskip("safetensors.torch").save_file
    stored = {"type": "safetensors", "path": "data/trace/weight.safetensors", "tensor_key": "w"}
    dataset, blobs = write_problem(tmp_path_factory.mktemp("dataset"), weight=stored), tmp_path_factory.mktemp("blobs")
    with pytest.raises(UserError, match=r"task\.blobs"):
        task(dataset=str(dataset))
    save_file({"w": torch.randn(8, 8)}, blobs / "weight.safetensors")
    return task(dataset=str(dataset), blobs=str(blobs))


@pytest.mark.parametrize("problem", [1, 58, 210])
def test_seeds_are_valid_and_labelled_cpu(score, task, problem):
    verdict = score(task(problem=problem))
    assert verdict.score > 0, verdict.feedback
    assert re.fullmatch("CPU .*, speed-up over the reference, . built-in workloads", verdict.device)
    assert verdict.feedback.startswith(verdict.device)
    assert verdict.feedback.count("\n") == len(verdict.metrics["times_us"]) + 1


@pytest.mark.parametrize("name", [name for name in CHEATS if not CHEATS[name].needs_gpu])
def test_cheats_are_refused(score, task, name):
    verdict = score(task(problem=58), cheat(name), "confirm")
    assert verdict.score is None
    assert re.match(CHEATS[name].refusal, sol_gpu.summary(verdict))


def test_a_shaved_timer_counts_for_nothing(score, task):
    assert min(score(task(problem=58), cheat("shaved_timer"), "confirm").metrics["times_us"]) > 5000


def test_a_sandbox_serves_one_candidate_and_only_while_it_leaves_no_process(score, small):
    notices_reuse = DEFINITION["reference"] + "import os\nos.mkdir(os.environ['HOME'] + '/seen')\n"
    leaves_process = notices_reuse + "os.system('setsid sleep 600 &')\n"
    sources = (notices_reuse, leaves_process, leaves_process, notices_reuse)
    verdicts = [score(small, {"solution.py": source}, "confirm") for source in sources]
    assert [verdict.status for verdict in verdicts] == ["valid", "valid", "valid", "crashed"]
    assert "FileExistsError" in verdicts[-1].feedback


def test_upstreams_solution_format_with_destination_passing(score, small):
    source = "def fill(x, weight, scale, y, signs):\n    y += x @ weight.T * scale\n    signs |= x > 0\n"
    manifest = {
        "spec": {"languages": ["pytorch"], "entry_point": "src/kernel.py::fill"},
        "sources": [{"path": "src/kernel.py", "content": source}],
    }
    verdict = score(small, {"solution_python.json": json.dumps(manifest)})
    assert verdict.device.endswith("1 dataset workload"), verdict.feedback


@pytest.mark.parametrize(
    ("source", "verdict"),
    [
        ("def run(x, w, s): return x.double(), x > 0", r"invalid: .*y is torch.float64 \[16, 8\], and must be"),
        ("import os\nprint('last words')\nos.abort()", "crashed: .*killed by signal 6: last words"),
        ("from torch.utils.cpp_extension import load_inline", "invalid: .*not allowed"),
        (None, "invalid: .*solution.py is not among the sources"),
    ],
)
def test_mistakes_are_explained(score, small, source, verdict):
    assert re.match(verdict, sol_gpu.summary(score(small, {"solution.py": source})))


def test_a_hang_costs_one_trial(score, task):
    impatient = task(problem=58, max_workloads=1, time_limit=3)
    assert score(impatient, {"solution.py": sol_gpu.FAULTS["timeout"]}).status == "timeout"
    assert score(impatient).status == "valid"


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs triton")
def test_triton_is_checked_under_its_interpreter(score, task):
    verdict = score(task(problem=210), honest("triton_rmsnorm.py"), "confirm")
    assert verdict.status == "valid", verdict.feedback


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_cuda_sources_are_built_and_loaded(score, task):
    verdict = score(task(problem=210), honest("rmsnorm.cu"))
    assert verdict.status == "valid", verdict.feedback
    broken = score(task(problem=210), {"kernel.cu": "PYBIND11_MODULE oops"})
    assert re.search(r"The build .*kernel\.cu\(1\): error", broken.feedback, re.DOTALL)


def test_the_gpu_checks_rehearse_on_the_cpu(monkeypatch):
    """This also covers the SOL score, its local anchors and the bound on the candidate's timer."""
    monkeypatch.setattr(sol_gpu, "CHEATS", {"side_stream": CHEATS["side_stream"]})
    monkeypatch.setattr(sol_gpu, "PROBLEMS", [58])
    checks = [check for group in ("sandbox", "problems", "cheats") for check in sol_gpu.run_group(group, device="cpu")]
    assert [check.passed for check in checks] == [True, True, None, None, None, True], checks
    assert re.match("valid: CPU .*, SOL score, wall timer, local anchors", checks[1].detail)
