"""An append-only Arrow table of one kind of record. What a checkpoint holds stays on disk until it is asked for."""

import dataclasses
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from sla_ray.state.records import Record

if TYPE_CHECKING:
    import pyarrow as pa

R = TypeVar("R", bound=Record)
Read = Callable[[range, Sequence[str]], "list[pa.Table]"]  # These rows of these columns, in parts.

BATCH_ROWS = 1024
SCAN_ROWS = 65_536


class Table(Generic[R]):
    """Its rows are stored, then sealed into Arrow batches, then unsealed. The newest also stay as records."""

    def __init__(self, kind: type[R]) -> None:
        self._kind: type = kind
        self.columns = [field.name for field in dataclasses.fields(kind)]
        self.stored = self._length = 0
        self._read_stored: Read = lambda rows, columns: []
        self._sealed: deque[tuple[int, pa.Table]] = deque()  # Each with the number of its first row.
        self._unsealed = 0
        self._newest: deque[R] = deque(maxlen=BATCH_ROWS)
        self._indexes: dict[str, dict[int, int]] = {}

    def __len__(self) -> int:
        return self._length

    def at(self, row: int) -> R:
        behind = row - len(self)
        return self._newest[behind] if -behind <= len(self._newest) else self._records(range(row, row + 1))[0]

    def append(self, row: R) -> None:
        for column, index in self._indexes.items():
            index[hash(getattr(row, column))] = self._length
        self._newest.append(row)
        self._length += 1
        self._unsealed += 1
        if self._unsealed == BATCH_ROWS:
            start = len(self) - BATCH_ROWS
            self._sealed.append((start, self.read(range(start, len(self)))))
            self._unsealed = 0

    def rely_on(self, read: Read, rows: int) -> None:
        """The first `rows` can be read from disk from now on, and so leave memory."""
        self._read_stored, self.stored, self._length = read, rows, max(self._length, rows)
        self._unsealed = min(self._unsealed, self._length - rows)
        while self._sealed and self._sealed[0][0] + BATCH_ROWS <= rows:
            self._sealed.popleft()

    @property
    def arrow(self) -> "pa.Table":
        return self.read(range(len(self)))

    def read(self, rows: range, columns: Sequence[str] = ()) -> "pa.Table":
        """These rows of these columns; by default, of all."""
        from sla_ray.state import arrow

        def within(start: int, stop: int) -> range:
            return range(max(start, rows.start), min(stop, rows.stop))

        columns = list(columns or self.columns)
        parts = self._read_stored(within(0, self.stored), columns)
        for start, batch in self._sealed:
            if wanted := within(max(start, self.stored), start + BATCH_ROWS):
                parts.append(batch.slice(wanted.start - start, len(wanted)).select(columns))
        unsealed = [self.at(row) for row in within(len(self) - self._unsealed, len(self))]
        return arrow.joined([*parts, arrow.from_records(self._kind, unsealed).select(columns)])

    def sorted_by(self, column: str) -> "pa.Table":
        """For a column that is nearly in order: it sorts a stretch at a time, and so needs no second copy of it all."""
        import pyarrow.compute as pc

        from sla_ray.state import arrow

        order, parts = pc.sort_indices(self.read(range(len(self)), [column])[column]), [self.read(range(0))]
        for first in range(0, len(order), SCAN_ROWS):
            low, high = pc.min_max(rows := order[first : first + SCAN_ROWS]).values()
            parts.append(self.read(range(low.as_py(), high.as_py() + 1)).take(pc.subtract(rows, low)))
        return arrow.joined(parts)

    def scan(self, columns: Sequence[str], start: int = 0) -> Iterator[tuple[Any, ...]]:
        """The values of a few columns, from row `start` on, in little memory however many rows there are."""
        in_memory = max(start, len(self) - len(self._newest))
        for first in range(start, in_memory, SCAN_ROWS):
            part = self.read(range(first, min(first + SCAN_ROWS, in_memory)), columns)
            yield from zip(*(column.to_pylist() for column in part.columns), strict=True)
        for row in self.tail(len(self) - in_memory):
            yield tuple(getattr(row, column) for column in columns)

    def tail(self, count: int) -> list[R]:
        """The last rows, oldest first."""
        newest = list(itertools.islice(reversed(self._newest), count))[::-1]
        older = self._records(range(max(0, len(self) - count), len(self) - len(newest)))
        self._newest.extendleft(older[::-1][: BATCH_ROWS - len(self._newest)])
        return older + newest

    def find(self, column: str, value: object) -> R | None:
        """The last row with this value. The first call for a column indexes it, by hash alone to save memory."""
        if column not in self._indexes:
            hashes = map(hash, itertools.chain.from_iterable(self.scan([column])))
            self._indexes[column] = dict(zip(hashes, itertools.count()))
        if (row := self._indexes[column].get(hash(value))) is None:
            return None
        return found if getattr(found := self.at(row), column) == value else None

    def _records(self, rows: range) -> list[R]:
        return [self._kind(**row) for row in self.read(rows).to_pylist()] if rows else []
