"""A task laid out on this machine, and what each kind of sandbox sees of it."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from string import Template

from sla_ray.judging.task import Task
from sla_ray.sandbox.policy import Policy, own_code
from sla_ray.sandbox.process import SandboxError
from sla_ray.sandbox.sandbox import Sandbox
from sla_ray.sandbox.warden.removal import remove
from sla_ray.state.checkout import Checkout
from sla_ray.state.files import Changes, Files, FolderError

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
        return _switched(checkout, files)

    @contextlib.contextmanager
    def workspace(self, changes: Changes) -> Iterator[Checkout]:
        """A candidate's files, for one agent call or build. A large folder is put back as it was, and used again."""
        checkout = self._spare_workspaces.pop() if self._spare_workspaces else self.check_out("work", {})
        _switched(checkout, self.task.base, changes)
        try:
            yield checkout
        finally:
            if len(self.task.base) <= WORTH_REUSING:
                self.discard(checkout)
            elif self._tidy(checkout, self.task.base):
                self._spare_workspaces.append(checkout)

    def discard(self, checkout: Checkout) -> None:
        remove(str(checkout.folder))

    def _tidy(self, checkout: Checkout, files: Files) -> bool:
        try:
            checkout.reset(files)
        except (FolderError, OSError):
            remove(str(checkout.folder))
            return False
        return True

    def public_policy(self, folder: Path, *, writable: bool, env: Mapping[str, str] = {}, gpu: bool = False) -> Policy:
        """For agents and candidates: a candidate's files and the task's public tools, but nothing of its evaluator."""
        places = {"PWD": self.task.spec.workdir or str(folder), "SLA_TOOLS": str(self._tools)}
        imports = {"PYTHONPATH": str(self._tools)} if self.task.tools or not self.task.spec.image else {}
        task_env = {name: Template(value).safe_substitute(places) for name, value in self.task.spec.env.items()}
        return Policy(
            cwd=folder,
            read=(folder, self._tools, *self._toolchain, *self.shared),
            write=(folder,) if writable else (),
            hide=(*own_code(), *self.secret, *map(Path, self.task.spec.read)),
            env={"SLA_TOOLS": str(self._tools), **imports, **task_env, **env},
            path=(self._tools, *(path / "bin" for path in self._toolchain)),
            memory_gb=self.task.spec.memory_gb,
            gpu=gpu and bool(self.task.spec.gpus),
            image=self.task.spec.image,
            aliases=self._at_workdir(folder),
        )

    def evaluator_policy(self, folder: Path, candidate: Path, cache: Path | None) -> Policy:
        env = {"SLA_CANDIDATE": str(candidate), "SLA_PYTHON": sys.executable}
        env |= {"SLA_CACHE": str(cache)} if cache else {}
        public = self.public_policy(folder, writable=True, env=env, gpu=True)
        if public.image and self.task.spec.serve:  # It needs this Python, and only directs what runs in the image.
            public = dataclasses.replace(public, image=None, env=env)
        return dataclasses.replace(
            public,
            read=(*public.read, *(() if public.image else own_code()), *map(Path, self.task.spec.read)),
            write=(folder, candidate, *([cache] if cache else [])),
            hide=self.secret,
            aliases=self._at_workdir(candidate),
        )

    def verifier_policy(self, folder: Path, candidate: Path, env: Mapping[str, str]) -> Policy:
        """For tests that may wreck the system they run on. They get a container to wreck, and write nowhere else."""
        if not self.task.spec.image:
            raise SandboxError("a verifier runs only in a container, and this task names no image")
        return Policy(
            cwd=Path("/"),  # Not granted, so the image's own working folder stands.
            read=(folder, candidate),
            env={**env, "SLA_TASK": str(folder), "SLA_CANDIDATE": str(candidate)},
            memory_gb=self.task.spec.memory_gb,
            image=self.task.spec.image,
            administrator=True,
        )

    def _at_workdir(self, folder: Path) -> dict[Path, str]:
        return {folder: self.task.spec.workdir} if self.task.spec.workdir else {}

    @functools.cached_property
    def _tools(self) -> Path:
        return self.check_out("tools", self.task.tools).folder

    @property
    def _toolchain(self) -> tuple[Path, ...]:
        return tuple(map(Path, self.task.spec.toolchain))


def _switched(checkout: Checkout, base: Files, *layers: Changes) -> Checkout:
    """If that fails, as on a full disk, the folder goes."""
    try:
        checkout.switch(base, *layers)
    except BaseException:
        remove(str(checkout.folder))
        raise
    return checkout
