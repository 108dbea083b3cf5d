"""The data that `templates/charts.js` draws, thinned to what a browser handles with ease."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sla_ray.report import analysis, standings, words
from sla_ray.report.frames import Run
from sla_ray.state.records import Trial, clip

MAX_DOTS, MAX_BARS, MAX_MARKS = 3000, 3000, 40
TEXT_LENGTH = 100
DECIMALS = {"usd": 4, "seconds": 3, "started": 3}
MARK_NAMES = {"started": "resumed", "steer": "steered", "changed": "changed", "forked": "forked"}

Chart = dict[str, Any]


def evenly(frame: pd.DataFrame, limit: int) -> pd.DataFrame:
    """At most `limit` rows, the first and the last among them."""
    return frame if len(frame) <= limit else frame.iloc[np.linspace(0, len(frame) - 1, limit).round().astype(int)]


def thin(progress: pd.DataFrame, limit: int = MAX_DOTS) -> pd.DataFrame:
    """Every new best, and an even sample of the other scored trials."""
    others = progress[progress["score"].notna() & ~progress["promoted"]]
    return progress[progress["promoted"] | progress.index.isin(evenly(others, limit).index)]


def lane_bars(calls: pd.DataFrame, limit: int = MAX_BARS) -> pd.DataFrame:
    """A bar a call. With too many, those of a lane that start in one slice of time share the bar of the longest."""
    slices = calls.index.to_series()
    if len(calls) > limit:
        slices = pd.cut(calls["started"], max(1, limit // calls["lane"].nunique()), labels=False)
    groups = calls.assign(length=calls["seconds"] - calls["started"]).groupby([calls["lane"], slices])
    bars = groups.agg(
        started=("started", "min"),
        seconds=("seconds", "max"),
        promoted=("promoted", "sum"),
        calls=("started", "size"),
        longest=("length", "idxmax"),
    ).reset_index(drop=True)
    return bars.join(calls.drop(columns=["started", "seconds", "promoted"]), on="longest").drop(columns="longest")


def direction_numbers(run: Run) -> dict[str, int]:
    """In the order in which they began, so that neighbours in time differ in colour."""
    tags = [*run.directions.sort_values("first_trial")["direction"], *(t.direction for t in _in_flight(run))]
    return {tag: number for number, tag in enumerate(dict.fromkeys(tags))}


def progress_chart(run: Run) -> Chart:
    axes, dots = analysis.usable_axes(run.curve), thin(run.progress)
    described = pd.concat([evenly(part, MAX_DOTS) for _, part in dots.groupby("promoted")] or [dots])
    return {
        "kind": "progress",
        "axes": axes,
        "axis": analysis.effort_axis(run.curve),
        "sign": run.task.sign,
        "seed": run.seed_score,
        "end": {axis: run.summary[axis] for axis in axes},
        "dots": columns(dots[["trial", "score", *axes]].assign(promoted=dots["promoted"].astype(int))),
        "notes": columns(_with_colours(described, run)[["trial", "lane", "direction", "colour", "summary"]]),
        "marks": columns(_marks(run)),
    }


def lanes_chart(run: Run) -> Chart:
    """The Advisor's calls are lane -1."""
    shown = ["trial", "lane", "direction", "status", "score", "promoted", "summary", "started", "seconds"]
    advice = run.timeline("advice").rename(columns={"number": "trial", "finished": "seconds"})
    advice = advice.assign(lane=-1, direction="", score=np.nan, promoted=False, summary="")
    in_flight = pd.DataFrame(_in_flight(run), columns=[*shown[:-1]]).assign(seconds=run.clock.total)
    in_flight["started"] = run.clock.seconds(in_flight["started"])
    calls = pd.concat([part[shown] for part in (run.progress, advice, in_flight) if len(part)], ignore_index=True)
    return {"kind": "lanes", "end": run.clock.total, "bars": columns(_with_colours(lane_bars(calls), run))}


def curves_chart(groups: standings.Groups, colours: Mapping[str, int], points: int) -> Chart:
    axes = standings.common_axes(groups)
    series = [
        {
            "name": words.printable(name),
            "colour": colours[name],
            "on": {axis: columns(evenly(standings.band(group, axis), points)) for axis in axes},
        }
        for name, group in groups.items()
    ]
    return {"kind": "curves", "axes": axes, "axis": standings.common_budget(groups).axis, "series": series}


def columns(frame: pd.DataFrame) -> dict[str, list[Any]]:
    return {name: list(map(_plain, column.tolist())) for name, column in frame.round(DECIMALS).items()}


def _plain(value: Any) -> Any:
    return words.printable(clip(value, TEXT_LENGTH)) if isinstance(value, str) else value


def _in_flight(run: Run) -> list[Trial]:
    return run.reader.history.open(Trial)


def _with_colours(frame: pd.DataFrame, run: Run) -> pd.DataFrame:
    return frame.assign(colour=frame["direction"].map(direction_numbers(run)))


def _marks(run: Run) -> pd.DataFrame:
    """The moments at which someone stepped in. A fork's own start is no second mark."""
    events = run.timeline("events")
    is_first_start = (events["kind"] == "started") & events["kind"].shift(fill_value="forked").eq("forked")
    events = evenly(events[events["kind"].isin(list(MARK_NAMES)) & ~is_first_start], MAX_MARKS)
    return run.spent_by(events["time"]).assign(name=events["kind"].map(MARK_NAMES).tolist())
