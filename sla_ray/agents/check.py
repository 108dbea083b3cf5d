"""`sla-check`: a Worker's metered way to the evaluator. It asks through a named pipe and is answered with a file."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

SCRIPT = """#!/bin/sh
asker=$(($(od -An -N4 -tu4 /dev/urandom)))
{before}
echo $asker > "${{0%/*}}/requests"
until [ -e "${{0%/*}}/answer-$asker" ]; do sleep 0.1; done
cat "${{0%/*}}/answer-$asker"
"""
MAX_REFUSALS = 100


class Hatch:
    """A command by which sandboxed processes ask the harness. Its folder goes on their PATH, read-only but for
    `requests`. `before` is shell code to run first, which may use the request's number, `$asker`."""

    def __init__(self, folder: Path, command: str, before: str = "") -> None:
        self.folder, self.requests = folder, folder / "requests"
        (folder / command).write_text(SCRIPT.format(before=before))
        (folder / command).chmod(0o755)
        os.mkfifo(self.requests)
        self.requests.chmod(0o622)

    @contextlib.contextmanager
    def open(self) -> Iterator[int]:
        """A descriptor that is readable while someone is waiting."""
        self._pipe, self._unfinished = os.open(self.requests, os.O_RDWR | os.O_NONBLOCK), b""
        try:
            yield self._pipe
        finally:
            os.close(self._pipe)
            for name in os.listdir(self.folder):  # noqa: PTH208 - for speed
                if name.startswith("answer-"):
                    (self.folder / name).unlink()

    def askers(self) -> list[int]:
        try:
            lines, _, unfinished = (self._unfinished + os.read(self._pipe, 256)).rpartition(b"\n")
        except BlockingIOError:
            return []
        self._unfinished = unfinished[-10:]
        return [int(asker) for asker in re.findall(rb"\d{1,10}", lines)]

    def answer(self, asker: int, text: str) -> None:
        (draft := self.folder / "answer-draft").write_text(f"{text}\n", encoding="utf-8")
        draft.chmod(0o644)
        draft.replace(self.folder / f"answer-{asker}")


class CheckCommand(Hatch):
    """Serves one trial at a time."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, "sla-check")

    @contextlib.contextmanager
    def serving(self, check: Callable[[], str], allowed: int) -> Iterator[dict[int, Callable[[], bool]]]:
        asked = 0

        def serve() -> bool:
            nonlocal asked
            for asker in self.askers():
                asked += 1
                left = allowed - asked
                text = f"{check()}\nChecks left: {left}." if left >= 0 else "No checks are left in this trial."
                self.answer(asker, text)
            return asked < allowed + MAX_REFUSALS

        with self.open() as pipe:
            yield {pipe: serve}
