"""Prompt size as a run grows: python -m experiments.benchmarks.prompt_growth [--plot FILE.svg]

The real search builds the prompts for `python_speedup`, with scripted agents and scores; GPT-2's tokenizer counts them.
It shows what the harness sends at the start of a call, and nothing about the quality of a search.
"""

import argparse
import dataclasses
import itertools
import random
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from sla_ray import tasks
from sla_ray.judging.loading import load_task
from sla_ray.state.calls import Call, Reply
from sla_ray.state.files import Changes, File
from sla_ray.state.records import Status, Verdict
from tests.simulation import Simulation, advice

PUBLISHED = {15: 9.8, 40: 2.0}
ITERATIONS = (15, 40, 200)
REPORT = (
    "Replace the inner scan with a dictionary keyed by customer ({})\n" + "The join dominates; sorting is next. " * 6
)


def prompts(search: str, trials: int) -> dict[str, list[str]]:
    task, chance = load_task(Path(tasks.__file__).parent / "python_speedup"), random.Random(0)
    task = dataclasses.replace(task, spec=dataclasses.replace(task.spec, noisy=False))
    [(path, seed)] = task.editable_files({})

    def worker(call: Call) -> Reply:
        return Reply(text=REPORT.format(call.name), changes={path: File(seed.data + f"# {call.name}\n".encode())})

    def advisor(call: Call) -> Reply:
        return advice({lane: f"idea-{lane}-{int(call.name[-6:]) // 4}" for lane in call.lanes})

    def evaluator(changes: Changes) -> Verdict:
        return Verdict(status=Status.VALID, score=round(chance.lognormvariate(4, 0.5), 2), feedback="All cases agree.")

    with tempfile.TemporaryDirectory() as folder:
        run = Simulation(Path(folder), worker, advisor, evaluator, task)
        run.run(search=search, workers=3 if search == "sla" else 1, trials=trials)
    return {role: run.prompts(role) for role in ("advisor", "worker")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download("openai-community/gpt2", "tokenizer.json")).compile()

    def count(text: str) -> int:
        return len(tokenizer.encode(text).ids)

    sla, react = prompts("sla", options.trials), prompts("react", options.trials)["worker"]
    for name, texts in (("sla, Advisor", sla["advisor"]), ("sla, Worker", sla["worker"]), ("react", react)):
        early, late = (count(texts[len(texts) * n // options.trials - 1]) for n in (100, options.trials))
        print(f"{name}: {early:,} tokens at trial 100, {late:,} at {options.trials:,}: {late / early:.2f}x", flush=True)

    full = prompts("full_history", max(ITERATIONS))["worker"]
    totals = (itertools.accumulate(map(count, texts)) for texts in (full, react[: len(full)]))
    ratios = [whole / bounded for whole, bounded in zip(*totals, strict=True)]
    print("full_history over react:", ", ".join(f"{ratios[n - 1]:.1f}x at {n}" for n in ITERATIONS))
    if options.plot:
        plot(ratios, options.plot)


def plot(ratios: list[float], file: Path) -> None:
    plt.rcParams["svg.fonttype"] = "none"
    _, axes = plt.subplots(figsize=(6, 3.4), layout="constrained")
    axes.plot(
        range(1, len(ratios) + 1),
        ratios,
        marker="o",
        markevery=[n - 1 for n in ITERATIONS],
        label="prompts, scripted agent",
    )
    axes.scatter(
        list(PUBLISHED), list(PUBLISHED.values()), marker="s", color="tab:orange", label="published, two tasks"
    )
    for iteration, ratio in (*PUBLISHED.items(), *((n, ratios[n - 1]) for n in ITERATIONS)):
        axes.annotate(f"{ratio:.1f}x", (iteration, ratio), xytext=(-8, 7), textcoords="offset points", ha="center")
    axes.set(xlabel="iterations", ylabel="tokens: full_history / react", yscale="log")
    axes.legend(loc="lower right")
    plt.savefig(file, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
