"""Generates access logs."""

import random
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone

TIMED_LINES = 5000
SMALL_SIZES = (0, 1, 60)
ZONES = [timezone(timedelta(minutes=minutes)) for minutes in (0, 60, 330, 540, -210, -480)]
PAGES = (
    *("GET /", "GET /search", "GET /product/{}", "GET /Product/{}/", "GET /product/{}/reviews", "GET /category/{}"),
    *("POST /product/{}/reviews", "GET /cart", "POST /cart/{}", "DELETE /cart/{}", "GET /checkout", "POST /checkout"),
    *("POST /Checkout/", "GET /orders/{}/items/{}", "GET /api/v2/stock/{}", "GET //help/returns", "POST /login"),
)
QUERIES = ("", "", "", "?ref=mail&page={}", "?next=/product/{}")
STATUSES = (*[200] * 12, 201, 302, 399, 400, 404, 499, 500, 503)
EDGE_PAUSES = (0, 1800, 1801)


def generate(lines: int, chance: random.Random) -> str:
    """Three days of visits, from some time between 2001 and 2033."""
    start = chance.randrange(1_000_000_000, 2_000_000_000)
    users = [f"u{chance.randrange(10**6)}" for _ in range(lines // 20 + 1)]
    log: list[str] = []
    while len(log) < lines:
        for line in _visit(chance.choice(users), start + chance.randrange(3 * 86400), chance):
            log += _damaged(line, chance) if chance.random() < 0.03 else [line]
    chance.shuffle(log)
    return "\n".join(log[:lines]) + chance.choice(("", "\n"))


def _visit(user: str, time: int, chance: random.Random) -> Iterator[str]:
    for _ in range(chance.randint(1, 15)):
        time += chance.choice(EDGE_PAUSES) if chance.random() < 0.1 else chance.randrange(240)
        request = (chance.choice(PAGES) + chance.choice(QUERIES)).replace("{}", str(chance.randrange(10**5)))
        stamp = datetime.fromtimestamp(time, chance.choice(ZONES)).isoformat()
        yield f"{stamp} {user} {request} {chance.choice(STATUSES)} {int(chance.expovariate(1 / 200))}"


def _damaged(line: str, chance: random.Random) -> list[str]:
    cut = line.rsplit(" ", 1)[0]
    return chance.choice(([line, line], [""], [f"#{line}"], [cut], [f"{cut} -"]))
