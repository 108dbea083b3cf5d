"""The model: for each candidate it waits, and then gives a number that it has not given before."""

import itertools
import json
import math
import random
import statistics
import time
from collections.abc import Callable

from experiments.benchmarks.peers.task import value_in
from tests.scripted_model import Request, Say

MODEL = "stand-in"
MEDIAN, SIGMA = 1.0, 0.8  # of the seconds that a reply takes
Propose = Callable[[], str]

# The whole of a shell agent's work. Its reply holds no JSON escapes, so the shell can cut the number out.
_QUESTION = json.dumps({"model": MODEL, "messages": [{"role": "user", "content": "A number, please."}]})
SHELL_AGENT = f"""reply=$(curl -sSf "$OPENAI_BASE_URL/chat/completions" -H "authorization: Bearer $OPENAI_API_KEY" \
-H 'content-type: application/json' -d '{_QUESTION}') || exit 1
reply=${{reply#*<}}; printf '# EVOLVE-BLOCK-START\\nVALUE = %s\\n# EVOLVE-BLOCK-END\\n' "${{reply%>*}}" > solution.py"""


def reply_times(count: int) -> list[float]:
    """Evenly spaced quantiles of the log-normal, shuffled. Any `count` replies in a row take the same time."""
    normal = statistics.NormalDist(0, SIGMA)
    deck = [MEDIAN * math.exp(normal.inv_cdf((index + 0.5) / count)) for index in range(count)]
    return random.Random(0).sample(deck, count)


def proposer(times: list[float]) -> Propose:
    numbers = itertools.count(1)

    def propose() -> str:
        number = next(numbers)
        time.sleep(times[number % len(times)])
        return str(pow(number + 999, 5, 999_983) / 1e6)  # A permutation: a new best is rare.

    return propose


def to_shell_agent(value: str) -> Say:
    return Say(f"<{value}>")


def as_diff(request: Request, value: str) -> str:
    old = value_in(request.body["messages"][-1]["content"])
    return f"<<<<<<< SEARCH\nVALUE = {old}\n=======\nVALUE = {value}\n>>>>>>> REPLACE"
