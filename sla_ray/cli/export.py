"""`export`: take the winner out of a run."""

import sys
from pathlib import Path

from sla_ray.cli.sessions import open_run, options_from
from sla_ray.errors import UserError
from sla_ray.project.export import ORIGIN, to_branch, to_folder, to_patch
from sla_ray.report.terminal import say


def export(arguments: list[str]) -> int:
    run, rest = open_run(arguments)
    options = options_from(rest, "folder", "patch", "branch", "repo")
    if not run.history.seed or (run.history.best.trial is None and "folder" not in options):
        raise UserError("This run has found nothing better than its seed, so there is no change to export.")
    if not options.keys() & {"folder", "patch", "branch"}:
        has_repository = "repo" in options or ORIGIN in run.store.files(run.header["trees"]["hidden"])
        options |= {"branch": f"sla/{run.folder.name}"} if has_repository else {"folder": f"{run.folder.name}-best"}
    if folder := options.get("folder"):
        to_folder(run, Path(folder).expanduser())
        say(f"Wrote the best candidate to {folder}")
    if (patch := options.get("patch")) == "-":
        sys.stdout.buffer.write(to_patch(run))
    elif patch:
        with Path(patch).expanduser().open("xb") as file:
            file.write(to_patch(run))
        say(f"Wrote {patch}. Apply it to the seed with: git apply {patch}")
    if branch := options.get("branch"):
        repository, commits = to_branch(run, branch, Path(options["repo"]).expanduser() if "repo" in options else None)
        say(f"Made the branch {branch} in {repository}, with {commits} commits. Your checkout is as it was.")
    return 0
