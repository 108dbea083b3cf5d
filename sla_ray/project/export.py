"""A run's winner as a folder, a patch or a branch. Nothing that exists is ever overwritten."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pygit2
from pygit2.enums import DiffOption

from sla_ray.errors import UserError
from sla_ray.judging.stored import spec_of
from sla_ray.report import words
from sla_ray.report.analysis import lineage
from sla_ray.state.checkout import Checkout
from sla_ray.state.files import Changes
from sla_ray.state.records import Trial
from sla_ray.state.room import is_full
from sla_ray.state.run import RunReader
from sla_ray.state.store import Store

ORIGIN = "origin.json"


def to_folder(run: RunReader, folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists already. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    Checkout(folder).reset(run.seed_files, run.changes(run.history.best.candidate))


def to_patch(run: RunReader) -> bytes:
    seed, best = (run.store.git[tree].peel(pygit2.Tree) for tree in (run.seed, run.history.best.candidate))
    return b"".join(patch.data for patch in seed.diff_to_tree(best, DiffOption.SHOW_BINARY) if patch)


def to_branch(run: RunReader, branch: str, repository: Path | None) -> tuple[Path, int]:
    """The repository's working tree, index and current branch stay as they are. Returns it, and the commits made."""
    origin = _origin(run, repository)
    store = Store(Path(origin["repository"]))
    if is_full(Path(origin["repository"])):
        raise UserError(f"The disk of {origin['repository']} is full.")
    git, prefix = store.git, origin["prefix"]
    if not pygit2.reference_is_valid_name(f"refs/heads/{branch}") or branch in git.branches.local:
        raise UserError(f"The branch '{branch}' exists already, or cannot have that name. Name a new one.")
    commit = git.revparse_single(origin["commit"]).peel(pygit2.Commit)
    steps = [
        (run.store.changes(start, trial.candidate), _message(run, trial, gain)) for start, trial, gain in _gains(run)
    ]
    if uncommitted := _differing(run, commit.tree, prefix, [*origin["uncommitted"], *_paths(steps)]):
        if origin["commit"] == "HEAD":
            raise UserError(
                f"{next(iter(uncommitted))} in that repository's HEAD is not the seed's. Use patch= instead."
            )
        steps.insert(0, (uncommitted, "Add the uncommitted changes that the search started from\n"))
    for changes, message in steps:
        tree = store.put({prefix + path: file for path, file in changes.items()}, str(commit.tree_id))
        made = git.create_commit(None, author := _author(git), author, message, pygit2.Oid(hex=tree), [commit.id])
        commit = git[made].peel(pygit2.Commit)
    git.branches.local.create(branch, commit)
    return Path(git.workdir or git.path), len(steps)


def _origin(run: RunReader, repository: Path | None) -> dict[str, Any]:
    recorded = run.store.files(run.header["trees"]["hidden"]).get(ORIGIN)
    origin: dict[str, Any] = {"commit": "HEAD", "prefix": "", "uncommitted": []}
    origin |= json.loads(recorded.data) if recorded else {}
    place = repository or origin.get("repository")
    if not place:
        raise UserError("This task did not come from `init`, so name the repository too: repo=PATH.")
    if not (found := pygit2.discover_repository(str(place))):
        raise UserError(f"{place} is not a git repository. If it has moved, name it: repo=PATH.")
    if pygit2.Repository(found).head_is_unborn or (recorded and origin["commit"] not in pygit2.Repository(found)):
        raise UserError(f"{place} does not have the commit that the search started from. Use patch= instead.")
    return origin | {"repository": found}


def _gains(run: RunReader) -> Iterator[tuple[str, Trial, float]]:
    """Each improvement in the lineage, with the candidate and score that it improves on. A dip joins the next gain."""
    assert run.history.seed and run.history.seed.score is not None
    start, score, sign = run.seed, run.history.seed.score, spec_of(run).sign
    for number in lineage(run.history.trials.arrow.to_pandas(), run.seed, sign)["trial"]:
        trial = run.history.trials.find("trial", number)
        assert trial and trial.candidate and trial.score is not None
        if trial.promoted or (sign * trial.score > sign * score and not spec_of(run).noisy):
            yield start, trial, score
            start, score = trial.candidate, trial.score


def _message(run: RunReader, trial: Trial, before: float) -> str:
    assert trial.score is not None
    change = f" ({trial.score / before - 1:+.1%})" if before > 0 else ""
    lines = [trial.summary or f"Improve by way of {trial.direction}", ""]
    lines.append(f"Score: {words.number(before)} -> {words.number(trial.score)}{change}")
    if confirmation := words.confirmation_in_words(run.history, trial.candidate):
        lines.append(f"Against the best at the time: {confirmation}")
    lines.append(f"Trial {trial.trial} of {run.folder.name}, direction: {trial.direction}\n")
    return words.printable("\n".join(lines))


def _paths(steps: list[tuple[Changes, str]]) -> set[str]:
    return {path for changes, _ in steps for path in changes}


def _differing(run: RunReader, tree: pygit2.Tree, prefix: str, paths: list[str]) -> Changes:
    """The seed's version of those of `paths` that the commit has otherwise."""
    committed = {path: tree[prefix + path].read_raw() if prefix + path in tree else None for path in paths}
    seed = {path: run.seed_files.get(path) for path in paths}
    return {path: file for path, file in seed.items() if (file and file.data) != committed[path]}


def _author(git: pygit2.Repository) -> pygit2.Signature:
    try:
        return git.default_signature
    except (KeyError, pygit2.GitError):
        return pygit2.Signature("sla_ray", "sla_ray@localhost")
