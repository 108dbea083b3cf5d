"""Numbers as a page shows them. What is unknown is a dash."""

import functools
import math
from collections.abc import Callable

import pandas as pd

from sla_ray.report import words

UNKNOWN = "\N{EN DASH}"


def _or_dash(form: Callable[[float], str]) -> Callable[[float | None], str]:
    @functools.wraps(form)
    def formatted(value: float | None) -> str:
        return UNKNOWN if value is None or pd.isna(value) else form(value)

    return formatted


@_or_dash
def count(value: float) -> str:
    return f"{value:,.0f}"


@_or_dash
def tokens(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= max(size * 0.9995, 1e4):
            return f"{value / size:.3g}{suffix}"
    return count(value)


@_or_dash
def usd(value: float) -> str:
    return f"${value:.4f}" if 0 < value < 0.1 else f"${value:,.2f}"


@_or_dash
def seconds(value: float) -> str:
    if value < 59.5:
        return f"{value * 1e3:.0f} ms" if 0 < value < 0.9995 else f"{value:.3g} s"
    if value < 3599.5:
        return "{} min {} s".format(*divmod(round(value), 60))
    return "{:,} h {} min".format(*divmod(round(value / 60), 60))


@_or_dash
def percent(value: float) -> str:
    return f"{value * 100:.2g}%" if abs(value) < 0.01 else f"{value:,.1%}"


@_or_dash
def change(value: float) -> str:
    return "+" * int(value > 0) + percent(value + 0.0)


def to_spread(value: float, spread: float) -> str:
    """With no more digits than mean something beside a standard deviation, if there is one."""
    return score(round(value, max(0, 2 - math.floor(math.log10(spread)))) if spread > 0 else value)


@_or_dash
def times(value: float) -> str:
    return (count(value) if value >= 100 else f"{value:#.3g}") + "\N{MULTIPLICATION SIGN}"


score = _or_dash(words.number)
BY_AXIS = {"tokens": tokens, "usd": usd, "seconds": seconds, "trials": count}


def amount(value: float, axis: str) -> str:
    """With its unit."""
    return BY_AXIS[axis](value) + f" {axis}" * (axis in ("tokens", "trials") and not math.isnan(value))


FILTERS: dict[str, Callable[..., str]] = {
    **{"count": count, "percent": percent, "change": change, "to_spread": to_spread, "times": times},
    **{"score": score, "amount": amount, **BY_AXIS},
}
