"""`steer` and `stop`: speak to a search from another terminal."""

import contextlib
import json
import re
import shlex
import time

from sla_ray.cli.sessions import last_session, open_run, options_from
from sla_ray.errors import UserError
from sla_ray.report import words
from sla_ray.report.terminal import say
from sla_ray.search.rendering import estimate_tokens
from sla_ray.state import inbox
from sla_ray.state.records import clip
from sla_ray.state.run import RunReader, RunWriter, claim, is_claimed

MAX_TOKENS = 500  # Three such notes still leave the Advisor's context room for its evidence.
SETTING = re.compile(r"\+*[a-z_.]+=\S*")
LIVE_SETTINGS = ("workers", "budget.tokens", "budget.usd", "budget.hours", "budget.trials", "budget.target")


def steer(arguments: list[str]) -> int:
    run, rest = open_run(arguments)
    changes = [argument for argument in rest if SETTING.fullmatch(argument)]
    text = " ".join(" ".join(argument for argument in rest if argument not in changes).split())
    if not text and not changes:
        raise UserError('Say something: steer RUN "try X", or steer RUN workers=7 budget.usd=50.')
    if estimate_tokens(text) > MAX_TOKENS:
        raise UserError("That is too long for every Advisor pass to carry. Keep it under about 1,500 characters.")
    if changes:
        _tell(run, "changed", _changed_session(run, changes))
    if text:
        _tell(run, "steer", clip(text, 10_000))
        say("On record. The next Advisor pass sees it.")
    return 0


def stop(arguments: list[str]) -> int:
    run, rest = open_run(arguments)
    options_from(rest)
    if is_claimed(run.folder):
        inbox.post(run.folder, "stop", "Stopped at the user's request.")
        while is_claimed(run.folder):
            time.sleep(0.1)
    say(f"It is not running. To go on: python -m sla_ray resume {shlex.quote(str(run.folder))}")
    return 0


def _changed_session(run: RunReader, changes: list[str]) -> str:
    from sla_ray.cli.config import compose_config
    from sla_ray.cli.jobs import session, with_absolute_budget
    from sla_ray.cli.resolve import check_prices, resolve_settings

    options_from([change.lstrip("+") for change in changes], *LIVE_SETTINGS)
    config = with_absolute_budget(compose_config(changes, base=last_session(run)["config"]), run.history.totals)
    check_prices(settings := resolve_settings(config))
    say(f"Lanes: {settings.workers}. Budget: {words.budget_in_words(settings.budget)}.")
    return json.dumps(session(config, settings))


def _tell(run: RunReader, kind: str, detail: str) -> None:
    """Returns once it is on record, by the driver's hand or, if there is none, by ours."""
    message = inbox.post(run.folder, kind, detail)
    while message.exists() and is_claimed(run.folder):
        time.sleep(0.05)
    if message.exists():
        with claim(run.folder), contextlib.closing(RunWriter(run.folder)) as writer:
            writer.note(kind, detail)
            message.unlink()
