"""Prints the tables that answer a study's question: python -m experiments.analyse STUDY SWEEP_FOLDER"""

import argparse
from pathlib import Path

from sla_ray.report.comparison import compare

TABLES = {
    "width": ("marks", "widths"),
    "ablations": ("forks",),
    "horizon": ("marks", "matches"),
    "trials_per_epoch": ("groups", "marks"),
    "cheap_workers": ("groups", "marks"),
    "react": ("groups",),
}


def analyse(study: str, sweep: Path) -> str:
    tables = compare(sweep / "forks" if study == "ablations" else sweep)
    return "\n\n".join(f"{name}\n{tables[name].to_string(index=False)}" for name in TABLES[study])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=TABLES)
    parser.add_argument("sweep", type=Path)
    print(analyse(**vars(parser.parse_args())))
