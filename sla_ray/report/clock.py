"""Time as reports count it."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sla_ray.report.sessions import CLOSING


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
