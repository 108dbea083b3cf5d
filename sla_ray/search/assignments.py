"""Reads the Advisor's reply, and turns it into each lane's next assignment."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from sla_ray.state.history import History
from sla_ray.state.records import Assignment, clip

MAX_TAG, MAX_PROPOSAL = 48, 4000
MAX_REPLY, MAX_OBJECTS = 2_000_000, 200
OBJECT_START = re.compile(r'\{\s*"')


class Proposal(NamedTuple):
    direction: str
    text: str
    tuned: bool = False


class InvalidReply(Exception):
    """Its message is shown to the Advisor, which is asked again."""


def parse_reply(reply: str, lanes: int) -> dict[int, Proposal]:
    entries = _last_answer(reply[-MAX_REPLY:])["assignments"]
    if not isinstance(entries, list) or not entries:
        raise InvalidReply('"assignments" must be a list with at least one lane.')
    proposals: dict[int, Proposal] = {}
    for entry in entries:
        if not isinstance(entry, dict) or str(entry.get("lane")) not in map(str, range(lanes)):
            raise InvalidReply(f'Each assignment needs a "lane" from 0 to {lanes - 1}.')
        if (lane := int(entry["lane"])) in proposals:
            raise InvalidReply(f"Lane {lane} is assigned twice.")
        for key in ("direction", "proposal"):
            if not isinstance(entry.get(key), str) or not entry[key].strip():
                raise InvalidReply(f'Lane {lane} needs a "{key}": a string that is not empty.')
        tag = "".join(filter(str.isprintable, " ".join(entry["direction"].split()))).strip() or "unnamed"
        proposals[lane] = Proposal(
            clip(tag, MAX_TAG), clip(entry["proposal"].strip(), MAX_PROPOSAL), entry.get("tuner") is True
        )
    return proposals


def _last_answer(reply: str) -> dict[str, Any]:
    """Models wrap JSON in prose and code fences, and may think aloud with a draft first."""
    key = reply.rfind('"assignments"')
    starts = [match.start() for match in OBJECT_START.finditer(reply, 0, key + 1)]
    unread = 2 * MAX_REPLY  # Nested objects are each read to their end, while every lane waits.
    for start in reversed(starts[-MAX_OBJECTS:]):
        try:
            answer, end = json.JSONDecoder(strict=False).raw_decode(reply, start)
        except (ValueError, RecursionError) as error:
            answer, end = {}, getattr(error, "pos", len(reply))
        if end > key and "assignments" in answer:
            return answer
        if (unread := unread - (end - start)) < 0:
            break
    raise InvalidReply('The reply holds no valid JSON object with an "assignments" key.')


def current_proposals(history: History, lanes: int) -> dict[int, Proposal]:
    assignments = (history.lane(lane).assignment for lane in range(lanes))
    return {a.lane: Proposal(a.direction, a.proposal, a.tuned) for a in assignments if a and a.proposal is not None}


def assign(history: History, lanes: int, proposals: Mapping[int, Proposal], after_trials: int) -> list[Assignment]:
    """The same tag carries a lane on, a new one restarts it, and a lane that is left out pauses where it is."""
    epoch, assignments = history.epoch + 1, []
    for lane in range(lanes):
        old, proposal = history.lane(lane).assignment, proposals.get(lane)
        direction, since = (old.direction, old.since) if old else ("", epoch)
        if proposal and proposal.direction.casefold() != direction.casefold():
            direction, since = proposal.direction, epoch
        task: dict[str, Any] = {"proposal": proposal and proposal.text, "tuned": bool(proposal and proposal.tuned)}
        assignments.append(
            Assignment(epoch=epoch, lane=lane, direction=direction, since=since, after_trials=after_trials, **task)
        )
    return assignments
