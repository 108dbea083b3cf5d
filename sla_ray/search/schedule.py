"""When the Advisor runs, and which lanes may start a trial. Pure functions of the history."""

from collections import defaultdict

from sla_ray.settings import Settings
from sla_ray.state.history import History
from sla_ray.state.records import Assignment, Status, Trial

TUNER_SHARES = 4


def ready_lanes(history: History, settings: Settings, advising: bool) -> list[int]:
    """Idle lanes with an assignment. If the budget is short, those with the fewest trials this epoch."""
    if advising and settings.schedule == "barrier":
        return []
    busy = {trial.lane for trial in history.open(Trial)}
    this_epoch = defaultdict(list)
    for trial in _since_last_pass(history):
        if trial.epoch == history.epoch:
            this_epoch[trial.lane].append(trial)
    ready = [
        lane
        for lane in range(settings.workers)
        if lane not in busy and _is_assigned(history, lane) and not _has_had_its_turn(this_epoch[lane], settings)
    ]
    return sorted(ready, key=lambda lane: len(this_epoch[lane]))[: trials_left(history, settings)]


def pass_is_due(history: History, settings: Settings) -> bool:
    if trials_left(history, settings) == 0:
        return False
    if any(history.lane(lane).assignment is None for lane in range(settings.workers)):
        return True
    finished = sum(not trial.tuned for trial in _since_last_pass(history))
    if settings.schedule == "rolling" and finished >= settings.workers * settings.trials_per_epoch:
        return True
    return not history.open(Trial) and not ready_lanes(history, settings, advising=False)


def trials_left(history: History, settings: Settings) -> int | None:
    if settings.budget.trials is None:
        return None
    return max(0, settings.budget.trials - history.totals.trials - len(history.open(Trial)))


def _since_last_pass(history: History) -> list[Trial]:
    assignment = history.latest("assignment", Assignment)
    trials = history.trials.tail(len(history.trials) - assignment.after_trials) if assignment else []
    return [trial for trial in trials if trial.status != Status.INTERRUPTED]


def _is_assigned(history: History, lane: int) -> bool:
    assignment = history.lane(lane).assignment
    return assignment is not None and assignment.proposal is not None


def _has_had_its_turn(trials: list[Trial], settings: Settings) -> bool:
    """Under a barrier a lane waits after its share of trials. Rolling, only after that many failures in a row."""
    share = settings.trials_per_epoch
    if trials and trials[-1].tuned:  # It would do hundreds while a Worker does one.
        return len(trials) >= TUNER_SHARES * share or trials[-1].status == Status.UNCHANGED
    if settings.schedule == "barrier":
        return len(trials) >= share
    return len(trials) >= share and all(trial.score is None for trial in trials[-share:])
