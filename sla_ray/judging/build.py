"""The optional build step. It runs apart from the evaluator, so that compiling never holds a GPU."""

from pathspec import GitIgnoreSpec

from sla_ray.evaluation import Failure
from sla_ray.judging.output import MAX_FEEDBACK
from sla_ray.judging.site import Site
from sla_ray.judging.task import Task
from sla_ray.state.files import Changes, FolderError
from sla_ray.state.records import Status, Verdict, clip

MAX_BUILD_BYTES = 512 << 20


def needs_build(task: Task, changes: Changes) -> bool:
    triggers = GitIgnoreSpec.from_lines(task.spec.build_when)
    return bool(task.spec.build) and any(map(triggers.match_file, task.files(changes)))


def build(site: Site, changes: Changes) -> Changes | Verdict:
    """The candidate with what the build left under `build/`, or the verdict on a build that failed."""
    if not needs_build(site.task, changes):
        return changes
    spec = site.task.spec
    with site.workspace(site.task.files(changes)) as checkout:
        with site.sandbox.start(spec.build or "", site.public_policy(checkout.folder, writable=True)) as process:
            completed = process.communicate(timeout=spec.timeout)
        if not completed.ok:
            feedback = clip(f"The build {completed.explain(MAX_FEEDBACK)}", MAX_FEEDBACK)
            return Verdict(status=Failure.of(completed).status, feedback=feedback)
        try:
            edits = checkout.edits(lambda path: not path.startswith("build/"), lambda path: True, MAX_BUILD_BYTES)
            return {**changes, **{path: file for path, file in edits.items() if path.startswith("build/")}}
        except (FolderError, OSError) as error:
            return Verdict(status=Status.REJECTED, feedback=f"What the build left cannot be used: {error}.")
