"""How another terminal speaks to a running search: it leaves a message in the run folder, and the driver takes it."""

import json
import os
import time
from collections.abc import Iterator
from pathlib import Path


def post(run: Path, kind: str, detail: str) -> Path:
    """The file is gone once the message is on record."""
    (folder := run / "inbox").mkdir(exist_ok=True)
    draft = folder / f"{time.time_ns()}-{os.getpid()}.draft"
    draft.write_text(json.dumps([kind, detail]))
    return draft.replace(draft.with_suffix(f".{kind}"))


def take(run: Path) -> Iterator[tuple[str, str]]:
    for file in sorted((run / "inbox").glob("*")):
        if file.suffix != ".draft":
            kind, detail = json.loads(file.read_text())
            yield kind, detail
            file.unlink(missing_ok=True)
