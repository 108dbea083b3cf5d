"""The report: one HTML file that needs nothing else, and is allowed to fetch nothing."""

import base64
import functools
import hashlib
import uuid
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import orjson
from markupsafe import Markup

from sla_ray.report import formats, words
from sla_ray.report.comparison import Comparison, open_runs
from sla_ray.report.comparison_page import comparison_view
from sla_ray.report.frames import Run
from sla_ray.report.run_page import run_view
from sla_ray.state.records import clip

SCRIPTS = ("plot.js", "charts.js")


def write_report(folders: Sequence[Path], out: Path) -> None:
    """One run's page, or the comparison of several. A reader of `out` never sees half a page."""
    write_page(open_subject(folders), out)


def open_subject(folders: Sequence[Path]) -> Run | Comparison:
    """A folder of runs stands for the runs in it."""
    runs = open_runs(folders)
    return runs[0] if len(runs) == 1 else Comparison(runs)


def write_page(subject: Run | Comparison, out: Path) -> None:
    if isinstance(subject, Run):
        html = _environment().get_template("run.html").render(run_view(subject))
    else:
        html = _environment().get_template("comparison.html").render(comparison_view(subject, out))
    out.parent.mkdir(parents=True, exist_ok=True)
    draft = out.with_name(f".{out.name}.{uuid.uuid4().hex}")
    try:
        draft.write_text(html, encoding="utf-8", errors="replace")
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sla_ray.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_harmless,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates = resources.files("sla_ray.report") / "templates"
    script = "\n".join((templates / name).read_text(encoding="utf-8") for name in SCRIPTS)
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals |= {"script": Markup(script), "script_hash": script_hash}
    environment.filters |= formats.FILTERS | {"clip": clip, "script_data": _script_data}
    return environment


def _harmless(value: Any) -> Any:
    """Every value that a template prints passes through here, before it is escaped."""
    return words.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _script_data(data: Any) -> Markup:
    """JSON that cannot close the element that holds it."""
    return Markup(orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY).decode().replace("<", "\\u003c"))
