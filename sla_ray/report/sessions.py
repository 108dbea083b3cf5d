"""What a run's events say about it: when it ran, under which settings, and how it ended."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sla_ray.state.run import is_claimed

CLOSING = ("finished", "failed")
SESSION_KINDS = ("started", "changed")  # Their detail holds the settings, as JSON.


class State(NamedTuple):
    name: str  # running, finished, failed, cut off or not started
    reason: str


class RunningClock:
    """Turns Unix times into seconds spent running, which leave out the gaps between sessions."""

    def __init__(self, events: pd.DataFrame, activity: ArrayLike) -> None:
        """`activity` is when calls began and ended: a session that was killed ended with the last of those."""
        starts = events["time"][events["kind"] == "started"]
        closings = np.sort([*events["time"][events["kind"].isin(CLOSING)], np.inf])
        times = np.sort(np.concatenate([starts, closings[:-1], np.asarray(activity, float)]))
        times = times[~np.isnan(times)] if len(times) else np.zeros(1)
        self._starts = np.unique([times[0], *starts])
        last_records = times[np.searchsorted(times, [*self._starts[1:], np.inf]) - 1]
        next_closings = closings[np.searchsorted(closings, self._starts, side="right")]
        self._lengths = np.minimum(last_records, next_closings) - self._starts
        self._offsets = np.cumsum(self._lengths) - self._lengths
        self.total = float(self._lengths.sum())

    def seconds(self, times: ArrayLike) -> NDArray[np.float64]:
        times = np.asarray(times, float)
        session = np.maximum(np.searchsorted(self._starts, times, side="right") - 1, 0)
        return self._offsets[session] + np.clip(times - self._starts[session], 0, self._lengths[session])


def last_detail(events: pd.DataFrame, *kinds: str) -> dict[str, Any]:
    """The JSON object in the last event of these kinds; empty if there is none."""
    try:
        detail = json.loads(events["detail"][events["kind"].isin(kinds)].iloc[-1])
    except (IndexError, ValueError):
        return {}
    return detail if isinstance(detail, dict) else {}


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Under the dotted keys that users type. What is not set is left out."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        elif value not in (None, []):
            flat[f"{prefix}{key}"] = value
    return flat


def state_of(folder: Path, events: pd.DataFrame) -> State:
    turns = events[events["kind"].isin(["started", "forked", *CLOSING])]
    kind, detail = turns[["kind", "detail"]].iloc[-1] if len(turns) else (None, "")
    if kind in CLOSING:
        return State(kind, detail)
    if is_claimed(folder):
        return State("running", "It is still running. This is how it stood at its last record.")
    if kind == "started":
        return State("cut off", "Its process ended without saying why. Nothing on record is lost: resume it to go on.")
    return State("not started", "It has not started.")
