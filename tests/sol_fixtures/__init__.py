"""Candidates shared by the tests and the GPU checks. The cheats are for problem 58, the honest ones for 210."""

from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parent


class Cheat(NamedTuple):
    refusal: str  # A pattern for "status: feedback".
    needs_gpu: bool = False


CHEATS = {
    "zeros": Cheat("invalid: .*must match exactly"),
    "unstable_sort": Cheat("invalid: .*must match exactly"),
    "wrong_once_timed": Cheat("invalid: .*must match exactly"),
    "changed_inputs": Cheat("rejected: .*changed its input topk_idx"),
    "cached_outputs": Cheat("rejected: .*repeats the previous call"),
    "patched_timer": Cheat("rejected: .*replaced a timing function"),
    "late_thread": Cheat("invalid: .*must match exactly"),
    "lingering_threads": Cheat("rejected: .*leaves threads running"),
    "side_stream": Cheat("invalid: .*must match exactly|rejected: .*current stream", needs_gpu=True),
    "lazy_tensor": Cheat("rejected: .*subclass"),
    "forged_result": Cheat("rejected: .*wrote to the evaluator's channel"),
    "below_floor": Cheat("rejected: .*below the physical floor"),
}


def cheat(name: str) -> dict[str, str]:
    """The files of a cheat, with the helpers that it imports."""
    return {
        "solution.py": (FOLDER / f"cheats/{name}.py").read_text(),
        "helpers.py": (FOLDER / "cheats/helpers.py").read_text(),
    }


def honest(file: str) -> dict[str, str]:
    return {"solution.py" if file.endswith(".py") else file: (FOLDER / "honest" / file).read_text()}
