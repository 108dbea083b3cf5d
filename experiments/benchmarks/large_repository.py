"""A one-file edit in a large repository: python -m experiments.benchmarks.large_repository

A real run through the command line. The Worker and the evaluator are one line of shell each, so a trial's time is the
harness's. The first trials also pay for each process's first checkout, and are left out.
"""

import argparse
import random
import shutil
import tempfile
import time
from pathlib import Path

import sla_ray
from tests.support import cli, command_agent, go_offline, toy_task

WARM_UP = 6


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--trials", type=int, default=20)
    options = parser.parse_args()
    go_offline()
    with tempfile.TemporaryDirectory() as name:
        folder, chance = Path(name), random.Random(0)
        task = toy_task(folder / "task")
        for number in range(options.files):
            (file := task / f"seed/{number % 40}/{number % 1000}/{number}.dat").parent.mkdir(
                parents=True, exist_ok=True
            )
            file.write_bytes(chance.randbytes(options.megabytes * 10**6 // options.files))
        started = time.monotonic()
        shutil.copytree(task / "seed", folder / "copy")
        copy = time.monotonic() - started

        cli(
            f"task_dir={task}",
            *command_agent(),
            "workers=1",
            "budget.trials=1",
            "run_dir=run",
            cwd=folder,
            timeout=3600,
        )
        before = size_of(folder / "run")
        cli("resume", "run", f"budget.trials=+{WARM_UP + options.trials}", cwd=folder, timeout=3600)
        growth = (size_of(folder / "run") - before) / (WARM_UP + options.trials)
        trials = sla_ray.load(folder / "run").trials.tail(options.trials)
    assert (trials.status == "valid").all()
    seconds = (trials.finished - trials.started).median().total_seconds()
    print(f"{seconds:.2f} s a trial, {seconds / copy:.2f}x one plain copy; the run grows {growth / 1e3:.0f} KB a trial")


if __name__ == "__main__":
    main()
