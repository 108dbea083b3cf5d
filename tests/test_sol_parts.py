"""Inputs, comparison, scoring, and the parts of the GPU path that run against stand-ins for its libraries."""

# ruff: noqa: E402

import ctypes
import itertools
import json
import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pynvml
import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from sla_ray.evaluation import Failure
from sla_ray.evaluators.sol_execbench import scoring, telemetry
from sla_ray.evaluators.sol_execbench.cases import load_cases
from sla_ray.evaluators.sol_execbench.compare import mismatch
from sla_ray.evaluators.sol_execbench.dataset import BUILT_IN, load_problem
from sla_ray.evaluators.sol_execbench.evaluator import screen
from sla_ray.evaluators.sol_execbench.formats import Tolerance
from sla_ray.evaluators.sol_execbench.inputs import random_tensor
from sla_ray.evaluators.sol_execbench.measure import Effort, Meter, Timing
from sla_ray.evaluators.sol_execbench.prepare import PUBLIC
from sla_ray.evaluators.sol_execbench.runners import Runner, parse_reply
from sla_ray.evaluators.sol_execbench.settings import Published
from sla_ray.tasks.sol_execbench.tools.sol_runner import cuda_memory, session, timers
from sla_ray.tasks.sol_execbench.tools.sol_runner.solution import Source, python_solution
from tests.sol_fixtures import FOLDER, cheat
from tests.sol_fixtures.problems import JSON_VALUES, write_problem

INF, NAN = float("inf"), float("nan")


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    torch.set_num_threads(1)


def solution_of(files):
    return python_solution([Source(path=path, content=text) for path, text in files.items()])


@pytest.mark.parametrize(
    ("name", "description", "holds"),
    [
        ("input_layernorm_weight", "", lambda x: (x == 1).all()),
        ("norm2_bias", "", lambda x: (x == 0).all()),
        ("attention_mask", "", lambda x: x[0, 1] < -1e38 and (x.tril() == 0).all()),
        ("pad_mask", "A Binary mask", lambda x: set(x.unique().tolist()) == {0, 1}),
        ("rope_cos", "", lambda x: x.abs().max() <= 1 and x.mean() > 0.4),
        ("ln_rstd", "", lambda x: x.min() >= 0.1),
        ("A_log", "", lambda x: x.min() >= -5 and x.max() <= -1),
        ("A_cumsum", "", lambda x: (x.diff() <= 0).all()),
        ("routing_weights", "", lambda x: torch.allclose(x.sum(-1), torch.ones(64))),
        ("up_proj", "", lambda x: 0.1 < x.std() < 0.15),
        ("hidden", "", lambda x: 0.9 < x.std() < 1.1),
    ],
)
def test_names_choose_distributions(name, description, holds):
    assert holds(random_tensor(name, description, (64, 64), torch.float32, "cpu"))


def test_narrow_types_keep_to_their_ranges():
    def draw(dtype):
        return random_tensor("weight", "", (128, 128), dtype, "cpu")

    assert draw(torch.float8_e4m3fn).float().abs().max() == 2
    assert draw(torch.int8).unique().numel() == 256
    assert 1000 < draw(torch.int64).abs().max() <= 1024
    assert draw(torch.float4_e2m1fn_x2).shape == (128, 64)


@pytest.mark.parametrize(
    ("changes", "expected_first", "tolerance", "fault"),
    [
        ({0: 1.019, 1: 0.981}, 1, {}, None),
        ({0: 9}, 1, {}, None),
        ({0: 9, 1: 9, 2: 1.03}, 1, {}, "98.50% of its elements"),
        ({0: 9}, 1, {"max_error_cap": 1}, "above the cap"),
        ({5: NAN}, 1, {}, "holds NaN"),
        ({0: -INF}, -INF, {}, "reference holds NaN or infinity"),
        ({0: -INF}, -INF, {"allow_negative_inf": True}, None),
        ({1: -INF}, 1, {"allow_negative_inf": True}, "holds NaN"),
        (dict.fromkeys(range(200), 0), 1, {"max_atol": 5}, "all zeros"),
    ],
)
def test_the_correctness_rule(monkeypatch, changes, expected_first, tolerance, fault):
    monkeypatch.setattr("sla_ray.evaluators.sol_execbench.compare.CHUNK", 2)
    output = torch.tensor([float(changes.get(index, 1)) for index in range(200)])
    found = mismatch(output, torch.tensor([expected_first] + [1.0] * 199), Tolerance(**tolerance), True)
    assert fault in found if fault else found is None


def test_only_the_exact_comparison_sees_a_wrong_sort():
    expected = torch.arange(16384, dtype=torch.int32)
    swapped = expected.view(-1, 2).flip(1).flatten()
    assert mismatch(swapped, expected, Tolerance(max_atol=1e-5), exact_integers=False) is None
    assert "16384 of 16384" in mismatch(swapped, expected, Tolerance(max_atol=1e-5), exact_integers=True)


def small_case(number, scratch):
    problem = load_problem(number, None)
    return load_cases(problem.model_copy(update={"workloads": problem.workloads[1:2]}), "cpu", scratch)[0]


@pytest.mark.parametrize("number", [1, 58, 210])
def test_seeds_are_correct_at_every_setting_of_their_knobs(tmp_path, number):
    case, seed = small_case(number, tmp_path), PUBLIC / f"seeds/sol_{number}.py"
    knobs = dict(re.findall(r"(\w+) = .*# knob: (.*?)(?: log)?$", seed.read_text(), re.MULTILINE))
    run, inputs = runpy.run_path(str(seed))["run"], case.draw()
    assert len(knobs) == 3
    for setting in itertools.product(*(eval(choices.replace("..", ",")) for choices in knobs.values())):
        run.__globals__.update(zip(knobs, setting, strict=True))
        outputs = run(*inputs.values())
        for output, expected in zip([outputs] if number == 210 else outputs, case.expect(inputs).values(), strict=True):
            assert (output.dtype, output.shape) == (expected.dtype, expected.shape)
            assert mismatch(output, expected, case.workload.tolerance, True) is None


def test_the_attention_reference_is_the_gradient(tmp_path):
    case = small_case(1, tmp_path)
    inputs = case.draw()
    scores = inputs["attn_weights"].float().log().requires_grad_()
    values = inputs["value_states"].float().requires_grad_()
    output = (scores.softmax(-1) * inputs["dropout_mask"] / 0.9) @ values[:, torch.arange(80) // 10]
    output.backward(inputs["grad_attn_output"].float().transpose(1, 2))
    for ours, gradient in zip(case.expect(inputs).values(), (scores.grad, values.grad), strict=True):
        assert (ours - gradient).norm() < 0.01 * gradient.norm()


@given(JSON_VALUES.map(lambda value: json.dumps(value).encode()) | st.binary() | st.just(b'[7, "valid", "x"]'))
def test_anything_but_the_awaited_reply_is_rejected(line):
    with pytest.raises(Failure) as raised:
        parse_reply(line, 7)
    assert raised.value.status == "rejected"


def test_the_sol_score():
    assert [scoring.sol_score(time, baseline=10, bound=2) for time in (10, 2, 26)] == [0.5, 1, 0.25]
    assert [scoring.sol_score(time, baseline=2, bound=2) for time in (2, 3)] == [1, 0]


ANCHOR = scoring.Anchor(baseline=1000, bound=10, floor=2, allowance=300)


@pytest.mark.parametrize(
    ("reported", "outside", "time", "note"),
    [(100, 350, 100, ""), (100, 900, 600, "the evaluator waited longer"), (5, 200, 5, "below the bound")],
)
def test_the_candidates_timer_is_bounded_from_outside(reported, outside, time, note):
    row = scoring.sol_row("w", Timing([reported] * 3, [outside, outside, 99999], [], [], [], 1), ANCHOR)
    assert row.time == time
    assert note in row.note if note else not row.note


@pytest.mark.parametrize("name", ["sol_1", "sol_58", "sol_210"])
def test_published_anchors_need_a_b200_and_cupti(name):
    published = Published.model_validate_json((BUILT_IN / name / "published.json").read_bytes())

    def choose(hardware="NVIDIA B200", timer="cupti", mhz=1500):
        calibration = scoring.Calibration(timer=timer, anchors=[ANCHOR] * len(published.sol_us), disturbances=[])
        return scoring.choose_anchors(calibration, published, hardware, mhz)

    anchors, label = choose()
    assert (label, choose(mhz=1965)[1]) == ("published anchors, locked clocks", "published anchors, unlocked clocks")
    assert choose("NVIDIA GB200")[1] == choose(timer="events")[1] == "local anchors"
    assert all(scoring.sol_score(each.floor, each.baseline, each.bound) > 1 for each in anchors)


def test_other_streams_are_refused_under_events_only():
    solution = solution_of(cheat("side_stream"))
    screen(solution, "cupti")
    with pytest.raises(Failure, match="current stream"):
        screen(solution, "events")


def test_cupti_records_become_one_span_a_call(monkeypatch):
    kinds = SimpleNamespace(RUNTIME=5, DRIVER=4, CONCURRENT_KERNEL=10, MEMCPY=1, MEMSET=2)
    records = [
        *[(5, 1, 90, 95), (2, 1, 101, 150)],  # The cache flush: launched before the call, running during it.
        *[(10, 3, 160, 400), (5, 2, 110, 115), (1, 2, 150, 170), (4, 3, 120, 125)],  # Two streams, out of order.
        *[(5, 4, 210, 215), (1, 4, 400, 420)],  # The copy of the outputs.
    ]
    enabled, callbacks = set(), []
    cupti = SimpleNamespace(
        ActivityKind=kinds,
        activity_register_callbacks=lambda *given: callbacks.extend(given),
        activity_enable=enabled.add,
        activity_disable=enabled.remove,
        get_timestamp=iter([100, 200, 500, 600]).__next__,
        activity_flush_all=lambda _: callbacks[1](
            [SimpleNamespace(kind=k, correlation_id=c, start=s, end=e) for k, c, s, e in records if k in enabled]
        ),
    )
    monkeypatch.setitem(sys.modules, "cupti", SimpleNamespace(cupti=cupti))
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    timer = timers.CuptiTimer()
    timer.begin()
    for _ in range(4):
        timer.mark()
    assert timer.collect() == [250e-9, 0]
    assert not enabled


def test_driver_calls_agree_with_the_cuda_header(tmp_path, monkeypatch):
    headers = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")
    if not (shutil.which("cc") and (headers / "cuda.h").exists()):
        pytest.skip("needs cuda.h")
    library = tmp_path / "driver.so"
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{headers}", FOLDER / "host_driver.c", "-o", library], check=True)
    monkeypatch.setattr(cuda_memory, "_driver", lambda: ctypes.CDLL(str(library)))
    fd, size = cuda_memory.allocate((5 << 30) + 1)
    first, second = (cuda_memory.attach(fd, size).__cuda_array_interface__["data"][0] for _ in range(2))
    ctypes.memset(first + size - 1, 7, 1)
    assert (size, ctypes.string_at(second + size - 1, 1)) == ((5 << 30) + (2 << 20), b"\7")
    with pytest.raises(RuntimeError, match="cuMemMap failed: CUDA_ERROR_INVALID_VALUE"):
        cuda_memory.attach(-1, size)


def test_nvml_readings_survive_what_a_device_does_not_support(monkeypatch):
    def clock(handle, kind):
        if kind == pynvml.NVML_CLOCK_MEM:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return 1500

    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByUUID", lambda uuid: uuid)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetClockInfo", clock)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCurrentClocksThrottleReasons", lambda handle: 0x45)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeRunningProcesses", lambda handle: [1, 2, 3])
    reading = telemetry.Monitor("GPU-0").read()
    assert telemetry.disturbances(reading, reading) == ["thermal", "another process on the GPU"]
    assert telemetry.summarize([reading, reading._replace(sm_mhz=1200)]) == {
        "sm_mhz": [1200, 1500],
        "memory_mhz": None,
        "foreign_processes": [1, 1],
        "throttling": ["power cap", "thermal"],
    }


@pytest.mark.parametrize(
    ("clocks", "attempts", "left"),
    [([1500, 1500], 1, []), ([1500, 1200, 1200, 1200], 2, []), ([1500, 1200] * 3, 3, ["a change of clock"])],
)
def test_a_disturbed_timing_is_taken_again(tmp_path, monkeypatch, clocks, attempts, left):
    problem = load_problem(None, str(write_problem(tmp_path)))
    [case] = load_cases(problem, "cpu", tmp_path)
    meter = Meter([case], SimpleNamespace(read=map(telemetry.Reading, clocks).__next__), exact_integers=True)
    monkeypatch.setattr(session, "import_entry_point", lambda _: runpy.run_path(str(tmp_path / "reference.py"))["run"])
    ours, theirs = socket.socketpair()
    server = threading.Thread(target=session.serve, args=(theirs, meter.arena.fd), daemon=True)
    server.start()
    with ours, theirs:
        runner, solution = Runner(ours, 60), solution_of({"solution.py": ""}).model_dump()
        runner.request("load", solution=solution, arena_size=meter.arena.size, device="cpu", timer="wall")
        timing = meter.measure(runner, case, Effort(least_calls=3, seconds=0))
        ours.shutdown(socket.SHUT_WR)
        server.join()
    assert (timing.attempts, timing.disturbances, len(timing.reported)) == (attempts, left, 3)
    assert all(inside < outside for inside, outside in zip(timing.reported, timing.outside, strict=True))
