"""The task: a file holds one number, which is its score. Every evaluator also appends the score to a tally."""

from pathlib import Path

DESCRIPTION = "Make VALUE large."
SEED_VALUE = "0.0"


def program(value: str) -> str:
    return f"# EVOLVE-BLOCK-START\nVALUE = {value}\n# EVOLVE-BLOCK-END\n"


def value_in(code: str) -> str:
    """The last one, which in a prompt is that of the program to change."""
    return code.rpartition("VALUE = ")[2].split()[0]


def python_scorer(tally: Path) -> str:
    """The source of `score(path)`. It imports nothing, so that it adds as little as it can to the harness."""
    return f"""
def score(path):
    with open(path) as source, open({str(tally)!r}, "a") as tally:
        value = source.read().split()[4]
        tally.write(value + "\\n")
    return float(value)
"""


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755 if text.startswith("#!") else 0o644)
