"""The tree walk that a kernel must compute. `Words` is an int, or a numpy array of them."""

import operator
from collections.abc import Iterator
from typing import Any

from .simulator import MASK

Words = Any

HEIGHT, NODES, WALKERS, ROUNDS = 10, 2047, 256, 16
HEADER_WORDS = 7
VALUE_BITS = 30

HASH_STAGES = [
    ("+", 0x7ED55D16, "+", "<<", 12),
    ("^", 0xC761C23C, "^", ">>", 19),
    ("+", 0x165667B1, "+", "<<", 5),
    ("+", 0xD3A2646C, "^", "<<", 9),
    ("+", 0xFD7046C5, "+", "<<", 3),
    ("^", 0xB55A4F09, "^", ">>", 16),
]
OPERATORS = {"+": operator.add, "^": operator.xor, "<<": operator.lshift, ">>": operator.rshift}


def header(height: int, nodes: int, walkers: int, rounds: int) -> list[int]:
    """The first words of memory. The tree, the indices and the values follow, where the last three point."""
    return [rounds, nodes, walkers, height, HEADER_WORDS, HEADER_WORDS + nodes, HEADER_WORDS + nodes + walkers]


def hash_stages(value: Words) -> Iterator[Words]:
    """The value after each stage."""
    for first, constant, join, second, shift in HASH_STAGES:
        value = OPERATORS[join](OPERATORS[first](value, constant), OPERATORS[second](value, shift)) & MASK
        yield value


def hashed(value: Words) -> Words:
    return list(hash_stages(value))[-1]


def child(index: Words, value: Words) -> Words:
    return 2 * index + 1 + (value & 1)


def wrapped(index: Words, nodes: int) -> Words:
    return index * (index < nodes)
