"""Writes the task folder: expat's tests as one hidden program, and its headers for the agents."""

import pyexpat
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sla_ray.evaluators.expat_port.source import find_source
from sla_ray.evaluators.ports.binaries import save_fingerprints
from sla_ray.evaluators.ports.preparing import C_TOOLS, copy_task, gcc, installed, require
from sla_ray.validation import validate

HARNESS = Path(__file__).with_name("harness")
HEADERS = ("expat.h", "expat_external.h")
LIBRARY_SOURCES = ("xmlparse.c", "xmlrole.c", "xmltok.c")
TEST_SOURCES = ("runtests.c", "chardata.c", "structdata.c", "memcheck.c")


@dataclass(frozen=True)
class Options:
    source: Path | None = None
    oracle: bool = False


def write_task(folder: Path, **given: Any) -> None:
    options = validate(Options, given, "task")
    require({"nasm": "nasm", **C_TOOLS})
    source = find_source(options.source)
    copy_task("expat_port", folder, options.oracle)
    (folder / "tools/include").mkdir()
    for header in HEADERS:
        shutil.copyfile(source / "lib" / header, folder / "tools/include" / header)
    _build_suite(source, folder)
    python_s_copy = Path(getattr(pyexpat, "__file__", ""))
    save_fingerprints(folder, {folder / "original.so", python_s_copy, *installed("libexpat*.so*")})


def _build_suite(source: Path, folder: Path) -> None:
    """The suite binds its calls lazily, so that a missing function fails only the tests that use it."""
    include, original = (f"-I{HARNESS}", f"-I{source / 'lib'}"), folder / "original.so"
    library = (source / "lib" / name for name in LIBRARY_SOURCES)
    gcc(*include, "-shared", "-fPIC", "-Wl,-soname,libexpat.so", "-o", original, *library)
    with tempfile.TemporaryDirectory() as work:
        # A copy without upstream's framework, whose header would be found before ours.
        tests = shutil.copytree(source / "tests", Path(work, "tests"), ignore=shutil.ignore_patterns("minicheck.*"))
        sources = (HARNESS / "runner.c", *(tests / name for name in TEST_SOURCES))
        gcc(*include, f"-fmacro-prefix-map={tests}/=", "-s", "-Wl,-z,lazy", "-o", folder / "suite", *sources, original)
