"""What the machine does, written once: agents run this as plain Python and the evaluator compiles it with Numba.

Either way every index is checked, so a bad address raises IndexError, and no machine code can reach outside `State`.
Numba notices changes to this file only, so it imports nothing of ours: the instruction set arrives as data.
"""

from collections.abc import MutableSequence, Sequence
from typing import NamedTuple

MASK = 0xFFFFFFFF
TO_MEMORY = MASK + 1
SLOT_WORDS = 5  # The opcode in the low byte of the first word, then four operands.
PC, CYCLES, STEPS = range(3)

ADD, XOR, SHIFT_RIGHT, SHIFT_LEFT, AND, MULTIPLY, SUBTRACT, OR, LESS, EQUAL, MODULO, DIVIDE, DIVIDE_UP = range(13)
MULTIPLY_ADD, LOAD, SELECT, BROADCAST, CONST, ADD_IMMEDIATE, CORE_ID, LOAD_OFFSET, STORE = range(13, 22)
NOTHING, PROBE, JUMP, JUMP_IF, JUMP_BY_IF, JUMP_INDIRECT, HALT, MALFORMED = range(22, 30)


class Fault(Exception):
    """The program broke a rule of the machine."""


class State(NamedTuple):
    decoder: Sequence[int]  # Four words an opcode: action, lanes, engine, the engine's slot limit.
    slots: Sequence[int]
    starts: Sequence[int]  # Bundle i holds the slots from starts[i] up to ends[i].
    ends: Sequence[int]
    scratch: MutableSequence[int]
    memory: MutableSequence[int]
    registers: MutableSequence[int]  # PC, CYCLES and STEPS. After a fault, PC is the bundle at fault.
    executed: MutableSequence[int]  # Slots run so far, by opcode.
    writes: MutableSequence[int]  # The current bundle's queue; two words a write: address, and value with TO_MEMORY.


def run(state: State, steps: int) -> None:
    """Run until the program ends, or for `steps` bundles."""
    registers = state.registers
    for _ in range(steps):
        pc = registers[PC]
        if pc >= len(state.starts):
            return
        registers[PC] = run_bundle(state, pc)
        registers[CYCLES] += state.starts[pc] < state.ends[pc]
        registers[STEPS] += 1


def run_bundle(state: State, pc: int) -> int:
    """Returns the next bundle."""
    decoder, slots, starts, ends, scratch, memory, _, executed, writes = state
    following, queued, used = pc + 1, 0, 0
    for at in range(starts[pc] * SLOT_WORDS, ends[pc] * SLOT_WORDS, SLOT_WORDS):
        opcode, a, b, c, d = slots[at] & 0xFF, slots[at + 1], slots[at + 2], slots[at + 3], slots[at + 4]
        action, lanes, engine = decoder[4 * opcode], decoder[4 * opcode + 1], decoder[4 * opcode + 2]
        used += 1 << 8 * engine  # One byte counts each engine's slots.
        if used >> 8 * engine & 0xFF > decoder[4 * opcode + 3]:
            raise Fault("too many slots for one engine")
        executed[opcode] += 1
        if action >= NOTHING:
            following = steer(action, scratch, a, b, following, len(starts))
            continue
        target = TO_MEMORY if action == STORE else 0
        for lane in range(lanes):
            address, value = lane_write(action, scratch, memory, a, b, c, d, lane)
            writes[queued], writes[queued + 1] = address, value & MASK | target
            queued += 2
    for write in range(queued >> 1):
        address, value = writes[2 * write], writes[2 * write + 1]
        if value & TO_MEMORY:
            memory[address] = value & MASK
        else:
            scratch[address] = value
    return following


def lane_write(
    action: int, scratch: Sequence[int], memory: Sequence[int], a: int, b: int, c: int, d: int, lane: int
) -> tuple[int, int]:
    """The address and the value that one lane of a slot writes."""
    if action < MULTIPLY_ADD:
        return a + lane, arithmetic(action, scratch[b + lane], scratch[c + lane])
    if action == MULTIPLY_ADD:
        return a + lane, multiply(scratch[b + lane], scratch[c + lane]) + scratch[d + lane]
    if action == LOAD:
        return a + lane, memory[scratch[b] + lane]
    if action == SELECT:
        return a + lane, scratch[(c if scratch[b + lane] else d) + lane]
    if action == STORE:
        return scratch[a] + lane, scratch[b + lane]
    if action == LOAD_OFFSET:
        return a + c, memory[scratch[b + c]]
    if action == BROADCAST:
        return a + lane, scratch[b]
    if action == ADD_IMMEDIATE:
        return a, scratch[b] + c
    return a, b if action == CONST else 0


def arithmetic(action: int, x: int, y: int) -> int:
    if action == ADD:
        return x + y
    if action == XOR:
        return x ^ y
    if action == SHIFT_RIGHT:
        return x >> y if y < 32 else 0
    if action == SHIFT_LEFT:
        return x << y if y < 32 else 0
    if action == AND:
        return x & y
    if action == MULTIPLY:
        return multiply(x, y)
    if action == SUBTRACT:
        return x - y
    if action == OR:
        return x | y
    if action == LESS:
        return int(x < y)
    if action == EQUAL:
        return int(x == y)
    if y == 0:
        raise Fault("division by zero")
    if action == MODULO:
        return x % y
    return x // y if action == DIVIDE else (x + y - 1) // y


def multiply(x: int, y: int) -> int:
    return x * signed(y) & MASK  # The same modulo 2**32, and it cannot overflow 64 bits.


def signed(number: int) -> int:
    return (number + 2**31 & MASK) - 2**31


def steer(action: int, scratch: Sequence[int], a: int, b: int, following: int, end: int) -> int:
    """The bundle that runs after a slot which writes nothing."""
    if action == MALFORMED:
        raise Fault("an unknown engine or operation, or operands of the wrong number or type")
    if action == JUMP:
        return a
    if action == JUMP_IF:
        return b if scratch[a] else following
    if action == JUMP_BY_IF:
        return following + b if scratch[a] else following
    if action == JUMP_INDIRECT:
        return scratch[a]
    if action == PROBE:
        _ = scratch[a]  # Faults on a bad address.
    return end if action == HALT else following
