"""Runs a program on fresh random inputs and compares its answers with the reference."""

import os
from array import array
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import simulator
from .core import Core, Runner
from .encoding import Program
from .simulator import Fault
from .workload import HEADER_WORDS, HEIGHT, NODES, ROUNDS, VALUE_BITS, WALKERS, child, hashed, header, wrapped

Memories = NDArray[np.int64]  # One row an input.

INPUTS = 8
HEADER = header(HEIGHT, NODES, WALKERS, ROUNDS)
TREE = slice(HEADER_WORDS, HEADER_WORDS + NODES)
INDICES = slice(TREE.stop, TREE.stop + WALKERS)
VALUES = slice(INDICES.stop, INDICES.stop + WALKERS)


class Cycles(NamedTuple):
    slowest: Core
    fewest: int


def check(program: Program, runner: Runner = simulator.run, inputs: int = INPUTS, indices: bool = False) -> Cycles:
    """Raises `Fault` unless every final value is right, and with `indices` every final index too."""
    memories, cores = draw(inputs), []
    for memory, expected in zip(memories, solve(memories), strict=True):
        core = Core(program, array("q", memory.tobytes()), runner=runner)
        core.run()
        found = np.asarray(core.memory)
        _compare("values", found[VALUES], expected[VALUES])
        if indices:
            _compare("indices", found[INDICES], expected[INDICES])
        cores.append(core)
    return Cycles(max(cores, key=lambda core: core.cycles), min(core.cycles for core in cores))


def draw(inputs: int) -> Memories:
    """From the operating system's randomness, which no candidate can seed or predict."""
    noise = np.frombuffer(os.urandom(4 * inputs * VALUES.stop), np.uint32).reshape(inputs, -1)
    memories = (noise >> 32 - VALUE_BITS).astype(np.int64)
    memories[:, :HEADER_WORDS] = HEADER
    memories[:, INDICES] = 0
    return memories


def solve(memories: Memories) -> Memories:
    index, value = memories[:, INDICES], memories[:, VALUES]
    for _ in range(ROUNDS):
        value = hashed(value ^ np.take_along_axis(memories[:, TREE], index, axis=1))
        index = wrapped(child(index, value), NODES)
    return np.hstack([memories[:, : TREE.stop], index, value])


def _compare(name: str, found: Memories, expected: Memories) -> None:
    wrong = np.flatnonzero(found != expected)
    if len(wrong):
        walkers = ", ".join(map(str, wrong[:12])) + (", ..." if len(wrong) > 12 else "")
        raise Fault(
            f"{len(wrong)} of the {WALKERS} final {name} are wrong (walkers {walkers}). "
            f"The first is {found[wrong[0]]:#x} and should be {expected[wrong[0]]:#x}."
        )
