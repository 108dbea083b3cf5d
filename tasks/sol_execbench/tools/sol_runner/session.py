"""Load one solution and call it when the evaluator says so. Requests and replies are lines of JSON."""

import importlib
import json
import os
import select
import socket
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from .arena import Arena, Slot, bits, synchronize
from .outputs import Refusal, as_tensors
from .solution import LIBRARY, Solution
from .timers import TIMERS, cache_flusher

HIDDEN_FRAMES = (str(Path(__file__).parent), "<frozen")


class Session:
    """Its checks give an honest mistake or a casual cheat a clear answer. A determined one can remove them."""

    def __init__(self, arena_fd: int) -> None:
        self.arena_fd = arena_fd
        self.stays_awake = False

    def load(self, solution: dict[str, Any], arena_size: int, device: str, timer: str) -> None:
        self.arena = Arena(self.arena_fd, arena_size, device)
        self.stays_awake = device == "cuda"  # A core that has slept launches kernels more slowly.
        self.flush_cache = cache_flusher(device)
        self.timer = TIMERS[timer]()
        self.clocks = self._clock_functions()
        parsed = Solution.model_validate(solution)
        self.passes_destinations = parsed.spec.destination_passing_style
        self.function = import_entry_point(parsed)

    def stage(self, inputs: list[Any], outputs: dict[str, list[Any]], shift: int, core: int | None) -> None:
        """Prepare the next call. The input values are not in the arena yet."""
        if core is not None:
            os.sched_setaffinity(0, {core})
        self.arguments = [self.arena.view(Slot(*item), shift) if isinstance(item, list) else item for item in inputs]
        self.targets = {name: self.arena.view(Slot(*slot), shift) for name, slot in outputs.items()}
        self.dtypes = {name: target.dtype for name, target in self.targets.items()}
        self.destinations = [_zeros_like(target) for target in self.targets.values() if self.passes_destinations]
        synchronize(self.arena.device)

    def call(self) -> None:
        """Outputs are copied in stream order, so work left on another stream or thread is missing from them."""
        self.flush_cache()
        self.timer.mark()
        returned = self.function(*self.arguments, *self.destinations)
        outputs = as_tensors(self.destinations or returned, self.dtypes, self.arena.device)  # A container can be lazy.
        self.timer.mark()
        for output, (name, target) in zip(outputs, self.targets.items(), strict=True):
            if (output.dtype, output.shape) != (target.dtype, target.shape):
                raise Refusal("invalid", f"{name} is {_signature(output)}, and must be {_signature(target)}.")
            bits(target).copy_(bits(output))
        synchronize(self.arena.device)

    def end_warm_up(self) -> None:
        self._check_clocks()
        self.timer.begin()
        self.threads = threading.active_count()  # Compilers start theirs during the first call.

    def times(self) -> list[float]:
        self._check_clocks()
        if threading.active_count() > self.threads:
            raise Refusal("rejected", "run() leaves threads running after it returns.")
        torch.cuda.empty_cache()  # Leaves the evaluator room for the next workload.
        return self.timer.collect()

    def _check_clocks(self) -> None:
        if self._clock_functions() != self.clocks:
            raise Refusal("rejected", "The candidate replaced a timing function.")

    def _clock_functions(self) -> list[object]:
        event, own = torch.cuda.Event, [self.timer.mark, self.timer.collect, self.flush_cache]
        return [time.perf_counter, event, event.record, event.elapsed_time, torch.cuda.synchronize, *own]


def import_entry_point(solution: Solution) -> Callable[..., Any]:
    """Python sources run from a copy of the solution, so what is scored is exactly what is exported."""
    if solution.is_compiled:
        folder, module = LIBRARY.parent.absolute(), LIBRARY.stem
    else:
        folder, module = Path(tempfile.mkdtemp()), solution.entry_file.removesuffix(".py").replace("/", ".")
        solution.unpack(folder)
    sys.path.insert(0, str(folder))
    return getattr(importlib.import_module(module), solution.spec.entry_point.split("::")[1])


def serve(channel: socket.socket, arena_fd: int) -> None:
    session = Session(arena_fd)
    for line in channel.makefile("rb"):
        number, operation, arguments = json.loads(line)
        try:
            status, value = "ok", getattr(session, operation)(**arguments)
        except Refusal as refusal:
            status, value = refusal.status, str(refusal)
        except Exception as error:  # noqa: BLE001 - whatever candidate code raises is its verdict
            status = "out_of_memory" if isinstance(error, MemoryError | torch.OutOfMemoryError) else "crashed"
            value = _explain(error)
        channel.sendall(json.dumps([number, status, value]).encode() + b"\n")
        while session.stays_awake and not select.select([channel], [], [], 0)[0]:
            os.sched_yield()


def _explain(error: Exception) -> str:
    """A traceback without the runner's own frames."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(HIDDEN_FRAMES)]
    return "".join(report.format())[-2000:]


def _zeros_like(tensor: torch.Tensor) -> torch.Tensor:
    return torch.zeros_like(bits(tensor)).view(tensor.dtype)


def _signature(tensor: torch.Tensor) -> str:
    return f"{tensor.dtype} {list(tensor.shape)}"
