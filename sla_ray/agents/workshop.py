"""Carries out agent calls: lay out the files, let a new agent work on them, take back the candidate, and clear up."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable

from sla_ray.agents.agent import Desk, ModelAccess, agent_named
from sla_ray.agents.check import CheckCommand
from sla_ray.agents.programs import BUNDLED, find_program
from sla_ray.judging.site import Site
from sla_ray.judging.task import MAX_CHANGES
from sla_ray.sandbox.policy import Policy
from sla_ray.sandbox.process import SandboxError
from sla_ray.settings import AgentSettings
from sla_ray.state.calls import Call, Reply
from sla_ray.state.checkout import Checkout
from sla_ray.state.files import Changes, FolderError
from sla_ray.state.records import Status, Verdict, clip

MAX_DETAIL = 2000


class Workshop:
    def __init__(self, site: Site) -> None:
        self.site, self._task = site, site.task

    def carry_out(
        self, call: Call, settings: AgentSettings, model: ModelAccess | None, evaluate: Callable[[Changes], Verdict]
    ) -> Reply:
        is_worker = call.role == "worker"
        with self.site.workspace(self._task.files(call.parent) if is_worker else {}) as checkout:
            policy = self._policy(self.site.public_policy(checkout.folder, writable=is_worker), settings, model)
            with contextlib.ExitStack() as stack:
                desk = Desk(self.site, policy, settings, model)
                if call.checks:
                    check = functools.partial(self._check, call, checkout, evaluate)
                    desk.services = stack.enter_context(self._check_command.serving(check, call.checks))
                    desk.policy = policy.plus(
                        read=[self._check_command.folder],
                        write=[self._check_command.requests],
                        path=[self._check_command.folder],
                    )
                try:
                    reply = agent_named(settings.name)(call, desk)
                except SandboxError as error:
                    return Reply(failure=Status.INTERRUPTED, detail=f"The sandbox failed: {error}")
            if is_worker:
                try:
                    reply = dataclasses.replace(reply, changes=self._candidate(call, checkout))
                except FolderError as error:
                    reply = dataclasses.replace(reply, failure=Status.REJECTED, detail=error.refusal)
        return dataclasses.replace(reply, detail=clip(reply.detail, MAX_DETAIL))

    @staticmethod
    def _policy(policy: Policy, settings: AgentSettings, model: ModelAccess | None) -> Policy:
        if settings.name in BUNDLED:
            program = find_program(settings.name, settings.executable)
            policy = policy.plus(read=program.read, path=program.path)
        return dataclasses.replace(policy, port=model.port if model else 0, memory_gb=max(policy.memory_gb, 4))

    def _candidate(self, call: Call, checkout: Checkout) -> Changes:
        try:
            return self._task.accept(
                call.parent, checkout.edits(self._task.is_clutter, self._task.is_editable, MAX_CHANGES)
            )
        except OSError as error:
            raise FolderError(f"{error.filename} cannot be read ({error.strerror})") from None

    def _check(self, call: Call, checkout: Checkout, evaluate: Callable[[Changes], Verdict]) -> str:
        try:
            verdict = evaluate(self._candidate(call, checkout))
        except FolderError as error:
            return clip(error.refusal, MAX_DETAIL)
        score = "" if verdict.score is None else f", score {verdict.score:.10g}"
        return f"{verdict.status}{score}\n{verdict.feedback}".strip()

    @functools.cached_property
    def _check_command(self) -> CheckCommand:
        return CheckCommand(self.site.sandbox.new_folder("check"))
