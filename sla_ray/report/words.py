"""The facts of a run, put into words once for every view."""

import datetime
import re

from sla_ray.settings import Budget
from sla_ray.state.history import History
from sla_ray.state.records import Advice, Assignment, Event, Record, Status, Trial, Verdict

# Control characters, and the ones that reorder text.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Text that can do nothing to a terminal."""
    return UNSAFE.sub("\ufffd", text.replace("\r\n", "\n"))


def number(score: float | None) -> str:
    return "-" if score is None else f"{score:,.8g}"


def duration(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


def budget_in_words(budget: Budget) -> str:
    limits = {
        "{:,} trials": budget.trials,
        "{:,} tokens": budget.tokens,
        "${:g}": budget.usd,
        "{:g} hours": budget.hours,
        "a score of {:g}": budget.target,
    }
    return " or ".join(form.format(limit) for form, limit in limits.items() if limit is not None)


def best_in_words(history: History) -> str:
    if not (seed := history.seed) or seed.score is None:
        return "The seed has not been scored."
    best, device = history.best, f" [{seed.device}]" if seed.device else ""
    if best.trial is None:
        return f"Best: {number(best.score)}, still the seed's{device}"
    change = f", {best.score / seed.score - 1:+.1%}" if seed.score > 0 else ""
    return f"Best: {number(best.score)} from trial {best.trial} (seed {number(seed.score)}{change}){device}"


def confirmation_in_words(history: History, candidate: str | None) -> str:
    if not (last := history.comparisons.find("challenger", candidate)) or last.incumbent == candidate:
        return ""
    interval = f"{last.gain:+.1%}, 95% interval {last.gain_low:+.1%} to {last.gain_high:+.1%}, {last.pairs} pairs"
    return f"{'confirmed gain' if last.confirmed else 'gain not confirmed'} ({interval})"


def spend_in_words(history: History, seconds: float) -> str:
    totals = history.totals
    dollars = "price unknown" if totals.unpriced_tokens else f"${totals.usd:,.2f}"
    tokens = f"{totals.tokens:,} tokens, {dollars}" if totals.tokens else "no tokens"
    return f"Spent: {totals.trials:,} trials, {tokens}, {duration(seconds)}"


def progress(history: History, budget: Budget, seconds: float) -> float:
    """The share that is spent of whichever budget is nearest its end."""
    totals = history.totals
    spent = totals.trials, totals.tokens, totals.usd, seconds / 3600
    limits = budget.trials, budget.tokens, budget.usd, budget.hours
    return min(1.0, max((part / limit for part, limit in zip(spent, limits, strict=True) if limit), default=0))


def outcome_in_words(trial: Trial) -> str:
    if trial.score is None:
        return ": ".join([trial.status, *(line[:100] for line in trial.feedback.strip().splitlines()[-1:])])
    return number(trial.score) + (" NEW BEST" if trial.promoted else " kept" if trial.retained else "")


def news(record: Record, history: History) -> str | None:
    """A line for each record that is worth one."""
    match record:
        case Verdict() if record is history.seed:
            return f"seed: {number(record.score)}" + (f" [{record.device}]" if record.device else "")
        case Assignment(proposal=str()) if record.since == record.epoch:
            return f"epoch {record.epoch}: lane {record.lane} starts on {record.direction}"
        case Advice(finished=float()) if record.status not in (Status.VALID, Status.INTERRUPTED):
            complaint = " ".join(record.feedback.split())[:200]
            return f"epoch {record.epoch}: the Advisor's answer was not usable: {complaint}"
        case Event(kind="steer"):
            return f"steered: {record.detail}"
        case Event(kind="node" | "restarted"):
            return record.detail
        case Trial(finished=float()):
            parts = outcome_in_words(record), confirmation_in_words(history, record.candidate), record.summary
            return f"trial {record.trial}, lane {record.lane}, {record.direction}: {' | '.join(filter(None, parts))}"
    return None
