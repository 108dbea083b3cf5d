"""A task laid out on this machine, and what each kind of sandbox sees of it."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path

from sla_ray.judging.task import Task
from sla_ray.sandbox.policy import Policy, own_code
from sla_ray.sandbox.sandbox import Sandbox
from sla_ray.sandbox.warden.server import remove
from sla_ray.state.checkout import Checkout
from sla_ray.state.files import Files, FolderError

WORTH_REUSING = 200  # Files.


@dataclasses.dataclass
class Site:
    task: Task
    sandbox: Sandbox
    shared: tuple[Path, ...] = ()  # Readable by all, at the user's request.
    secret: tuple[Path, ...] = ()  # Readable by none: the run folder and the original task folder.
    _spare_workspaces: list[Checkout] = dataclasses.field(default_factory=list)

    def check_out(self, name: str, files: Files) -> Checkout:
        checkout = Checkout(self.sandbox.new_folder(name), self.sandbox.owner)
        checkout.reset(files)
        return checkout

    @contextlib.contextmanager
    def workspace(self, files: Files) -> Iterator[Checkout]:
        """A folder for one agent call or build. A large one is put back to `files` and used again."""
        checkout = self._spare_workspaces.pop() if self._spare_workspaces else self.check_out("work", {})
        checkout.reset(files)
        try:
            yield checkout
        finally:
            try:
                checkout.reset(files if len(files) > WORTH_REUSING else {})
                if len(files) > WORTH_REUSING:
                    self._spare_workspaces.append(checkout)
                else:
                    checkout.folder.rmdir()
            except (FolderError, OSError):
                remove(str(checkout.folder))

    def public_policy(self, folder: Path, *, writable: bool, env: Mapping[str, str] = {}, gpu: bool = False) -> Policy:
        """For agents and candidates: a candidate's files and the task's public tools, but nothing of its evaluator."""
        return Policy(
            cwd=folder,
            read=(folder, self._tools, *self._toolchain, *self.shared),
            write=(folder,) if writable else (),
            hide=(*own_code(), *self.secret, *map(Path, self.task.spec.read)),
            env={"SLA_TOOLS": str(self._tools), "PYTHONPATH": str(self._tools), **env},
            path=(self._tools, *(path / "bin" for path in self._toolchain)),
            memory_gb=self.task.spec.memory_gb,
            gpu=gpu and bool(self.task.spec.gpus),
        )

    def evaluator_policy(self, folder: Path, candidate: Path, cache: Path | None) -> Policy:
        env = {"SLA_CANDIDATE": str(candidate)} | ({"SLA_CACHE": str(cache)} if cache else {})
        public = self.public_policy(folder, writable=True, env=env, gpu=True)
        return dataclasses.replace(
            public,
            read=(*public.read, *own_code(), *map(Path, self.task.spec.read)),
            write=(folder, candidate, *([cache] if cache else [])),
            hide=self.secret,
        )

    @functools.cached_property
    def _tools(self) -> Path:
        return self.check_out("tools", self.task.tools).folder

    @property
    def _toolchain(self) -> tuple[Path, ...]:
        return tuple(map(Path, self.task.spec.toolchain))
