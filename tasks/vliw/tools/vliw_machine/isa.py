"""The machine's sizes and its instruction set."""

from typing import NamedTuple

from . import simulator as does

VLEN = 8
SCRATCH_SIZE = 1536
ENGINES = {"alu": 12, "valu": 6, "load": 2, "store": 2, "flow": 1}  # Slots a bundle.

MAX_SIZE = 1_000_000  # Bundles in a program, and slots in a program.
MAX_STEPS = 1_000_000  # Bundles run on one input, free ones included.


class Operation(NamedTuple):
    engine: str
    name: str
    operands: int
    action: int
    lanes: int = 1


ARITHMETIC = {
    "+": does.ADD,
    "-": does.SUBTRACT,
    "*": does.MULTIPLY,
    "//": does.DIVIDE,
    "cdiv": does.DIVIDE_UP,
    "%": does.MODULO,
    "^": does.XOR,
    "&": does.AND,
    "|": does.OR,
    "<<": does.SHIFT_LEFT,
    ">>": does.SHIFT_RIGHT,
    "<": does.LESS,
    "==": does.EQUAL,
}

# An operation's opcode is its place in this list.
OPERATIONS = [
    *(Operation("alu", name, 3, action) for name, action in ARITHMETIC.items()),
    *(Operation("valu", name, 3, action, VLEN) for name, action in ARITHMETIC.items()),
    Operation("valu", "vbroadcast", 2, does.BROADCAST, VLEN),
    Operation("valu", "multiply_add", 4, does.MULTIPLY_ADD, VLEN),
    Operation("load", "load", 2, does.LOAD),
    Operation("load", "vload", 2, does.LOAD, VLEN),
    Operation("load", "load_offset", 3, does.LOAD_OFFSET),
    Operation("load", "const", 2, does.CONST),
    Operation("store", "store", 2, does.STORE),
    Operation("store", "vstore", 2, does.STORE, VLEN),
    Operation("flow", "select", 4, does.SELECT),
    Operation("flow", "vselect", 4, does.SELECT, VLEN),
    Operation("flow", "add_imm", 3, does.ADD_IMMEDIATE),
    Operation("flow", "coreid", 1, does.CORE_ID),
    Operation("flow", "jump", 1, does.JUMP),
    Operation("flow", "cond_jump", 2, does.JUMP_IF),
    Operation("flow", "cond_jump_rel", 2, does.JUMP_BY_IF),
    Operation("flow", "jump_indirect", 1, does.JUMP_INDIRECT),
    Operation("flow", "halt", 0, does.HALT),
    Operation("flow", "pause", 0, does.NOTHING),
    Operation("flow", "trace_write", 1, does.PROBE),
]
IDLE_OPCODE = len(OPERATIONS)  # Fills a bundle that names an engine but gives it no slot: that costs a cycle too.
MALFORMED_OPCODE = 0xFF  # Like every other opcode without an operation.


def decoder() -> list[int]:
    """`State.decoder`, for all 256 opcodes."""
    engines = list(ENGINES)
    rows = [(op.action, op.lanes, engines.index(op.engine), ENGINES[op.engine]) for op in OPERATIONS]
    rows.append((does.NOTHING, 0, len(engines), 1))
    rows += [(does.MALFORMED, 0, len(engines), 2)] * (256 - len(rows))
    return [word for row in rows for word in row]
