"""The least time a workload could take on this device, from its measured bandwidth and arithmetic rate."""

import functools
import time
from collections.abc import Callable

import torch

from sla_ray.tasks.sol_execbench.tools.sol_runner.arena import synchronize

from .cases import Case

COPY_BYTES = {"cuda": 1 << 30, "cpu": 1 << 20}  # Beyond the caches on a GPU; within them on a CPU, as calls are.
MATRIX_SIDE = {"cuda": 8192, "cpu": 256}
MATRIX_DTYPE = {"cuda": torch.float16, "cpu": torch.float32}
SHORTEST_CALL = 1e-7
CACHE_ADVANTAGE = 8  # No cache takes writes this many times faster than the measured bandwidth.


def memory_bound(case: Case) -> float:
    """Read every input once and write every output once."""
    return case.size / _bandwidth(case.device)


def arithmetic_bound(case: Case) -> float:
    """The reference's matrix products, convolutions and attention at the rate of a large matrix product."""
    from torch.utils.flop_counter import FlopCounterMode  # Takes seconds to import.

    inputs = case.draw()
    with FlopCounterMode(display=False) as counter:
        case.expect(inputs)
    return counter.get_total_flops() / _arithmetic_rate(case.device)


def physical_floor(case: Case, reference_seconds: float) -> float:
    """A time that no honest call beats. Inputs are left out, since a problem may need only a part of them."""
    writing = sum(slot.size for slot in case.output_slots.values()) / (CACHE_ADVANTAGE * _bandwidth(case.device))
    return max(SHORTEST_CALL, min(writing, reference_seconds / CACHE_ADVANTAGE))


@functools.cache
def _bandwidth(device: str) -> float:
    source, target = torch.ones(2, COPY_BYTES[device], dtype=torch.uint8, device=device)
    return 2 * COPY_BYTES[device] / _least_time(lambda: target.copy_(source), device)


@functools.cache
def _arithmetic_rate(device: str) -> float:
    side = MATRIX_SIDE[device]
    matrix = torch.randn(side, side, dtype=MATRIX_DTYPE[device], device=device)
    return 2 * side**3 / _least_time(lambda: matrix @ matrix, device)


def _least_time(work: Callable[[], object], device: str) -> float:
    def once() -> float:
        synchronize(device)
        started = time.perf_counter()
        work()
        synchronize(device)
        return time.perf_counter() - started

    return min(once() for _ in range(20))
