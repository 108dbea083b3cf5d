"""Carries out agent calls: lay out the files, let a new agent work on them, take back the candidate, and clear up."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

from sla_ray.agents.agent import Desk, ModelAccess, agent_named
from sla_ray.agents.check import CheckCommand
from sla_ray.agents.programs import BUNDLED, find_program
from sla_ray.judging.mishaps import is_mishap
from sla_ray.judging.site import Site
from sla_ray.judging.task import MAX_CHANGES
from sla_ray.sandbox.process import SandboxError
from sla_ray.settings import AgentSettings
from sla_ray.state.calls import Call, Reply
from sla_ray.state.checkout import Checkout
from sla_ray.state.files import SYMLINK, Changes, Files, FolderError, read_folder
from sla_ray.state.records import Status, Verdict, clip
from sla_ray.state.room import is_full

MAX_DETAIL = 2000
AGENT_MEMORY_GB = 4  # At least, however little the task gives its candidates.


class Workshop:
    def __init__(self, site: Site) -> None:
        self.site, self._task = site, site.task

    def carry_out(
        self, call: Call, settings: AgentSettings, model: ModelAccess | None, evaluate: Callable[[Changes], Verdict]
    ) -> Reply:
        with contextlib.ExitStack() as stack:
            if call.role == "worker":
                checkout = stack.enter_context(self.site.workspace(call.parent))
                desk = self._desk(checkout, settings, model, writable=True)
            else:
                desk = self._desk(self._empty_folder, settings, model, writable=False)
            if call.checks:
                self._offer_checks(desk, stack, functools.partial(self._check, call, checkout, evaluate), call.checks)
            if call.papers:
                papers = self._lend(stack, "record", call.papers)
                desk.policy = desk.policy.plus(read=[papers], env={"SLA_RECORD": str(papers)})
            if call.memory is not None:
                desk.memory = self._lend(stack, "memory", call.memory)
                desk.policy = desk.policy.plus(write=[desk.memory], env={"SLA_MEMORY": str(desk.memory)})
            try:
                reply = agent_named(settings.name)(call, desk)
            except SandboxError as error:
                return Reply(failure=Status.INTERRUPTED, detail=f"The sandbox failed: {error}")
            try:
                changes = self._candidate(call, checkout) if call.role == "worker" else None
                reply = dataclasses.replace(reply, changes=changes, memory=_recall(desk.memory))
            except FolderError as error:
                reply = dataclasses.replace(reply, failure=Status.REJECTED, detail=error.refusal)
            if is_full(self.site.sandbox.folder):
                reply = dataclasses.replace(reply, failure=Status.INTERRUPTED, detail="Its disk was full.")
            elif reply.failure == Status.AGENT_FAILED and is_mishap(reply.detail):
                reply = dataclasses.replace(reply, failure=Status.INTERRUPTED)
        return dataclasses.replace(reply, detail=clip(reply.detail, MAX_DETAIL))

    def _desk(self, checkout: Checkout, settings: AgentSettings, model: ModelAccess | None, writable: bool) -> Desk:
        policy = self.site.public_policy(checkout.folder, writable=writable)
        if settings.name in BUNDLED:
            program = find_program(settings.name, settings.executable)
            policy = policy.plus(read=program.read, path=program.path)
        memory_gb = max(policy.memory_gb, AGENT_MEMORY_GB)
        return Desk(
            self.site,
            dataclasses.replace(policy, port=model.port if model else 0, memory_gb=memory_gb),
            settings,
            model,
        )

    def _offer_checks(self, desk: Desk, stack: contextlib.ExitStack, check: Callable[[], str], allowed: int) -> None:
        command = self._check_command
        desk.services = stack.enter_context(command.serving(check, allowed))
        desk.policy = desk.policy.plus(read=[command.folder], write=[command.requests], path=[command.folder])

    def _lend(self, stack: contextlib.ExitStack, name: str, files: Files) -> Path:
        checkout = self.site.check_out(name, files)
        stack.callback(self.site.discard, checkout)
        return checkout.folder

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

    @functools.cached_property
    def _empty_folder(self) -> Checkout:
        return self.site.check_out("empty", {})


def _recall(folder: Path | None) -> Files | None:
    """None if it cannot be read, so that the lane keeps the memory that it had."""
    try:
        files = read_folder(folder, lambda path: False, MAX_CHANGES) if folder else None
    except (FolderError, OSError):
        return None
    return files and {path: file for path, file in files.items() if file.mode != SYMLINK}
