"""The tables as Parquet, for other tools and for opening a long run quickly. They can always be made again."""

import dataclasses
import itertools
from pathlib import Path

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from sla_ray.state.history import History, Summary, Totals
from sla_ray.state.journal import from_json, to_json
from sla_ray.state.records import TABLES
from sla_ray.state.table import schema_of

FILE_ROWS = 8192  # Each file is rewritten until it is full, so a later version always holds an earlier one.
MANIFEST = "checkpoint.json"


def load(folder: Path, journal_size: int) -> tuple[History, int]:
    """The stored history and how many bytes of the journal it covers: none, if it is missing or does not fit."""
    try:
        manifest = orjson.loads((folder / MANIFEST).read_bytes())
        if manifest["offset"] > journal_size:
            return History(), 0
        tables = {name: _read(folder / name, schema_of(kind), manifest["rows"][name]) for name, kind in TABLES.items()}
        records = ({key: from_json(entry) for key, entry in manifest[part].items()} for part in ("open", "latest"))
        return History(tables, Summary(Totals(**manifest["totals"]), *records)), manifest["offset"]
    except (OSError, ValueError, KeyError, TypeError):
        return History(), 0


def save(folder: Path, history: History, offset: int, saved_rows: dict[str, int]) -> None:
    """`saved_rows` says what is on disk already, and is brought up to date."""
    for name, table in history.tables.items():
        if saved_rows.get(name) != len(table):
            _write(folder / name, table.arrow, saved_rows.get(name, 0))
            saved_rows[name] = len(table)
    manifest = {
        "offset": offset,
        "rows": saved_rows,
        "totals": dataclasses.asdict(history.totals),
        "open": {key: to_json(record) for key, record in history.summary.open.items()},
        "latest": {key: to_json(record) for key, record in history.summary.latest.items()},
    }
    (draft := folder / f".{MANIFEST}").write_bytes(orjson.dumps(manifest))
    draft.replace(folder / MANIFEST)


def _file(folder: Path, start: int) -> Path:
    return folder / f"{start // FILE_ROWS:05}.parquet"


def _read(folder: Path, schema: pa.Schema, rows: int) -> pa.Table:
    parts = [pq.ParquetFile(_file(folder, start)).read() for start in range(0, rows, FILE_ROWS)]
    table = pa.concat_tables([schema.empty_table(), *parts])
    if len(table) < rows:
        raise ValueError(f"{folder} is short of rows")
    return table.slice(0, rows)


def _write(folder: Path, table: pa.Table, saved: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for start in itertools.count(saved - saved % FILE_ROWS, FILE_ROWS):
        if start < max(len(table), 1):
            pq.write_table(table.slice(start, FILE_ROWS), draft := folder / ".draft", compression="zstd")
            draft.replace(_file(folder, start))
        elif _file(folder, start).exists():  # From records that the journal no longer has.
            _file(folder, start).unlink()
        else:
            return
