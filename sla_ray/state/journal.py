"""The append-only file that everything else in a run folder derives from: one JSON record a line."""

import fcntl
import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import orjson

from sla_ray.errors import UserError
from sla_ray.state.records import TABLE_OF, TABLES, Record, column_types
from sla_ray.state.room import waits_for_room

ROW_KEY = b'"row"'  # In every record. Whatever follows a torn one has none.
MAX_INT = 2**63 - 1


def to_json(record: Record) -> dict[str, Any]:
    return {"table": TABLE_OF[type(record)], "row": record}


def from_json(entry: dict[str, Any]) -> Record:
    """Raises `KeyError` or `TypeError` unless it is a record that its table can hold."""
    kind: type = TABLES[entry["table"]]
    record = kind(**(row := entry["row"]))
    for name in _whole_numbers(kind, tuple(row), tuple(map(type, row.values()))):
        if not -MAX_INT <= row[name] <= MAX_INT:
            raise TypeError(f"{name} is too large")
    return record


@functools.lru_cache(maxsize=256)
def _whole_numbers(kind: type, names: tuple[str, ...], types: tuple[type, ...]) -> list[str]:
    """Checks a row's types, which few rows have to themselves, and names the fields whose size is left to check."""
    allowed = column_types(kind)
    for name, found in zip(names, types, strict=True):
        if found not in allowed[name] and not (found is int and float in allowed[name]):
            raise TypeError(f"{name} is of the wrong type")
    return [name for name, found in zip(names, types, strict=True) if found is int]


def replay(path: Path, offset: int = 0) -> Iterator[tuple[Record, float, int]]:
    """Each record, its time, and the offset after it. What a crash left after the last record is left out."""
    with path.open("rb") as file:
        file.seek(offset)
        for line in file:
            if not line.endswith(b"\n"):
                return
            try:
                entry = orjson.loads(line)
                record, time = from_json(entry), entry["time"] + 0.0
            except (ValueError, KeyError, TypeError):
                if any(ROW_KEY in later for later in file):
                    raise UserError(f"{path} is damaged at byte {offset}: {line[:80]!r}") from None
                return
            offset += len(line)
            yield record, time, offset


def bytes_before(path: Path, offset: int, count: int) -> bytes:
    """Raises `ValueError` if the journal ends before `offset`."""
    with path.open("rb") as file:
        start = file.seek(max(0, offset - count))
        if len(data := file.read(min(offset, count))) != offset - start:
            raise ValueError(f"{path} is too short")
        return data


class Journal:
    """The writing end. It waits for any earlier writer to be gone."""

    def __init__(self, path: Path) -> None:
        self._fd = os.open(path, os.O_WRONLY | os.O_APPEND)
        fcntl.flock(self._fd, fcntl.LOCK_EX)
        self.size = os.fstat(self._fd).st_size

    def truncate(self, size: int) -> None:
        os.ftruncate(self._fd, size)
        self.size = size

    @waits_for_room
    def append(self, records: Iterable[Record], time: float) -> None:
        """Returns once the records are on disk. If it raises, none of them is."""
        lines = b"".join(orjson.dumps({"time": time, **to_json(record)}) + b"\n" for record in records)
        try:
            written = 0
            while written < len(lines):
                written += os.write(self._fd, lines[written:])
            os.fdatasync(self._fd)
        except OSError:
            self.truncate(self.size)
            raise
        self.size += len(lines)

    def close(self) -> None:
        os.close(self._fd)
        self._fd = -1  # A late record must fail, not land in whatever file gets the number next.
