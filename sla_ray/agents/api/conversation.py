"""A conversation in no provider's format, and how it is kept short.

A tool call holds its own result, so nothing can part the two.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from sla_ray.agents.api.wording import note
from sla_ray.gateway.wire import Json
from sla_ray.state.records import clip

BYTES_A_TOKEN = 3  # Code and numbers are denser than prose.
MESSAGE_TOKENS = 12
LISTED_CALLS, LISTED_WIDTH = 20, 60
SHORTEST_RESULT, CLEARED_ENDS = 400, 160


def estimate_tokens(text: str) -> int:
    return len(text.encode()) // BYTES_A_TOKEN + MESSAGE_TOKENS


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # JSON, if the model wrote it well.
    result: str = ""


@dataclass(frozen=True)
class Said:
    """Our words to the model."""

    text: str

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.text)

    @property
    def messages(self) -> int:
        return 1


@dataclass(frozen=True)
class Step:
    """One reply of the model, and what its tool calls returned."""

    text: str
    calls: tuple[ToolCall, ...] = ()
    verbatim: tuple[Json, ...] = ()  # The reply as the provider sent it, reasoning included.
    is_moved: bool = False  # What came before it has changed since.

    @property
    def tokens(self) -> int:
        """Without reasoning, whose size the provider hides."""
        return sum(map(estimate_tokens, [self.text, *(call.arguments + call.result for call in self.calls)]))

    @property
    def messages(self) -> int:
        return 1 + len(self.calls)


Turn = Said | Step


def moved(turns: Iterable[Turn]) -> tuple[Turn, ...]:
    return tuple(replace(turn, is_moved=True) if isinstance(turn, Step) else turn for turn in turns)


def latest(turns: Sequence[Turn], limit: float, measure: str) -> tuple[Turn, ...]:
    """The most recent whole turns whose `tokens` or `messages` add up to at most `limit`."""
    start = len(turns)
    while start and (limit := limit - getattr(turns[start - 1], measure)) >= 0:
        start -= 1
    return tuple(turns[start:])


@dataclass(frozen=True)
class Conversation:
    situation: Said  # Never dropped.
    remembered: tuple[Turn, ...] = ()  # From earlier calls; it comes before the situation.
    recent: tuple[Turn, ...] = ()
    dropped: tuple[Turn, ...] = ()  # Of `recent`.

    @property
    def turns(self) -> list[Turn]:
        """What the model is sent. It opens with our words, and we never speak twice in a row."""
        opening = [Said(note("dropped"))] if self.remembered and isinstance(self.remembered[0], Step) else []
        turns: list[Turn] = []
        for turn in (*opening, *self.remembered, self.situation, *self._reminder(), *self.recent):
            if turns and isinstance(turn, Said) and isinstance(turns[-1], Said):
                turn = Said(f"{turns.pop().text}\n\n{turn.text}")
            turns.append(turn)
        return turns

    @property
    def tokens(self) -> int:
        return sum(turn.tokens for turn in self.turns)

    def plus(self, turn: Turn) -> Self:
        return replace(self, recent=(*self.recent, turn))

    def keeping(self, tokens: float) -> Self:
        """With the oldest turns dropped, down to `tokens` beside the situation. The last step always stays."""
        kept = len(latest((*self.remembered, *self.recent), tokens, "tokens"))
        start = min(max(0, len(self.recent) - kept), self._start_of_last(1))
        remembered = self.remembered[len(self.remembered) + len(self.recent) - kept :]
        if not start and remembered == self.remembered:
            return self
        recent, dropped = moved(self.recent[start:]), (*self.dropped, *self.recent[:start])
        return replace(self, remembered=remembered, recent=recent, dropped=dropped)

    def with_old_results_cleared(self, whole_steps: int) -> Self:
        """What the model said and did stays. Of results before the last `whole_steps`, only the two ends do."""
        return self._with_results(_cleared, self._start_of_last(whole_steps))

    def with_shorter_results(self) -> Self:
        """The last resort, when one step alone is too large."""
        return self._with_results(lambda text: clip(text, max(SHORTEST_RESULT, len(text) // 2)), len(self.recent))

    def _with_results(self, shorten: Callable[[str], str], end: int) -> Self:
        older = tuple(_shorten_results(turn, shorten) for turn in self.recent[:end])
        return self if older == self.recent[:end] else replace(self, recent=moved((*older, *self.recent[end:])))

    def _start_of_last(self, steps: int) -> int:
        starts = [index for index, turn in enumerate(self.recent) if isinstance(turn, Step)]
        return starts[-steps] if len(starts) >= steps else 0

    def _reminder(self) -> list[Said]:
        if not self.dropped:
            return []
        calls = [call for turn in self.dropped if isinstance(turn, Step) for call in turn.calls][-LISTED_CALLS:]
        lines = [f"{_brief(call.name)} {_brief(call.arguments)} -> {_brief(call.result)}" for call in calls]
        return [Said("\n".join([note("dropped"), *([note("dropped_calls"), *lines] if lines else [])]))]


def _brief(text: str) -> str:
    return " ".join(text.split())[:LISTED_WIDTH]


def _cleared(result: str) -> str:
    return result if len(result) <= SHORTEST_RESULT else note("cleared", ends=clip(result, CLEARED_ENDS))


def _shorten_results(turn: Turn, shorten: Callable[[str], str]) -> Turn:
    if isinstance(turn, Said):
        return turn
    return replace(turn, calls=tuple(replace(call, result=shorten(call.result)) for call in turn.calls))
