"""What the harness asks of the warden."""

from typing import NamedTuple


class Launch(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    cwd: str
    scratch: str  # Removed when the tree has ended.
    mounts: list[tuple[str, str]]  # (path, "read" | "write" | "hide" | "link"), parents first.
    rules: list[tuple[str, str]]  # (path, "read" | "write" | "list"), for Landlock.
    port: int  # The one TCP port outside that may be reached, on loopback; 0 for none.
    memory: int  # Bytes, for the whole tree.
    namespaces: bool
    landlock: int  # The ABI version to use; 0 for none.
    as_nobody: bool
    removal: tuple[str, ...] = ()  # If `argv` is an engine's client, which confines: what removes its container.
