"""A candidate as SOL-ExecBench's solution.json."""

from pathlib import Path

from sla_ray.errors import UserError
from sla_ray.tasks.sol_execbench.tools.sol_runner.solution import SolutionError, read_solution


def export_solution(folder: Path, definition: str, *, name: str = "sla_ray", author: str = "sla_ray") -> str:
    """`definition` is the official name of the problem that the candidate solves."""
    try:
        solution = read_solution(folder)
    except SolutionError as error:
        raise UserError(f"{folder}: {error}") from None
    solution.name, solution.definition, solution.author = name, definition, author
    solution.sources = [source for source in solution.sources if source.content]  # Upstream refuses an empty file.
    return solution.model_dump_json(indent=2, exclude_none=True) + "\n"
