"""The harness's end of an evaluator that stays warm, and asks us to start the candidate's processes."""

import json
import os
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sla_ray.judging.site import Site
from sla_ray.sandbox.policy import Policy
from sla_ray.sandbox.process import MAX_MESSAGE, MAX_OUTPUT, Completed, Process, SandboxError
from sla_ray.sandbox.warden.server import MAX_FDS
from sla_ray.state.files import FolderError


class Server:
    def __init__(self, site: Site, candidate: Path, policy: Policy, restore: Callable[[], None]) -> None:
        self._site, self._candidate, self._restore = site, candidate, restore
        self._hidden = policy.cwd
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
            match json.loads(data) if data else None:
                case {"op": "start", "command": command, "options": options}:
                    self._site.sandbox.launch(command, self._site.public_policy(self._candidate, **options), fds)
                case {"op": "verify", "command": command, "env": env}:
                    policy = self._site.verifier_policy(self._hidden, self._candidate, env)
                    self._site.sandbox.launch(command, policy, fds)
                case {"op": "restore"}:
                    self.channel.send(self._try_to_restore().encode())
                case dict(answer):
                    self._answer = answer
        except (ValueError, KeyError, TypeError) as error:
            raise SandboxError(f"it sent a message that cannot be read: {error}") from None
        finally:
            for fd in fds:
                os.close(fd)
        return bool(data)

    def _try_to_restore(self) -> str:
        try:
            self._restore()
        except (FolderError, OSError) as error:
            return f"The candidate left its folder in a state that cannot be undone: {error}."
        return "restored"
