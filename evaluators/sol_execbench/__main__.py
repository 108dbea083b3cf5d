"""`serve` is the task's evaluate command. `export` prints a candidate as solution.json."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from sla_ray.errors import UserError
from sla_ray.evaluation import serve

from .dataset import load_problem
from .export import export_solution
from .settings import PLAN_FILE, Plan


def serve_task() -> None:
    from .evaluator import Evaluator  # Imports torch, which `export` does without.

    plan = Plan.model_validate_json(Path(PLAN_FILE).read_bytes())
    with tempfile.TemporaryDirectory() as scratch:
        serve(Evaluator(plan, Path(os.environ["SLA_CACHE"]), Path(scratch)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sla_ray.evaluators.sol_execbench")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("serve", help="score candidates; started by the harness in the task folder")
    export = commands.add_parser("export", help="print a candidate as SOL-ExecBench's solution.json")
    export.add_argument("folder", type=Path, help="the candidate's files")
    export.add_argument("--problem", help="as task.problem")
    export.add_argument("--dataset", help="as task.dataset")
    export.add_argument("--name", default="sla_ray")
    export.add_argument("--author", default="sla_ray")
    given = parser.parse_args()
    if given.command == "serve":
        serve_task()
        return
    try:
        definition = load_problem(given.problem, given.dataset).definition.name
        sys.stdout.write(export_solution(given.folder, definition, name=given.name, author=given.author))
    except UserError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
