"""Harness CPU and memory over one long run: python -m experiments.benchmarks.soak

Fifteen Workers, default settings. At each tenth of the run it weighs every process that descends from the command.
Memory is their proportional set size, so shared pages count once. No model is involved.
"""

import argparse
import contextlib
import tempfile
from collections import Counter
from pathlib import Path

import psutil

from tests.support import COUNT_DOWN, command_agent, go_offline, start_cli, toy_task

STEPS = 10
KINDS = {"warden": "sandboxes", "DriverActor": "driver", "EvaluatorActor": "evaluators", "ray::": "workshops"}
KINDS |= {"dashboard": "dashboard", "-m sla_ray": "command and head"}


def weigh(command: psutil.Process) -> tuple[float, Counter[str]]:
    """CPU seconds so far, with those of children that have ended; and bytes, by kind of process."""
    seconds, memory = 0.0, Counter[str]()
    for process in (command, *command.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            title = " ".join(process.cmdline())
            kind = "Ray" if "/ray/core/" in title[:400] else next((KINDS[k] for k in KINDS if k in title), "Ray")
            seconds += sum(process.cpu_times()[:4])
            memory[kind] += process.memory_full_info().pss
    return seconds, memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--set", nargs="*", default=["workers=15", "ray.dashboard=true"], metavar="KEY=VALUE")
    options = parser.parse_args()
    go_offline()
    step, agent = options.trials // STEPS, command_agent(f"echo $SLA_CALL > unique.py; {COUNT_DOWN}")
    with tempfile.TemporaryDirectory() as name:
        settings = [f"task_dir={toy_task(Path(name, 'task'))}", f"budget.trials={options.trials + 99}", *options.set]
        with start_cli(*settings, *agent, cwd=Path(name)) as run:
            finished, readings = (line for line in run.stdout if line.startswith("trial ")), []
            for count, _ in enumerate(finished, 1):
                if count % step == 0 and count <= options.trials:
                    readings.append(weigh(psutil.Process(run.pid)))
                    seconds, memory = readings[-1]
                    cost = f"{(seconds - readings[-2][0]) / step * 1e3:.1f} ms a trial, " if readings[1:] else ""
                    growth = memory.total() / readings[0][1].total()
                    print(f"trial {count}: {cost}{memory.total() / 1e6:,.0f} MB, {growth:.2f}x the first", flush=True)
    for label, (_, memory) in (("First", readings[0]), ("Last", readings[-1])):
        print(f"{label}:", ", ".join(f"{kind} {size / 1e6:,.0f} MB" for kind, size in memory.most_common()))


if __name__ == "__main__":
    main()
