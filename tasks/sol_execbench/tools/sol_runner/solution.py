"""SOL-ExecBench's solution format, and the solution that a candidate folder stands for."""

import json
import re
from pathlib import Path, PurePosixPath
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

COMPILED_SUFFIXES = (".cu", ".cpp", ".cc", ".cxx", ".c")
HEADER_SUFFIXES = (".cuh", ".h", ".hpp")
MANIFEST_PATTERN = "solution*.json"
LIBRARY = Path("build/benchmark_kernel.so")

Language = Literal[
    "pytorch", "triton", "cute_dsl", "cutile", "cudnn_frontend", "cuda_cpp", "cutlass", "cudnn", "cublas"
]


class SolutionError(Exception):
    """The folder holds no usable solution."""


class Source(BaseModel):
    path: str
    content: str

    @field_validator("path")
    @classmethod
    def stays_inside(cls, path: str) -> str:
        parsed = PurePosixPath(path)
        if parsed.is_absolute() or ".." in parsed.parts or not parsed.parts or "\0" in path:
            raise ValueError(f"{path!r} must be a relative path without '..'")
        return path


class CompileOptions(BaseModel):
    cflags: list[str] = []
    cuda_cflags: list[str] = ["-O3", "--use_fast_math"]
    ld_flags: list[str] = ["-lcuda"]


class Spec(BaseModel):
    languages: list[Language] = Field(min_length=1)
    target_hardware: list[str] = ["B200", "LOCAL"]
    entry_point: str = Field(pattern=r"^[^:]+::\w+$")
    dependencies: list[str] = []
    destination_passing_style: bool = True
    binding: Literal["torch"] | None = None
    compile_options: CompileOptions | None = None


class Solution(BaseModel):
    name: str = "candidate"
    definition: str = ""
    author: str = "sla_ray"
    description: str | None = None
    spec: Spec
    sources: list[Source]

    @model_validator(mode="after")
    def holds_entry_file(self) -> Self:
        if self.entry_file not in {source.path for source in self.sources}:
            raise ValueError(f"the entry point's file {self.entry_file} is not among the sources")
        return self

    @property
    def entry_file(self) -> str:
        return self.spec.entry_point.split("::")[0]

    @property
    def is_compiled(self) -> bool:
        return not self.entry_file.endswith(".py")

    def mentions(self, pattern: str) -> bool:
        return any(re.search(pattern, source.content) for source in self.sources)

    def unpack(self, folder: Path) -> None:
        for source in self.sources:
            (folder / source.path).parent.mkdir(parents=True, exist_ok=True)
            (folder / source.path).write_text(source.content, encoding="utf-8")


def read_solution(folder: Path) -> Solution:
    """A `solution*.json` comes first, then C++ sources, then `solution.py`."""
    manifests = sorted(folder.glob(MANIFEST_PATTERN))
    if len(manifests) > 1:
        raise SolutionError(f"Keep only one of {', '.join(path.name for path in manifests)}.")
    try:
        if manifests:
            return _from_manifest(manifests[0])
        native = _sources(folder, COMPILED_SUFFIXES + HEADER_SUFFIXES)
        if any(source.path.endswith(COMPILED_SUFFIXES) for source in native):
            return _compiled_solution(native)
        return python_solution(_sources(folder, (".py",)))
    except ValidationError as error:
        faults = "; ".join(" ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors()[:3])
        raise SolutionError(f"The solution is malformed: {faults}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise SolutionError(f"The solution cannot be read: {error}") from None


def python_solution(sources: list[Source]) -> Solution:
    uses_triton = any(re.search(r"^[ \t]*(import|from) triton\b", source.content, re.MULTILINE) for source in sources)
    spec = Spec(
        languages=["triton" if uses_triton else "pytorch"],
        entry_point="solution.py::run",
        dependencies=["torch", "triton"] if uses_triton else ["torch"],
        destination_passing_style=False,
    )
    return Solution(spec=spec, sources=sources)


def _compiled_solution(sources: list[Source]) -> Solution:
    bindings = [source.path for source in sources if "PYBIND11_MODULE" in source.content]
    if not bindings:
        raise SolutionError('C++ sources need PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", &run); }')
    spec = Spec(
        languages=["cuda_cpp"],
        entry_point=f"{bindings[0]}::run",
        destination_passing_style=False,
        binding="torch",
        compile_options=CompileOptions(),
    )
    return Solution(spec=spec, sources=sources)


def _from_manifest(path: Path) -> Solution:
    """A manifest without `sources` takes the source files that lie beside it."""
    manifest = json.loads(path.read_bytes())
    if isinstance(manifest, dict) and "sources" not in manifest:
        manifest["sources"] = _sources(path.parent, (".py", *COMPILED_SUFFIXES, *HEADER_SUFFIXES))
    return Solution.model_validate(manifest)


def _sources(folder: Path, suffixes: tuple[str, ...]) -> list[Source]:
    return [
        Source(path=path.relative_to(folder).as_posix(), content=path.read_text(encoding="utf-8"))
        for path in sorted(folder.rglob("*"))
        if path.suffix in suffixes and path.is_file() and not path.is_relative_to(folder / LIBRARY.parent)
    ]
