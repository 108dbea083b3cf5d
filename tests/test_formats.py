"""A run folder that release 0.1.0 wrote still opens and resumes. The fixture must never be edited or made again.

Its first session did three trials of a noisy task. After a note from `steer`, the second was killed while trial 4
waited for the model and trial 5 had been submitted. The checkpoint in `tables/` is that of the first session.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import sla_ray
from tests.scripted_model import KEY, Say, ScriptedModel
from tests.support import cli

FIXTURE = Path(__file__).parent / "fixtures" / "format-1"
EMPTY_FOLDERS = ("inbox", "store/objects/info", "store/objects/pack", "store/refs/heads", "store/refs/tags")
ROWS = {"events": 4, "advice": 2, "assignments": 3, "trials": 3, "candidates": 4, "comparisons": 3, "usage": 4}


@pytest.fixture
def folder(tmp_path):
    """A copy, with what git cannot hold put back."""
    folder = shutil.copytree(FIXTURE, tmp_path / "run")
    for name in EMPTY_FOLDERS:
        (folder / name).mkdir(parents=True)
    (folder / ".gitignore").write_text("*\n")
    return folder


@pytest.mark.parametrize("has_checkpoint", [True, False])
def test_it_opens_whole(folder, has_checkpoint):
    if not has_checkpoint:
        shutil.rmtree(folder / "tables")
    run = sla_ray.load(folder)
    assert {name: len(run.table(name)) for name in ROWS} == ROWS
    assert list(run.trials.status) == ["valid", "invalid", "valid"] and list(run.trials.tokens) == [54, 54, 54]
    assert list(run.table("comparisons").confirmed) == [False, True, True]
    assert list(run.table("events").kind) == ["started", "finished", "steer", "started"]
    assert run.usage.usd.sum() == pytest.approx(0.002618)
    assert (run.best.score, run.best.files) == (800.75, {"value": b"800\n", "fixed.txt": b"Keep out.\n"})
    values = [run.candidate(name).files["value"] for name in run.table("candidates").candidate]
    assert values == [b"1000\n", b"900\n", b"-1\n", b"800\n"]

    status = cli("status", folder, cwd=folder.parent)
    assert all(
        words in status
        for words in ("killed", "was cut off", "is not scored yet", "Best: 800.75", "216 tokens", "Try round numbers.")
    )
    assert "-900\n+800" in cli("show", folder, "3", cwd=folder.parent)
    cli("report", folder, cwd=folder.parent)
    assert all(words in (folder / "report.html").read_text() for words in ("countdown", "800.75", "Tried 900."))


def test_the_journal_gives_what_the_checkpoint_holds(folder):
    shutil.rmtree(folder / "tables")
    replayed = sla_ray.load(folder)
    for name in ROWS:
        saved = pd.read_parquet(FIXTURE / "tables" / name).drop(
            columns=["started", "finished", "time"], errors="ignore"
        )
        pd.testing.assert_frame_equal(replayed.table(name)[saved.columns][: len(saved)], saved)


def test_it_resumes(folder):
    before = sla_ray.load(folder).trials
    with ScriptedModel(lambda request: Say("try 600")) as model:
        arguments = [f"agent.base_url={model.url}", "workers=1", "budget.trials=5"]
        cli("resume", folder, *arguments, cwd=folder.parent, env={"OPENAI_API_KEY": KEY})
    run = sla_ray.load(folder)
    assert run.trials[:3].equals(before) and list(run.trials.status[3:]) == ["interrupted", "valid", "valid"]
    assert list(run.trials.score[4:] // 1) == [700, 600] and (folder / "best/value").read_text() == "600\n"
    assert list(run.usage[run.usage.estimated].call) == ["trial-000004"] and len(run.usage) == 6
    assert len(pd.read_parquet(folder / "tables/trials")) == 6
