"""What an agent is, and what it is given."""

import importlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from sla_ray.judging.site import Site
from sla_ray.sandbox.policy import Policy
from sla_ray.sandbox.process import Completed
from sla_ray.sandbox.sandbox import Command
from sla_ray.settings import AgentSettings
from sla_ray.state.calls import Call, Reply
from sla_ray.state.records import Status


class ModelAccess(NamedTuple):
    """The gateway, and a token that is good for one call."""

    port: int
    token: str

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def environment(self) -> dict[str, str]:
        """The variables by which any client finds its provider."""
        anthropic = {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": self.token}
        return anthropic | {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": self.token}


@dataclass
class Desk:
    """One call's sandbox. Whatever an agent runs, it runs here."""

    site: Site
    policy: Policy
    settings: AgentSettings
    model: ModelAccess | None
    memory: Path | None = None  # A folder that holds `Call.memory`, and is carried to the lane's next call.
    services: dict[int, Callable[[], bool]] = field(default_factory=dict)

    def run(
        self,
        command: Command,
        stdin: bytes,
        env: Mapping[str, str] = {},
        home: Mapping[str, str] = {},
        until: Callable[[bytearray], bool] = lambda stdout: False,
    ) -> Completed:
        with self.site.sandbox.start(command, self.policy.plus(env=env), home=home) as process:
            idle_timeout = self.settings.idle_timeout or math.inf
            return process.communicate(
                stdin, timeout=self.settings.timeout, idle_timeout=idle_timeout, until=until, serve=self.services
            )


class Agent(Protocol):
    def __call__(self, call: Call, desk: Desk) -> Reply:
        """An Advisor answers in the reply's text. A Worker edits the desk's folder, and reports in the text."""


def agent_named(name: str) -> Agent:
    return importlib.import_module(f"sla_ray.agents.{name}").act


def reply_from(completed: Completed, text: str, error: str | None = None) -> Reply:
    """`error` says how the agent failed, if it did."""
    transcript = b"\n".join(filter(None, (completed.stdout, completed.stderr))).decode(errors="replace")
    if error is None:
        return Reply(text=text, transcript=transcript)
    return Reply(text=text, transcript=transcript, failure=Status.AGENT_FAILED, detail=f"The agent {error}")
