"""An append-only Arrow table of one kind of record."""

import dataclasses
import itertools
import typing
from collections import deque
from typing import Generic, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from sla_ray.state.records import Record

R = TypeVar("R", bound=Record)

BATCH_ROWS = 1024
ARROW_TYPES = {int: pa.int64(), float: pa.float64(), str: pa.string(), bool: pa.bool_()}


def schema_of(kind: type) -> pa.Schema:
    hints = typing.get_type_hints(kind)
    types = {name: (typing.get_args(hint) or (hint,))[0] for name, hint in hints.items()}
    return pa.schema([(field.name, ARROW_TYPES[types[field.name]]) for field in dataclasses.fields(kind)])


class Table(Generic[R]):
    """Rows are sealed into Arrow in batches. The newest also stay as records, which is how the search reads them."""

    def __init__(self, kind: type[R], stored: pa.Table | None = None) -> None:
        self._kind = kind
        self._sealed = schema_of(kind).empty_table() if stored is None else stored
        self._newest = deque(self.records(self._sealed.slice(max(0, len(self._sealed) - BATCH_ROWS))), BATCH_ROWS)
        self._unsealed = 0

    def __len__(self) -> int:
        return len(self._sealed) + self._unsealed

    def append(self, row: R) -> None:
        self._newest.append(row)
        self._unsealed += 1
        if self._unsealed == BATCH_ROWS:
            self._sealed, self._unsealed = self.arrow, 0

    @property
    def arrow(self) -> pa.Table:
        rows, schema = self.tail(self._unsealed), self._sealed.schema
        columns = [pa.array([getattr(row, field.name) for row in rows], field.type) for field in schema]
        return pa.concat_tables([self._sealed, pa.table(columns, schema=schema)])

    def tail(self, count: int) -> list[R]:
        """The last rows, oldest first."""
        if len(self._newest) < min(count, len(self)):
            return self.records(self.arrow.slice(max(0, len(self) - count)))
        return list(itertools.islice(reversed(self._newest), count))[::-1]

    def find(self, column: str, value: object) -> R | None:
        """The row with this value in a column whose values are unique."""
        if row := next((row for row in reversed(self._newest) if getattr(row, column) == value), None):
            return row
        index = pc.index(self._sealed[column], value).as_py() if len(self) > len(self._newest) else -1
        return self.records(self._sealed.slice(index, 1))[0] if index >= 0 else None

    def records(self, rows: pa.Table) -> list[R]:
        return [self._kind(**row) for row in rows.to_pylist()]
