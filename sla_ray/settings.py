"""A run's settings: composed once by the command line, then frozen. `docs/settings.md` explains each."""

from dataclasses import dataclass, field
from typing import Any, Literal

from sla_ray.gateway.route import Price

MAX_WORKERS = 256


def _must_be_positive(settings: object, *keys: str) -> None:
    for key in keys:
        if (value := getattr(settings, key)) is not None and not value > 0:
            raise ValueError(f"{key} must be above 0")


@dataclass(frozen=True, kw_only=True)
class AgentSettings:
    name: Literal["codex", "claude", "api", "command", "tuner"]
    provider: Literal["anthropic", "openai"] | None = None
    model: str | None = None
    base_url: str | None = None
    price: Price | None = None
    effort: str = "high"
    prompts: Literal["lean", "stock"] = "lean"
    command: str | None = None
    executable: str | None = None
    max_steps: int = 100  # Of the built-in agent, as are the next two.
    context_tokens: int | None = None
    output_tokens: int | None = None
    timeout: float = 3600
    idle_timeout: float | None = None

    def __post_init__(self) -> None:
        _must_be_positive(self, "max_steps", "context_tokens", "output_tokens", "timeout", "idle_timeout")


@dataclass(frozen=True, kw_only=True)
class Budget:
    tokens: int | None = None
    usd: float | None = None
    hours: float | None = None
    trials: int | None = None
    target: float | None = None

    def __post_init__(self) -> None:
        _must_be_positive(self, "tokens", "usd", "hours", "trials")


@dataclass(frozen=True, kw_only=True)
class SandboxSettings:
    read: tuple[str, ...] = ()
    namespaces: bool = True
    allow_unsafe: bool = False


@dataclass(frozen=True, kw_only=True)
class RaySettings:
    address: str | None = None
    dashboard: bool = True
    cpus: int | None = None
    gpus: int | None = None
    gateway_port: int = 0  # For the other nodes of a cluster; 0 for any.

    def __post_init__(self) -> None:
        if not 0 <= self.gateway_port < 1 << 16:
            raise ValueError("gateway_port must be from 0 to 65535")


@dataclass(frozen=True, kw_only=True)
class BaselineSettings:
    """The first four say where the framework of that `search` is, so that one sweep can name them all."""

    evox: str | None = None
    coral: str | None = None
    swarmresearch: str | None = None
    command: str | None = None
    file: str | None = None
    config: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Settings:
    agent: AgentSettings
    advisor: AgentSettings
    workers: int = 3
    trials_per_epoch: int = 3
    schedule: Literal["rolling", "barrier"] = "rolling"
    search: str = "sla"
    checks_per_trial: int = 3
    evaluators: int | None = None
    seed: int = 0
    budget: Budget = field(default_factory=Budget)
    sandbox: SandboxSettings = field(default_factory=SandboxSettings)
    ray: RaySettings = field(default_factory=RaySettings)
    baseline: BaselineSettings = field(default_factory=BaselineSettings)

    def __post_init__(self) -> None:
        _must_be_positive(self, "workers", "trials_per_epoch", "evaluators")
        if self.workers > MAX_WORKERS:
            raise ValueError(f"workers must be at most {MAX_WORKERS}")
        if self.checks_per_trial < 0:
            raise ValueError("checks_per_trial must be 0 or more")
