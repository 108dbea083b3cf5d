"""The task's options, and the file that carries them to the evaluator."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from .formats import Problem

PLAN_FILE = "plan.json"

Device = Literal["cuda", "cpu"]


@dataclass(frozen=True)
class Options:
    """Each is described in docs/sol-execbench.md."""

    problem: int | str | None = None
    dataset: str | None = None
    blobs: str | None = None
    device: Literal["auto", "cuda", "cpu"] = "auto"
    gpu_arch: Annotated[str, Field(pattern=r"^sm_\d+[af]?$")] | None = None
    timer: Literal["auto", "cupti", "events"] = "auto"
    anchors: Literal["auto", "local"] = "auto"
    exact_integers: bool = True
    max_workloads: PositiveInt | None = None
    time_limit: PositiveFloat = 300


class Published(BaseModel):
    """The leaderboard's anchors, in the order of the dataset's workloads."""

    sol_us: list[float]
    baseline_us: list[float]


class Plan(BaseModel):
    """The problem with the workloads to run. `published` is set only when these are all of the official ones."""

    options: Options
    device: Device
    problem: Problem
    published: Published | None = None
