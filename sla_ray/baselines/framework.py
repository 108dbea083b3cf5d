"""A framework's sandbox: it gets what a Worker gets, for a whole session, and hands in folders by `sla-submit`."""

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence

from sla_ray.agents.agent import ModelAccess
from sla_ray.agents.check import Hatch
from sla_ray.agents.workshop import AGENT_MEMORY_GB
from sla_ray.baselines.launch import Launch, from_kit
from sla_ray.judging.site import Site
from sla_ray.judging.task import MAX_CHANGES
from sla_ray.sandbox.policy import Policy
from sla_ray.sandbox.process import Completed
from sla_ray.state.files import Changes, Entry, File, FolderError, walk

OUTPUT_KEPT = 1 << 20
MAX_SUMMARY_BYTES = 1 << 17  # As much as a program's argument can hold.


class Framework:
    def __init__(self, site: Site, launch: Launch, access: Sequence[ModelAccess], agents: int) -> None:
        """The first `access` is the framework's own; the rest are for the agents that it starts."""
        self._site, self._task, self._launch, self._access, self._agents = site, site.task, launch, access, agents
        self._hatch = Hatch(site.sandbox.new_folder("submit"), "sla-submit", from_kit("hand-in.sh").data.decode())
        self._outbox = site.sandbox.new_folder("outbox")
        self.answer = self._hatch.answer
        self.output = bytearray()  # The last of it.

    async def run(self, start: Changes, env: Mapping[str, str], on_submission: Callable[[int], None]) -> Completed:
        """Until it exits. Cancelling this ends all its processes."""
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        with contextlib.ExitStack() as stack:
            command, policy = f"exec 2>&1; {self._launch.command}", self._policy(start).plus(env=env)
            process = stack.enter_context(self._site.sandbox.start(command, policy))
            process.stdin.close()
            readers: dict[int, Callable[[], object]] = {
                stack.enter_context(self._hatch.open()): lambda: list(map(on_submission, self._hatch.askers())),
                process.stdout.fileno(): lambda: self._collect(process.stdout.fileno()),
                process.control.fileno(): ended.set,
            }
            for fd, reader in readers.items():
                loop.add_reader(fd, reader)
                stack.callback(loop.remove_reader, fd)
            await ended.wait()
            completed = process.communicate()
            self.output += completed.stdout
            return completed._replace(stdout=bytes(self.output))

    def submission(self, asker: int) -> tuple[Changes, str]:
        """The candidate and its summary. Frameworks leave files of their own about, so only editable ones count."""
        task, files, summary = self._task, {}, b""
        limit = MAX_CHANGES + sum(len(file.data) for file in task.seed.values())

        def is_carried(path: str) -> bool:
            return path in task.seed or not (path in task.set_up or task.is_clutter(path))

        def enter(entry: Entry) -> bool:
            return entry.path == "files" or entry.path.startswith("files/")

        try:
            for entry in walk(self._outbox / str(asker), enter):
                if entry.path == "summary":
                    summary = entry.read(MAX_SUMMARY_BYTES).data
                elif task.is_editable(path := entry.path.removeprefix("files/")) and is_carried(path):
                    files[path] = entry.read(limit)
                    limit -= entry.status.st_size
        except OSError as error:
            raise FolderError(f"they cannot be read ({error.strerror})") from None
        paths = files.keys() | dict(task.editable_files({})).keys()
        edits = {path: files.get(path) for path in paths if files.get(path) != task.seed.get(path)}
        return task.accept({}, edits), summary.decode(errors="replace")

    def _policy(self, start: Changes) -> Policy:
        workspace = self._site.check_out("work", {})
        workspace.switch(self._task.base, start)
        own, *others = self._access
        tokens = {f"tokens/{number:03}": File(access.token.encode()) for number, access in enumerate(others)}
        kit = self._site.check_out(
            "kit", {**self._launch.files, **tokens, "bin/sla-agent": from_kit("sla-agent")}
        ).folder
        places = {"SLA_WORKSPACE": str(workspace.folder), "SLA_KIT": str(kit), "SLA_OUTBOX": str(self._outbox)}
        env = own.environment
        policy = self._site.public_policy(workspace.folder, writable=True).plus(
            read=[kit, self._hatch.folder, *self._launch.read],
            write=[self._hatch.requests, self._outbox],
            path=[kit / "bin", self._hatch.folder],
            env={**places, **env, "PYTHONUNBUFFERED": "1", **self._launch.env},
        )
        memory_gb = max(policy.memory_gb, AGENT_MEMORY_GB) * (self._agents + 1)
        return dataclasses.replace(policy, port=own.port, memory_gb=memory_gb)

    def _collect(self, fd: int) -> None:
        if not (chunk := os.read(fd, 1 << 16)):
            asyncio.get_running_loop().remove_reader(fd)
        self.output += chunk
        del self.output[:-OUTPUT_KEPT]
