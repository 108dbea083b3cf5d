"""A plain scalar kernel: one walker after another, one slot a bundle."""

from typing import Any

from problem import HASH_STAGES, DebugInfo, Engine, Instruction

# Scratch addresses. Constants follow them.
TREE, INDICES, VALUES, INDEX_AT, VALUE_AT, INDEX, VALUE, NODE, LEFT, RIGHT, FLAG, FIRST_CONSTANT = range(12)


class KernelBuilder:
    def __init__(self) -> None:
        self.instrs: list[Instruction] = []
        self.constants: dict[int, int] = {}

    def debug_info(self) -> DebugInfo:
        return DebugInfo(scratch_map={address: (str(value), 1) for value, address in self.constants.items()})

    def emit(self, engine: Engine, *slot: Any) -> None:
        self.instrs.append({engine: [slot]})

    def constant(self, value: int) -> int:
        """The scratch address that holds `value`, which is loaded at its first use."""
        if value not in self.constants:
            self.constants[value] = FIRST_CONSTANT + len(self.constants)
            self.emit("load", "const", self.constants[value], value)
        return self.constants[value]

    def build_kernel(self, forest_height: int, n_nodes: int, batch_size: int, rounds: int) -> None:
        for pointer, header_word in ((TREE, 4), (INDICES, 5), (VALUES, 6)):
            self.emit("load", "load", pointer, self.constant(header_word))
        for walker in range(batch_size):
            self.load_walker(self.constant(walker))
            for _turn in range(rounds):
                self.mix_in_node()
                self.descend()
                self.wrap(n_nodes)
            self.emit("store", "store", INDEX_AT, INDEX)
            self.emit("store", "store", VALUE_AT, VALUE)

    def load_walker(self, offset: int) -> None:
        self.emit("alu", "+", INDEX_AT, INDICES, offset)
        self.emit("alu", "+", VALUE_AT, VALUES, offset)
        self.emit("load", "load", INDEX, INDEX_AT)
        self.emit("load", "load", VALUE, VALUE_AT)

    def mix_in_node(self) -> None:
        self.emit("alu", "+", NODE, TREE, INDEX)
        self.emit("load", "load", NODE, NODE)
        self.emit("alu", "^", VALUE, VALUE, NODE)
        for op1, number, op2, op3, shift in HASH_STAGES:
            number_at, shift_at = self.constant(number), self.constant(shift)
            self.emit("alu", op1, LEFT, VALUE, number_at)
            self.emit("alu", op3, RIGHT, VALUE, shift_at)
            self.emit("alu", op2, VALUE, LEFT, RIGHT)

    def descend(self) -> None:
        one, two = self.constant(1), self.constant(2)
        self.emit("alu", "%", FLAG, VALUE, two)
        self.emit("alu", "*", INDEX, INDEX, two)
        self.emit("flow", "select", FLAG, FLAG, two, one)
        self.emit("alu", "+", INDEX, INDEX, FLAG)

    def wrap(self, n_nodes: int) -> None:
        self.emit("alu", "<", FLAG, INDEX, self.constant(n_nodes))
        self.emit("flow", "select", INDEX, FLAG, INDEX, self.constant(0))
