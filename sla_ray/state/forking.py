"""Any prefix of a journal is a checkpoint, so a fork is a copy of one."""

import json
import math
import os
import shutil
from pathlib import Path
from typing import NamedTuple

from sla_ray.errors import UserError
from sla_ray.state.history import History, Totals
from sla_ray.state.journal import Journal, replay
from sla_ray.state.records import Event, Trial
from sla_ray.state.run import HEADER, JOURNAL, RunReader


class ForkPoint(NamedTuple):
    origin: RunReader
    label: str
    offset: int
    spent: Totals
    calls: set[str]


def find_fork_point(origin: RunReader, at: str, trial: object = None) -> ForkPoint:
    """Just after a trial ends: the one named, or the first by which the share `at` of the spend was reached.

    Spend is tokens, or trials in a run that used none.
    """
    measure = "tokens" if origin.history.totals.tokens else "trials"
    goal = _share(at) * getattr(origin.history.totals, measure)
    history, offset, calls = History(), 0, set()
    for record, time, offset in replay(origin.folder / JOURNAL):  # noqa: B007
        history.apply(record, time)
        calls.add(getattr(record, "call", ""))
        ended = record.trial if isinstance(record, Trial) and record.finished is not None else None
        if trial is not None:
            if ended == trial:
                break
        elif history.seed and (ended or not goal) and getattr(history.totals, measure) >= goal:
            break
    else:
        if trial is not None or not history.seed:
            raise UserError(f"{origin.folder} has no finished trial {trial or 'yet'}.")
    return ForkPoint(origin, f"trial {trial}" if trial else at, offset, history.totals, calls)


def _share(text: str) -> float:
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = math.nan
    if not 0 <= share <= 1:
        raise UserError(f"at={text} is not a share from 0 to 1. To fork from a trial, write trial=NUMBER.")
    return share


def copy_up_to(point: ForkPoint, folder: Path) -> None:
    """The header comes last: until then the folder is no run."""
    origin = point.origin.folder
    shutil.copytree(origin / "store", folder / "store", ignore=shutil.ignore_patterns("tmp_*"), copy_function=_link)
    (folder / "calls").mkdir()
    for file in (origin / "calls").iterdir():
        if file.name.partition(".")[0] in point.calls:
            shutil.copyfile(file, folder / "calls" / file.name)
    shutil.copyfile(origin / ".gitignore", folder / ".gitignore")
    shutil.copyfile(origin / JOURNAL, folder / JOURNAL)
    journal, now = Journal(folder / JOURNAL), point.spent.last_time
    journal.truncate(point.offset)
    journal.append([Event(kind="forked", detail=json.dumps({"origin": str(origin), "at": point.label}), time=now)], now)
    journal.close()
    header = point.origin.header | {"secret": [*point.origin.header["secret"], str(origin)]}
    (folder / HEADER).write_text(json.dumps(header, indent=2), encoding="utf-8")


def _link(source: str, target: str) -> None:
    """Git's objects never change, so runs on one disk can share them."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
