"""Records as Arrow tables, and those as Parquet. Import it late: a short command has no time for pyarrow."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import orjson
import pyarrow as pa
import pyarrow.json as pj
import pyarrow.parquet as pq

from sla_ray.state.records import Record, column_types

TYPES = {int: pa.int64(), float: pa.float64(), str: pa.string(), bool: pa.bool_()}
GROUP_ROWS = 1024  # What it takes to read one row of a file.
MAX_THREADS = 8
STAMP = b"sla_ray.stamp"


@functools.cache
def schema_of(kind: type) -> pa.Schema:
    return pa.schema([(name, TYPES[types[0]]) for name, types in column_types(kind).items()])


def from_records(kind: type, rows: Sequence[Record]) -> pa.Table:
    """By way of JSON, which is quicker than `pa.array` and does not import pandas."""
    if not rows:
        return pa.Table.from_batches([], schema_of(kind))
    lines = b"\n".join(map(orjson.dumps, rows))
    at_once = pj.ReadOptions(use_threads=False, block_size=len(lines) + 1)
    return pj.read_json(pa.BufferReader(lines), at_once, pj.ParseOptions(explicit_schema=schema_of(kind)))


def joined(parts: Sequence[pa.Table]) -> pa.Table:
    return pa.concat_tables(parts).replace_schema_metadata()


def to_parquet(table: pa.Table, stamp: str) -> bytes:
    numbers = [field.name for field in table.schema if field.type != pa.string()]
    options = {"compression": "zstd", "write_statistics": numbers, "write_page_checksum": True}
    pq.write_table(table.replace_schema_metadata({STAMP: stamp}), out := pa.BufferOutputStream(), GROUP_ROWS, **options)
    return out.getvalue().to_pybytes()


def read_parquet(files: Sequence[tuple[Path, range]], stamp: str, columns: Sequence[str]) -> list[pa.Table]:
    """These rows of each file. Raises `OSError` if one is damaged, is short of rows or has another stamp."""
    if len(files) <= 1:
        return [_read_file(path, rows, stamp, columns) for path, rows in files]
    with ThreadPoolExecutor(min(pa.cpu_count(), MAX_THREADS)) as pool:
        return list(pool.map(lambda file: _read_file(file[0], file[1], stamp, columns), files))


def _read_file(path: Path, rows: range, stamp: str, columns: Sequence[str]) -> pa.Table:
    try:
        with path.open("rb") as source:
            file = pq.ParquetFile(source, page_checksum_verification=True)
            if (file.metadata.metadata or {}).get(STAMP, b"") != stamp.encode() or file.metadata.num_rows < rows.stop:
                raise OSError(f"{path} is not the file that its checkpoint describes")
            size = file.metadata.row_group(0).num_rows
            groups = range(rows.start // size, (rows.stop - 1) // size + 1)
            return file.read_row_groups(groups, columns, use_threads=False).slice(rows.start % size, len(rows))
    except (pa.ArrowException, ValueError) as error:
        raise OSError(f"{path} is damaged") from error
