"""sla_ray beside its peers, on one task and one stand-in for a model: python -m experiments.benchmarks.peers

Each PYTHON is the interpreter of a virtual environment that holds that peer. docs/peers.md has the method.
"""

import argparse
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from experiments.benchmarks.peers import measures
from experiments.benchmarks.peers.coral import Coral
from experiments.benchmarks.peers.harness import Harness
from experiments.benchmarks.peers.measures import MANY, Figures, Plan
from experiments.benchmarks.peers.openevolve import OpenEvolve
from experiments.benchmarks.peers.ours import SlaRay
from experiments.benchmarks.peers.shinka import Shinka
from tests.support import go_offline

FULL = Plan(deck=20, short_run=(60, 6), long_run=(300, 15), warm_up=(45, 15), window=20, grace=8, patience=60)
QUICK = Plan(deck=4, short_run=(10, 2), long_run=(20, 3), warm_up=(15, 3), window=4, grace=8, patience=180)
ROWS = {
    "Harness CPU a candidate": "{cpu_ms:.0f} ms (over {cpu_count})",
    "Candidates a second, 1 worker": "{one:.2f}",
    f"Candidates a second, {MANY} workers": "{many:.2f}",
    "Their ratio": "{ratio:.1f}\N{MULTIPLICATION SIGN}",
    "From command to first score": "{first:.1f} s",
    f"Peak memory, {MANY} workers": "{megabytes:,.0f} MB",
    "Scored candidates lost to `kill -9`": "{lost} of {scored}",
    "Processes left after it": "{left}",
    "Model requests that they made": "{calls}",
}


def attempt(measure: Callable[..., Figures], harness: Harness, *arguments: object) -> Figures:
    name, started = f"{harness.title}, {measure.__name__}", time.monotonic()
    try:
        figures = measure(harness, *arguments)
    except Exception:  # noqa: BLE001 - the other cells are still worth having
        print(f"{name} failed:\n{traceback.format_exc()}", file=sys.stderr)
        return {}
    words = " ".join(f"{key}={value:.4g}" for key, value in figures.items())
    print(f"{name} ({time.monotonic() - started:.0f} s): {words}", file=sys.stderr)
    return figures


def measure_all(harnesses: list[Harness], plan: Plan) -> list[Figures]:
    ready = [threading.Event() for _ in harnesses]
    with ThreadPoolExecutor(len(harnesses)) as pool:  # First, so that every later start finds its files cached.
        columns = list(pool.map(lambda one, own: attempt(measures.single, one, plan, own, ready), harnesses, ready))
    for harness, column in zip(harnesses, columns, strict=True):
        column |= attempt(measures.cost, harness, plan) | attempt(measures.parallel, harness, plan)
        if {"one", "many"} <= column.keys():
            column["ratio"] = column["many"] / column["one"]
    return columns


def table(harnesses: list[Harness], columns: list[Figures]) -> str:
    def cell(template: str, column: Figures) -> str:
        try:
            return template.format_map(column)
        except KeyError:
            return "failed"

    rows = [
        ["", *(harness.title for harness in harnesses)],
        ["---"] * (len(harnesses) + 1),
        ["How a candidate runs", *(harness.how for harness in harnesses)],
        *([name, *(cell(template, column) for column in columns)] for name, template in ROWS.items()),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def interpreter(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file. Give VENV/bin/python.")
    return Path(text).absolute()  # Resolving the link would leave the virtual environment.


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for peer in ("openevolve", "shinka", "coral"):
        parser.add_argument(f"--{peer}", type=interpreter, metavar="PYTHON")
    agents = ["command", "api"]
    parser.add_argument("--agents", nargs="*", choices=agents, default=agents, help="sla_ray's columns")
    parser.add_argument("--quick", action="store_true", help="too short for figures; shows that each column works")
    options = parser.parse_args()

    harnesses: list[Harness] = [SlaRay(agent) for agent in options.agents]
    harnesses += [OpenEvolve(options.openevolve)] if options.openevolve else []
    harnesses += [Shinka(options.shinka), Shinka(options.shinka, cores=32)] if options.shinka else []
    harnesses += [Coral(options.coral)] if options.coral else []
    if not harnesses:
        parser.error("There is nothing to measure.")
    if not go_offline():
        parser.error("This host gives no network namespace, and the peers must not reach a network.")

    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}", file=sys.stderr)
    for harness in harnesses:
        print(f"{harness.title}: {harness.version()}", file=sys.stderr)
    text = table(harnesses, measure_all(harnesses, QUICK if options.quick else FULL))
    print(text)
    return int("| failed |" in text)


if __name__ == "__main__":
    sys.exit(main())
