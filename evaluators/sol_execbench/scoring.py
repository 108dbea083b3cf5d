"""From timings to a score: the SOL score against fixed anchors, or on a CPU the speed-up over the reference."""

import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel

from sla_ray.evaluation import Failure

from .cases import Case
from .measure import Timing
from .roofline import arithmetic_bound, memory_bound, physical_floor
from .settings import Published

HOST_ALLOWANCE = 150e-6  # Host time before a call's first kernel, which the device's timer rightly leaves out.
HAND_OVER_MARGIN = 1.1
PUBLISHED_FLOOR = 0.6  # Of T_SOL. Outputs can stay in the cache, but cold inputs must come from memory.
LOCKED_B200_MHZ = range(1450, 1551)


class Anchor(BaseModel):
    """Seconds for one workload."""

    baseline: float
    bound: float
    floor: float
    allowance: float  # How much less than the evaluator's clock the candidate's timer may report.


class Calibration(BaseModel):
    timer: str
    anchors: list[Anchor]
    disturbances: list[str]


class Row(NamedTuple):
    """One workload's result, in seconds."""

    workload: str
    time: float
    baseline: float
    bound: float
    score: float
    note: str = ""


def sol_score(time: float, baseline: float, bound: float) -> float:
    """0.5 at the baseline and 1 at the bound, without clamping."""
    if baseline <= bound:
        return float(time <= bound)
    return (baseline - bound) / ((time - bound) + (baseline - bound))


def local_anchor(case: Case, reference: Timing) -> Anchor:
    """The bound stays below the baseline, or a reference that skips part of its inputs would flatten the score."""
    baseline = statistics.median(reference.reported)
    return Anchor(
        baseline=baseline,
        bound=min(max(memory_bound(case), arithmetic_bound(case)), baseline / 2),
        floor=physical_floor(case, baseline),
        allowance=HAND_OVER_MARGIN * max(statistics.median(reference.outside) - baseline, 0) + HOST_ALLOWANCE,
    )


def choose_anchors(
    calibration: Calibration, published: Published | None, hardware: str, sm_mhz: int | None
) -> tuple[list[Anchor], str]:
    """The anchors to score against, and the words that label them."""
    if published is None or "B200" not in hardware.split() or calibration.timer != "cupti":
        return calibration.anchors, "local anchors" + " (measured while disturbed)" * bool(calibration.disturbances)
    anchors = [
        local.model_copy(update={"baseline": base / 1e6, "bound": sol / 1e6, "floor": PUBLISHED_FLOOR * sol / 1e6})
        for local, base, sol in zip(calibration.anchors, published.baseline_us, published.sol_us, strict=True)
    ]
    return anchors, f"published anchors, {'locked' if sm_mhz in LOCKED_B200_MHZ else 'unlocked'} clocks"


def sol_row(workload: str, timing: Timing, anchor: Anchor) -> Row:
    """The candidate's timer is believed only above the floor, and within the allowance of the evaluator's clock."""
    reported = _above_floor(workload, timing, anchor.floor)
    time = max(reported, min(timing.outside) - anchor.allowance)
    note = "below the bound" if time < anchor.bound else ""
    if time > reported:
        note = f"its timer said {reported * 1e6:.1f}, but the evaluator waited longer"
    return Row(workload, time, anchor.baseline, anchor.bound, sol_score(time, anchor.baseline, anchor.bound), note)


def speed_up_row(case: Case, timing: Timing) -> Row:
    """Only the evaluator's clocks count. The lower quartile leaves out calls that another program interrupted."""
    time, baseline = (statistics.quantiles(times)[0] for times in (timing.outside, timing.reference))
    _above_floor(case.workload.label, timing, physical_floor(case, baseline))
    return Row(case.workload.label, time, baseline, memory_bound(case), baseline / time)


def tabulate(rows: Sequence[Row]) -> str:
    lines = [
        f"{row.workload}: {row.time * 1e6:.1f} | {row.baseline * 1e6:.1f} | {row.bound * 1e6:.1f} | {row.score:.3f}"
        + (f" ({row.note})" if row.note else "")
        for row in rows
    ]
    return "\n".join(["workload: time | baseline | bound, in microseconds | score", *lines])


def row_metrics(rows: Sequence[Row]) -> dict[str, Any]:
    return {
        "times_us": [round(row.time * 1e6, 3) for row in rows],
        "geomean_us": round(statistics.geometric_mean(row.time for row in rows) * 1e6, 3),
        "flagged": [row.workload for row in rows if row.note],
    }


def _above_floor(workload: str, timing: Timing, floor: float) -> float:
    reported = statistics.median(timing.reported)
    if reported < floor:
        reason = f"the reported {reported * 1e6:.3g} us is below the physical floor of {floor * 1e6:.3g} us"
        raise Failure(f"On workload {workload}: {reason}.", "rejected")
    return reported
