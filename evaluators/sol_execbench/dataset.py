"""Find a problem: built in, in a folder, in Parquet files, or on Hugging Face."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from sla_ray.errors import UserError, nearest

from .formats import Problem

BUILT_IN = Path(__file__).with_name("problems")
SUBSETS = {"L1": range(1, 95), "L2": range(95, 177), "Quant": range(177, 210), "FlashInfer-Bench": range(210, 236)}
HUB_REPOSITORY = "nvidia/SOL-ExecBench"
JSON_COLUMNS = ("axes", "inputs", "outputs", "workloads")


class Entry(NamedTuple):
    subset: str
    name: str
    read: Callable[[], dict[str, Any]]


def load_problem(problem: int | str | None, dataset: str | None) -> Problem:
    """`problem` is a leaderboard number, a name or `subset/name`. A dataset of one problem needs none."""
    wanted = None if problem is None else str(problem)
    try:
        entry = _built_in(wanted) if dataset is None else _select(list(_entries(dataset, wanted)), wanted, dataset)
        return Problem.model_validate(entry.read())
    except ValidationError as error:
        fault = error.errors()[0]
        reason = " ".join([".".join(map(str, fault["loc"])), fault["msg"]]).strip()
        raise UserError(f"The problem in {dataset} is not in the SOL-ExecBench format: {reason}") from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"Cannot read the problem in {dataset}: {type(error).__name__}: {error}") from None


def built_in_folder(name: str) -> Path | None:
    """The folder of the built-in problem that has this official name."""
    definitions = BUILT_IN.glob("*/definition.json")
    return next((path.parent for path in definitions if json.loads(path.read_bytes())["name"] == name), None)


def locate(number: int) -> tuple[str, str]:
    """The subset of a leaderboard number, and how its name starts there."""
    for subset, numbers in SUBSETS.items():
        if number in numbers:
            return subset, f"{numbers.index(number) + 1:03d}_"
    raise UserError(f"SOL-ExecBench has no problem {number}. Set task.problem to a number from 1 to 235.")


def _built_in(wanted: str | None) -> Entry:
    if f"sol_{wanted}" not in {folder.name for folder in BUILT_IN.iterdir()}:
        raise UserError(
            "Only problems 1, 58 and 210 are built in. Set task.problem to one of them, or add task.dataset=hf "
            "or task.dataset=FOLDER."
        )
    return _folder_entry(BUILT_IN / f"sol_{wanted}")


def _entries(dataset: str, wanted: str | None) -> Iterator[Entry]:
    for path in _hub_files(dataset, wanted) if dataset.partition("@")[0] == "hf" else _local_files(dataset):
        yield from _parquet_entries(path) if path.suffix == ".parquet" else [_folder_entry(path.parent)]


def _local_files(dataset: str) -> list[Path]:
    root = Path(dataset).expanduser().absolute()
    found = [root] if root.is_file() else sorted(root.rglob("definition.json")) or sorted(root.rglob("*.parquet"))
    if not found:
        raise UserError(f"{dataset} holds no definition.json and no Parquet file. Check task.dataset, or set it to hf.")
    return found


def _hub_files(dataset: str, wanted: str | None) -> list[Path]:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise UserError("task.dataset=hf needs a package: pip install huggingface-hub") from None
    subsets = [locate(int(wanted))[0]] if wanted and wanted.isdecimal() else SUBSETS
    download = partial(hf_hub_download, HUB_REPOSITORY, repo_type="dataset", revision=dataset[len("hf@") :] or None)
    try:
        return [Path(download(f"data/{subset}.parquet")) for subset in subsets]
    except Exception as error:  # noqa: BLE001 - the client's errors share no base class across its versions
        raise UserError(
            f"Cannot download {HUB_REPOSITORY} ({type(error).__name__}). Run `hf auth login`, or set task.dataset to a "
            "local copy."
        ) from None


def _folder_entry(folder: Path) -> Entry:
    def read() -> dict[str, Any]:
        definition = json.loads((folder / "definition.json").read_bytes())
        if "reference" not in definition:
            definition["reference"] = (folder / "reference.py").read_text(encoding="utf-8")
        lines = (folder / "workload.jsonl").read_bytes().splitlines()
        return {"definition": definition, "workloads": [json.loads(line) for line in lines if line.strip()]}

    return Entry(folder.parent.name, folder.name, read)


def _parquet_entries(path: Path) -> list[Entry]:
    from pyarrow import parquet

    def read(row: dict[str, Any]) -> dict[str, Any]:
        definition = row | {column: json.loads(row[column]) for column in JSON_COLUMNS}
        return {"definition": definition, "workloads": definition["workloads"]}

    return [Entry(path.stem, row["name"], partial(read, row)) for row in parquet.read_table(path).to_pylist()]


def _select(entries: list[Entry], wanted: str | None, dataset: str) -> Entry:
    if wanted is None:
        matches = entries
    elif wanted.isdecimal():
        subset, prefix = locate(int(wanted))
        matches = [e for e in entries if e.name.startswith(prefix) and (e.subset == subset or e.subset not in SUBSETS)]
    else:
        matches = [entry for entry in entries if wanted in (entry.name, f"{entry.subset}/{entry.name}")]
    if len(matches) == 1:
        return matches[0]
    names = [f"{entry.subset}/{entry.name}" for entry in matches or entries]
    if matches:
        raise UserError(f"{len(matches)} problems in {dataset} fit. Name one, such as task.problem={names[0]}")
    hint = nearest(str(wanted), names)
    raise UserError(f"{dataset} has no problem {wanted}. {hint if len(hint) < 200 else f'Its first is {names[0]}.'}")
