"""One run of a program."""

from array import array
from collections.abc import Callable, MutableSequence

from . import simulator
from .encoding import Program
from .isa import ENGINES, MAX_STEPS, SCRATCH_SIZE, VLEN, decoder
from .simulator import CYCLES, PC, STEPS, Fault, State

Runner = Callable[[State, int], None]

DECODER = array("q", decoder())


class BundleFault(Fault):
    def __init__(self, pc: int, cycle: int, reason: str) -> None:
        super().__init__(f"Fault in bundle {pc}, at cycle {cycle}: {reason}.")
        self.pc = pc


def _zeros(count: int) -> "array[int]":
    return array("q", [0]) * count


class Core:
    """`memory` and `scratch` change in place. A compiled `runner` needs them to be arrays of type "q"."""

    def __init__(
        self,
        program: Program,
        memory: MutableSequence[int],
        scratch: MutableSequence[int] | None = None,
        runner: Runner = simulator.run,
    ) -> None:
        self.memory = memory
        self.scratch = _zeros(SCRATCH_SIZE) if scratch is None else scratch
        self.executed = _zeros(256)
        self._runner = runner
        self._state = State(
            decoder=DECODER,
            slots=program.slots,
            starts=program.bounds[:-1],
            ends=program.bounds[1:],
            scratch=self.scratch,
            memory=memory,
            registers=_zeros(3),
            executed=self.executed,
            writes=_zeros(2 * VLEN * sum(ENGINES.values())),
        )

    @property
    def pc(self) -> int:
        return self._state.registers[PC]

    @property
    def cycles(self) -> int:
        return self._state.registers[CYCLES]

    @property
    def steps(self) -> int:
        return self._state.registers[STEPS]

    @property
    def ended(self) -> bool:
        return self.pc >= len(self._state.starts)

    def run(self, steps: int = MAX_STEPS) -> None:
        """Run to the end, or for `steps` more bundles."""
        try:
            self._runner(self._state, min(steps, MAX_STEPS - self.steps))
        except IndexError:
            raise BundleFault(self.pc, self.cycles, "an address is out of range") from None
        except Fault as fault:
            raise BundleFault(self.pc, self.cycles, str(fault)) from None
        if self.steps == MAX_STEPS and not self.ended:
            raise BundleFault(self.pc, self.cycles, f"still running after {MAX_STEPS:,} bundles")
