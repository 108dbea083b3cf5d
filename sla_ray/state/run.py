"""The run folder: one writer, any number of readers. `docs/run-folder.md` describes the format."""

import fcntl
import functools
import json
import shutil
import struct
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from sla_ray.errors import UserError
from sla_ray.state.checkout import Checkout
from sla_ray.state.checkpoint import Checkpoint
from sla_ray.state.files import Changes, Files, read_folder
from sla_ray.state.journal import Journal, replay
from sla_ray.state.records import Event, Record, Verdict
from sla_ray.state.room import waits_for_room
from sla_ray.state.store import Store

FORMAT = 1
HEADER, JOURNAL, LOCK, REPORT = "run.json", "journal.jsonl", "lock", "report.html"
CONTENTS = {HEADER, f".{HEADER}", JOURNAL, LOCK, REPORT, "best", "calls", "inbox", "store", "tables", ".gitignore"}
CHECKPOINT_SECONDS = 10
UNLOAD_BYTES = 32 << 20  # Of the journal: how much is read before its rows may leave memory.
WHOLE_FILE_LOCK = struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0)


def claim(folder: Path) -> BinaryIO:
    """Hold the folder for this process until the result is closed."""
    lock = (folder / LOCK).open("ab")
    try:
        fcntl.fcntl(lock, fcntl.F_OFD_SETLK, WHOLE_FILE_LOCK)
    except BlockingIOError:
        lock.close()
        raise UserError(f"Another process is running in {folder}. Wait for it, or stop it first.") from None
    return lock


def is_claimed(folder: Path) -> bool:
    try:
        with (folder / LOCK).open("rb") as lock:
            return struct.unpack_from("h", fcntl.fcntl(lock, fcntl.F_OFD_GETLK, WHOLE_FILE_LOCK))[0] != fcntl.F_UNLCK
    except FileNotFoundError:
        return False


def claim_new(folder: Path) -> BinaryIO:
    """`claim` a folder that is empty, or holds only a run that never got as far as scoring its seed."""
    names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    if names and not (LOCK in names and (names <= CONTENTS or HEADER in names)):
        raise UserError(f"{folder} is not empty. Name a new folder as run_dir.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = claim(folder)
    if JOURNAL in names and any(isinstance(record, Verdict) for record, _, _ in replay(folder / JOURNAL)):
        lock.close()
        raise UserError(f"{folder} already holds a run. Name a new run_dir, or use: python -m sla_ray resume {folder}")
    for path in (folder / name for name in (names & CONTENTS) - {LOCK}):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return lock


def create(folder: Path, header: dict[str, Any], trees: dict[str, Files]) -> None:
    """The header is written last: until then the folder is no run."""
    header = {"format": FORMAT, **header, "trees": Store(folder / "store").put_many(trees)}
    (folder / ".gitignore").write_text("*\n")
    (folder / "calls").mkdir(exist_ok=True)
    (folder / JOURNAL).touch()
    (draft := folder / f".{HEADER}").write_text(json.dumps(header, indent=2), encoding="utf-8")
    draft.replace(folder / HEADER)


def read_header(folder: Path) -> dict[str, Any]:
    try:
        header = json.loads((folder / HEADER).read_bytes())
        is_later = header["format"] > FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(f"{folder} is not a run folder: it has no readable {HEADER}.") from None
    if is_later:
        raise UserError(f"{folder} has format {header['format']}, and this sla_ray reads up to {FORMAT}. Upgrade it.")
    return header


def _journal_in(folder: Path) -> Path:
    if not (folder / JOURNAL).is_file():
        raise UserError(f"{folder} is not a whole run folder: it has no {JOURNAL}.")
    return folder / JOURNAL


class RunReader:
    """A run as it stood when it was opened, or at the last `refresh`."""

    _mends_tables = False

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.header = read_header(folder)
        self.seed: str = self.header["trees"]["seed"]
        self._checkpoint = Checkpoint(folder / "tables", _journal_in(folder))
        self.history, self._offset = self._checkpoint.load(check_files=self._mends_tables)
        self._unloaded_at = self._offset
        for _ in self._catch_up():
            pass

    def refresh(self) -> list[Record]:
        """Catch up with the writer. Returns what is new."""
        return list(self._catch_up())

    def _catch_up(self) -> Iterator[Record]:
        for record, recorded_at, self._offset in replay(self.folder / JOURNAL, self._offset):  # noqa: B020
            self.history.apply(record, recorded_at)
            if self._offset - self._unloaded_at > UNLOAD_BYTES:
                self._unload()
                self._unloaded_at = self._offset
            yield record

    def _unload(self) -> None:
        self._checkpoint.unload(self.history)

    @functools.cached_property
    def store(self) -> Store:
        return Store(self.folder / "store")

    @functools.cached_property
    def seed_files(self) -> Files:
        return self.store.files(self.seed)

    def changes(self, candidate: str) -> Changes:
        return self.store.changes(self.seed, candidate)


class RunWriter(RunReader):
    _mends_tables = True

    def __init__(self, folder: Path, clock: Callable[[], float] = time.time) -> None:
        self._journal = Journal(_journal_in(folder))
        try:
            super().__init__(folder)
        except UserError:
            self._journal.close()
            raise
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

    @waits_for_room
    def keep(self, call: str, part: str, text: str) -> None:
        """Keep a call's prompt or transcript."""
        (self.folder / "calls" / f"{call}.{part}").write_text(text, encoding="utf-8", errors="replace")

    def memory(self, lane: int) -> Files:
        """What a stateful lane has kept of its conversation."""
        folder = self.folder / "memory" / str(lane)
        return read_folder(folder, lambda path: False, sys.maxsize) if folder.exists() else {}

    @waits_for_room
    def keep_memory(self, lane: int, files: Files) -> None:
        (folder := self.folder / "memory" / str(lane)).mkdir(parents=True, exist_ok=True)
        Checkout(folder).reset(files)

    def close(self) -> None:
        try:
            self._save_derived()
        finally:
            self._journal.close()

    @waits_for_room
    def _unload(self) -> None:
        self._checkpoint.save(self.history, self._offset)

    @waits_for_room
    def _save_derived(self) -> None:
        """The Parquet tables, and `best/`: a plain copy of the best candidate."""
        self._saved_at = self.clock()
        self._checkpoint.save(self.history, self._journal.size)
        if self.history.seed and self._shown != (best := self.history.best.candidate):
            self._best.reset(self.seed_files, self.changes(best))
            self._shown = best

    @functools.cached_property
    def _best(self) -> Checkout:
        (self.folder / "best").mkdir(exist_ok=True)
        return Checkout(self.folder / "best")
