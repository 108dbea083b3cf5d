"""The tuner's whole memory: knob settings that were tried, and how they did."""

from sla_ray.state.calls import Observation
from sla_ray.state.history import History
from sla_ray.state.records import NO_EVIDENCE, Trial

WINDOW = 300


def observations(history: History, sign: int) -> list[Observation]:
    """The latest trials, and the best one however old it is."""
    trials = {trial.trial: trial for trial in (history.latest("best", Trial), *history.trials.tail(WINDOW)) if trial}
    return [
        Observation(trial.knobs, None if trial.score is None else sign * trial.score)
        for trial in trials.values()
        if trial.knobs and trial.status not in NO_EVIDENCE
    ]
