"""Dollars for tokens: the user's own price, or else the list bundled with genai-prices."""

import re
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from sla_ray.gateway.route import Route, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider


@dataclass(frozen=True)
class Tokens:
    """A request's tokens, split as providers bill them."""

    input: int  # uncached, cache writes included
    cached: int = 0
    output: int = 0
    written: int = 0  # the part of `input` that was written to the cache
    written_for_an_hour: int = 0  # the part of `written` at the dearer rate
    estimated: bool = False


def is_priced(route: Route) -> bool:
    return route.price is not None or _listing(route.provider, route.model, route.base_url) is not None


def bill(route: Route, tokens: Tokens) -> Usage:
    return Usage(tokens.input, tokens.cached, tokens.output, _dollars(route, tokens), tokens.estimated)


def _dollars(route: Route, tokens: Tokens) -> float | None:
    if price := route.price:
        cached = price.input if price.cached is None else price.cached
        return (tokens.input * price.input + tokens.cached * cached + tokens.output * price.output) / 1e6
    if listing := _listing(route.provider, route.model, route.base_url):
        return _list_price(*listing, tokens)
    return None


def _list_price(seller: "Provider", model: "ModelInfo", tokens: Tokens) -> float:
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=tokens.input + tokens.cached,
        cache_read_tokens=tokens.cached,
        cache_write_tokens=tokens.written,
        cache_write_1h_tokens=tokens.written_for_an_hour,
        output_tokens=tokens.output,
    )
    return float(model.calc_price(usage, seller).total_price)


@cache
def _listing(provider: str, model: str, base_url: str | None) -> "tuple[Provider, ModelInfo] | None":
    """A host on the list has its own prices. Any other is taken for a proxy of `provider`."""
    from genai_prices.data_snapshot import get_snapshot  # a quarter of a second that runs without a model never pay

    prices = get_snapshot()
    seller = next((host.id for host in prices.providers if re.match(host.api_pattern, base_url or "")), provider)
    try:
        return prices.find_provider_model(model, None, seller, None)
    except LookupError:
        return None
