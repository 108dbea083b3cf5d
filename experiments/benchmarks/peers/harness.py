"""What the benchmark needs to know of a harness."""

import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from experiments.benchmarks.peers.stand_in import Propose
from tests.scripted_model import Reply, Request

ENDLESS = 100_000  # candidates: the benchmark ends every run itself


@dataclass(frozen=True)
class Place:
    """One run's surroundings. The command starts in `folder`, with `folder/bin` first on its PATH."""

    folder: Path
    workers: int
    url: str  # the stand-in's, without /v1


class Harness(Protocol):
    @property
    def title(self) -> str: ...

    @property
    def how(self) -> str:
        """How a candidate is made and scored."""

    @property
    def tally(self) -> str:
        """A pattern for the file, under the run's folder, to which the evaluator appends each score."""

    def version(self) -> str: ...

    def prepare(self, place: Place) -> list[str]:
        """Write the task in the harness's own form, and give the command that runs it."""

    def answer(self, request: Request, propose: Propose, place: Place) -> Reply:
        """The stand-in's reply. It calls `propose` once a candidate."""

    def kept(self, place: Place, scored: dict[float, float]) -> set[float]:
        """The candidates that a resume would know of, by score. `scored` has the Unix time of each score."""


def version(python: Path, package: str) -> str:
    code = f"from importlib.metadata import version; print(version({package!r}))"
    return (
        subprocess.run([python, "-I", "-c", code], env={}, capture_output=True, text=True).stdout.strip() or "missing"
    )
