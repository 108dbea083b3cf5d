"""Compile the C++ candidate in the working folder, with no GPU: `python -m sol_runner.build sm_90a`."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .solution import COMPILED_SUFFIXES, LIBRARY, CompileOptions, Solution, SolutionError, read_solution

PARALLEL_COMPILERS = 2  # Each takes about 3 GB for torch's headers.
TORCH_LIBRARIES = ("c10", "c10_cuda", "torch", "torch_cpu", "torch_cuda", "torch_python")


def build(solution: Solution, architecture: str, library: Path) -> None:
    """Calls nvcc directly, because torch's own builder needs a CUDA build of torch and loads what it builds."""
    if shutil.which("nvcc") is None:
        raise SolutionError("C++ candidates need nvcc: install the CUDA toolkit and set CUDA_HOME.")
    options = solution.spec.compile_options or CompileOptions(cuda_cflags=[])
    units = [source.path for source in solution.sources if source.path.endswith(COMPILED_SUFFIXES)]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(PARALLEL_COMPILERS) as pool:
        solution.unpack(Path(scratch))
        shared = _header_flags()

        def compile_unit(unit: str) -> str:
            own = _device_flags(options, architecture) if unit.endswith(".cu") else ["-O3", *options.cflags]
            _nvcc(["-c", unit, "-o", f"{unit}.o", *own, *shared], scratch)
            return f"{unit}.o"

        objects = list(pool.map(compile_unit, units))
        library.parent.mkdir(exist_ok=True)
        _nvcc(["-shared", *objects, "-o", str(library), *_link_flags(options)], scratch)


def _nvcc(arguments: list[str], folder: str) -> None:
    command = ["nvcc", "--forward-unknown-to-host-compiler", "-w", *arguments]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if finished.returncode:
        raise SolutionError((finished.stderr or finished.stdout)[:1800])  # The first errors are the useful ones.


def _device_flags(options: CompileOptions, architecture: str) -> list[str]:
    from torch.utils.cpp_extension import COMMON_NVCC_FLAGS

    names_architecture = any("-gencode" in flag or "-arch" in flag for flag in options.cuda_cflags)
    target = f"-gencode=arch={architecture.replace('sm_', 'compute_')},code={architecture}"
    return [*COMMON_NVCC_FLAGS, *options.cuda_cflags, *([] if names_architecture else [target])]


def _header_flags() -> list[str]:
    import torch
    from torch.utils.cpp_extension import include_paths

    folders = [".", *include_paths(), sysconfig.get_path("include")]
    if cutlass := os.environ.get("CUTLASS_DIR"):
        folders += [f"{cutlass}/include", f"{cutlass}/tools/util/include"]
    wheel_headers = sorted(Path(torch.__file__).parents[1].glob("nvidia/*/include"))
    return [
        *(f"-I{folder}" for folder in folders),
        *(f"-Xcompiler=-idirafter,{folder}" for folder in wheel_headers),  # For what the toolkit lacks.
        f"-DTORCH_EXTENSION_NAME={LIBRARY.stem}",
        "-DTORCH_API_INCLUDE_EXTENSION_H",
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        "-Xcompiler=-fPIC",
        "-std=c++20",
    ]


def _link_flags(options: CompileOptions) -> list[str]:
    """`-lcuda` is left out: a build host may have no driver, and the runner has loaded it by import time."""
    from torch.utils.cpp_extension import TORCH_LIB_PATH

    present = [name for name in TORCH_LIBRARIES if Path(TORCH_LIB_PATH, f"lib{name}.so").exists()]
    asked = [flag for flag in options.ld_flags if flag != "-lcuda"]
    return [f"-L{TORCH_LIB_PATH}", *(f"-l{name}" for name in present), *asked]


def main(architecture: str) -> None:
    try:
        solution = read_solution(Path.cwd())
        if solution.is_compiled:
            build(solution, architecture, LIBRARY.absolute())
    except SolutionError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
