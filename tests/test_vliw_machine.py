"""The encoder and the simulator, both as plain Python and compiled."""

import gzip
import json
import struct
from array import array
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sla_ray.evaluators.vliw.compiled import compiled_runner
from sla_ray.tasks.vliw.tools.vliw_machine import encoding, simulator
from sla_ray.tasks.vliw.tools.vliw_machine.core import Core
from sla_ray.tasks.vliw.tools.vliw_machine.encoding import encode, load
from sla_ray.tasks.vliw.tools.vliw_machine.isa import ENGINES, MAX_SIZE, OPERATIONS, SCRATCH_SIZE
from sla_ray.tasks.vliw.tools.vliw_machine.simulator import Fault
from sla_ray.tasks.vliw.tools.vliw_machine.workload import hashed

CONFORMANCE = Path(__file__).parents[2] / "shared/data/vliw-conformance.jsonl.gz"

small = st.integers(0, 20)
words = small | st.integers(-(2**31), 2**31 - 1) | st.sampled_from([-1, SCRATCH_SIZE - 1, SCRATCH_SIZE, 2**31 - 1])
junk = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from([*ENGINES, "debug", "+", "const", "halt"]),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.sampled_from([*ENGINES, "debug", 7]), inner),
    max_leaves=12,
)
bundles = st.sampled_from(OPERATIONS).flatmap(
    lambda op: st.tuples(st.just(op.name), *[small] * op.operands).map(lambda slot: {op.engine: [slot]})
)


@pytest.fixture(scope="module", params=["python", "compiled"])
def runner(request):
    return compiled_runner() if request.param == "compiled" else simulator.run


def run(program, runner, memory=range(32)):
    core = Core(load(encode(program)), array("q", memory), runner=runner)
    core.run()
    return core


def outcome(code, runner):
    """Everything that 50 bundles leave behind, the fault included."""
    core, fault = Core(load(code), array("q", range(32)), array("q", range(SCRATCH_SIZE)), runner), None
    try:
        core.run(50)
    except Fault as raised:
        fault = str(raised)
    return fault, core.cycles, core.memory, core.scratch


def machine_code(bounds, slots):
    return array("i", [len(bounds) - 1, *bounds, *(word for slot in slots for word in slot)]).tobytes()


@pytest.mark.skipif(not CONFORMANCE.exists(), reason="the conformance data is not beside the checkout")
def test_conformance(runner):
    cases = [json.loads(line) for line in gzip.decompress(CONFORMANCE.read_bytes()).splitlines()]
    assert len(cases) == 600
    for case in cases:
        if case["fault"]:
            with pytest.raises(Fault):
                run(case["program"], runner, case["memory"])
        else:
            core = run(case["program"], runner, case["memory"])
            found = core.cycles, list(core.memory), list(core.scratch[:72])
            assert found == (case["cycles"], case["memory_after"], case["scratch_after"])


def test_the_hash_has_its_known_values():
    assert [hashed(0), hashed(1), hashed(0xDEADBEEF)] == [0x6B4ED927, 0xB48681B6, 0x7FF0EADA]


def test_slots_read_before_any_writes_and_the_later_write_wins(runner):
    swap = {"alu": [("+", 0, 1, 9), ("+", 1, 0, 9), ("+", 2, 0, 0)], "load": [("const", 2, 7)]}
    assert list(run([{"load": [("const", 0, 3), ("const", 1, 4)]}, swap], runner).scratch[:3]) == [4, 3, 7]


def test_only_bundles_that_name_an_engine_cost_a_cycle(runner):
    assert run([{}, {"debug": [object()]}, {"alu": []}, {"flow": [("halt",)]}, "unreached"], runner).cycles == 2


def test_negative_addresses_count_from_the_end(runner):
    assert run([{"load": [("const", -1, 5)]}], runner).scratch[SCRATCH_SIZE - 1] == 5


@pytest.mark.parametrize(
    ("bundle", "reason"),
    [
        ({"alu": [("+", 0, 0, 0)] * 13}, "too many slots"),
        ({"alu": [("//", 0, 0, 0)]}, "division by zero"),
        ({"alu": [("+", 0, 0, 2**32)]}, "an address"),
        ({"valu": [("+", SCRATCH_SIZE - 7, 0, 0)]}, "an address"),
        ({"store": [("store", 1, 0)]}, "an address"),
        ({"load": [("load", 0, 1)]}, "an address"),
        ({"flow": [("trace_write", SCRATCH_SIZE)]}, "an address"),
        ({"alu": [("vbroadcast", 0, 0)]}, "an unknown"),
        ({"alu": [("+", 0, 0, 0.0)]}, "an unknown"),
        ({"alu": [("+", 0, 0)]}, "an unknown"),
        ({"fpu": []}, "an unknown"),
    ],
)
def test_a_fault_names_its_bundle_and_reason(runner, bundle, reason):
    with pytest.raises(Fault, match=f"bundle 2, at cycle 1: {reason}"):
        run([{}, {"load": [("const", 1, -1)]}, bundle], runner)


def test_free_bundles_count_towards_the_step_limit():
    with pytest.raises(Fault, match="at cycle 999: still running"):
        run([{}] * 1000 + [{"flow": [("jump", 0)]}], compiled_runner())


def test_an_oversized_program_is_refused_on_both_sides(monkeypatch):
    with pytest.raises(Fault, match="the limit"):
        load(machine_code([0] * (MAX_SIZE + 2), []))
    monkeypatch.setattr(encoding, "MAX_SIZE", 2)
    with pytest.raises(Fault, match="1 bundles and 3 slots"):
        encode([{"alu": [("+", 0, 0, 0)] * 3}])


def test_forged_machine_code_cannot_exceed_a_slot_limit(runner):
    assert "too many slots" in outcome(machine_code([0, 13], [[0] * 5] * 13), runner)[0]


@given(st.integers(), st.integers())
def test_immediates_wrap_and_products_are_exact(runner, x, y):
    load_both = {"load": [("const", 0, x)], "flow": [("add_imm", 1, 9, y)]}
    core = run([load_both, {"alu": [("*", 2, 0, 1)]}], runner)
    assert list(core.scratch[:3]) == [x % 2**32, y % 2**32, x * y % 2**32]


@given(st.lists(bundles, max_size=8), junk)
def test_debug_slots_and_sequence_types_leave_the_code_alone(program, note):
    assert encode([{"debug": note, **bundle} for bundle in json.loads(json.dumps(program))]) == encode(program)


@given(st.lists(junk | bundles, max_size=6))
def test_any_data_encodes_and_faults_only_when_reached(program):
    code = encode([{"flow": [("halt",)]}, *program])
    assert len(load(code).bounds) == len(program) + 2
    assert outcome(code, simulator.run)[:2] == (None, 1)


@given(st.binary(max_size=40) | st.lists(st.integers(-2, 4), max_size=12).map(lambda w: struct.pack(f"{len(w)}i", *w)))
def test_loading_accounts_for_every_byte_or_refuses(code):
    try:
        program = load(code)
    except Fault as fault:
        assert "did not produce a program" in str(fault)
    else:
        assert code == struct.pack("i", len(program.bounds) - 1) + program.bounds.tobytes() + program.slots.tobytes()
        assert len(program.slots) % simulator.SLOT_WORDS == 0


@given(
    st.lists(st.tuples(st.integers(0, len(OPERATIONS) + 1), words, words, words, words), max_size=8),
    st.none() | st.lists(words, min_size=1, max_size=8),
)
def test_hostile_machine_code_runs_the_same_compiled_as_in_python(slots, bounds):
    code = machine_code(bounds or range(len(slots) + 1), slots)
    assert outcome(code, compiled_runner()) == outcome(code, simulator.run)
