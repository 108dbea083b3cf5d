"""Expands a seed into the matrix A, as Frontier-CS defines it."""

import hashlib
import itertools
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

DENSE_ROW, SPARSE_COLUMNS, SPARSE_VALUES = 1, 2, 3


def byte_stream(label: bytes, seed: bytes) -> Iterator[int]:
    blocks = (hashlib.shake_256(label + b"\0" + seed + struct.pack("<Q", j)).digest(64) for j in itertools.count())
    return itertools.chain.from_iterable(blocks)


def draws_below(bound: int, stream: Iterator[int]) -> Iterator[int]:
    """Uniform, by rejection sampling."""
    width = max(1, ((bound - 1).bit_length() + 7) // 8)
    limit = 256**width // bound * bound
    values = (int.from_bytes(word, "little") for word in zip(*[stream] * width, strict=True))
    return (value % bound for value in values if value < limit)


@dataclass(frozen=True)
class Matrix:
    kind: Literal["uniform", "small_alphabet", "sparse_uniform", "sparse_small_alphabet"]
    seed_hex: str
    alphabet: tuple[int, ...] = ()
    row_weight: int | None = None
    expansion_domain: Literal["FCS-STRUCTURED-LWE-MATRIX-v1"] = "FCS-STRUCTURED-LWE-MATRIX-v1"

    def __post_init__(self) -> None:
        if len(bytes.fromhex(self.seed_hex)) != 32:
            raise ValueError("seed_hex must hold 32 bytes")
        if self.kind.endswith("alphabet") and not self.alphabet:
            raise ValueError(f"a {self.kind} matrix needs an alphabet")
        if self.kind.startswith("sparse") and (self.row_weight or 0) < 1:
            raise ValueError(f"a {self.kind} matrix needs a row_weight")

    def row(self, instance_id: str, index: int, n: int, q: int) -> list[int]:
        names = b"".join(
            struct.pack("<I", len(name)) + name for name in map(str.encode, (self.expansion_domain, instance_id))
        )

        def draws(tag: int, bound: int) -> Iterator[int]:
            return draws_below(bound, byte_stream(names + struct.pack("<QB", index, tag), bytes.fromhex(self.seed_hex)))

        is_sparse = self.kind.startswith("sparse")
        choices = self.alphabet if self.kind.endswith("alphabet") else range(is_sparse, q)
        values = (choices[draw] % q for draw in draws(SPARSE_VALUES if is_sparse else DENSE_ROW, len(choices)))
        if not is_sparse:
            return list(itertools.islice(values, n))
        columns: set[int] = set()
        proposals = draws(SPARSE_COLUMNS, n)
        while len(columns) != self.row_weight:
            columns.add(next(proposals))
        return [next(values) if column in columns else 0 for column in range(n)]
