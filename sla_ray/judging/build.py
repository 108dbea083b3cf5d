"""The optional build step. It runs apart from the evaluator, so that compiling never holds a GPU."""

from pathspec import GitIgnoreSpec

from sla_ray.judging.output import verdict_on_failure
from sla_ray.judging.site import Site
from sla_ray.judging.task import Task
from sla_ray.state.files import Changes, FolderError, with_changes
from sla_ray.state.records import Status, Verdict

MAX_BUILD_BYTES = 512 << 20

Built = tuple[Changes, ...]  # A candidate's changes, and then what its build made, if it has one.


def needs_build(task: Task, changes: Changes) -> bool:
    if not task.spec.build:
        return False
    return any(map(GitIgnoreSpec.from_lines(task.spec.build_when).match_file, with_changes(task.seed, changes)))


def build(site: Site, changes: Changes) -> Built | Verdict:
    """Only new files are taken from a build, so it cannot alter the tests or anything else that is protected."""
    task = site.task
    if not needs_build(task, changes):
        return (changes,)
    with site.workspace(changes) as checkout:
        with site.sandbox.start(task.spec.build or "", site.public_policy(checkout.folder, writable=True)) as process:
            completed = process.communicate(timeout=task.spec.timeout)
        if not completed.ok:
            return verdict_on_failure("The build", completed)
        try:
            edits = checkout.edits(lambda path: "__pycache__" in path, lambda path: True, MAX_BUILD_BYTES)
        except (FolderError, OSError) as error:
            return Verdict(status=Status.REJECTED, feedback=f"What the build left cannot be used: {error}.")
    return changes, {path: file for path, file in edits.items() if path not in task.seed and path not in changes}
