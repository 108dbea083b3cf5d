"""The append-only file that everything else in a run folder derives from: one JSON record a line."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import orjson

from sla_ray.errors import UserError
from sla_ray.state.records import TABLE_OF, TABLES, Record
from sla_ray.state.room import waits_for_room


def to_json(record: Record) -> dict[str, Any]:
    return {"table": TABLE_OF[type(record)], "row": record}


def from_json(entry: dict[str, Any]) -> Record:
    return TABLES[entry["table"]](**entry["row"])


def replay(path: Path, offset: int = 0) -> Iterator[tuple[Record, float, int]]:
    """Each record, its time, and the offset after it. A last line that a crash tore is left out."""
    with path.open("rb") as file:
        file.seek(offset)
        for line in file:
            if not line.endswith(b"\n"):
                return
            try:
                entry = orjson.loads(line)
                record, time = from_json(entry), float(entry["time"])
            except (ValueError, KeyError, TypeError):
                if file.read(1):
                    raise UserError(f"{path} is damaged at byte {offset}: {line[:80]!r}") from None
                return
            offset += len(line)
            yield record, time, offset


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
