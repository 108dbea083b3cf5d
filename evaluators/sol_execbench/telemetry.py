"""What NVML says about the GPU. A reading that the device or the driver does not offer is None."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pynvml

OWN_PROCESSES = 2  # The evaluator and the runner. They are counted, since NVML's process ids belong to the host.
CLOCK_TOLERANCE = 0.05
THROTTLE_REASONS = {
    "power cap": pynvml.nvmlClocksThrottleReasonSwPowerCap,
    "hardware slowdown": pynvml.nvmlClocksThrottleReasonHwSlowdown,
    "thermal": pynvml.nvmlClocksThrottleReasonSwThermalSlowdown | pynvml.nvmlClocksThrottleReasonHwThermalSlowdown,
    "power brake": pynvml.nvmlClocksThrottleReasonHwPowerBrakeSlowdown,
}
SELF_INFLICTED = {"power cap"}  # Heavy kernels reach it on their own, so measuring again would not help.


class Reading(NamedTuple):
    sm_mhz: int | None = None
    memory_mhz: int | None = None
    throttling: Sequence[str] = ()
    foreign_processes: int | None = None


class Monitor:
    """Watches the GPU with this UUID, or nothing."""

    def __init__(self, uuid: str | None) -> None:
        self._handle = None
        if uuid:
            _optional(pynvml.nvmlInit)
            self._handle = _optional(pynvml.nvmlDeviceGetHandleByUUID, uuid)

    def read(self) -> Reading:
        if self._handle is None:
            return Reading()
        reasons = _optional(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons, self._handle) or 0
        processes = _optional(pynvml.nvmlDeviceGetComputeRunningProcesses, self._handle) or []
        foreign = len(processes) - OWN_PROCESSES  # Negative where the driver hides other PID namespaces.
        return Reading(
            sm_mhz=_optional(pynvml.nvmlDeviceGetClockInfo, self._handle, pynvml.NVML_CLOCK_SM),
            memory_mhz=_optional(pynvml.nvmlDeviceGetClockInfo, self._handle, pynvml.NVML_CLOCK_MEM),
            throttling=[name for name, mask in THROTTLE_REASONS.items() if reasons & mask],
            foreign_processes=foreign if foreign >= 0 else None,
        )


def disturbances(before: Reading, after: Reading) -> list[str]:
    """Why a timing between these readings should be taken again."""
    throttling = {*before.throttling, *after.throttling}
    found = sorted(throttling - SELF_INFLICTED)
    if before.foreign_processes or after.foreign_processes:
        found.append("another process on the GPU")
    if before.sm_mhz and after.sm_mhz and not throttling and abs(after.sm_mhz / before.sm_mhz - 1) > CLOCK_TOLERANCE:
        found.append("a change of clock")
    return found


def summarize(readings: Sequence[Reading]) -> dict[str, Any]:
    """The lowest and highest of each reading, and every reason for throttling."""

    def extremes(field: str) -> list[int] | None:
        values = [value for reading in readings if (value := getattr(reading, field)) is not None]
        return [min(values), max(values)] if values else None

    ranges = {field: extremes(field) for field in ("sm_mhz", "memory_mhz", "foreign_processes")}
    return ranges | {"throttling": sorted({reason for reading in readings for reason in reading.throttling})}


def gpu_architecture() -> str | None:
    """nvcc's name for this host's first GPU, with the instructions of that very chip from Hopper on."""
    try:
        pynvml.nvmlInit()
        major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(pynvml.nvmlDeviceGetHandleByIndex(0))
    except pynvml.NVMLError:
        return None
    return f"sm_{major}{minor}{'a' if major >= 9 else ''}"


def _optional(query: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None
