"""Tables as files. Parquet holds text exactly; CSV holds it so that no spreadsheet or terminal acts on it."""

import csv
import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from sla_ray.report.words import printable

FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\n]")  # Some spreadsheets take the full-width signs too.


def write_tables(tables: Mapping[str, pd.DataFrame], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.to_parquet(folder / f"{name}.parquet", index=False)
        texts = [column for column in table if pd.api.types.is_string_dtype(table[column].dtype)]
        inert = table.assign(**{column: table[column].map(inert_cell) for column in texts})
        inert.to_csv(folder / f"{name}.csv", index=False, quoting=csv.QUOTE_NONNUMERIC)


def inert_cell(value: object) -> object:
    """A leading apostrophe tells a spreadsheet that the cell is text."""
    return "'" * bool(FORMULA.match(value)) + printable(value) if isinstance(value, str) else value
