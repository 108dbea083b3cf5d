"""Prints a new catalogue: the ten families at twenty sizes.

Secrets and errors come from the system's entropy and are thrown away, so no two runs print the same catalogue.
"""

import dataclasses
import math
import random
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from sla_ray.tasks.structured_lwe.tools.lwe.instances import digest, serialise
from sla_ray.tasks.structured_lwe.tools.lwe.matrix import Matrix

Q, LEVELS = 257, 20
WIDE_ERROR = (Q - 1) // 8
NARROW_ERROR = 1  # Where A and s are both small, a wide error would admit almost any secret.
BINARY, TERNARY, SMALL = (0, 1), (-1, 0, 1), (-2, -1, 0, 1, 2)


class Family(NamedTuple):
    secret_shape: Literal["fixed_weight", "dense", "free"]
    secret_alphabet: tuple[int, ...] = ()
    matrix_alphabet: tuple[int, ...] = ()
    has_sparse_rows: bool = False


FAMILIES = {
    "ds_bin": Family("fixed_weight", BINARY),
    "ds_ter": Family("fixed_weight", TERNARY),
    "ds_small": Family("dense", SMALL),
    "sa_q": Family("free", has_sparse_rows=True),
    "sa_small": Family("free", matrix_alphabet=SMALL, has_sparse_rows=True),
    "da_bin": Family("free", matrix_alphabet=BINARY),
    "da_ter": Family("free", matrix_alphabet=TERNARY),
    "mix_q_sparse": Family("fixed_weight", TERNARY, has_sparse_rows=True),
    "mix_small_sparse": Family("fixed_weight", TERNARY, SMALL, has_sparse_rows=True),
    "mix_dense_small": Family("dense", TERNARY, SMALL),
}


class Size(NamedTuple):
    n: int
    m: int
    max_error: int
    secret_weight: int | None = None
    error_weight: int | None = None


def generate(rng: random.Random) -> Iterator[tuple[dict[str, Any], list[int]]]:
    """Each record, with its planted secret."""
    for name, family in FAMILIES.items():
        for level in range(LEVELS):
            yield _plant(rng, f"{name}_{level + 1:02}", family, _size(family, level))


def _size(family: Family, level: int) -> Size:
    n = 36 + 6 * level
    if family.secret_shape == "free":
        return Size(n, 3 * n, WIDE_ERROR, error_weight=3 + 3 * level)
    weight = 2 + 12 * level // (LEVELS - 1) if family.secret_shape == "fixed_weight" else None
    if family.matrix_alphabet:
        n = n if weight else 12 + 7 * level
        return Size(n, n // 2 + 8, NARROW_ERROR, weight)
    n = n if weight else 6 + 3 * level
    return Size(n, (n if weight else 2 * n) + 8, WIDE_ERROR, weight)


def _plant(rng: random.Random, name: str, family: Family, size: Size) -> tuple[dict[str, Any], list[int]]:
    n, m, max_error, secret_weight, error_weight = size
    matrix = _matrix(rng, family, n)
    secret = _vector(rng, n, family.secret_alphabet or tuple(range(Q)), secret_weight)
    errors, sigma = tuple(range(-max_error, max_error + 1)), None if error_weight else max(max_error / 3, 1)
    if sigma:
        error = rng.choices(errors, [math.exp(-((value / sigma) ** 2) / 2) for value in errors], k=m)
    else:
        error = _vector(rng, m, errors, error_weight)
    fields = {
        "schema_version": 1,
        "generator_version": "sla_ray-1",
        "instance_id": name,
        "n": n,
        "m": m,
        "q": Q,
        "b": [(sum(map(int.__mul__, matrix.row(name, i, n, Q), secret)) + error[i]) % Q for i in range(m)],
        "matrix": dataclasses.asdict(matrix),
        **_secret_fields(family.secret_alphabet, size),
        **_error_fields(sigma, size),
    }
    return fields | {"instance_digest": digest(fields)}, secret


def _matrix(rng: random.Random, family: Family, n: int) -> Matrix:
    seed, alphabet = rng.randbytes(32).hex(), family.matrix_alphabet
    if not family.has_sparse_rows:
        return Matrix("small_alphabet" if alphabet else "uniform", seed, alphabet)
    weight = math.ceil(2 * math.sqrt(n))
    return Matrix("sparse_small_alphabet" if alphabet else "sparse_uniform", seed, _nonzero(alphabet), weight)


def _vector(rng: random.Random, length: int, alphabet: tuple[int, ...], weight: int | None) -> list[int]:
    if weight is None:
        return rng.choices(alphabet, k=length)
    return rng.sample(rng.choices(_nonzero(alphabet), k=weight) + [0] * (length - weight), length)


def _nonzero(alphabet: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(value for value in alphabet if value)


def _secret_fields(alphabet: tuple[int, ...], size: Size) -> dict[str, Any]:
    weight = size.secret_weight
    kind = "exact_weight_alphabet" if weight else "iid_alphabet" if alphabet else "uniform_mod_q"
    counts = {"min_nonzero": weight or 0, "max_nonzero": weight or size.n}
    hint = {"kind": kind, "alphabet": _nonzero(alphabet) if weight else alphabet, "weight": weight, "eta": None}
    return {
        "secret": {"kind": "alphabet" if alphabet else "mod_q", "alphabet": alphabet, **counts},
        "secret_distribution": hint,
    }


def _error_fields(sigma: float | None, size: Size) -> dict[str, Any]:
    kind = "truncated_discrete_gaussian" if sigma else "sparse_bounded"
    bounds = {"max_abs": size.max_error, "max_l1": None, "max_l2_squared": None, "max_nonzero": size.error_weight}
    hint = {"kind": kind, "sigma": sigma, "eta": None, "bound": size.max_error, "weight": size.error_weight}
    return {"error": bounds, "error_distribution": hint}


if __name__ == "__main__":
    for record, _ in generate(random.SystemRandom()):
        print(serialise(record))
