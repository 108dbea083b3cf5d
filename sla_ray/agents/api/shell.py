"""The sandbox as the tools see it: commands and files, with no way to the gateway."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from sla_ray.agents.agent import Desk
from sla_ray.agents.api.wording import note
from sla_ray.sandbox.process import Completed
from sla_ray.sandbox.warden.removal import remove

MAX_BYTES = 8 << 20  # Of a command's output, or a file.
FILE_SECONDS = 30


class ToolError(Exception):
    """Its message is the call's result."""


class Shell:
    """Each command gets a new sandbox. They share the working folder and `temp`."""

    def __init__(self, desk: Desk, temp: Path, deadline: float) -> None:
        self._desk, self._deadline = desk, deadline
        self._policy = dataclasses.replace(desk.policy.plus(write=[temp], env={"TMPDIR": str(temp)}), port=0)

    def run(self, words: Sequence[str], timeout: float, stdin: bytes = b"") -> Completed:
        timeout = min(timeout, self._deadline - time.monotonic())
        with self._desk.site.sandbox.start(words, self._policy) as process:
            return process.communicate(stdin, timeout=timeout, max_output=MAX_BYTES, serve=self._desk.services)

    def read(self, path: str) -> bytes:
        return self._on_file('cat < "$0"', path)

    def write(self, path: str, data: bytes) -> None:
        self._on_file('mkdir -p -- "$(dirname -- "$0")" && cat > "$0"', path, data)

    def _on_file(self, script: str, path: str, stdin: bytes = b"") -> bytes:
        for name, value in self._policy.env.items():
            path = path.replace(f"${name}/", f"{value}/").replace(f"${{{name}}}/", f"{value}/")
        completed = self.run(["/bin/sh", "-c", script, path], FILE_SECONDS, stdin)
        if completed.ending == "output_limit":
            raise ToolError(note("file_too_large", megabytes=MAX_BYTES >> 20))
        if not completed.ok:
            raise ToolError(note("file_failed", why=completed.explain(300).splitlines()[-1]))
        return completed.stdout


@contextlib.contextmanager
def open_shell(desk: Desk, deadline: float) -> Iterator[Shell]:
    temp = desk.site.sandbox.new_folder("temp")
    try:
        yield Shell(desk, temp, deadline)
    finally:
        remove(str(temp))
