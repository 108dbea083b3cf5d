"""What a sandboxed process may see, and how that becomes mounts and Landlock rules."""

import errno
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
PROGRAMS = (Path(sys.executable).parent, "/usr/local/bin", "/usr/bin", "/bin", "/usr/local/cuda/bin")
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
Paths = tuple[Path | str, ...]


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
    env = {
        "PATH": os.pathsep.join(map(str, (*policy.path, *PROGRAMS))),
        "HOME": f"{scratch}/home",
        "TMPDIR": f"{scratch}/tmp",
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
    own = [(f"{scratch}/home", "write"), (f"{scratch}/tmp", "write")]
    return mounts + own, rules + [rule for rule in own if _needs_rule(rule[0], namespaces)]


@functools.lru_cache(maxsize=64)
def _plan(read: Paths, write: Paths, hide: Paths, gpu: bool, namespaces: bool) -> tuple[Grants, Grants]:
    """It runs for every Worker, so it works on strings: `pathlib` takes ten times as long."""
    changes = access_changes(
        (*SYSTEM, *python_paths(), *read, *["/sys"] * gpu),
        (*DEVICES, *write, *(Path("/dev").glob("nvidia*") if gpu else [])),
        hide,
    )
    rules = [("/proc", "write" if gpu else "read"), *_etc_rules()]  # CUDA names its threads through /proc.
    rules += [(path, "write") for path in PRIVATE_IN_NAMESPACES if namespaces]
    hidden = [path for path, kind in changes.items() if kind == "hide" and not namespaces]
    links = [link for link in _system_links() if changes.get(link) == changes.get("/usr") == "read"]
    behind_links = tuple(f"{link}/" for link in links)  # Each is also listed by its real path.
    changes = {path: kind for path, kind in changes.items() if not path.startswith(behind_links)}
    changes |= dict.fromkeys(links, "link")
    for path, kind in changes.items():
        if kind in ("read", "write") and _needs_rule(path, namespaces):
            rules += _rules_around(path, kind, hidden)
    return [("/etc", "read"), *changes.items()], rules


def _needs_rule(path: str, namespaces: bool) -> bool:
    """The rule for a private /tmp covers all below it. There, read-only mounts say what can be written."""
    return not (namespaces and path.startswith("/tmp/"))


@functools.cache
def _system_links() -> list[str]:
    """Such as /bin -> usr/bin. A copy of the link costs less than a mount."""
    links = [path for path in map(Path, SYSTEM) if path.is_symlink() and path.parent == path.parent.parent]
    return [
        str(link) for link in links if link.resolve() == "/" / link.readlink() and link.readlink().parts[0] == "usr"
    ]


@functools.cache
def _etc_rules() -> Grants:
    return [("/etc", "list"), *((str(path), "read") for pattern in ETC for path in Path("/etc").glob(pattern))]


def access_changes(read: Paths, write: Paths, hide: Paths) -> dict[str, str]:
    """The paths whose access differs from their parent's, parents first."""
    known = _real_system()
    real = {path: found for path in map(str, (*read, *write, *hide)) if (found := known.get(path) or _real(path))}
    access: dict[str, str] = {}
    for kind, paths in (("read", read), ("write", write), ("hide", hide)):
        access |= {alias: kind for path in map(str, paths) if path in real for alias in (path, real[path])}
    hidden = [real[path] for path in map(str, hide) if path in real]
    for link, target in [(path, target) for path, target in real.items() if target != path and access[path] != "hide"]:
        access |= {link + folder.removeprefix(target.rstrip("/")): "hide" for folder in _within(target, hidden)}
    ordered = sorted(access, key=lambda path: path.split("/"))
    return {path: access[path] for path in ordered if access[path] != _inherited(path, access)}


@functools.cache
def _real_system() -> dict[str, str | None]:
    return {path: _real(path) for path in map(str, (*SYSTEM, *DEVICES, *python_paths()))}


def _real(path: str) -> str | None:
    """With its links resolved, or None if it does not exist."""
    try:
        fd = os.open(path, os.O_PATH)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return None
        raise
    try:
        return os.readlink(f"/proc/self/fd/{fd}")  # noqa: PTH115 - for speed
    finally:
        os.close(fd)


def _within(folder: str, paths: list[str]) -> list[str]:
    prefix = f"{folder.rstrip('/')}/"
    return [path for path in paths if path == folder or path.startswith(prefix)]


def _inherited(path: str, access: dict[str, str]) -> str:
    while path not in ("", "/"):
        path = path.rpartition("/")[0] or "/"
        if path in access:
            return access[path]
    return "hide"


def _rules_around(path: str, kind: str, hidden: list[str]) -> Iterator[tuple[str, str]]:
    """Landlock cannot take a right back further down, so grant everything beside the way to each hidden folder."""
    if not (hidden := hidden and _within(path, hidden)):
        yield path, kind
    elif path not in hidden:
        yield path, "list"
        for child in list(os.scandir(path)):
            if not child.is_symlink():
                yield from _rules_around(child.path, kind, hidden)
