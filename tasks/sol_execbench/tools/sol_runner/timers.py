"""Timers for single calls, and the cache flush that precedes each."""

import abc
import bisect
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

CUPTI_BUFFER_BYTES = 8 << 20
CUPTI_FORCED_FLUSH = 1


class Timer(abc.ABC):
    def __init__(self) -> None:
        self._marks: list[Any] = []

    def begin(self) -> None:
        self._marks = []

    def mark(self) -> None:
        """Called just before and just after each call."""
        self._marks.append(self._now())

    @abc.abstractmethod
    def collect(self) -> list[float]:
        """The seconds of each call since `begin`."""

    @abc.abstractmethod
    def _now(self) -> Any: ...


class WallTimer(Timer):
    def collect(self) -> list[float]:
        return [end - start for start, end in _pairs(self._marks)]

    def _now(self) -> float:
        return time.perf_counter()


class EventTimer(Timer):
    """Sees only the current stream."""

    def collect(self) -> list[float]:
        torch.cuda.synchronize()
        return [start.elapsed_time(end) / 1e3 for start, end in _pairs(self._marks)]

    def _now(self) -> torch.cuda.Event:
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event


class CuptiTimer(Timer):
    """From the first start to the last end of the kernels, copies and memsets that a call launches, on any stream."""

    def __init__(self) -> None:
        from cupti import cupti

        super().__init__()
        kind = cupti.ActivityKind
        self._cupti = cupti
        self._launch_kinds = (kind.RUNTIME, kind.DRIVER)
        self._traced_kinds = (*self._launch_kinds, kind.CONCURRENT_KERNEL, kind.MEMCPY, kind.MEMSET)

    def begin(self) -> None:
        """Tracing is off until now, so that autotuning does not flood it."""
        super().begin()
        self._launches: list[tuple[int, int]] = []
        self._activities: list[tuple[int, int, int]] = []
        self._cupti.activity_register_callbacks(lambda: (CUPTI_BUFFER_BYTES, 0), self._receive)
        for kind in self._traced_kinds:
            self._cupti.activity_enable(kind)

    def collect(self) -> list[float]:
        torch.cuda.synchronize()
        self._cupti.activity_flush_all(CUPTI_FORCED_FLUSH)
        for kind in self._traced_kinds:
            self._cupti.activity_disable(kind)
        return [nanoseconds / 1e9 for nanoseconds in device_spans(self._marks, self._launches, self._activities)]

    def _now(self) -> int:
        return self._cupti.get_timestamp()

    def _receive(self, records: Iterable[Any]) -> None:
        for record in records:
            if record.kind in self._launch_kinds:
                self._launches.append((record.correlation_id, record.start))
            else:
                self._activities.append((record.correlation_id, record.start, record.end))


def device_spans(
    marks: Sequence[int], launches: Iterable[tuple[int, int]], activities: Iterable[tuple[int, int, int]]
) -> list[int]:
    """The span of device work for each pair of host marks, or 0 for a call that launched nothing.

    A launch is (correlation id, host time), and an activity is (correlation id, device start, device end).
    """
    launched_at = dict(launches)
    edges: list[list[int]] = [[] for _ in _pairs(marks)]
    for correlation, start, end in activities:
        call, is_inside = divmod(bisect.bisect_right(marks, launched_at.get(correlation, -1)), 2)
        if is_inside:
            edges[call] += (start, end)
    return [max(times, default=0) - min(times, default=0) for times in edges]


def cache_flusher(device: str) -> Callable[[], object]:
    """Returns a function that queues an overwrite of the GPU's L2 cache. CPU calls are timed with warm caches."""
    size = 2 * torch.cuda.get_device_properties(0).L2_cache_size if device == "cuda" else 0
    return torch.empty(size, dtype=torch.int8, device=device).zero_


def _pairs(marks: Sequence[Any]) -> Iterable[tuple[Any, Any]]:
    return zip(marks[::2], marks[1::2], strict=True)


TIMERS: dict[str, Callable[[], Timer]] = {"wall": WallTimer, "events": EventTimer, "cupti": CuptiTimer}
