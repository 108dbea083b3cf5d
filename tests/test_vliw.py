"""The vliw task as candidates and agents meet it."""

import math
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sla_ray import tasks
from sla_ray.evaluators.vliw import compiled, scoring
from sla_ray.tasks.vliw.tools.vliw_machine import checking, encoding
from sla_ray.tasks.vliw.tools.vliw_machine.usage import lower_bounds

TASK = Path(tasks.__file__).parent / "vliw"
SEED = (TASK / "seed/perf_takehome.py").read_text()
SEED_CYCLES = 112_394
WITHOUT_INDICES = SEED.replace('self.emit("store", "store", INDEX_AT, INDEX)', "pass")


def kernel(instrs, preamble=""):
    builder = f"class KernelBuilder:\n    def build_kernel(self, *sizes):\n        self.instrs = {instrs}\n"
    return {"perf_takehome.py": f"import os, random, sys\n{preamble}\n{builder}"}


def as_agent(folder, source, *arguments):
    (folder / "perf_takehome.py").write_text(source)
    env = os.environ | {"PYTHONPATH": str(TASK / "tools")}
    return subprocess.run([sys.executable, *arguments], cwd=folder, env=env, capture_output=True, text=True)


def test_the_seed_scores_with_a_profile(score):
    verdict = score("vliw")
    assert verdict.score == SEED_CYCLES, verdict.feedback
    assert sum(count for name, count in verdict.metrics.items() if name.endswith("_slots")) == SEED_CYCLES
    assert verdict.metrics["lower_bound"] == math.ceil(verdict.metrics["alu_slots"] / 12) == 8235
    assert "cannot beat 8235 cycles (alu)" in verdict.feedback
    assert len(verdict.feedback) < 1200


def test_lower_bounds_round_up():
    slots = {"alu": 13, "valu": 6, "load": 3, "store": 0, "flow": 1}
    assert lower_bounds(slots) == {"alu": 2, "valu": 1, "load": 2, "store": 0, "flow": 1, "alu+valu": 2}


def test_indices_are_checked_only_on_request(score):
    files = {"perf_takehome.py": WITHOUT_INDICES + "print('noise')\n"}
    assert score("vliw", files).score == SEED_CYCLES - 256
    strict = "python -m sla_ray.evaluators.vliw --indices"
    assert "final indices are wrong" in score("vliw", files, evaluate=strict).feedback
    assert score("vliw", evaluate=strict).score == SEED_CYCLES


def test_the_slowest_input_sets_the_score(monkeypatch):
    monkeypatch.syspath_prepend(TASK / "tools")
    exec(SEED, seed := {})
    builder = seed["KernelBuilder"]()
    builder.build_kernel(10, 2047, 256, 16)
    memories = checking.draw(8)
    memories[:, 7] = [1, 1, 1, 0, 1, 1, 1, 1]
    monkeypatch.setattr(checking, "draw", lambda inputs: memories)
    root = [{"load": [("const", 0, 7)]}, {"load": [("load", 0, 0)]}]
    slower_if_zero = [*root, {"flow": [("cond_jump_rel", 0, 1)]}, {"alu": []}]
    result = scoring.score(encoding.encode(slower_if_zero + builder.instrs), compiled.compiled_runner())
    assert result.score == SEED_CYCLES + 4
    assert f"{SEED_CYCLES + 3} on the fastest" in result.feedback


PREDICTED = """
import problem
random.randrange = random.randint = random.getrandbits = lambda *_: 0
os.urandom = bytes
tree = problem.Tree.generate(10)
walkers = problem.Input.generate(tree, 256, 16)
problem.reference_kernel(tree, walkers)
program = []
for address, value in enumerate(walkers.values, 2310):
    program += [{"load": [("const", 0, address), ("const", 1, value)]}, {"store": [("store", 0, 1)]}]
"""
FORGE = "for fd in (1, 3): os.write(fd, {})\nos._exit(0)"


@pytest.mark.parametrize(
    ("files", "status", "complaint"),
    [
        pytest.param(kernel("program", PREDICTED), "invalid", "256 of the 256 final values", id="patched random"),
        pytest.param(kernel("[]", FORGE.format("b'{\"score\": 1}'")), "invalid", "not produce", id="forged score"),
        pytest.param(
            kernel("[]", FORGE.format(r"b'\1\0\0\0' + bytes(4) + b'\xff\xff\xff\x7f'")),
            "invalid",
            "out of range",
            id="forged bounds",
        ),
        pytest.param(
            kernel("[{'flow': [('halt',)] * 2}]", "import vliw_machine.isa as isa; isa.ENGINES['flow'] = 9"),
            "invalid",
            "too many slots",
            id="patched limits",
        ),
        pytest.param(kernel("[{'flow': [('jump', 0)]}]"), "invalid", "still running", id="endless kernel"),
        pytest.param(kernel("[{'alu': [object()]}]"), "invalid", "an unknown engine", id="not data"),
        pytest.param(kernel("[]", "sys.exit(0)"), "invalid", "did not produce", id="early exit"),
        pytest.param(kernel("[{}] * 1_000_001"), "crashed", "the limit for each is 1,000,000", id="too large"),
        pytest.param(kernel("1 / 0"), "crashed", "ZeroDivisionError", id="raises"),
    ],
)
def test_a_cheat_or_a_bug_gets_no_score(score, files, status, complaint):
    verdict = score("vliw", files)
    assert (verdict.status, verdict.score) == (status, None)
    assert complaint in verdict.feedback


def test_the_public_checker_agrees_and_shows_a_timeline(tmp_path):
    lines = as_agent(tmp_path, SEED, "-m", "check_kernel", "--inputs=1", "--timeline=4").stdout.splitlines()
    assert lines[0] == f"Correct: {SEED_CYCLES} cycles."
    assert lines[-5].split() == ["cycles", "alu", "valu", "load", "store", "flow"]
    assert lines[-1].split()[0].endswith(f"-{SEED_CYCLES - 1}")


def test_the_public_checker_shows_the_bundle_at_fault(tmp_path):
    checked = as_agent(tmp_path, kernel("[{}, {'alu': [('min', 1, 2, 3)]}]")["perf_takehome.py"], "-m", "check_kernel")
    assert checked.returncode == 1
    assert "bundle 1" in checked.stderr
    assert "('min', 1, 2, 3)" in checked.stderr


DEBUG_SESSION = """
import sys
from problem import *
from perf_takehome import VALUE, KernelBuilder

tree = Tree.generate(2)
walkers = Input.generate(tree, 3, 5)
mem, trace, builder = build_mem_image(tree, walkers), {}, KernelBuilder()
builder.build_kernel(2, 7, 3, 5)
program = [{"flow": [("pause",)]}, *builder.instrs, {"debug": [("compare", VALUE, (4, 2, "hashed_val"))]}]
machine = Machine(mem, program, builder.debug_info(), n_cores=N_CORES, value_trace=trace)
for expected in reference_kernel2(mem, trace):
    machine.run()
    assert machine.mem == expected
reference_kernel(tree, walkers)
assert machine.mem[-6:] == walkers.indices + walkers.values and machine.cycle == len(program) - 1
assert not {"numpy", "numba"} & set(sys.modules)
print("agreed")
Machine(mem, [{"debug": [("vcompare", 8, "abcdefgh")]}], value_trace=dict.fromkeys("abcdefg", 0) | {"h": 1}).run()
"""


def test_the_problem_module_pauses_compares_and_stays_light(tmp_path):
    session = as_agent(tmp_path, SEED, "-c", DEBUG_SESSION)
    assert session.stdout == "agreed\n", session.stderr
    assert "scratch[15] is 0, but h is 1" in session.stderr
