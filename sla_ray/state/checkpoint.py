"""The tables as Parquet, for other tools and for opening a long run quickly. They can always be made again."""

import dataclasses
import functools
import itertools
import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from sla_ray.errors import UserError
from sla_ray.state.history import History, Summary, Totals
from sla_ray.state.journal import bytes_before, from_json, replay, to_json
from sla_ray.state.records import TABLES
from sla_ray.state.table import Table

if TYPE_CHECKING:
    import pyarrow as pa

FILE_ROWS = 8192  # Each file is rewritten until it is full, so a later version always holds an earlier one.
MANIFEST = "checkpoint.json"
SHORT_JOURNAL = 1 << 20  # Bytes. It is replayed in less time than pyarrow takes to import.
CHECKED_BYTES = 1 << 16  # Of the journal, just before the checkpoint.


class Checkpoint:
    """Its manifest must match the journal, and its files must bear the manifest's stamp."""

    def __init__(self, folder: Path, journal: Path) -> None:
        self._folder, self._journal = folder, journal
        self._stamp = os.urandom(8).hex()
        self._saved_rows: dict[str, int] = {}  # By this process: the files may be ahead of an earlier manifest.
        self._rebuilt: History | None = None  # From the journal, once a file has proved to be damaged.

    def load(self, check_files: bool) -> tuple[History, int]:
        """The stored history and how many bytes of the journal it covers: none, if it is missing or does not fit."""
        try:
            if self._journal.stat().st_size > SHORT_JOURNAL and (manifest := self._manifest()):
                stamp, rows = manifest.get("stamp", ""), manifest["rows"]
                for name in TABLES if check_files else ():
                    self._check_files(name, stamp, rows[name])
                open_, latest = ({k: from_json(v) for k, v in manifest[part].items()} for part in ("open", "latest"))
                history = History(Summary(Totals(**manifest["totals"]), open_, latest))
                self._rely(history, stamp, rows)
                return history, manifest["offset"]
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            pass
        return History(), 0

    def unload(self, history: History) -> None:
        """For a reader: let go of the rows that the writer has saved since."""
        if (manifest := self._manifest()) and not self._rebuilt:
            rows = {name: min(len(table), manifest["rows"][name]) for name, table in history.tables.items()}
            if all(rows[name] >= table.stored for name, table in history.tables.items()):
                self._rely(history, manifest.get("stamp", ""), rows)

    def save(self, history: History, offset: int) -> None:
        """Nothing counts as saved until the manifest is, so a save that failed can simply be made again."""
        for name, table in history.tables.items():
            if len(table) != self._saved_rows.get(name):
                self._write(name, table, table.stored)
        for name, table in history.tables.items() if self._rebuilt else ():
            self._write(name, table, 0)
        rows = {name: len(table) for name, table in history.tables.items()}
        manifest = {
            "offset": offset,
            "stamp": self._stamp,
            "rows": rows,
            "totals": dataclasses.asdict(history.totals),
            "open": {key: to_json(record) for key, record in history.summary.open.items()},
            "latest": {key: to_json(record) for key, record in history.summary.latest.items()},
        }
        _replace(self._folder / MANIFEST, orjson.dumps(manifest | {"checksum": self._checksum(manifest)}))
        self._saved_rows, self._rebuilt = rows, None
        self._rely(history, self._stamp, rows)

    def _manifest(self) -> dict[str, Any] | None:
        """None unless it is whole, and the journal still has the records that it was made from."""
        try:
            manifest = orjson.loads((self._folder / MANIFEST).read_bytes())
            if "stamp" in manifest or "checksum" in manifest:
                return manifest if manifest.pop("checksum") == self._checksum(manifest) else None
            return manifest if self._ends_alike(manifest) else None
        except (OSError, ValueError, KeyError, TypeError, AttributeError, OverflowError):
            return None

    def _ends_alike(self, manifest: dict[str, Any]) -> bool:
        """For the first release's manifests, which have no checksum: it knows the record that ends at its offset."""
        *_, line, after = bytes_before(self._journal, manifest["offset"], CHECKED_BYTES).split(b"\n")
        entry = orjson.loads(line)
        is_known = entry.pop("time") == manifest["totals"]["last_time"] or entry in manifest["latest"].values()
        return is_known and not after

    def _checksum(self, manifest: dict[str, Any]) -> int:
        return zlib.crc32(orjson.dumps(manifest) + bytes_before(self._journal, manifest["offset"], CHECKED_BYTES))

    def _rely(self, history: History, stamp: str, rows: dict[str, int]) -> None:
        for name, table in history.tables.items():
            table.rely_on(functools.partial(self._read, name), rows[name])
        self._stamp = stamp

    def _check_files(self, name: str, stamp: str, rows: int) -> None:
        from sla_ray.state.arrow import read_parquet

        read_parquet(self._files(name, range(rows)), stamp, columns=[])

    def _read(self, name: str, rows: range, columns: Sequence[str]) -> "list[pa.Table]":
        from sla_ray.state.arrow import read_parquet

        if not self._rebuilt:
            try:
                return read_parquet(self._files(name, rows), self._stamp, columns)
            except OSError:
                history = History()
                for record, time, _ in replay(self._journal):
                    history.apply(record, time)
                self._rebuilt = history
        if rows and rows.stop > len(self._rebuilt.tables[name]):
            raise UserError(f"{self._journal} has lost records since it was opened.")
        return [self._rebuilt.tables[name].read(rows, columns)]

    def _write(self, name: str, table: Table[Any], saved: int) -> None:
        from sla_ray.state.arrow import to_parquet

        for start in itertools.count(saved - saved % FILE_ROWS, FILE_ROWS):
            file = self._file(name, start)
            if start < max(len(table), 1):
                _replace(file, to_parquet(table.read(range(start, start + FILE_ROWS)), self._stamp))
            elif file.exists():  # From records that the journal no longer has.
                file.unlink()
            else:
                return

    def _files(self, name: str, rows: range) -> list[tuple[Path, range]]:
        """Each file that holds some of these rows, and which of its own they are."""
        starts = range(rows.start - rows.start % FILE_ROWS, rows.stop, FILE_ROWS) if rows else ()
        return [(self._file(name, n), range(max(rows.start - n, 0), min(rows.stop - n, FILE_ROWS))) for n in starts]

    def _file(self, name: str, row: int) -> Path:
        return self._folder / name / f"{row // FILE_ROWS:05}.parquet"


def _replace(file: Path, data: bytes) -> None:
    """Readers of Parquet folders pass over the draft, since its name begins with a dot."""
    file.parent.mkdir(parents=True, exist_ok=True)
    (draft := file.with_name(".draft")).write_bytes(data)
    draft.replace(file)
