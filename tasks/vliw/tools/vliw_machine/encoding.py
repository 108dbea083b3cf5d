"""Machine code: a program as flat 32-bit words, the only thing that leaves a candidate's sandbox.

The encoder is not trusted. Any words that `load` accepts mean some program that could have been written as bundles,
because the simulator itself enforces opcodes, slot limits and addresses, and charges the cycles.
"""

import operator
import struct
from array import array
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from .isa import ENGINES, IDLE_OPCODE, MALFORMED_OPCODE, MAX_SIZE, OPERATIONS
from .simulator import SLOT_WORDS, Fault, signed

Packers = dict[str, Callable[..., bytes]]

WORD_BYTES = 4
INT_MAX = 2**31 - 1
BAD_DATA = (struct.error, AttributeError, LookupError, OverflowError, TypeError, ValueError)


class Program(NamedTuple):
    bounds: memoryview  # Bundle i holds the slots from bounds[i] up to bounds[i + 1].
    slots: memoryview


def _packer(opcode: int, operands: int) -> Callable[..., bytes]:
    """Takes a slot's items as they are. "?" swallows the operation's name, which saves slicing every slot."""
    return partial(struct.Struct(f"<B?2x{operands}i{WORD_BYTES * (SLOT_WORDS - 1 - operands)}x").pack, opcode)


PACKERS = {
    engine: {op.name: _packer(opcode, op.operands) for opcode, op in enumerate(OPERATIONS) if op.engine == engine}
    for engine in ENGINES
}
IDLE, MALFORMED = _packer(IDLE_OPCODE, 0)(""), _packer(MALFORMED_OPCODE, 0)("")


def encode(bundles: Iterable[Any]) -> bytes:
    """The number of bundles, their bounds, then their slots. A malformed bundle faults only if it is reached."""
    bounds = [0]
    rows: list[bytes] = []
    for bundle in bundles:
        try:
            costs_a_cycle = False
            for engine, slots in bundle.items():
                if engine == "debug":
                    continue
                costs_a_cycle, packers = True, PACKERS[engine]
                for slot in slots:
                    try:
                        rows.append(packers[slot[0]](*slot))
                    except struct.error:
                        rows.append(_pack_wide(packers, *slot))
            if costs_a_cycle and len(rows) == bounds[-1]:
                rows.append(IDLE)
        except BAD_DATA:
            rows.append(MALFORMED)
        bounds.append(len(rows))
    _check_size(len(bounds) - 1, len(rows))
    return array("i", [len(bounds) - 1, *bounds]).tobytes() + b"".join(rows)


def load(code: bytes) -> Program:
    """Split machine code from anywhere into its parts."""
    words = memoryview(code).cast("i") if code and len(code) % WORD_BYTES == 0 else None
    if words is None or not 0 <= words[0] <= len(words) - 2 or (len(words) - words[0] - 2) % SLOT_WORDS:
        raise Fault("The build did not produce a program: it must return, and leave the bundles in `instrs`.")
    program = Program(bounds=words[1 : words[0] + 2], slots=words[words[0] + 2 :])
    _check_size(words[0], len(program.slots) // SLOT_WORDS)
    return program


def _pack_wide(packers: Packers, name: str, *operands: Any) -> bytes:
    """For operands beyond 31 bits: an immediate wraps, and an address or a jump stays out of range."""
    numbers = [operator.index(operand) for operand in operands]
    narrow = [max(-INT_MAX, min(number, INT_MAX)) for number in numbers]
    if name in ("const", "add_imm"):
        narrow[-1] = signed(numbers[-1])
    return packers[name](name, *narrow)


def _check_size(bundles: int, slots: int) -> None:
    if max(bundles, slots) > MAX_SIZE:
        raise Fault(f"The program has {bundles:,} bundles and {slots:,} slots; the limit for each is {MAX_SIZE:,}.")
