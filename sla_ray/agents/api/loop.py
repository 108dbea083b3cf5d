"""REASON asks the model, TOOLS runs what it called, and CHECK decides, without a model, whether to go on."""

import dataclasses
import json
import time
from dataclasses import dataclass

from sla_ray.agents.agent import Desk
from sla_ray.agents.api.advice import advice_schema
from sla_ray.agents.api.conversation import Conversation, Said, Step, ToolCall, estimate_tokens
from sla_ray.agents.api.dialect import Answer, Question
from sla_ray.agents.api.memory import recall, remember
from sla_ray.agents.api.model import GaveUp, Model, Overflow
from sla_ray.agents.api.shell import Shell, ToolError, open_shell
from sla_ray.agents.api.tools import declarations, parse_call
from sla_ray.agents.api.transcript import Transcript
from sla_ray.agents.api.wording import note
from sla_ray.state.calls import Call, Reply
from sla_ray.state.records import Status, clip

DEFAULT_CONTEXT_TOKENS = 100_000
KEPT_SHARE = 1 / 3  # Of the room for turns. Dropping many at once lets the next requests share a cached prefix.
WHOLE_STEPS = 10  # The latest steps, whose results are never cleared.
CLEARING_SHARE = 1 / 20  # Of the context. Clearing less would not repay the loss of the cached prefix.
MAX_FUMBLES = 4
MAX_TRUNCATED_TEXT = 2000


@dataclass
class State:
    conversation: Conversation
    room: float  # The tokens that the conversation may take.
    steps: int = 0
    fumbles: int = 0  # Replies in a row that gave nothing to run.
    report: str | None = None


def act(call: Call, desk: Desk) -> Reply:
    agent = Agent(call, desk)
    try:
        reply = Reply(text=agent.advise() if call.role == "advisor" else agent.work())
    except GaveUp as reason:
        reply = Reply(failure=Status.AGENT_FAILED, detail=f"The agent {reason}")
    if desk.memory:
        remember(desk.memory, agent.state.conversation.turns)
    return dataclasses.replace(reply, transcript=str(agent.transcript))


class Agent:
    def __init__(self, call: Call, desk: Desk) -> None:
        settings, is_worker = desk.settings, call.role == "worker"
        assert settings.model
        question = Question(
            model=settings.model,
            system=call.prompt.standing,
            tools=declarations() if is_worker else (),
            schema=None if is_worker else advice_schema(call.prompt),
            effort=settings.effort,
            output_tokens=settings.output_tokens,
        )
        remembered = recall(desk.memory, call.remembered_messages) if desk.memory else ()
        fixed = estimate_tokens(question.system + json.dumps(question.tools))
        room = (settings.context_tokens or DEFAULT_CONTEXT_TOKENS) - fixed
        self.state = State(Conversation(Said(call.prompt.situation), remembered), room)
        self.transcript = Transcript()
        self._desk, self._deadline = desk, time.monotonic() + settings.timeout
        self._model = Model(desk, question, self._deadline, self.transcript.note)

    def advise(self) -> str:
        """The search asks again if the answer is not usable."""
        step = Step(self._reason().step.text)
        if step.text.strip():
            self._add(step)
        return step.text

    def work(self) -> str:
        with open_shell(self._desk, self._deadline) as shell:
            while self.state.report is None:
                answer = self._reason()
                self._tools(answer, shell)
                self._check(answer)
        return self.state.report

    def _reason(self) -> Answer:
        state = self.state
        self._clear_old_results()
        if state.conversation.tokens > state.room:
            self._drop_turns()
        while True:
            try:
                answer = self._model.ask(state.conversation.turns)
            except Overflow as overflow:
                self._recover_from(overflow)
                continue
            state.steps += 1
            self.transcript.add("reply", text=answer.step.text, truncated=answer.is_truncated)
            return answer

    def _tools(self, answer: Answer, shell: Shell) -> None:
        step = answer.step
        if answer.is_truncated:  # A call that was cut off may still parse, and write half a file.
            step = Step(clip(step.text, MAX_TRUNCATED_TEXT))
        self.state.fumbles += 1
        calls = tuple(dataclasses.replace(call, result=self._run(call, shell)) for call in step.calls)
        if calls or step.text.strip():
            self._add(dataclasses.replace(step, calls=calls))

    def _check(self, answer: Answer) -> None:
        state, step, max_steps = self.state, answer.step, self._desk.settings.max_steps
        if step.text.strip() and not step.calls and not answer.is_truncated:
            state.report = step.text.strip()
        elif state.fumbles >= MAX_FUMBLES:
            raise GaveUp(f"gave {MAX_FUMBLES} replies in a row that were cut off, empty or malformed.")
        elif state.steps >= max_steps:
            raise GaveUp(f"reached its limit of {max_steps} steps.")
        elif state.steps == max_steps - 1:
            self._say("last_step")
        elif answer.is_truncated or not step.calls:
            self._say("truncated" if answer.is_truncated else "empty")

    def _run(self, call: ToolCall, shell: Shell) -> str:
        try:
            tool = parse_call(call)
            self.state.fumbles = 0
            result = tool.run(shell) or note("no_output")
        except ToolError as error:
            result = str(error)
        self.transcript.add("tool", name=call.name, arguments=call.arguments, result=result)
        return result

    def _clear_old_results(self) -> None:
        state = self.state
        cleared = state.conversation.with_old_results_cleared(WHOLE_STEPS)
        saved = state.conversation.tokens - cleared.tokens
        if saved >= CLEARING_SHARE * max(state.room, DEFAULT_CONTEXT_TOKENS):
            state.conversation = cleared
            self.transcript.note(f"Cleared old results: about {saved} tokens.")

    def _drop_turns(self) -> None:
        state, before = self.state, self.state.conversation
        state.conversation = before.keeping(KEPT_SHARE * (state.room - before.situation.tokens))
        if state.conversation is not before:
            self.transcript.note(f"Dropped old turns: about {before.tokens - state.conversation.tokens} tokens.")

    def _recover_from(self, overflow: Overflow) -> None:
        """The model's context is smaller than we took it for, so the room shrinks for good."""
        state, before = self.state, self.state.conversation
        self.transcript.note(f"The context overflowed: {overflow}")
        state.room = min(state.room, 0.9 * before.tokens)
        self._drop_turns()
        if state.conversation == before:
            state.conversation = before.with_shorter_results()
        if state.conversation == before:
            raise GaveUp(f"cannot fit its prompt into the model's context: {overflow}")

    def _say(self, key: str) -> None:
        self.transcript.add("said", text=note(key))
        self._add(Said(note(key)))

    def _add(self, turn: Said | Step) -> None:
        self.state.conversation = self.state.conversation.plus(turn)
