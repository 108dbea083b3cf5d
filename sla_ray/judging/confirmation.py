"""Decides whether a would-be best really beats the incumbent, by fresh measurements in interleaved pairs.

It is a sequential t-test on the trimmed mean of the pairs, since timings have outliers. Each look spends so little of
the error budget that equal code is promoted less than once in a hundred times. Only a close call takes all the pairs.
"""

import math
import random
import statistics
from collections.abc import Callable
from typing import Literal

from scipy.special import stdtrit

from sla_ray.state.records import Comparison, Status, Verdict

FIRST_LOOK, MAX_PAIRS = 4, 40
PAIRS_FOR_NOISE = 6  # When a candidate is compared with itself.
ERROR_PER_LOOK = 0.0004
TRIMMED = 0.15  # Of the pairs, at each end.
GIVE_UP_BELOW = {4: -0.3, 8: 0.3, 14: 0.8, 22: 1.5, 30: 2.2}  # The t statistic, from this many pairs on.

Side = Literal["challenger", "incumbent"]


def confirm(
    measure: Callable[[Side], Verdict], sign: int, chance: random.Random, max_pairs: int = MAX_PAIRS
) -> Comparison | Verdict:
    """The comparison, or a verdict with no score if a measurement failed."""
    scores: dict[Side, list[float]] = {"challenger": [], "incumbent": []}
    order = list(scores)
    while True:
        chance.shuffle(order)  # So that neither side gains from going first, or from a periodic load.
        for side in (*order, *reversed(order)):
            verdict = measure(side)
            if verdict.score is None and side == "incumbent":
                feedback = f"The best candidate failed when it was measured again: {verdict.feedback}"
                return Verdict(status=Status.EVALUATOR_FAILED, feedback=feedback)
            if verdict.score is None:
                return verdict
            scores[side].append(verdict.score)
        challenger, incumbent = scores.values()
        if len(challenger) >= FIRST_LOOK and (comparison := _look(challenger, incumbent, sign, max_pairs)):
            return comparison


def _look(challenger: list[float], incumbent: list[float], sign: int, max_pairs: int) -> Comparison | None:
    """None while it is too early to tell."""
    pairs, scale = len(challenger), abs(statistics.median(incumbent)) or 1.0
    gains = [sign * (new - old) / scale for new, old in zip(challenger, incumbent, strict=True)]
    gain, error, freedom = _trimmed_mean(gains)
    confirmed = bool(gain > stdtrit(freedom, 1 - ERROR_PER_LOOK) * error)
    hopeless = gain <= max(t for since, t in GIVE_UP_BELOW.items() if since <= pairs) * error
    if not (confirmed or hopeless or pairs >= max_pairs):
        return None
    margin = float(stdtrit(freedom, 0.975)) * error
    return Comparison(
        pairs=pairs,
        challenger_score=statistics.median(challenger),
        incumbent_score=statistics.median(incumbent),
        gain=gain,
        gain_low=gain - margin,
        gain_high=gain + margin,
        noise=statistics.stdev(gains) / math.sqrt(2),
        confirmed=confirmed,
    )


def _trimmed_mean(values: list[float]) -> tuple[float, float, int]:
    """With its standard error and degrees of freedom, by Yuen's method."""
    cut = int(TRIMMED * len(values))
    kept = sorted(values)[cut : len(values) - cut]
    squares = statistics.variance([kept[0], kept[-1]] * cut + kept) * (len(values) - 1)
    return statistics.fmean(kept), math.sqrt(squares / (len(kept) * (len(kept) - 1))), len(kept) - 1
