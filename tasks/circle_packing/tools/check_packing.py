"""The rules of the packing, in exact arithmetic. `python -m check_packing` applies them to ./packing.py."""

import importlib
import json
import math
import reprlib
import sys
from fractions import Fraction
from itertools import combinations
from typing import Any, NamedTuple

COUNT = 26


class BadPacking(Exception):
    """The message names the broken rule."""


class Circle(NamedTuple):
    x: Fraction
    y: Fraction
    radius: Fraction


def check(answer: Any) -> list[Circle]:
    """The circles of a valid answer, given as JSON data. A third item, a claimed sum, is ignored."""
    if not isinstance(answer, list) or len(answer) not in (2, 3):
        raise BadPacking(f"run_packing() must return (centers, radii), not {reprlib.repr(answer)}.")
    centers, radii = _items(answer[0], COUNT, "centers"), _items(answer[1], COUNT, "radii")
    circles = [_circle(index, centers[index], radii[index]) for index in range(COUNT)]
    for (i, a), (j, b) in combinations(enumerate(circles), 2):
        squared, reach = (a.x - b.x) ** 2 + (a.y - b.y) ** 2, a.radius + b.radius
        if squared < reach**2:
            depth = (reach**2 - squared) / (
                reach + Fraction(math.sqrt(squared))
            )  # reach - distance, without cancelling
            raise BadPacking(f"Circles {i} and {j} overlap by {float(depth):.3g}. There is no tolerance.")
    return circles


def sum_of_radii(circles: list[Circle]) -> float:
    return float(sum(circle.radius for circle in circles))


def _circle(index: int, center: Any, radius: Any) -> Circle:
    x, y = (_unit(value, f"Each coordinate of circle {index}") for value in _items(center, 2, f"centers[{index}]"))
    circle = Circle(x, y, _unit(radius, f"The radius of circle {index}"))
    if (excess := circle.radius - min(x, y, 1 - x, 1 - y)) > 0:
        raise BadPacking(f"Circle {index} crosses a wall by {float(excess):.3g}. There is no tolerance.")
    return circle


def _items(value: Any, length: int, name: str) -> list[Any]:
    if not isinstance(value, list) or len(value) != length:
        found = f"{len(value)} items" if isinstance(value, list) else reprlib.repr(value)
        raise BadPacking(f"{name} must be a list of {length} items, not {found}.")
    return value


def _unit(value: Any, name: str) -> Fraction:
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise BadPacking(f"{name} must be a number from 0 to 1, not {reprlib.repr(value)}.")
    return Fraction(value)


def main() -> None:
    answer = importlib.import_module("packing").run_packing()
    try:
        circles = check(json.loads(json.dumps(answer, default=lambda array: array.tolist())))
    except BadPacking as problem:
        sys.exit(f"Invalid. {problem}")
    print(f"Valid. The sum of the radii is {sum_of_radii(circles)!r}.")


if __name__ == "__main__":
    main()
