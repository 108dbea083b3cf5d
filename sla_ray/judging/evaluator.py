"""Scores candidates one at a time with a task's own evaluator, sandboxed. It needs no Ray."""

import dataclasses
import hashlib
import json
import os
import socket
import time
from pathlib import Path
from typing import Any

from sla_ray.evaluation import Failure
from sla_ray.judging.output import MAX_FEEDBACK, last_result, verdict_from
from sla_ray.judging.site import Site
from sla_ray.sandbox.policy import Policy
from sla_ray.sandbox.process import MAX_MESSAGE, MAX_OUTPUT, Completed, Process, SandboxError
from sla_ray.sandbox.warden.server import MAX_FDS
from sla_ray.state.files import Changes, FolderError
from sla_ray.state.records import Status, Verdict, clip

START_UP_SECONDS = 600


class Evaluator:
    def __init__(self, site: Site) -> None:
        self._site, self._spec = site, site.task.spec
        self._cache = _cache_folder(site) if self._spec.cache else None
        self._server: _Server | None = None
        self._check_out()

    def evaluate(self, changes: Changes, purpose: str = "score") -> Verdict:
        started = time.monotonic()
        try:
            self._lay_out(changes)
            verdict = self._ask_server(purpose) if self._spec.serve else self._run_command()
        except SandboxError as error:
            self.close()
            verdict = Verdict(status=Status.EVALUATOR_FAILED, feedback=f"The evaluator could not run: {error}")
        return dataclasses.replace(verdict, seconds=time.monotonic() - started)

    def close(self) -> None:
        if self._server:
            self._server.close()
            self._server = None

    def _check_out(self) -> None:
        self._hidden = self._site.check_out("task", {})
        self._candidate = self._site.check_out("candidate", {})
        self._policy = self._site.evaluator_policy(self._hidden.folder, self._candidate.folder, self._cache)

    def _lay_out(self, changes: Changes, may_start_over: bool = True) -> None:
        try:
            self._candidate.reset(self._site.task.files(changes))
            if not self._server:
                self._hidden.reset(self._site.task.hidden)
        except (FolderError, OSError):  # The last candidate left a mess that cannot be tidied.
            if not may_start_over:
                raise
            self.close()
            self._check_out()
            self._lay_out(changes, may_start_over=False)

    def _run_command(self) -> Verdict:
        with self._site.sandbox.start(self._spec.evaluate, self._policy) as process:
            completed = process.communicate(timeout=self._spec.timeout)
        result = last_result(completed.stdout) if completed.ending == "exited" else None
        verdict = verdict_from(result) if result else None
        if verdict and (completed.ok or verdict.score is None):  # A score counts only with a clean exit.
            return verdict
        return _failure(completed, "printed no JSON object with a score, and " if completed.ok else "")

    def _ask_server(self, purpose: str) -> Verdict:
        if not self._server:
            self._server = _Server(self._site, self._candidate.folder, self._policy)
            if isinstance(ended := self._server.listen(START_UP_SECONDS), Completed):
                raise SandboxError(f"it never called serve(), and {ended.explain()}")
        self._server.channel.send(purpose.encode())
        answer = self._server.listen(self._spec.timeout)
        if not isinstance(answer, Completed):
            return verdict_from(answer)
        if answer.ending == "exited":
            raise SandboxError(f"it {answer.explain()}")
        self.close()
        return _failure(answer)


class _Server:
    """An evaluator that stays warm, and asks us to start the candidate's processes."""

    def __init__(self, site: Site, candidate: Path, policy: Policy) -> None:
        self._site, self._candidate = site, candidate
        self._answer: dict[str, Any] | None = None
        self.channel, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with far_end:
            self._process: Process = site.sandbox.start(site.task.spec.evaluate, policy, [far_end.fileno()])

    def listen(self, timeout: float) -> dict[str, Any] | Completed:
        """Serve its requests until it answers, or else end it."""
        self._answer = None
        serve = {self.channel.fileno(): self._take_message}
        ending, _, stderr = self._process.pump(b"", timeout, timeout, MAX_OUTPUT, lambda _: bool(self._answer), serve)
        return self._answer or self._process.stop(ending)._replace(stderr=bytes(stderr))

    def close(self) -> None:
        self._process.close()
        self.channel.close()

    def _take_message(self) -> bool:
        try:
            data, fds, _, _ = socket.recv_fds(self.channel, MAX_MESSAGE, MAX_FDS)
        except ConnectionError:
            return False
        try:
            if data and (message := json.loads(data))["op"] == "start":
                options = {key: message[key] for key in ("writable", "env", "gpu")}
                self._site.sandbox.launch(message["command"], self._site.public_policy(self._candidate, **options), fds)
            elif data:
                self._answer = message
        except (ValueError, KeyError, TypeError) as error:
            raise SandboxError(f"it sent a message that cannot be read: {error}") from None
        finally:
            for fd in fds:
                os.close(fd)
        return bool(data)


def _failure(completed: Completed, detail: str = "") -> Verdict:
    feedback = clip(f"The evaluation {detail}{completed.explain()}", MAX_FEEDBACK)
    return Verdict(status=Failure.of(completed).status, feedback=feedback)


def _cache_folder(site: Site) -> Path:
    """One for each version of each task, so that no evaluator can plant anything for another."""
    digest = hashlib.sha256(site.task.spec.evaluate.encode())
    for path, file in sorted(site.task.hidden.items()):
        digest.update(f"{path!r}{len(file.data)}".encode() + file.data)
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sla_ray" / digest.hexdigest()[:32]
    folder.mkdir(parents=True, exist_ok=True)
    return site.sandbox.hand_over(folder)
