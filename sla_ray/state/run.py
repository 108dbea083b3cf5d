"""The run folder: one writer, any number of readers. `docs/run-folder.md` describes the format."""

import fcntl
import functools
import json
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from sla_ray.errors import UserError
from sla_ray.state import checkpoint
from sla_ray.state.checkout import Checkout
from sla_ray.state.files import Changes, Files, with_changes
from sla_ray.state.journal import Journal, replay
from sla_ray.state.records import Event, Record, Verdict
from sla_ray.state.store import Store

FORMAT = 1
HEADER, JOURNAL, LOCK = "run.json", "journal.jsonl", "lock"
CONTENTS = {HEADER, f".{HEADER}", JOURNAL, LOCK, "best", "calls", "store", "tables"}
CHECKPOINT_SECONDS = 10


def claim(folder: Path) -> BinaryIO:
    """Hold the folder for this process until the result is closed."""
    lock = (folder / LOCK).open("ab")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise UserError(f"Another process is running in {folder}. Wait for it, or stop it first.") from None
    return lock


def claim_new(folder: Path) -> BinaryIO:
    """`claim` a folder that is empty, or holds only a run that never got as far as scoring its seed."""
    names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    if names and not (LOCK in names and names <= CONTENTS):
        raise UserError(f"{folder} is not empty. Name a new folder as run_dir.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = claim(folder)
    if JOURNAL in names and any(isinstance(record, Verdict) for record, _, _ in replay(folder / JOURNAL)):
        lock.close()
        raise UserError(f"{folder} already holds a run. Name a new run_dir, or use: python -m sla_ray resume {folder}")
    for path in (folder / name for name in names - {LOCK}):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return lock


def create(folder: Path, header: dict[str, Any], trees: dict[str, Files]) -> None:
    """The header is written last: until then the folder is no run."""
    store = Store(folder / "store")
    header = {"format": FORMAT, **header, "trees": {name: store.put(files) for name, files in trees.items()}}
    (folder / "calls").mkdir(exist_ok=True)
    (folder / JOURNAL).touch()
    (draft := folder / f".{HEADER}").write_text(json.dumps(header, indent=2), encoding="utf-8")
    draft.replace(folder / HEADER)


def read_header(folder: Path) -> dict[str, Any]:
    try:
        header = json.loads((folder / HEADER).read_bytes())
    except (OSError, ValueError):
        raise UserError(f"{folder} is not a run folder: it has no readable {HEADER}.") from None
    if header["format"] > FORMAT:
        raise UserError(f"{folder} has format {header['format']}, and this sla_ray reads up to {FORMAT}. Upgrade it.")
    return header


class RunReader:
    """A run as it stood when it was opened, or at the last `refresh`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.header = read_header(folder)
        self.seed: str = self.header["trees"]["seed"]
        self.history, self._offset = checkpoint.load(folder / "tables", (folder / JOURNAL).stat().st_size)
        self._saved_rows = {name: len(table) for name, table in self.history.tables.items() if self._offset}
        self.refresh()

    def refresh(self) -> list[Record]:
        """Catch up with the writer. Returns what is new."""
        news = []
        for record, recorded_at, self._offset in replay(self.folder / JOURNAL, self._offset):  # noqa: B020
            self.history.apply(record, recorded_at)
            news.append(record)
        return news

    @functools.cached_property
    def store(self) -> Store:
        return Store(self.folder / "store")

    @functools.cached_property
    def seed_files(self) -> Files:
        return self.store.files(self.seed)

    def changes(self, candidate: str) -> Changes:
        return self.store.changes(self.seed, candidate)


class RunWriter(RunReader):
    def __init__(self, folder: Path, clock: Callable[[], float] = time.time) -> None:
        self._journal = Journal(folder / JOURNAL)
        super().__init__(folder)
        self._journal.truncate(self._offset)
        self.clock = clock
        self._saved_at = clock()
        self._shown: str | None = None

    def record(self, *records: Record) -> None:
        now = self.clock()
        self._journal.append(records, now)
        for record in records:
            self.history.apply(record, now)
        if now - self._saved_at > CHECKPOINT_SECONDS:
            self._save_derived()

    def note(self, kind: str, detail: str) -> None:
        self.record(Event(kind=kind, detail=detail, time=self.clock()))

    def keep(self, call: str, part: str, text: str) -> None:
        """Keep a call's prompt or transcript."""
        (self.folder / "calls" / f"{call}.{part}").write_text(text, encoding="utf-8", errors="replace")

    def close(self) -> None:
        try:
            self._save_derived()
        finally:
            self._journal.close()

    def _save_derived(self) -> None:
        """The Parquet tables, and `best/`: a plain copy of the best candidate."""
        self._saved_at = self.clock()
        checkpoint.save(self.folder / "tables", self.history, self._journal.size, self._saved_rows)
        if self.history.seed and self._shown != (best := self.history.best.candidate):
            self._best.reset(with_changes(self.seed_files, self.changes(best)))
            self._shown = best

    @functools.cached_property
    def _best(self) -> Checkout:
        (self.folder / "best").mkdir(exist_ok=True)
        return Checkout(self.folder / "best")
