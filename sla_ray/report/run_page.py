"""What `templates/run.html` shows of one run."""

from pathlib import Path
from typing import Any

import pandas as pd

from sla_ray.report import analysis, charts, words
from sla_ray.report.diffs import Diff, read_patch
from sla_ray.report.frames import Run
from sla_ray.report.sessions import SESSION_KINDS
from sla_ray.state.records import Status, clip

MAX_DIRECTIONS, MAX_STEPS, MAX_ROWS = 100, 25, 50
WHOLE_DIFF_ROOM, STEP_DIFF_ROOM = 200_000, 20_000  # Characters.


def run_view(run: Run) -> dict[str, Any]:
    history, scored = run.reader.history, not pd.isna(run.seed_score)
    best = history.best if scored else None
    return {
        "run": run,
        "summary": run.summary,
        "best": best,
        "verdict": history.verdict(best.candidate) if best else None,
        "confirmation": words.confirmation_in_words(history, best.candidate) if best else "",
        "effort": analysis.effort_axis(run.curve),
        "origin": Path(str(run.fork.get("origin", ""))).name if run.fork else "",
        "last_record": pd.to_datetime(history.totals.last_time, unit="s") if history.totals.last_time else None,
        "progress_chart": charts.progress_chart(run) if scored else None,
        "is_thinned": run.progress["score"].count() - run.summary["new_bests"] > charts.MAX_DOTS,
        "lanes_chart": charts.lanes_chart(run) if history.totals.trials_started or len(run.progress) else None,
        "is_merged": len(run.progress) + len(history.advice) > charts.MAX_BARS,
        "directions": _directions(run),
        "whole_diff": _diff(run, run.reader.seed, best.candidate, WHOLE_DIFF_ROOM) if best and best.trial else None,
        "steps": _steps(run),
        "comparisons": _comparisons(run),
        "failures": _failures(run),
        "spend": run.spend.head(MAX_ROWS).to_dict("records"),
        "evaluator_time": run.evaluator_time.to_dict("records"),
        "events": _events(run),
    }


def _directions(run: Run) -> list[dict[str, Any]]:
    shown = run.directions.head(MAX_DIRECTIONS)
    tags, assignments = shown["direction"], run.timeline("assignments")
    proposals = assignments[assignments["direction"].isin(tags)].groupby("direction")["proposal"].last().dropna()
    shown = shown.assign(colour=tags.map(charts.direction_numbers(run)), proposal=[proposals.get(t, "") for t in tags])
    return shown.to_dict("records")


def _steps(run: Run) -> list[dict[str, Any]]:
    """Of a long lineage, the last step and those that gained the most."""
    lineage = run.lineage
    shown = lineage[lineage.index.isin([*lineage["gain"].iloc[:-1].nlargest(MAX_STEPS - 1).index, len(lineage) - 1])]
    colours = charts.direction_numbers(run)
    return [
        step
        | {
            "diff": _diff(run, step["parent"], step["candidate"], STEP_DIFF_ROOM),
            "colour": colours[step["direction"]],
            "relative_gain": analysis.share(step["gain"], abs(step["parent_score"])),
        }
        for step in shown.to_dict("records")
    ]


def _diff(run: Run, old: str, new: str, room: int) -> Diff | None:
    """None if the store lacks either side, as it may for a parent that an outside framework names."""
    try:
        return read_patch(run.reader.store.diff(old, new), room)
    except (KeyError, ValueError):
        return None


def _comparisons(run: Run) -> list[dict[str, Any]]:
    """The latest first. The seed's comparison with itself only measures the noise."""
    table = run.table("comparisons").query("challenger != incumbent").tail(MAX_ROWS)
    trials = run.timeline("trials")
    trials = trials[trials["candidate"].isin(table["challenger"])].drop_duplicates("candidate")
    return table.assign(trial=table["challenger"].map(trials.set_index("candidate")["trial"]))[::-1].to_dict("records")


def _failures(run: Run) -> list[dict[str, Any]]:
    """The latest trial of each status that has no score, and how many there were."""
    trials = run.timeline("trials")
    failed = trials[trials["status"] != Status.VALID]
    latest = failed.drop_duplicates("status", keep="last")
    counts = latest["status"].map(failed["status"].value_counts())
    feedback = [run.reader.history.trials.at(row).feedback for row in latest.index]
    latest = latest.assign(count=counts, feedback=feedback, outcome=analysis.outcomes(latest, run.task.sign))
    return latest.sort_values("count", ascending=False, kind="stable").to_dict("records")


def _events(run: Run) -> list[dict[str, Any]]:
    events = run.table("events").assign(seconds=run.timeline("events")["time"]).tail(MAX_ROWS)
    return [
        event | {"detail": "" if event["kind"] in (*SESSION_KINDS, "forked") else clip(event["detail"], 1000)}
        for event in events.to_dict("records")
    ]
