"""Writes the task folder: the hidden programs, the public examples, and what keeps the original out of reach."""

import json
import random
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sla_ray.evaluators.lua_port.reference import LUA, expected_output, make_input
from sla_ray.evaluators.ports.binaries import save_fingerprints
from sla_ray.evaluators.ports.preparing import C_TOOLS, copy_task, gcc, installed, require
from sla_ray.validation import validate

HERE = Path(__file__).parent
PROGRAM_FOLDERS = ("/usr/bin", "/usr/local/bin")


@dataclass(frozen=True)
class Options:
    oracle: bool = False


def write_task(folder: Path, **given: Any) -> None:
    options = validate(Options, given, "task")
    require({LUA: "lua5.4", "make": "make", **C_TOOLS})
    copy_task("lua_port", folder, options.oracle)
    shutil.copytree(HERE / "programs", folder / "programs")
    gcc("-static", "-s", "-o", folder / "tools/confined", HERE / "confined.c")
    for example in (folder / "tools/examples").glob("*.lua"):
        example.with_suffix(".in").write_bytes(given_input := make_input(example, random.Random(0)))
        example.with_suffix(".out").write_bytes(expected_output(example, given_input))
    save_fingerprints(folder, installed(LUA, PROGRAM_FOLDERS) | installed("liblua*.so*"))
    if options.oracle:
        shutil.copy(HERE / "oracle.py", folder / "seed/luanatc.py")
    else:
        _reserve_for_evaluator(folder, installed("lua*", PROGRAM_FOLDERS) | installed("liblua*"))


def _reserve_for_evaluator(folder: Path, paths: set[Path]) -> None:
    """What a task lists under `read` is hidden from agents, builds and candidates."""
    with (folder / "task.yaml").open("a") as spec:
        spec.write(f"read: {json.dumps(sorted(map(str, paths)))}\n")
