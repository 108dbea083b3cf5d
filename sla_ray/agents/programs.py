"""Finds the agent CLIs, and reads their streams of JSON events."""

import contextlib
import functools
import json
import shutil
from collections.abc import Callable
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from sla_ray.errors import UserError
from sla_ray.settings import AgentSettings
from sla_ray.state.calls import Call

# Where each maker's own Python package keeps its binary.
BUNDLED = {"codex": ("codex_cli_bin", "bin/codex"), "claude": ("claude_agent_sdk", "_bundled/claude")}

Event = dict[str, Any]


class Program(NamedTuple):
    executable: Path
    read: tuple[Path, ...]  # What it needs to run.
    path: tuple[Path, ...]


@functools.cache
def find_program(name: str, named: str | None) -> Program:
    package, inside = BUNDLED[name]
    if not named and (spec := find_spec(package)) and spec.origin:
        named = str(Path(spec.origin).parent / inside)
    if not (found := shutil.which(named or name)):
        raise UserError(
            f"{named or name} was not found. In your sla_ray checkout, run: pip install '.[{name}]'."
            " Or put it on PATH, or set agent.executable."
        )
    executable = Path(found).resolve()
    roots = [p for p in executable.parents[:3] if (p / "codex-package.json").exists() or _is_npm_package(p)]
    read = roots[:1] or [executable, *executable.parent.glob(f"{name}-*")]
    nodes = [Path(node).resolve()] if executable.suffix.endswith("js") and (node := shutil.which("node")) else []
    return Program(executable, (*read, *nodes), tuple(node.parent for node in nodes))


def _is_npm_package(folder: Path) -> bool:
    return "node_modules" in folder.parts and (folder / "package.json").exists()


def instructions_and_input(call: Call, settings: AgentSettings) -> tuple[str | None, str]:
    """Lean prompts replace the CLI's system prompt with our standing text, which providers then cache."""
    if settings.prompts == "stock":
        return None, call.prompt.text
    tool_use = files(__package__).joinpath("tool_use.md").read_text() + "\n" if call.role == "worker" else ""
    return tool_use + call.prompt.standing, call.prompt.situation


def last_session(call: Call) -> str | None:
    """In a stateful lane's memory, the file with the longest conversation."""
    sizes = {path: len(file.data) for path, file in (call.memory or {}).items() if path.endswith(".jsonl")}
    return max(sizes, key=sizes.__getitem__, default=None)


def events(stdout: bytes | bytearray) -> list[Event]:
    found = []
    for line in stdout.splitlines():
        with contextlib.suppress(ValueError, RecursionError):
            found.append(json.loads(line))
    return [event for event in found if isinstance(event, dict)]


def until_event(*types: str) -> Callable[[bytearray], bool]:
    """A CLI's last event ends the call, because the CLI itself does not always exit."""
    seen = 0

    def has_come(stdout: bytearray) -> bool:
        nonlocal seen
        new, seen = stdout[seen : (end := stdout.rfind(b"\n", seen) + 1 or seen)], end
        return any(f'"{name}"'.encode() in new for name in types) and any(e.get("type") in types for e in events(new))

    return has_come
