"""The catalogue's records, and what makes a secret valid."""

import functools
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pydantic
from numpy.typing import NDArray

from .matrix import Matrix

CATALOG = Path(__file__).parents[1] / "catalog.jsonl"


@dataclass(frozen=True)
class SecretRules:
    kind: Literal["alphabet", "mod_q"]
    alphabet: tuple[int, ...]
    min_nonzero: int
    max_nonzero: int


@dataclass(frozen=True)
class ErrorBounds:
    max_abs: int
    max_l1: int | None = None
    max_l2_squared: int | None = None
    max_nonzero: int | None = None

    def hold_for(self, error: Sequence[int]) -> bool:
        sizes = [abs(entry) for entry in error if entry]
        measured = max(sizes, default=0), sum(sizes), sum(size * size for size in sizes), len(sizes)
        bounds = self.max_abs, self.max_l1, self.max_l2_squared, self.max_nonzero
        return all(bound is None or value <= bound for value, bound in zip(measured, bounds, strict=True))


@dataclass(frozen=True)
class Instance:
    schema_version: Literal[1]
    instance_id: str
    n: pydantic.PositiveInt
    m: pydantic.PositiveInt
    q: int
    b: tuple[int, ...] = field(repr=False)
    matrix: Matrix
    secret: SecretRules
    error: ErrorBounds
    fields: dict[str, Any] = field(repr=False, compare=False)

    def __post_init__(self) -> None:
        if not 2 <= self.q < 2**63 or len(self.b) != self.m or not all(0 <= entry < self.q for entry in self.b):
            raise ValueError("b must have m entries in [0, q), with 2 <= q < 2^63")
        if (self.matrix.row_weight or 0) > self.n:
            raise ValueError("row_weight is above n")

    @functools.cached_property
    def A(self) -> NDArray[Any]:
        rows = [self.matrix.row(self.instance_id, index, self.n, self.q) for index in range(self.m)]
        return np.array(rows, dtype=np.int64 if self.n * self.q**2 < 2**62 else object)

    def residual(self, secret: Sequence[int]) -> list[int]:
        """b - A s, centred."""
        product = self.A @ np.array([entry % self.q for entry in secret], dtype=self.A.dtype)
        half = self.q // 2
        return ((np.array(self.b, dtype=self.A.dtype) - product + half) % self.q - half).tolist()

    def objection(self, secret: object) -> str | None:
        """Why `secret` is no solution, or None if it is one."""
        if not isinstance(secret, list) or len(secret) != self.n or any(type(entry) is not int for entry in secret):
            return f"the secret is not a list of {self.n} integers"
        allowed = self.secret.alphabet if self.secret.kind == "alphabet" else range(self.q)
        if not all(entry in allowed for entry in secret):
            return "an entry is outside the secret's range"
        if not self.secret.min_nonzero <= self.n - secret.count(0) <= self.secret.max_nonzero:
            return "the number of non-zero entries is out of bounds"
        return None if self.error.hold_for(self.residual(secret)) else "the residual is out of bounds"


_INSTANCE = pydantic.TypeAdapter(Instance)


def serialise(fields: dict[str, Any]) -> str:
    return json.dumps(fields, sort_keys=True, separators=(",", ":"))


def digest(fields: dict[str, Any]) -> str:
    covered = {key: value for key, value in fields.items() if key != "instance_digest"}
    return hashlib.sha256(serialise(covered).encode()).hexdigest()


def to_instance(fields: Any) -> Instance:
    if not isinstance(fields, dict) or fields.get("instance_digest") != digest(fields):
        raise ValueError("the record does not match its instance_digest")
    try:
        return _INSTANCE.validate_python({**fields, "fields": fields})
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc'])) or 'record'}: {first['msg']}") from None


def read_catalog(file: Path = CATALOG) -> dict[str, Instance]:
    catalog = {}
    for number, line in enumerate(file.read_text(encoding="utf-8-sig").split("\n"), 1):
        if not line.strip():
            continue
        try:
            instance = to_instance(json.loads(line))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"line {number}: {error}") from None
        if instance.instance_id in catalog:
            raise ValueError(f"line {number}: {instance.instance_id} is repeated")
        catalog[instance.instance_id] = instance
    return catalog
