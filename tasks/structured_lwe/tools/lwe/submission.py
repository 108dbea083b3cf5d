"""Reads and scores solution.json by the official rules."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .instances import Instance

SOLUTION = Path("solution.json")
MAX_BYTES, MAX_RECORDS, MAX_DEPTH, MAX_ENTRIES, TOO_LARGE = 2_000_000, 200, 4, 4096, 2**63
COMPLAINTS_SHOWN = 10


class Outcome(NamedTuple):
    catalog: Mapping[str, Instance]
    secrets: dict[str, list[int]]  # The valid ones.
    complaints: list[str]

    @property
    def score(self) -> float:
        return 100 * len(self.secrets) / len(self.catalog)

    def __str__(self) -> str:
        """Counts and ids, never vectors."""
        lines = [f"Solved {len(self.secrets)} of {len(self.catalog)}.", *self.complaints[:COMPLAINTS_SHOWN]]
        if len(self.complaints) > COMPLAINTS_SHOWN:
            lines.append(f"{len(self.complaints) - COMPLAINTS_SHOWN} more records were dropped.")
        return "\n".join([*lines, f"Solved ids: {' '.join(sorted(self.secrets)) or 'none'}"])


def check_file(catalog: Mapping[str, Instance], file: Path) -> Outcome:
    if not file.is_file():
        return Outcome(catalog, {}, [f"There is no {file.name}."])
    return check(catalog, file.read_bytes())


def check(catalog: Mapping[str, Instance], data: bytes) -> Outcome:
    try:
        records = _records(data)
    except (ValueError, RecursionError) as error:
        return Outcome(catalog, {}, [f"The whole file scores 0: {error}."])
    ids = [_known_id(catalog, record) for record in records]
    uses = Counter(ids)
    outcome = Outcome(catalog, {}, [])
    for number, (name, record) in enumerate(zip(ids, records, strict=True), 1):
        if name is None:
            outcome.complaints.append(f"Dropped record {number}: it names no instance of the catalogue.")
        elif objection := "its id is repeated" if uses[name] > 1 else _objection(catalog[name], record):
            outcome.complaints.append(f"Dropped {name}: {objection}.")
        else:
            outcome.secrets[name] = record["secret"]
    return outcome


def serialise_solutions(secrets: Mapping[str, list[int]]) -> str:
    """One line a solution, so that diffs are short."""
    lines = (
        json.dumps({"instance_id": name, "secret": secrets[name]}, separators=(",", ":")) for name in sorted(secrets)
    )
    return '{"schema_version": 1, "solutions": [\n' + ",\n".join(lines) + "\n]}\n"


def _records(data: bytes) -> list[Any]:
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is over {MAX_BYTES:,} bytes")
    top = json.loads(data.decode("utf-8-sig"), object_pairs_hook=_without_repeats, parse_int=_bounded_integer)
    if _is_deeper(top, MAX_DEPTH):
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    match top:
        case {"schema_version": version, "solutions": list(records), **rest} if type(version) is int and not rest:
            if version == 1 and len(records) <= MAX_RECORDS:
                return records
    raise ValueError(f"it must hold exactly schema_version, which is 1, and solutions, a list of {MAX_RECORDS} at most")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError("a JSON key is repeated")
    return mapping


def _bounded_integer(text: str) -> int:
    """Python refuses to convert very long numbers, and one of those must cost only its own record."""
    return int(text) if len(text) <= 20 else TOO_LARGE


def _is_deeper(value: object, depth: int) -> bool:
    if not isinstance(value, list | dict):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_is_deeper(item, depth - 1) for item in items if type(item) is not int)


def _known_id(catalog: Mapping[str, Instance], record: object) -> str | None:
    name = record.get("instance_id") if isinstance(record, dict) else None
    return name if isinstance(name, str) and name in catalog else None


def _objection(instance: Instance, record: dict[str, Any]) -> str | None:
    if record.keys() != {"instance_id", "secret"}:
        return "a record has exactly the fields instance_id and secret"
    if objection := instance.objection(secret := record["secret"]):
        return objection
    return "the secret is too large" if len(secret) > MAX_ENTRIES or max(map(abs, secret)) >= TOO_LARGE else None
