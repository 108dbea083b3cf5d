"""What a sandboxed process may see, and how that becomes mounts and Landlock rules."""

import functools
import os
import re
import site
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Self

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys/devices/system/cpu")
DEVICES = ("/dev/null", "/dev/zero", "/dev/urandom", "/dev/random")
# /etc also holds keys (environment, pip.conf, ...), so only what toolchains need of it is open.
ETC = (
    *("ld.so.*", "passwd", "group", "nsswitch.conf", "hosts", "localtime", "*-release", "locale.alias", "mime.types"),
    *(
        "bash.bashrc",
        "gitconfig",
        "gitattributes",
        "terminfo",
        "ssl/certs",
        "ssl/openssl.cnf",
        "python3*",
        "java*",
        "perl",
        "R",
    ),
)
KEY = re.compile(r"^(ANTHROPIC|OPENAI|CLAUDE|CODEX)_|_API_KEY$")
PRIVATE_IN_NAMESPACES = ("/tmp", "/dev/shm", "/dev/pts")

Grants = list[tuple[str, str]]


@dataclass(frozen=True)
class Policy:
    """Beyond these paths a process sees the system's programs, this Python, and a home and temp folder of its own."""

    cwd: Path
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    hide: tuple[Path, ...] = ()  # Folders that stay closed even inside a readable one.
    env: Mapping[str, str] = field(default_factory=dict)
    path: tuple[Path, ...] = ()  # Put first on PATH.
    memory_gb: float = 8
    port: int = 0
    gpu: bool = False
    image: str | None = None  # Then a container of it takes the place of the system's programs and this Python.
    aliases: Mapping[Path, str] = field(default_factory=dict)  # Where else in a container a granted folder appears.
    administrator: bool = False  # Of its container: it may own any file there, and become any user.

    def plus(
        self,
        read: Iterable[Path] = (),
        write: Iterable[Path] = (),
        path: Iterable[Path] = (),
        env: Mapping[str, str] = {},
    ) -> Self:
        read, write, path = (*self.read, *read), (*self.write, *write), (*self.path, *path)
        return replace(self, read=read, write=write, path=path, env={**self.env, **env})


@functools.cache
def own_code() -> tuple[Path, ...]:
    """Where sla_ray and its built-in tasks and evaluators are installed."""
    specs = [find_spec(package) for package in ("sla_ray", "sla_ray.tasks", "sla_ray.evaluators")]
    return tuple(Path(spec.origin).parent for spec in specs if spec and spec.origin)


@functools.cache
def python_paths() -> tuple[Path, ...]:
    paths = {Path(sys.prefix), Path(sys.base_prefix), Path(sys.executable).resolve().parents[1]}
    if Path(sys.executable).is_symlink():  # A virtual environment may reach its Python through a linked folder.
        paths.add((Path(sys.executable).parent / Path(sys.executable).readlink()).parent)
    if site.getusersitepackages() in sys.path:
        paths.add(Path(site.getusersitepackages()))
    # A Python that was installed straight into the home folder must not open all of it.
    homes = {Path(site.getuserbase()), Path(site.getuserbase()).parent}
    return (*(paths - homes - {Path("/")}), *(home / part for home in paths & homes for part in ("bin", "lib")))


def without_keys() -> dict[str, str]:
    """Our environment, for trusted processes that have no business with a model."""
    return {name: value for name, value in os.environ.items() if not KEY.search(name)}


def environment(policy: Policy, scratch: Path) -> dict[str, str]:
    folders = [*policy.path, Path(sys.executable).parent, "/usr/local/bin", "/usr/bin", "/bin", "/usr/local/cuda/bin"]
    env = {
        "PATH": os.pathsep.join(map(str, folders)),
        "HOME": str(scratch / "home"),
        "TMPDIR": str(scratch / "tmp"),
        "USER": "nobody",
        "SHELL": "/bin/bash",
        "LANG": "C.UTF-8",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    if site.getusersitepackages() in sys.path:
        env["PYTHONUSERBASE"] = site.getuserbase()
    if policy.gpu:
        env |= {name: os.environ[name] for name in ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH") if name in os.environ}
    return env | dict(policy.env)


def mounts_and_rules(policy: Policy, scratch: Path, namespaces: bool) -> tuple[Grants, Grants]:
    mounts, rules = _plan(policy.read, policy.write, policy.hide, policy.gpu, namespaces)
    own = [(str(scratch / "home"), "write"), (str(scratch / "tmp"), "write")]
    return mounts + own, rules + own


@functools.lru_cache(maxsize=64)
def _plan(
    read: tuple[Path, ...], write: tuple[Path, ...], hide: tuple[Path, ...], gpu: bool, namespaces: bool
) -> tuple[Grants, Grants]:
    read = (*map(Path, SYSTEM), *python_paths(), *read, *([Path("/sys")] if gpu else []))
    write = (*map(Path, DEVICES), *write, *(Path("/dev").glob("nvidia*") if gpu else []))
    changes = access_changes(read, write, hide)

    rules = [("/proc", "write" if gpu else "read"), ("/etc", "list")]  # CUDA names its threads through /proc.
    rules += [(str(path), "read") for pattern in ETC for path in Path("/etc").glob(pattern)]
    rules += [(path, "write") for path in PRIVATE_IN_NAMESPACES if namespaces]
    hidden = [path for path, kind in changes.items() if kind == "hide" and not namespaces]
    for path, kind in changes.items():
        if kind != "hide":
            rules += _rules_around(path, kind, hidden)
    return [("/etc", "read"), *((str(path), kind) for path, kind in changes.items())], rules


def access_changes(read: tuple[Path, ...], write: tuple[Path, ...], hide: tuple[Path, ...]) -> dict[Path, str]:
    """The paths whose access differs from their parent's, parents first."""
    access: dict[Path, str] = {}
    for kind, paths in (("read", read), ("write", write), ("hide", hide)):
        access |= {alias: kind for path in paths if path.exists() for alias in (path, path.resolve())}
    for path in [path for path, kind in access.items() if kind != "hide" and path.resolve() != path]:
        hidden = [folder for folder in hide if folder.resolve().is_relative_to(path.resolve())]
        access |= {path / folder.resolve().relative_to(path.resolve()): "hide" for folder in hidden if folder.exists()}
    return {path: kind for path, kind in sorted(access.items()) if kind != _inherited(path, access)}


def _inherited(path: Path, access: dict[Path, str]) -> str:
    return next((access[parent] for parent in path.parents if parent in access), "hide")


def _rules_around(path: Path, kind: str, hidden: list[Path]) -> Iterator[tuple[str, str]]:
    """Landlock cannot take a right back further down, so grant everything beside the way to each hidden folder."""
    if not any(folder.is_relative_to(path) for folder in hidden):
        yield str(path), kind
    elif path not in hidden:
        yield str(path), "list"
        for child in path.iterdir():
            if not child.is_symlink():
                yield from _rules_around(child, kind, hidden)
