"""Scores candidates one at a time with a task's own evaluator, sandboxed. It needs no Ray."""

import dataclasses
import json
import time

from sla_ray.judging.build import Built
from sla_ray.judging.output import last_result, verdict_from, verdict_on_failure
from sla_ray.judging.server import Server
from sla_ray.judging.setup import cache_folder
from sla_ray.judging.site import Site
from sla_ray.sandbox.policy import Policy
from sla_ray.sandbox.process import Completed, SandboxError
from sla_ray.state.files import File, FolderError
from sla_ray.state.records import Status, Verdict

START_UP_SECONDS = 600


class Evaluator:
    def __init__(self, site: Site) -> None:
        self._site, self._spec = site, site.task.spec
        self._cache = cache_folder(self._spec.evaluate, site.task.hidden) if self._spec.cache else None
        if self._cache:
            site.sandbox.hand_over(self._cache)
        self._server: Server | None = None
        self._check_out()

    def evaluate(self, candidate: Built, purpose: str = "score") -> Verdict:
        started = time.monotonic()
        try:
            self._layers = candidate
            self._lay_out()
            verdict = self._ask_server(purpose) if self._spec.serve else self._run_command()
        except SandboxError as error:
            self.close()
            verdict = Verdict(status=Status.EVALUATOR_FAILED, feedback=f"The evaluator could not run: {error}")
        return dataclasses.replace(self._guarded(verdict), seconds=time.monotonic() - started)

    def close(self) -> None:
        if self._server:
            self._server.close()
            self._server = None

    def _check_out(self) -> None:
        self._hidden = self._site.check_out("task", {})
        self._candidate = self._site.check_out("candidate", {})
        self._exchange = self._site.check_out("exchange", {})
        self._policy = self._site.evaluator_policy(self._hidden.folder, self._candidate.folder, self._cache)

    def _lay_out(self, may_start_over: bool = True) -> None:
        try:
            self._restore()
            if not self._server:
                self._hidden.reset(self._site.task.hidden)
        except (FolderError, OSError):  # The last candidate left a mess that cannot be tidied.
            if not may_start_over:
                raise
            self.close()
            self._check_out()
            self._lay_out(may_start_over=False)

    def _restore(self) -> None:
        self._candidate.reset(self._site.task.base, *self._layers)

    def _guarded(self, verdict: Verdict) -> Verdict:
        metrics = json.loads(verdict.metrics)
        for name, guard in self._spec.guards.items() if verdict.score is not None else ():
            if not guard.allows(value := metrics.get(name) if isinstance(metrics, dict) else None):
                feedback = f"The metric '{name}' is {value!r:.40}, and must be {guard}."
                return dataclasses.replace(verdict, status=Status.INVALID, score=None, feedback=feedback)
        return verdict

    def _execute(self, command: str, policy: Policy, stdin: bytes = b"") -> Completed:
        with self._site.sandbox.start(command, policy) as process:
            return process.communicate(stdin, timeout=self._spec.timeout)

    def _run_candidate(self, command: str) -> Policy | Verdict:
        """The declarative way: `input` feeds `run`, and `evaluate` gets a policy that tells it of both, as data."""
        given = self._execute(self._spec.input, self._policy) if self._spec.input else None
        if given and not given.ok:
            raise SandboxError(f"`input` {given.explain()}")
        stdin = given.stdout if given else b""
        ran = self._execute(command, self._site.public_policy(self._candidate.folder, writable=False, gpu=True), stdin)
        if not ran.ok:
            return verdict_on_failure("The evaluation of the candidate", ran)
        self._exchange.reset({"input": File(stdin), "output": File(ran.stdout)})
        env = {f"SLA_{name.upper()}": str(self._exchange.folder / name) for name in ("input", "output")}
        env |= {"SLA_SECONDS": str(ran.seconds), "SLA_PEAK_MEMORY": str(ran.peak_memory)}
        return self._policy.plus(read=[self._exchange.folder], env=env)

    def _run_command(self) -> Verdict:
        policy = self._run_candidate(self._spec.run) if self._spec.run else self._policy
        if isinstance(policy, Verdict):
            return policy
        completed = self._execute(self._spec.evaluate, policy)
        result = last_result(completed.stdout) if completed.ending == "exited" else None
        verdict = verdict_from(result) if result else None
        if verdict and (completed.ok or verdict.score is None):  # A score counts only with a clean exit.
            return verdict
        subject = "The evaluation printed no JSON object with a score, and" if completed.ok else "The evaluation"
        return verdict_on_failure(subject, completed)

    def _ask_server(self, purpose: str) -> Verdict:
        if not self._server:
            self._server = Server(self._site, self._candidate.folder, self._policy, self._restore)
            if isinstance(ended := self._server.listen(START_UP_SECONDS), Completed):
                raise SandboxError(f"it never called serve(), and {ended.explain()}")
        self._server.channel.send(purpose.encode())
        answer = self._server.listen(self._spec.timeout)
        if not isinstance(answer, Completed):
            return verdict_from(answer)
        if answer.ending == "exited":
            raise SandboxError(f"it {answer.explain()}")
        self.close()
        return verdict_on_failure("The evaluation", answer)
