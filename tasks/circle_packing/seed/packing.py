"""Lay the circles out, let them push each other apart, then grow each one until it touches something."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

COUNT = 26
ROUNDING = 1e-14

LAYOUT = "grid"  # knob: "grid", "hex", "spiral"
JITTER = 0.01  # knob: 0.001..0.1 log
STEPS = 10  # knob: 10..1000 log
PUSH = 0.05  # knob: 0.02..0.6 log
PRESSURE = 0.002  # knob: 0.001..0.05 log


def layout() -> Array:
    index = np.arange(COUNT)
    if LAYOUT == "spiral":
        reach, angle = 0.45 * np.sqrt((index + 0.5) / COUNT), index * np.pi * (3 - np.sqrt(5))
        return 0.5 + np.column_stack([reach * np.cos(angle), reach * np.sin(angle)])
    row, column = np.divmod(index, 6)
    shift = 0.5 * (row % 2) if LAYOUT == "hex" else 0
    return np.column_stack([(column + shift + 0.5) / 6.5, (row + 0.5) / 5])


def distances(centers: Array) -> Array:
    """Between every two centres; infinite from a centre to itself."""
    return np.linalg.norm(centers[:, None] - centers, axis=2) + np.diag(np.full(COUNT, np.inf))


def relax(centers: Array) -> Array:
    """Inflate soft circles under a fading pressure. Each overlap moves a circle away and deflates it."""
    radii = np.full(COUNT, 0.05)
    for pressure in np.linspace(PRESSURE, 0, STEPS):
        apart = distances(centers) + 1e-12
        overlap = np.maximum(radii[:, None] + radii - apart, 0)
        below, above = np.maximum(radii[:, None] - centers, 0), np.maximum(radii[:, None] + centers - 1, 0)
        force = ((overlap / apart)[..., None] * (centers[:, None] - centers)).sum(axis=1) + below - above
        centers = np.clip(centers + PUSH * force, 0, 1)
        radii = radii + PUSH * (pressure - (overlap.sum(axis=1) + (below + above).sum(axis=1)) / 4)
    return centers


def grow(centers: Array) -> Array:
    """Start from radii that cannot overlap, then give each circle in turn the room that is left around it."""
    apart, to_wall = distances(centers), np.minimum(centers, 1 - centers).min(axis=1)
    radii = np.minimum(to_wall, apart.min(axis=1) / 2)
    for circle in range(COUNT):
        radii[circle] = min(to_wall[circle], (apart[circle] - radii).min())
    return np.maximum(radii - ROUNDING, 0)


def run_packing() -> tuple[Array, Array]:
    centers = relax(layout() + np.random.default_rng(0).normal(0, JITTER, (COUNT, 2)))
    return centers, grow(centers)
