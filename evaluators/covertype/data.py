"""The table: 54 feature columns, then the class, 1 to 7."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.datasets import fetch_covtype
from sklearn.model_selection import train_test_split

from sla_ray.errors import UserError

Table = NDArray[np.float32]
FEATURES, CLASSES = 54, np.arange(1, 8)
HELD_OUT_SHARE = 0.2
OTHER_SOURCES = "Give your own copy with task.data=PATH, or try the task with task.data=generated."


def download() -> Table:
    try:
        return np.column_stack(fetch_covtype(return_X_y=True, n_retries=0)).astype(np.float32)
    except OSError as error:
        raise UserError(f"scikit-learn could not download Covertype ({error}). {OTHER_SOURCES}") from None


def read(path: Path) -> Table:
    """UCI's covtype.data, compressed or not, or a CSV file of it with a header and perhaps an id column."""
    try:
        has_header = pd.read_csv(path, header=None, nrows=1).dtypes.iloc[-1].kind not in "if"
        frame = pd.read_csv(path, header=0 if has_header else None, dtype=np.float32)
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"task.data: {path} cannot be read as a table of numbers ({error}). {OTHER_SOURCES}") from None
    table = frame.to_numpy()[:, -(FEATURES + 1) :]
    if table.shape[1] != FEATURES + 1 or not np.isin(table[:, -1], CLASSES).all() or np.isinf(table).any():
        raise UserError(f"task.data: each row of {path} must end with {FEATURES} features and a class from 1 to 7.")
    return table


def generate(rows: int) -> Table:
    """Covertype's shape, with uneven classes that depend on the columns in no linear way. It is not Covertype."""
    random = np.random.RandomState(0)  # Its streams never change between versions of numpy.
    one_hot = [np.eye(kinds)[random.randint(kinds, size=rows)] for kinds in (4, 40)]
    features = np.column_stack([random.normal(size=(rows, 10)), *one_hot])
    influence = random.normal(size=(FEATURES, 12)) * (0.7 ** np.arange(FEATURES) + 0.05)[:, None]
    affinity = np.tanh(features @ influence) @ random.normal(size=(12, len(CLASSES)))
    affinity = (affinity - affinity.mean(axis=0)) / affinity.std(axis=0) + np.linspace(0.8, 0, len(CLASSES))
    labels = CLASSES[(affinity + random.normal(scale=0.1, size=affinity.shape)).argmax(axis=1)]
    return np.column_stack([features, labels]).astype(np.float32)


def split(table: Table, rows: int) -> tuple[Table, Table]:
    """Training and held-out rows, `rows` together at most, each with the table's class shares."""
    rows = min(rows, len(table))
    held_out = round(rows * HELD_OUT_SHARE)
    too_few = UserError(f"{rows:,} rows do not put all 7 classes in both splits. Raise task.rows, or check task.data.")
    try:
        train, test = train_test_split(
            table, train_size=rows - held_out, test_size=held_out, stratify=table[:, -1], random_state=0
        )
    except ValueError:
        raise too_few from None
    if not all(np.isin(CLASSES, part[:, -1]).all() for part in (train, test)):
        raise too_few
    return train, test
