"""Runs the kernel builder of the current folder. As a program, writes its machine code to standard output."""

import gc
import importlib
import os
import sys
from typing import Any

from .encoding import encode
from .simulator import Fault
from .workload import HEIGHT, NODES, ROUNDS, WALKERS

REPEATABLE = {"PYTHONHASHSEED": "0"}  # A scheduler that iterates over sets then builds the same program every time.


def build() -> list[Any]:
    gc.set_threshold(1_000_000)  # Builders keep most of what they allocate, so frequent collections only cost time.
    builder = importlib.import_module("perf_takehome").KernelBuilder()
    builder.build_kernel(HEIGHT, NODES, WALKERS, ROUNDS)
    return builder.instrs


def main() -> None:
    with os.fdopen(os.dup(1), "wb") as output:
        os.dup2(2, 1)  # The builder's own prints must not mix with the machine code.
        bundles = build()
        try:
            output.write(encode(bundles))
        except Fault as fault:
            sys.exit(str(fault))
    os._exit(0)  # Skips freeing the bundles one by one.


if __name__ == "__main__":
    main()
