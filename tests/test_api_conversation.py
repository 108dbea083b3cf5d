"""Properties of trimming, over generated conversations."""

import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from sla_ray.agents.api.conversation import SHORTEST_RESULT, Conversation, Said, Step, ToolCall, latest, moved

texts = st.integers(1, 3000).map(lambda size: "x" * size)
calls = st.builds(ToolCall, st.just("id"), st.just("shell"), texts, texts)
steps = st.builds(Step, texts, st.lists(calls, max_size=3).map(tuple), st.just(({"type": "reasoning"},)))
turns = st.lists(steps | st.builds(Said, texts), max_size=8).map(tuple)
conversations = st.builds(Conversation, st.just(Said("SITUATION")), turns.map(moved), turns)
limits = st.integers(-100, 20_000)
quick = settings(max_examples=50)


@quick
@given(conversations, limits)
def test_trimming_keeps_the_latest_whole_turns_that_fit(before, limit):
    after = before.keeping(limit)
    old, new = (moved((*each.remembered, *each.recent)) for each in (before, after))
    assert new == old[len(old) - len(new) :]
    assert moved((*after.dropped, *after.recent)) == moved(before.recent)
    recent_steps = [turn for turn in after.recent if isinstance(turn, Step)]
    assert bool(recent_steps) == any(isinstance(turn, Step) for turn in before.recent)
    assert sum(turn.tokens for turn in new) <= limit or (len(recent_steps) <= 1 and not after.remembered)
    assert new == old or sum(turn.tokens for turn in old[-len(new) - 1 :]) > limit


@quick
@given(conversations, limits)
def test_steps_know_that_they_moved_and_trimming_again_changes_nothing(before, limit):
    after = before.keeping(limit)
    assert after is before or after.recent == moved(after.recent)
    assert after.keeping(limit) is after


@quick
@given(conversations, limits)
def test_what_is_sent_opens_with_our_words_and_holds_the_situation(conversation, limit):
    sent = conversation.keeping(limit).turns
    assert isinstance(sent[0], Said) and sum("SITUATION" in turn.text for turn in sent) == 1
    assert not any(isinstance(a, Said) and isinstance(b, Said) for a, b in itertools.pairwise(sent))


@quick
@given(conversations, limits, steps)
def test_a_new_step_leaves_the_prefix_alone(conversation, limit, step):
    trimmed = conversation.keeping(limit)
    assert trimmed.plus(step).turns == [*trimmed.turns, step]


@quick
@given(conversations, st.integers(1, 4))
def test_clearing_touches_only_old_results(before, whole_steps):
    after = before.with_old_results_cleared(whole_steps)
    old, new = ([turn for turn in moved(each.recent) if isinstance(turn, Step)] for each in (before, after))
    assert new[-whole_steps:] == old[-whole_steps:] and after.with_old_results_cleared(whole_steps) is after
    assert [(step.text, [call.arguments for call in step.calls]) for step in new] == [
        (step.text, [call.arguments for call in step.calls]) for step in old
    ]
    assert all(len(call.result) <= SHORTEST_RESULT for step in new[:-whole_steps] for call in step.calls)


@quick
@given(conversations)
def test_shortening_results_comes_to_an_end(conversation):
    for _ in range(4):
        shorter = conversation.with_shorter_results()
        assert shorter.tokens <= conversation.tokens and len(shorter.turns) == len(conversation.turns)
        conversation = shorter
    assert conversation.with_shorter_results() == conversation


@quick
@given(turns, st.integers(0, 30))
def test_a_window_of_messages_is_never_exceeded(turns, limit):
    kept = latest(turns, limit, "messages")
    assert sum(turn.messages for turn in kept) <= limit and kept == turns[len(turns) - len(kept) :]
