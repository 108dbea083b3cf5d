"""Why a run ends. No agent has a say in it."""

from collections import Counter
from enum import IntEnum
from typing import NamedTuple

from sla_ray.settings import Budget
from sla_ray.state.history import History
from sla_ray.state.records import Status, Trial, clip

AT_ONCE_SECONDS = 20
BROKEN = (Status.AGENT_FAILED, Status.PROVIDER_FAILED, Status.EVALUATOR_FAILED)


class Waits(IntEnum):
    """For what, of the work in flight. A candidate that is left unscored is scored by `resume`."""

    NOTHING = 0
    EVALUATIONS = 1
    AGENTS = 2


class Stop(NamedTuple):
    reason: str
    failed: bool = False
    waits: Waits = Waits.NOTHING


def budget_reached(history: History, budget: Budget, sign: int, now: float) -> Stop | None:
    totals = history.totals
    if budget.target is not None and history.seed and sign * history.best.score >= sign * budget.target:
        return Stop(f"The target of {budget.target:g} was reached.", waits=Waits.EVALUATIONS)
    if budget.hours is not None and history.seconds(now) >= budget.hours * 3600:
        return Stop(f"The budget of {budget.hours:g} hours was reached.", waits=Waits.EVALUATIONS)
    if budget.tokens is not None and totals.tokens >= budget.tokens:
        return Stop(f"The budget of {budget.tokens:,} tokens was reached.", waits=Waits.AGENTS)
    if budget.usd is not None and totals.usd >= budget.usd:
        return Stop(f"The budget of ${budget.usd:g} was reached.", waits=Waits.AGENTS)
    if budget.trials is not None and totals.trials >= budget.trials:
        return Stop(f"The budget of {budget.trials:,} trials was reached.", waits=Waits.AGENTS)
    return None


def stalled(history: History, workers: int, trials_before_session: int) -> Stop | None:
    """A streak of trials from which nothing can come. It takes fewer when something is plainly broken."""
    for streak, is_wasted in ((max(8, 2 * workers), _is_broken), (max(20, 3 * workers), _is_futile)):
        trials = history.trials.tail(min(streak, len(history.trials) - trials_before_session))
        if len(trials) == streak and all(map(is_wasted, trials)):
            kinds = Counter("repeat" if trial.repeat else trial.status for trial in trials)
            tally = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
            cause = clip(trials[-1].feedback if not trials[-1].repeat else "it had been tried before.", 1000)
            return Stop(f"{streak} trials in a row came to nothing ({tally}). The last: {cause}", failed=True)
    return None


def _is_broken(trial: Trial) -> bool:
    return trial.status in BROKEN


def _is_futile(trial: Trial) -> bool:
    if trial.repeat or trial.status in (Status.UNCHANGED, Status.INTERRUPTED) or _is_broken(trial):
        return True
    return trial.score is None and (trial.finished or 0) - trial.started < AT_ONCE_SECONDS
