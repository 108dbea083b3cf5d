"""`sla-check`: a Worker's metered way to the evaluator. It asks through a named pipe and is answered with a file."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

SCRIPT = """#!/bin/sh
asker=$(($(od -An -N4 -tu4 /dev/urandom)))
echo $asker > "${0%/*}/requests"
until [ -e "${0%/*}/answer-$asker" ]; do sleep 0.1; done
cat "${0%/*}/answer-$asker"
"""
MAX_REFUSALS = 100


class CheckCommand:
    """Serves one trial at a time. Its folder goes on the Worker's PATH, read-only but for `requests`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.requests = folder, folder / "requests"
        (folder / "sla-check").write_text(SCRIPT)
        (folder / "sla-check").chmod(0o755)
        os.mkfifo(self.requests)
        self.requests.chmod(0o622)

    @contextlib.contextmanager
    def serving(self, check: Callable[[], str], allowed: int) -> Iterator[dict[int, Callable[[], bool]]]:
        pipe, asked = os.open(self.requests, os.O_RDWR | os.O_NONBLOCK), 0

        def answer() -> bool:
            nonlocal asked
            with contextlib.suppress(BlockingIOError):
                for asker in re.findall(rb"\d{1,10}", os.read(pipe, 256)):
                    asked += 1
                    left = allowed - asked
                    text = f"{check()}\nChecks left: {left}." if left >= 0 else "No checks are left in this trial."
                    (draft := self.folder / "answer-draft").write_text(f"{text}\n", encoding="utf-8")
                    draft.chmod(0o644)
                    draft.replace(self.folder / f"answer-{int(asker)}")
            return asked < allowed + MAX_REFUSALS

        try:
            yield {pipe: answer}
        finally:
            os.close(pipe)
            for file in self.folder.glob("answer-*") if asked else ():
                file.unlink()
