"""`status` and `show`: look at a run, live or not, without disturbing it."""

import time

from rich.console import Console

from sla_ray.cli.sessions import last_settings, open_run, options_from
from sla_ray.errors import UserError, nearest
from sla_ray.report import words
from sla_ray.report.sessions import CLOSING, last_turn
from sla_ray.report.terminal import overview, say
from sla_ray.state.records import Advice, Trial
from sla_ray.state.run import RunReader, is_claimed

RECENT_TRIALS = 5
PARTS = ("feedback", "diff", "prompt", "transcript")


def status(arguments: list[str]) -> int:
    run, rest = open_run(arguments)
    options_from(rest)
    history, is_live = run.history, is_claimed(run.folder)
    kind, detail = last_turn(history)
    state = "running" if is_live else detail if kind in CLOSING else "killed; it can be resumed"
    say(f"{run.header['task']['name']} in {run.folder}: {state}")
    Console().print(overview(history, last_settings(run), time.time() if is_live else None))
    for trial in history.trials.tail(RECENT_TRIALS):
        say(words.news(trial, history) or "")
    for text in history.steering:
        say(f"steered: {text}")
    return 0


def show(arguments: list[str]) -> int:
    run, rest = open_run(arguments)
    name, parts = (rest or ["best"])[0], rest[1:] or ["feedback", "diff"]
    for part in set(parts) - set(PARTS):
        raise UserError(f"There is no '{part}' to show. {nearest(part, PARTS)}")
    call = _find_call(run, name)
    for part in parts:
        say(_part_of(run, call, part))
    return 0


def _find_call(run: RunReader, name: str) -> Trial | Advice:
    history = run.history
    number = int(digits) if (digits := name.rpartition("-")[2]).isdecimal() else 0
    calls: list[Trial | Advice | None]
    if name == "best":
        calls = [history.latest("best", Trial)]
    elif name.startswith("advisor"):
        still_open = [advice for advice in history.open(Advice) if advice.number == number]
        calls = [history.advice.find("number", number or len(history.advice)), *still_open]
    else:
        calls = [history.trials.find("trial", number), *(t for t in history.open(Trial) if t.trial == number)]
    if call := next(filter(None, calls), None):
        return call
    raise UserError(f"This run has no trial '{name}'. Name a number, `best`, `advisor` or `advisor-NUMBER`.")


def _part_of(run: RunReader, call: Trial | Advice, part: str) -> str:
    if part == "feedback":
        return f"{words.news(call, run.history) or f'{call.call}: {call.status}'}\n{call.feedback}"
    if part == "diff":
        return run.store.diff(call.parent, call.candidate) if isinstance(call, Trial) and call.candidate else ""
    files = (run.folder / "calls").glob(f"{call.call}.{part}.*")
    return next((file.read_text(encoding="utf-8") for file in files), f"The {part} comes when the call ends.")
