"""How a run used the engines, and how few cycles the same slots could take."""

from collections import Counter
from collections.abc import Sequence

from .checking import Cycles
from .isa import ENGINES, OPERATIONS, VLEN


def slots_by_engine(executed: Sequence[int]) -> dict[str, int]:
    return {engine: _by_operation(executed, engine).total() for engine in ENGINES}


def lower_bounds(slots: dict[str, int]) -> dict[str, int]:
    """Cycles that each engine needs. "alu+valu" is for arithmetic shared out perfectly between those two."""
    bounds = {engine: -(-slots[engine] // limit) for engine, limit in ENGINES.items()}
    lanes, lanes_a_cycle = slots["alu"] + VLEN * slots["valu"], ENGINES["alu"] + VLEN * ENGINES["valu"]
    return {**bounds, "alu+valu": -(-lanes // lanes_a_cycle)}


def describe(cycles: Cycles) -> str:
    core = cycles.slowest
    slots = slots_by_engine(core.executed)
    bounds = lower_bounds(slots)
    varies = f" on the slowest input, {cycles.fewest} on the fastest" if cycles.fewest != core.cycles else ""
    lines = [f"Correct: {core.cycles} cycles{varies}."]
    for engine, limit in ENGINES.items():
        common = ", ".join(f"{name} {n}" for name, n in _by_operation(core.executed, engine).most_common(5))
        use = f"{slots[engine]} slots, {slots[engine] / (limit * core.cycles):.0%} full"
        lines.append(f"{engine}: {use}, at least {bounds[engine]} cycles ({common})" if common else f"{engine}: unused")
    busiest = max(ENGINES, key=bounds.__getitem__)
    lines.append(
        f"Rescheduling these slots cannot beat {bounds[busiest]} cycles ({busiest}). "
        f"Their arithmetic, balanced over alu and valu, needs {bounds['alu+valu']}."
    )
    return "\n".join(lines)


def _by_operation(executed: Sequence[int], engine: str) -> Counter[str]:
    return +Counter({op.name: executed[opcode] for opcode, op in enumerate(OPERATIONS) if op.engine == engine})
