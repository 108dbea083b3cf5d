"""What `templates/comparison.html` shows of several runs."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from sla_ray.report import charts, grouping, standings
from sla_ray.report.comparison import Comparison, Contest, conditions
from sla_ray.report.frames import Run
from sla_ray.state.run import REPORT

MAX_CURVE_POINTS = 60_000  # On the whole page.
MAX_RIVALS = 12


def comparison_view(comparison: Comparison, out: Path) -> dict[str, Any]:
    lines = sum(len(contest.groups) + len(contest.forks) for contest in comparison.contests)
    points = max(2, min(charts.MAX_DOTS, MAX_CURVE_POINTS // (4 * lines or 1)))
    return {
        "run_count": len(comparison.runs),
        "contests": [_contest_view(contest, points) for contest in comparison.contests],
        "unscored": comparison.unscored,
        "links": {run.name: _link(run, out) for run in comparison.runs},
    }


def _contest_view(contest: Contest, points: int) -> dict[str, Any]:
    tables, colours = contest.tables, {name: number for number, name in enumerate(contest.groups)}
    rivals = tables["groups"]["group"].head(MAX_RIVALS).tolist()
    matches = {(row["group"], row["rival"]): row for row in tables["matches"].to_dict("records")}
    view = {
        "contest": contest,
        "colours": colours,
        "groups": tables["groups"].to_dict("records"),
        "runs": tables["runs"].to_dict("records"),
        "chart": charts.curves_chart(contest.groups, colours, points) | {"label": "Score", "sign": contest.task.sign},
        "marks": _by(tables["marks"], "group"),
        "matches": {group: [matches[group, rival] for rival in rivals] for group in rivals},
        "widths": _by(tables["widths"], "family") if "widths" in tables else {},
        "differences": _differences(contest),
        "forks": None,
    }
    if contest.forks:
        view["forks"] = {
            "budget": standings.common_budget(contest.forks),
            "chart": charts.curves_chart(contest.forks, colours, points) | {"label": "Gain since the fork", "sign": 1},
            "marks": _by(tables["forks"].rename(columns={"gain": "score"}), "group"),
        }
    return view


def _by(table: pd.DataFrame, key: str) -> dict[str, list[dict[str, Any]]]:
    return {name: rows.to_dict("records") for name, rows in table.groupby(key, sort=False)}


def _differences(contest: Contest) -> dict[str, dict[str, Any]]:
    """Every setting in which the groups differ, if their names leave some out."""
    firsts = {name: conditions(members[0]) for name, members in contest.members.items()}
    keys = grouping.differing_keys(list(firsts.values()))
    return {name: {key: first.get(key) for key in keys} for name, first in firsts.items() if keys != contest.keys}


def _link(run: Run, out: Path) -> str | None:
    """To the run's own page, if it has one."""
    page = run.reader.folder / REPORT
    is_linked = page.exists() and page != out.resolve()
    return "./" + quote(os.fsencode(os.path.relpath(page, out.resolve().parent))) if is_linked else None
