"""The report's figures, on small tables whose answers can be worked out by hand."""

import dataclasses
import math

import pandas as pd
import pytest

from sla_ray.report import analysis, charts, formats, grouping, standings
from sla_ray.report.clock import RunningClock
from sla_ray.report.diffs import read_patch
from sla_ray.report.standings import Budget, Entry
from sla_ray.state.records import Charge, Event, Trial, Verdict, outcome_of
from sla_ray.state.table import Table

NAN = math.nan
LOWER, HIGHER = -1, 1


def frame(kind, rows):
    table = Table(kind)
    for row in rows:
        table.append(row)
    return table.arrow.to_pandas()


def same(column, expected):
    return pd.Series(column).astype(float).tolist() == pytest.approx(expected, nan_ok=True)


def trial(number, direction, parent, candidate, score, status="valid", **fields):
    """Trial n ends at second 10n. A parent is its name and score."""
    place = {"trial": number, "lane": 0, "epoch": 1, "since": 1, "direction": direction}
    times = {"started": 10.0 * number - 10, "finished": 10.0 * number, "tokens": 100}
    result = {"candidate": candidate, "score": score, "status": status}
    return Trial(parent=parent[0], parent_score=parent[1], **place, **times, **result, **fields)


def charge(finished, role, fresh, cached, output, usd):
    tokens = {"input_tokens": fresh, "cached_tokens": cached, "output_tokens": output}
    return Charge(request=finished, call="", role=role, model="m", usd=usd, started=0, finished=finished, **tokens)


TRIALS = [
    trial(1, "a", ("seed", 100), "A", 90, promoted=True),
    trial(2, "b", ("A", 90), "B", 95),  # Its lane's baseline, though worse than the best.
    trial(3, "b", ("B", 95), "X", None, "crashed"),
    trial(4, "b", ("B", 95), "C", 70, promoted=True),
    trial(5, "a", ("A", 90), None, None, "interrupted"),
    trial(6, "a", ("A", 90), "D", 69),  # A better number that was not confirmed.
    trial(7, "b", ("C", 70), "B", 95, repeat=True),
    trial(8, "c", ("C", 70), None, None, "unchanged"),
    trial(9, "c", ("C", 70), None, None, "provider_failed"),
]
CHARGES = [*(charge(10 * n - 1, "worker", 10, 80, 10, 1.0) for n in range(1, 10)), charge(1, "advisor", 90, 0, 10, 3.0)]


@pytest.fixture(scope="module")
def trials():
    return frame(Trial, TRIALS)


@pytest.fixture(scope="module")
def usage():
    return frame(Charge, CHARGES)


@pytest.fixture(scope="module")
def progress(trials, usage):
    return analysis.progress(trials, usage, 100, LOWER)


@pytest.fixture(scope="module")
def curve(progress):
    return analysis.best_curve(progress, 100, {"tokens": 1000, "usd": 12.0, "seconds": 95.0, "trials": 8})


def test_the_best_is_the_last_promoted_score_not_the_best_number(progress):
    assert progress["best"].tolist() == [90, 90, 90, 70, 70, 70, 70, 70, 70]


def test_spend_counts_the_advisor_and_no_interrupted_trial(progress):
    assert progress["tokens"].tolist() == list(range(200, 1001, 100))
    assert progress["usd"].tolist() == list(range(4, 13))
    assert progress["trials"].tolist() == [1, 2, 3, 4, 4, 5, 6, 7, 8]


def test_a_curve_runs_from_the_seed_through_each_gain_to_the_end(curve):
    assert curve[["best", "tokens", "usd", "seconds", "trials"]].to_numpy().tolist() == [
        [100, 0, 0, 0, 0],
        [90, 200, 4, 10, 1],
        [70, 500, 7, 40, 4],
        [70, 1000, 12, 95, 8],
    ]


def test_one_unpriced_call_makes_the_dollars_unknown(trials):
    usage = frame(Charge, [*CHARGES[:8], dataclasses.replace(CHARGES[8], usd=None), CHARGES[9]])
    assert analysis.spent_by([10, 90], trials, usage)["usd"].isna().all()
    assert same(analysis.spend(usage)["usd"], [3, NAN])
    assert analysis.spend(usage)["usd_share"].isna().all()


def test_directions_keep_measured_inconclusive_and_no_evidence_apart(progress):
    table = analysis.directions(progress, LOWER)
    assert table["direction"].tolist() == ["b", "a", "c"]
    assert same(table["best"], [70, 69, NAN])
    assert table[analysis.OUTCOMES].to_numpy().tolist() == [[1, 2, 1, 0], [2, 0, 0, 1], [0, 0, 1, 1]]
    assert table["tokens"].tolist() == [400, 300, 200]


def test_work_that_was_cut_short_counts_only_if_it_improved():
    trials = [trial(1, "a", ("seed", 5), "A", score, cut_short="provider_failed") for score in (4, 5, 6)]
    assert analysis.outcomes(frame(Trial, trials), LOWER).tolist() == ["improved", "no_evidence", "no_evidence"]


def test_the_report_and_the_search_judge_each_trial_alike(trials):
    judged = [outcome_of(LOWER, t.status, t.score, t.parent_score, t.cut_short) for t in TRIALS]
    assert analysis.outcomes(trials, LOWER).tolist() == judged


def test_improvement_follows_the_direction_of_the_score(trials):
    assert analysis.outcomes(trials, HIGHER).tolist()[:2] == ["no_better", "improved"]


def test_the_lineage_passes_through_steps_that_were_no_gain(trials):
    steps = analysis.lineage(trials, "seed", LOWER)
    assert steps["trial"].tolist() == [1, 2, 4]
    assert steps["gain"].tolist() == [10, -5, 25]
    assert analysis.lineage(trials.assign(promoted=False), "seed", LOWER).empty


def test_the_lineage_ends_at_the_seed_even_if_a_trial_went_back_to_it():
    there_and_back = [trial(1, "a", ("seed", 5), "A", 6), trial(2, "a", ("A", 6), "seed", 5)]
    trials = frame(Trial, [*there_and_back, trial(3, "a", ("seed", 5), "B", 4, promoted=True)])
    assert analysis.lineage(trials, "seed", LOWER)["trial"].tolist() == [3]


def test_where_the_effort_went(trials, usage, curve):
    assert analysis.efficiency(trials, analysis.spend(usage), curve) == pytest.approx(
        {
            "advisor_token_share": 0.1,
            "advisor_usd_share": 0.25,
            "cache_share": 0.8,
            "after_last_gain": 0.5,
            "repeated_trials": 2,
            "repeated_trial_share": 0.25,
            "repeated_token_share": 0.2,
        }
    )


def test_a_run_without_tokens_is_measured_in_trials(curve):
    unmetered = curve.assign(tokens=0, usd=0.0, trials=[0, 1, 2, 8])
    assert analysis.usable_axes(unmetered) == ["seconds", "trials"]
    assert analysis.share_after_last_gain(unmetered) == 0.75


def test_evaluator_time():
    verdicts = [Verdict(status="timeout", seconds=60), *(Verdict(status="valid", seconds=s) for s in (1, 2, 6))]
    table = analysis.evaluator_time(frame(Verdict, verdicts))
    assert table.to_numpy().tolist() == [["valid", 3, 9, 2, 6], ["timeout", 1, 60, 60, 60]]


def test_running_time_leaves_out_the_gaps_between_sessions():
    turns = {
        100: "started",
        130: "finished",
        500: "steer",
        1000: "started",
        2000: "steer",
        5000: "forked",
        6000: "started",
    }
    events = frame(Event, [Event(kind=kind, detail="", time=time) for time, kind in turns.items()])
    clock = RunningClock(events, [110, 1020, 6005])  # The second session was killed after 20 seconds.
    assert clock.seconds([110, 500, 1010, 3000, 5000, 6005]).tolist() == [10, 30, 40, 50, 50, 55]
    assert clock.total == 55


# Several runs


def entry(steps, end, seconds_a_token=1.0, **fields):
    """From a seed of 100. `steps` maps tokens spent to new bests."""
    bests, tokens = [100, *steps.values()], pd.Series([0, *steps, end])
    spent = {"tokens": tokens, "usd": NAN, "seconds": tokens * seconds_a_token, "trials": tokens // 10}
    return Entry(pd.DataFrame({"best": [*bests, bests[-1]], **spent}).astype({"best": float}), **fields)


GROUPS = {
    "hare": [entry({10: 60}, 100), entry({20: 70}, 100)],
    "tortoise": [entry({50: 62, 80: 40}, 100), entry({40: 66, 100: 50}, 100)],
    "snail": [entry({90: 99}, 100)],
}


def test_a_band_is_the_mean_and_range_over_seeds():
    assert standings.band(GROUPS["hare"], "tokens").to_numpy().tolist() == [
        [0, 100, 100, 100],
        [10, 80, 60, 100],
        [20, 65, 60, 70],
        [100, 65, 60, 70],
    ]


def test_scores_along_the_budget_and_rank_flips():
    table = standings.scores_at_marks(GROUPS, Budget("tokens", 100, True), LOWER)
    assert table["score"].tolist() == [65, 65, 65, 100, 64, 45, 100, 100, 99]
    assert table["rank"].tolist() == [1, 2, 2, 2, 1, 1, 2, 3, 3]
    assert table.loc[table["flipped"], ["group", "mark"]].to_numpy().tolist() == [["hare", 0.25], ["tortoise", 0.25]]
    assert same(table["std"][::3], [50**0.5, 0, NAN])


def test_a_run_counts_only_as_far_as_it_got_unless_it_reached_its_target():
    groups = {"stopped": [entry({10: 60}, 30)], "done": [entry({10: 5}, 10, reached_target=True)]}
    table = standings.scores_at_marks(groups, Budget("tokens", 100, True), LOWER)
    assert same(table["score"], [60, NAN, NAN, 5, 5, 5])
    assert same(table["rank"], [2, NAN, NAN, 1, 1, 1])
    assert not table["flipped"].any()


def test_equal_scores_tie_whatever_rounding_does_to_their_mean():
    groups = {"one": [entry({10: 0.1}, 100)], "three": [entry({10: 0.1}, 100)] * 3}
    marks = standings.scores_at_marks(groups, Budget("tokens", 100, True), HIGHER)
    assert set(marks["rank"]) == {1} and marks["std"].max() == 0
    assert standings.spent_to_match(groups, "tokens", LOWER)["reached"].tolist() == [1, 1, 3, 3]


def test_the_common_budget_is_the_one_that_binds():
    capped = [entry({}, 100, budget={"tokens": 10_000, "trials": limit}) for limit in (10, 20)]
    assert standings.common_budget({"a": capped}) == ("trials", 10, True)
    assert standings.common_budget({"a": capped, "b": [entry({}, 5), entry({}, 70)]}) == ("tokens", 70, False)


def test_tokens_to_reach_the_others_final_score():
    table = standings.spent_to_match(GROUPS, "tokens", LOWER).set_index(["group", "rival"])
    assert table.loc[("tortoise", "hare"), ["target", "reached", "spent"]].tolist() == [65, 2, 75]
    assert table.loc[("hare", "hare"), ["reached", "spent"]].tolist() == [1, 10]
    assert same(table.loc[("hare", "tortoise"), ["reached", "spent"]], [0, NAN])


def test_wall_clock_gain_by_width_is_for_equal_spend():
    widths = {4: [entry({100: 50}, 200, seconds_a_token=0.25)], 1: [entry({50: 60}, 100)]}
    table = standings.gain_by_width(widths, "tokens", LOWER)
    columns = ["workers", "seconds", "speedup", "target", "seconds_to_target", "speedup_to_target"]
    assert table[columns].to_numpy().tolist() == [[1, 100, 1, 60, 50, 1], [4, 50, 4, 60, 25, 2]]


def test_a_fork_is_credited_only_with_what_came_after_it():
    at_fork = {"tokens": 30, "usd": NAN, "seconds": 30, "trials": 3}
    later = standings.since_fork(entry({10: 80, 30: 75, 60: 70}, 100).curve, at_fork, LOWER)
    assert later[["tokens", "best"]].to_numpy().tolist() == [[0, 0], [30, 5], [70, 5]]
    idle = standings.since_fork(entry({10: 80}, 30).curve, at_fork, LOWER)
    assert idle[["tokens", "best"]].to_numpy().tolist() == [[0, 0], [0, 0]]


def names(*runs):
    return grouping.group_names(runs, grouping.naming_keys(runs))


def test_runs_are_grouped_by_what_differs_other_than_the_seed():
    assert names({"seed": 0, "ray.cpus": 1}, {"seed": 1, "ray.cpus": 2}) == ["all runs"] * 2
    big, small = {"agent.price.input": 5, "agent.model": "big"}, {"agent.price.input": 1, "agent.model": "small"}
    assert names(big | {"workers": 1}, big | {"workers": 3}, small | {"workers": 3}) == [
        "workers=1 agent.model=big",
        "workers=3 agent.model=big",
        "workers=3 agent.model=small",
    ]


def test_long_settings_that_look_alike_stay_apart():
    assert len(set(names(*({"agent.command": f"{'x' * 50}{n}{'x' * 50}"} for n in range(3))))) == 3


# What a page is given


def test_thinning_keeps_every_new_best():
    progress = pd.DataFrame({"score": range(1000), "promoted": [n % 7 == 3 for n in range(1000)]})
    kept = charts.thin(progress, limit=20)
    assert kept["promoted"].sum() == 143 and len(kept) == 163


def test_merged_bars_keep_every_call_and_new_best():
    starts = pd.Series(range(1000))
    calls = pd.DataFrame({"lane": starts % 2, "started": starts, "seconds": starts + 2, "promoted": starts % 7 == 3})
    bars = charts.lane_bars(calls, limit=20)
    assert (len(bars), bars["calls"].sum(), bars["promoted"].sum()) == (20, 1000, 143)


def test_a_patch_is_read_by_position_not_by_what_its_lines_look_like():
    patch = "diff --git a/b/x y b/b/x y\n--- a/b/x y\n+++ b/b/x y\n@@ -7,2 +7,2 @@\n kept\n--- old\n+++ new\n"
    assert read_patch(patch, 10_000).lines == [
        ("file", None, "b/x y"),
        ("hunk", None, "@@ -7,2 +7,2 @@"),
        ("same", 7, " kept"),
        ("removed", None, "--- old"),
        ("added", 8, "+++ new"),
    ]
    short = read_patch(patch, 150)
    assert (len(short.lines), short.left_out, short.added, short.removed) == (2, 3, 1, 1)


def test_numbers_in_words():
    assert [formats.tokens(n) for n in (2492, 24_465, 999_700, 986_300_000)] == ["2,492", "24.5k", "1M", "986M"]
    assert [formats.seconds(s) for s in (0.25, 59.7, 3599.9)] == ["250 ms", "1 min 0 s", "1 h 0 min"]
    assert [formats.change(share) for share in (0.125, -0.0024, -0.0)] == ["+12.5%", "-0.24%", "0%"]
    assert formats.to_spread(1275.6667, 133.9) == "1,276"
    assert formats.usd(NAN) == formats.score(None) == formats.UNKNOWN
