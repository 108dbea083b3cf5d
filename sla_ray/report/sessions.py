"""What a run's events say about it: under which settings it ran, and how it ended."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from sla_ray.state.history import History
from sla_ray.state.records import Event
from sla_ray.state.run import RunReader, is_claimed

CLOSING = ("finished", "failed")
SESSION_KINDS = ("started", "changed")  # Their detail holds the settings, as JSON.


class State(NamedTuple):
    name: str  # running, finished, failed, cut off or not started
    reason: str


def detail_of(event: Event | None) -> dict[str, Any]:
    """The JSON object in an event; empty if there is none."""
    try:
        detail = json.loads(event.detail) if event else {}
    except ValueError:
        return {}
    return detail if isinstance(detail, dict) else {}


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Under the dotted keys that users type. What is not set is left out."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        elif value not in (None, []):
            flat[f"{prefix}{key}"] = value
    return flat


def last_turn(history: History) -> tuple[str, str]:
    """The kind and detail of the last event that began or ended a session or a fork; empty if there is none."""
    turns = [event for event in history.events.scan(["kind", "detail"]) if event[0] in ("started", "forked", *CLOSING)]
    return turns[-1] if turns else ("", "")


def state_of(run: RunReader) -> State:
    kind, detail = last_turn(run.history)
    if kind in CLOSING:
        return State(kind, detail)
    if is_claimed(run.folder):
        return State("running", "It is still running. This is how it stood at its last record.")
    if kind == "started":
        return State("cut off", "Its process ended without saying why. Nothing on record is lost: resume it to go on.")
    return State("not started", "It has not started.")
