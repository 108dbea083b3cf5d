"""One run's tables, boiled down. Pure functions of frames whose times are seconds spent running.

A higher `sign * score` is better. A curve has a row for the start, each new best and the end: the best score by then,
and what had been spent on each of the `AXES`.
"""

import math
from collections.abc import Mapping
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sla_ray.state.records import NO_EVIDENCE, Outcome, Status

AXES = ["tokens", "usd", "seconds", "trials"]
OUTCOMES = list(get_args(Outcome))
TOKEN_KINDS = ["input_tokens", "cached_tokens", "output_tokens"]


def share(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


def outcomes(trials: pd.DataFrame, sign: int) -> NDArray[np.str_]:
    """`records.outcome_of`, for a whole frame at once."""
    improved = sign * trials["score"] > sign * trials["parent_score"]
    tells_something = trials["cut_short"].isna() & ~trials["status"].isin(list(NO_EVIDENCE))
    no_better = tells_something & trials["score"].notna()
    return np.select([improved, no_better, tells_something], OUTCOMES[:3], OUTCOMES[3])


def spent_by(seconds: ArrayLike, trials: pd.DataFrame, usage: pd.DataFrame) -> pd.DataFrame:
    """What had been spent at these moments. Dollars are NaN unless every model call has a price."""
    seconds, calls = np.asarray(seconds, float), usage.sort_values("finished")
    settled = np.searchsorted(calls["finished"], seconds, side="right")
    counted = np.sort(trials["finished"][trials["status"] != Status.INTERRUPTED])
    usd = np.cumsum(np.append(0.0, calls["usd"]))
    return pd.DataFrame(
        {
            "tokens": np.cumsum(np.append(0, calls[TOKEN_KINDS].sum(axis=1).astype(int)))[settled],
            "usd": np.nan if np.isnan(usd[-1]) else usd[settled],
            "seconds": seconds,
            "trials": np.searchsorted(counted, seconds, side="right"),
        }
    )


def progress(trials: pd.DataFrame, usage: pd.DataFrame, seed_score: float, sign: int) -> pd.DataFrame:
    """Each trial, in the order of the record. The best is the last promoted score: a better number may be noise."""
    best = trials["score"].where(trials["promoted"]).ffill().fillna(seed_score)
    kept = trials[["trial", "lane", "direction", "status", "score", "promoted", "summary", "started"]]
    described = kept.assign(outcome=outcomes(trials, sign), best=best, trial_tokens=trials["tokens"])
    return described.join(spent_by(trials["finished"].cummax(), trials, usage))


def best_curve(progress: pd.DataFrame, seed_score: float, totals: Mapping[str, float]) -> pd.DataFrame:
    gains = progress.loc[progress["promoted"], ["trial", "best", *AXES]]
    start = {"best": seed_score} | {axis: 0 * totals[axis] for axis in AXES}  # An unknown price stays unknown.
    end = {"best": gains["best"].iloc[-1] if len(gains) else seed_score, **totals}
    curve = pd.concat([pd.DataFrame([start]), gains, pd.DataFrame([end])], ignore_index=True)
    return curve[["trial", "best", *AXES]].astype({"trial": "Int64", "tokens": int, "trials": int})


def usable_axes(curve: pd.DataFrame) -> list[str]:
    """Tokens and dollars need a model and its price."""
    return [axis for axis in AXES if axis in ("seconds", "trials") or curve[axis].iloc[-1] > 0]


def effort_axis(curve: pd.DataFrame) -> str:
    return "tokens" if "tokens" in usable_axes(curve) else "trials"


def share_after_last_gain(curve: pd.DataFrame) -> float:
    """Of the tokens, or of the trials where there are none."""
    at_last_gain, total = curve[effort_axis(curve)].iloc[-2:]
    return share(total - at_last_gain, total)


def directions(progress: pd.DataFrame, sign: int) -> pd.DataFrame:
    """The winner's direction first, and then by best score."""
    flags = {outcome: progress["outcome"] == outcome for outcome in OUTCOMES}
    merit = sign * progress["score"].mask(flags["no_evidence"])
    groups = progress.assign(merit=merit, **flags).groupby("direction", sort=False)
    table = groups.agg(
        best=("merit", "max"),
        trials=("trial", "size"),
        new_bests=("promoted", "sum"),
        **{outcome: (outcome, "sum") for outcome in OUTCOMES},
        tokens=("trial_tokens", "sum"),
        first_trial=("trial", "min"),
        last_trial=("trial", "max"),
    ).reset_index()
    table["winner"] = table["direction"].isin(progress["direction"][progress["promoted"]].tail(1))
    table = table.sort_values(["winner", "best"], ascending=False, kind="stable", ignore_index=True)
    return table.assign(best=sign * table["best"])


def lineage(trials: pd.DataFrame, seed: str, sign: int) -> pd.DataFrame:
    """The trials that lead from the seed to the best. A candidate comes from the first trial that submitted it."""
    parents, firsts = trials["parent"].tolist(), trials["candidate"].dropna().drop_duplicates()
    row_of = dict(zip(firsts.tolist(), firsts.index.tolist(), strict=True))
    row_of.pop(seed, None)
    rows = np.flatnonzero(trials["promoted"])[-1:].tolist()
    while rows and (row := row_of.get(parents[rows[-1]], math.inf)) < rows[-1]:
        rows.append(row)
    columns = ["trial", "lane", "direction", "parent", "candidate", "parent_score", "score", "promoted", "summary"]
    steps = trials.iloc[rows[::-1]][columns].reset_index(drop=True)
    return steps.assign(gain=sign * (steps["score"] - steps["parent_score"]))


def spend(usage: pd.DataFrame) -> pd.DataFrame:
    """By role and model. The cache share is that of the input."""
    table = (
        usage.groupby(["role", "model"])
        .agg(
            requests=("request", "size"),
            estimated=("estimated", "sum"),
            priced=("usd", "count"),
            **{column: (column, "sum") for column in [*TOKEN_KINDS, "usd"]},
        )
        .reset_index()
    )
    tokens = table[TOKEN_KINDS].sum(axis=1)
    usd = table.pop("usd").where(table.pop("priced") == table["requests"])
    return table.assign(
        tokens=tokens,
        usd=usd,
        cache_share=table["cached_tokens"] / (table["cached_tokens"] + table["input_tokens"]),
        token_share=tokens / tokens.sum(),
        usd_share=usd / usd.sum(skipna=False),
    )


def evaluator_time(candidates: pd.DataFrame) -> pd.DataFrame:
    seconds = candidates.groupby("status")["seconds"]
    table = seconds.agg(candidates="size", seconds="sum", median="median", longest="max").reset_index()
    return table.sort_values("candidates", ascending=False, kind="stable", ignore_index=True)


def efficiency(trials: pd.DataFrame, spend: pd.DataFrame, curve: pd.DataFrame) -> dict[str, Any]:
    """Where the effort went. A repeated trial handed in a candidate that was known already, or changed nothing."""
    advisor, cached = spend[spend["role"] == "advisor"], spend["cached_tokens"].sum()
    repeated = trials["repeat"] | (trials["status"] == Status.UNCHANGED)
    return {
        "advisor_token_share": share(advisor["tokens"].sum(), spend["tokens"].sum()),
        "advisor_usd_share": share(advisor["usd"].sum(), spend["usd"].sum(skipna=False)),
        "cache_share": share(cached, cached + spend["input_tokens"].sum()),
        "after_last_gain": share_after_last_gain(curve),
        "repeated_trials": int(repeated.sum()),
        "repeated_trial_share": share(repeated.sum(), curve["trials"].iloc[-1]),
        "repeated_token_share": share(trials["tokens"][repeated].sum(), spend["tokens"].sum()),
    }
