"""Fills in the templates in `prompts/`. Whatever an agent or a candidate wrote goes through `quote` or `fence`."""

import functools
import json
import re
from typing import TYPE_CHECKING, Any

from sla_ray.state.records import clip

if TYPE_CHECKING:
    import jinja2

# Cuts text more finely than real tokenizers do, so that the count errs high.
TOKEN = re.compile(rb" ?[A-Z]?[a-z]{1,6}| ?[A-Z]{1,2}|[0-9]{1,2}| {1,8}|.", re.DOTALL)


def render(template: str, **variables: Any) -> str:
    return _environment().get_template(f"{template}.md").render(variables).strip()


def estimate_tokens(text: str) -> int:
    return len(TOKEN.findall(text.encode(errors="replace")))


def quote(text: str, limit: int = 200) -> str:
    """One line that cannot break out of its quotation marks."""
    return json.dumps(clip(" ".join(text.split()), limit), ensure_ascii=False)


def fence(text: str) -> str:
    """A block that nothing inside it can close."""
    text = re.sub(r"`{9,}", "`" * 8, text)
    ticks = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{ticks}untrusted\n{text.rstrip()}\n{ticks}"


def show_score(score: float | None) -> str:
    return "none" if score is None else f"{score:.10g}"


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2  # Late, for the commands that build no prompt.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sla_ray.search", "prompts"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"quote": quote, "fence": fence, "score": show_score, "clip": clip}
    return environment
