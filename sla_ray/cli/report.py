"""`report`: the page of one run or of several, and their tables."""

from pathlib import Path

from sla_ray.errors import UserError, nearest
from sla_ray.report.export import write_tables
from sla_ray.report.page import open_subject, write_page
from sla_ray.report.terminal import say
from sla_ray.state.run import REPORT

USAGE = "python -m sla_ray report RUN [RUN ...] [out=FILE] [tables=FOLDER]"
OPTIONS = ("out", "tables")


def report(arguments: list[str]) -> int:
    folders, options = _parse(arguments)
    subject = open_subject(folders)
    out = options.get("out") or (folders[0] if len(folders) == 1 else Path()) / REPORT
    if out.is_dir():
        raise UserError(f"out={out} is a folder. Name a file, such as {out / REPORT}.")
    write_page(subject, out)
    say(f"Report: {out.resolve()}")
    if tables := options.get("tables"):
        write_tables(subject.tables(), tables)
        say(f"Tables: {tables.resolve()}")
    return 0


def _parse(arguments: list[str]) -> tuple[list[Path], dict[str, Path]]:
    folders, options = [], {}
    for argument in arguments:
        key, is_pair, value = argument.partition("=")
        if key in OPTIONS and is_pair:
            if not value:
                raise UserError(f"{key}= needs a path. Usage: {USAGE}")
            options[key] = Path(value).expanduser()
        elif is_pair and key.isidentifier() and not Path(argument).exists():  # A sweep's folders have such names too.
            raise UserError(f"`report` has no option '{key}'. {nearest(key, OPTIONS)}")
        else:
            folders.append(Path(argument).expanduser())
    if not folders:
        raise UserError(f"Name a run folder, or a folder of runs. Usage: {USAGE}")
    return folders, options
