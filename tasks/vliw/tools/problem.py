"""The names that `perf_takehome.py` files import, on top of `vliw_machine`. Importing this loads no library."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from vliw_machine.core import Core
from vliw_machine.encoding import encode, load
from vliw_machine.isa import ENGINES, SCRATCH_SIZE, VLEN
from vliw_machine.workload import HASH_STAGES, HEADER_WORDS, VALUE_BITS, child, hash_stages, hashed, header, wrapped

__all__ = [
    "HASH_STAGES",
    "N_CORES",
    "SCRATCH_SIZE",
    "SLOT_LIMITS",
    "VLEN",
    "DebugInfo",
    "Engine",
    "Input",
    "Instruction",
    "Machine",
    "Tree",
    "build_mem_image",
    "cdiv",
    "myhash",
    "reference_kernel",
    "reference_kernel2",
]

Engine = Literal["alu", "valu", "load", "store", "flow", "debug"]
Instruction = dict[Engine, list[tuple[Any, ...]]]

N_CORES = 1
SLOT_LIMITS = {**ENGINES, "debug": 64}
myhash = hashed


def cdiv(a: int, b: int) -> int:
    return (a + b - 1) // b


@dataclass
class DebugInfo:
    scratch_map: dict[int, tuple[str, int]]  # Address: name and length.


@dataclass
class Tree:
    height: int
    values: list[int]

    @staticmethod
    def generate(height: int) -> "Tree":
        return Tree(height, _random_values((2 << height) - 1))


@dataclass
class Input:
    indices: list[int]
    values: list[int]
    rounds: int

    @staticmethod
    def generate(forest: Tree, batch_size: int, rounds: int) -> "Input":
        return Input([0] * batch_size, _random_values(batch_size), rounds)


def _random_values(count: int) -> list[int]:
    return [random.randrange(1 << VALUE_BITS) for _ in range(count)]


def build_mem_image(t: Tree, inp: Input) -> list[int]:
    return [*header(t.height, len(t.values), len(inp.values), inp.rounds), *t.values, *inp.indices, *inp.values]


def reference_kernel(t: Tree, inp: Input) -> None:
    """Leaves the answer in `inp`."""
    *_, mem = reference_kernel2(build_mem_image(t, inp))
    inp.indices[:], inp.values[:] = mem[mem[5] : mem[6]], mem[mem[6] :]


def reference_kernel2(mem: list[int], trace: dict[Any, int] | None = None) -> Iterator[list[int]]:
    """Yields `mem` before and after walking in it. `trace` gets every intermediate value, for `compare` slots."""
    rounds, nodes, walkers, _, tree, indices, values = mem[:HEADER_WORDS]
    yield mem
    for turn in range(rounds):
        for walker in range(walkers):
            index, value = mem[indices + walker], mem[values + walker]
            stages = list(hash_stages(value ^ mem[tree + index]))
            below = child(index, stages[-1])
            if trace is not None:
                seen = {"idx": index, "val": value, "node_val": mem[tree + index], "hashed_val": stages[-1]}
                seen |= {"next_idx": below, "wrapped_idx": wrapped(below, nodes)}
                trace.update({(turn, walker, name): word for name, word in seen.items()})
                trace.update({(turn, walker, "hash_stage", stage): word for stage, word in enumerate(stages)})
            mem[indices + walker], mem[values + walker] = wrapped(below, nodes), stages[-1]
    yield mem


class Machine:
    """The simulator with debugging aids. `trace` is accepted and ignored: use `python -m check_kernel --timeline`."""

    def __init__(
        self,
        mem_dump: list[int],
        program: list[Instruction],
        debug_info: DebugInfo | None = None,
        n_cores: int = N_CORES,
        scratch_size: int = SCRATCH_SIZE,
        trace: bool = False,
        value_trace: dict[Any, int] | None = None,
    ) -> None:
        if n_cores != N_CORES:
            raise ValueError("The machine has one core.")
        self.mem, self.program, self.debug_info = list(mem_dump), program, debug_info
        self.value_trace = {} if value_trace is None else value_trace
        self.cores = [Core(load(encode(program)), self.mem, [0] * scratch_size)]
        self.enable_pause = self.enable_debug = True
        self.prints = False

    @property
    def cycle(self) -> int:
        return self.cores[0].cycles

    def run(self) -> None:
        """Run to the end, or through the next `pause`."""
        core = self.cores[0]
        while not core.ended:
            bundle = self.program[core.pc]
            if self.prints:
                print(core.pc, bundle)
            if self.enable_debug:
                for slot in bundle.get("debug", ()):
                    self._compare(slot)
            core.run(1)
            if self.enable_pause and any(slot[0] == "pause" for slot in bundle.get("flow", ())):
                return

    def _compare(self, slot: tuple[Any, ...]) -> None:
        if slot[0] in ("compare", "vcompare"):
            core = self.cores[0]
            for address, key in enumerate([slot[2]] if slot[0] == "compare" else slot[2], slot[1]):
                found, expected = core.scratch[address], self.value_trace[key]
                assert found == expected, f"Bundle {core.pc}: scratch[{address}] is {found}, but {key} is {expected}."
