"""The API for writing evaluators: run candidate code in a sandbox of its own and take back only data.

from sla_ray.evaluation import Candidate, Invalid, Result, serve

def evaluate(candidate: Candidate) -> Result:
    answer = candidate.call("solution.py", "solve", 100)
    if not is_correct(answer):
        raise Invalid("solve(100) is wrong")
    return Result(score=cost(answer))

serve(evaluate)
"""

import json
import math
import os
import socket
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sla_ray.sandbox.process import MAX_MESSAGE, MAX_OUTPUT, Completed, Process

__all__ = ["Candidate", "Completed", "Failure", "Invalid", "Process", "Result", "serve"]

CHANNEL_FD = 3
MAX_FEEDBACK = 8000


class Result(NamedTuple):
    score: float
    feedback: str = ""
    metrics: Mapping[str, Any] = {}
    device: str = ""  # What a timing was taken on. Scores with different labels are never compared.


class Failure(Exception):
    """The candidate's fault. It gets this status, a null score, and the message as feedback."""

    def __init__(self, feedback: str, status: str = "crashed") -> None:
        super().__init__(feedback)
        self.status = status

    @staticmethod
    def of(completed: Completed) -> "Failure":
        status = "crashed" if completed.ending in ("exited", "stopped") else completed.ending
        return Failure(f"The candidate {completed.explain()}", status)


class Invalid(Failure):
    """The candidate ran, and its answer is wrong."""

    def __init__(self, feedback: str) -> None:
        super().__init__(feedback, "invalid")


class Candidate:
    """The files under evaluation. Their code sees those files, the task's public tools and nothing of the evaluator."""

    def __init__(self, channel: socket.socket, purpose: str) -> None:
        self.folder = Path(os.environ["SLA_CANDIDATE"])
        self.purpose = purpose  # "score", or "confirm" when a valid candidate is being measured again.
        self._channel = channel
        self._started: list[Process] = []

    def start(
        self,
        command: str | Sequence[str],
        *,
        env: Mapping[str, str] = {},
        fds: Sequence[int] = (),
        gpu: bool = False,
        writable: bool = False,
        spare: bool = False,
    ) -> Process:
        """Start a command (a string goes to the shell) in the candidate's folder. `fds` become 3, 4, ... there.

        It is ended with this evaluation, unless it is a `spare`: one started ahead of the next candidate, to load
        libraries. A spare must run no candidate code until then, and is yours to close.
        """
        request = {"op": "start", "command": command, "options": {"env": dict(env), "gpu": gpu, "writable": writable}}
        process = Process(lambda ends: _send(self._channel, request, [*ends, *fds]))
        if not spare:
            self._started.append(process)
        return process

    def run(
        self,
        command: str | Sequence[str],
        *,
        stdin: bytes = b"",
        timeout: float = math.inf,
        max_output: int = MAX_OUTPUT,
        **options: Any,
    ) -> Completed:
        """`start` a command and wait for it. Raises `Failure` unless it exits with 0."""
        with self.start(command, **options) as process:
            completed = process.communicate(stdin, timeout=timeout, max_output=max_output)
        if not completed.ok:
            raise Failure.of(completed)
        return completed

    def verify(self, command: str | Sequence[str], env: Mapping[str, str] = {}) -> Completed:
        """Run a command as root of a disposable container of the task's image, and never anywhere else.

        It can read the task folder at $SLA_TASK and the candidate at $SLA_CANDIDATE, and so can what it starts.
        """
        request = {"op": "verify", "command": command, "env": dict(env)}
        with Process(lambda ends: _send(self._channel, request, ends)) as process:
            return process.communicate()

    def restore(self) -> None:
        """Undo all that has been written to the candidate's folder. None of its processes may be running."""
        _send(self._channel, {"op": "restore"})
        if (answer := self._channel.recv(MAX_MESSAGE).decode()) != "restored":
            raise Failure(answer, "rejected")

    def call(self, file: str, function: str, *args: Any, **options: Any) -> Any:
        """Call a function of a Python file. Arguments and result travel as JSON; arrays come back as lists."""
        runner = Path(__file__).with_name("sandbox").joinpath("call.py").read_text()
        completed = self.run([sys.executable, "-c", runner, file, function], stdin=json.dumps(args).encode(), **options)
        try:
            return json.loads(completed.stdout)
        except (ValueError, RecursionError):
            raise Failure(f"{function}() in {file} ended its process instead of returning.") from None


def serve(evaluate: Callable[[Candidate], Result | float]) -> None:
    """Score one candidate after another. The process stays warm, so pay for imports and set-up before calling this."""
    if "SLA_CANDIDATE" not in os.environ:
        sys.exit("This is an evaluator. Try it with: python -m sla_ray eval task_dir=FOLDER")
    try:
        channel = socket.socket(fileno=CHANNEL_FD)
    except OSError:
        sys.exit("An evaluator that calls serve() needs `serve: true` in its task.yaml.")
    channel.set_inheritable(False)
    _send(channel, {"op": "ready"})
    while purpose := channel.recv(MAX_MESSAGE).decode():
        candidate = Candidate(channel, purpose)
        verdict = _verdict(evaluate, candidate)
        for process in candidate._started:
            process.close()
        _send(channel, {"op": "verdict", **verdict, "feedback": verdict["feedback"][:MAX_FEEDBACK]})


def _verdict(evaluate: Callable[[Candidate], Result | float], candidate: Candidate) -> dict[str, Any]:
    try:
        result = evaluate(candidate)
    except Failure as failure:
        return {"status": failure.status, "feedback": str(failure)}
    except Exception:  # noqa: BLE001 - any other error is the evaluator's own, and no evidence against the candidate
        return {"status": "evaluator_failed", "feedback": traceback.format_exc()[-MAX_FEEDBACK:]}
    return (result if isinstance(result, Result) else Result(result))._asdict()


def _send(channel: socket.socket, message: dict[str, Any], fds: Sequence[int] = ()) -> None:
    socket.send_fds(channel, [json.dumps(message, default=lambda array: array.tolist()).encode()], fds)
