"""Writes the task folder, with the split where only the evaluator can read it."""

import shutil
from dataclasses import dataclass
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pydantic

from sla_ray.errors import UserError
from sla_ray.evaluators.covertype.allowed import ALLOWED
from sla_ray.validation import validate

REAL_ROWS, GENERATED_ROWS = 50_000, 3_000


@dataclass(frozen=True)
class Options:
    data: str = "uci"
    rows: pydantic.PositiveInt | None = None


def write_task(folder: Path, **given: Any) -> None:
    options = validate(Options, given, "task")
    if not (find_spec("xgboost") and find_spec("sklearn")):
        raise UserError("This task needs XGBoost and scikit-learn: pip install xgboost-cpu scikit-learn")
    from sla_ray.evaluators.covertype import data

    if options.data == "generated":
        origin, table = "a generated stand-in for Covertype", data.generate(options.rows or GENERATED_ROWS)
    elif options.data == "uci":
        origin, table = "UCI Covertype", data.download()
    else:
        origin, table = f"Covertype from {Path(options.data).name}", data.read(Path(options.data).expanduser())
    train, held_out = data.split(table, options.rows or REAL_ROWS)

    shutil.copytree(str(files("sla_ray.tasks") / "covertype"), folder, dirs_exist_ok=True)
    np.savez_compressed(folder / "split.npz", train=train, held_out=held_out, label=f"{origin}, {len(train):,} rows")
    template = jinja2.Template((folder / "task.md.jinja").read_text(), undefined=jinja2.StrictUndefined)
    shares = ", ".join(f"{np.mean(train[:, -1] == label):.1%}" for label in data.CLASSES)
    sizes = {"train": f"{len(train):,}", "held_out": f"{len(held_out):,}"}
    (folder / "task.md").write_text(template.render(origin=origin, shares=shares, allowed=ALLOWED, **sizes))
