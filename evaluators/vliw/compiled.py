"""The public simulator, compiled."""

import inspect
from array import array
from functools import cache
from typing import Any

from numba import njit
from numba.extending import register_jitable

from sla_ray.tasks.vliw.tools.vliw_machine import simulator
from sla_ray.tasks.vliw.tools.vliw_machine.core import Core, Runner
from sla_ray.tasks.vliw.tools.vliw_machine.encoding import encode, load

# Bounds checks are what makes hostile machine code safe. The simulator allocates nothing, so it can do without
# reference counts (_nrt), which cost time and would leak the arrays at each fault.
OPTIONS: dict[str, Any] = {"boundscheck": True, "_nrt": False}


@cache
def compiled_runner() -> Runner:
    for _, function in inspect.getmembers(simulator, inspect.isfunction):
        register_jitable(forceinline=True, **OPTIONS)(function)
    runner = njit(cache=True, **OPTIONS)(simulator.run)
    Core(load(encode([])), array("q"), runner=runner).run()  # Compiles now, rather than in a candidate's time.
    return runner
