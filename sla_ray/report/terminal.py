"""The view of a run in a terminal: live if there is one, plain lines if not."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from sla_ray.report import words
from sla_ray.settings import Settings
from sla_ray.state.history import History
from sla_ray.state.records import Advice, Event, Status, Trial
from sla_ray.state.run import RunReader

MAX_LANES_SHOWN = 24


def say(text: str) -> None:
    with contextlib.suppress(OSError):  # A closed pipe or terminal is no reason to abandon a run.
        print(words.printable(text), flush=True)


@contextlib.contextmanager
def watching(run: RunReader, settings_of: Callable[[RunReader], Settings]) -> Iterator[Callable[[], None]]:
    """Gives a function that shows what has happened since it was last called."""
    console, settings = Console(), settings_of(run)
    live = Live(console=console, auto_refresh=False, transient=True) if console.is_interactive else None

    def update() -> None:
        nonlocal settings
        for record in run.refresh():
            settings = settings_of(run) if isinstance(record, Event) else settings
            if line := words.news(record, run.history):
                say(line)
        if live:
            live.update(overview(run.history, settings, time.time()), refresh=True)

    with live or contextlib.nullcontext():
        yield update


def overview(history: History, settings: Settings, now: float | None) -> RenderableType:
    """`now` is None for a run that is not running."""
    seconds = history.seconds(now or history.totals.last_time)
    share = words.progress(history, settings.budget, seconds)
    bar = Table.grid(padding=(0, 1))
    bar.add_row(ProgressBar(1, share, width=30), Text(f"{share:.0%} of {words.budget_in_words(settings.budget)}"))
    return Group(
        Text(f"\nEpoch {history.epoch}" + (", the Advisor is at work" if now and history.open(Advice) else "")),
        _lanes(history, settings.workers, now),
        Text(words.printable(words.best_in_words(history)), style="bold green"),
        Text(words.spend_in_words(history, seconds)),
        bar,
    )


def _lanes(history: History, workers: int, now: float | None) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading, width in (("lane", 4), ("direction", 24), ("now", 28), ("lane's best", 14), ("last trial", 40)):
        table.add_column(heading, no_wrap=True, max_width=width)
    in_flight = {trial.lane: trial for trial in history.open(Trial)}
    for number in range(min(workers, MAX_LANES_SHOWN)):
        assignment, retained, last = history.lane(number)
        activity = "paused" if assignment and assignment.proposal is None else "waiting"
        if (trial := in_flight.get(number)) and not now:
            activity = f"#{trial.trial} {'was cut off' if trial.status == Status.RUNNING else 'is not scored yet'}"
        elif trial and now:
            stage = "working" if trial.status == Status.RUNNING else "scoring"
            activity = f"{stage} #{trial.trial} {words.duration(max(0, now - trial.started))}"
        best = words.number(retained.score if retained else None)
        cells = str(number), assignment.direction if assignment else "", activity, best
        table.add_row(*(Text(words.printable(cell)) for cell in (*cells, words.outcome_in_words(last) if last else "")))
    if workers > MAX_LANES_SHOWN:
        table.add_row("", f"and {workers - MAX_LANES_SHOWN} more lanes")
    return table
