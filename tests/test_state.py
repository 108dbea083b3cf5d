"""The journal, tables, store and checkouts."""

import contextlib
import os
import random
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sla_ray
from sla_ray.errors import UserError
from sla_ray.state import checkpoint, table
from sla_ray.state.checkout import Checkout
from sla_ray.state.files import EXECUTABLE, PLAIN, SYMLINK, File, FolderError, read_folder, with_changes
from sla_ray.state.run import RunReader, RunWriter, claim
from sla_ray.state.store import Store
from tests.simulation import Simulation

names = st.sampled_from(["a", "b", "é 文", "-x\n"])
files = st.builds(File, st.binary(max_size=4), st.sampled_from([PLAIN, EXECUTABLE])) | st.just(File(b"/etc", SYMLINK))
trees = st.dictionaries(st.lists(names, min_size=1, max_size=3).map("/".join), files, max_size=6).map(
    lambda tree: {path: file for path, file in tree.items() if not any(other.startswith(f"{path}/") for other in tree)}
)


def difference(old, new):
    return {path: new.get(path) for path in old.keys() | new.keys() if old.get(path) != new.get(path)}


def snapshot(history):
    return {name: rows.arrow.to_pylist() for name, rows in history.tables.items()}, history.summary


@given(trees, trees)
def test_the_store_names_a_candidate_by_its_content(tmp_path_factory, seed, candidate):
    store = Store(tmp_path_factory.getbasetemp() / "store")
    base = store.put(seed)
    name = store.put(difference(seed, candidate), base)
    assert name == store.put(candidate)
    assert store.files(name) == candidate == with_changes(seed, store.changes(base, name))


@given(trees, trees, trees)
def test_a_checkout_sees_every_edit_and_undoes_it(tmp_path_factory, before, edited, after):
    checkout = Checkout(folder := tmp_path_factory.mktemp("checkout"))
    checkout.reset(before)
    Checkout(folder).reset(edited)
    (folder / "empty" / "nest").mkdir(parents=True)
    assert checkout.edits(lambda path: False, lambda path: True, 999) == difference(before, edited)
    checkout.reset(after)
    assert read_folder(folder, lambda path: False, 999) == after and not (folder / "empty").exists()


def test_an_edit_that_keeps_size_and_date_is_seen(tmp_path):
    checkout = Checkout(tmp_path)
    checkout.reset({"a": File(b"one")})
    status = (tmp_path / "a").stat()
    while (tmp_path / "a").stat().st_ctime_ns == status.st_ctime_ns:
        (tmp_path / "a").write_bytes(b"two")
        os.utime(tmp_path / "a", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert checkout.edits(lambda path: False, lambda path: True, 99) == {"a": File(b"two")}


def test_what_cannot_travel_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FolderError, match="pipe is not a regular file"):
        read_folder(tmp_path, lambda path: False, 99)
    for name in ("git~1", "bad-\udcff"):
        with pytest.raises(FolderError, match="cannot be stored"):
            Store(tmp_path / "store").put({name: File(b"")})


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    return Simulation(tmp_path_factory.mktemp("run")).run(trials=12).folder


@settings(max_examples=20)
@given(share=st.floats(0, 1), rubbish=st.sampled_from([b"", b"\0\0\0\n"]))
def test_any_prefix_of_the_journal_can_be_resumed(tmp_path_factory, finished_run, share, rubbish):
    folder = tmp_path_factory.mktemp("torn")
    shutil.copytree(finished_run, folder, dirs_exist_ok=True)
    journal = (folder / "journal.jsonl").read_bytes()
    (folder / "journal.jsonl").write_bytes(journal[: int(share * len(journal))] + rubbish)
    before = RunReader(folder).history.trials.tail(99)
    resumed = Simulation(folder).run(trials=15)
    assert resumed.trials[: len(before)] == before and resumed.history.totals.trials == 15
    assert len({trial.trial for trial in resumed.trials}) == len(resumed.trials)
    assert snapshot(RunReader(folder).history) == snapshot(resumed.history)


def test_the_stored_tables_are_the_journal_and_other_tools_read_them(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "FILE_ROWS", 7)
    monkeypatch.setattr(table, "BATCH_ROWS", 5)
    for trials in (4, 14, 31):
        run = Simulation(tmp_path).run(trials=trials)
    assert pq.read_table(tmp_path / "tables" / "trials").equals(run.history.trials.arrow)
    assert sorted(pd.read_parquet(tmp_path / "tables" / "trials").trial) == list(range(1, 32))
    assert run.history.verdict(run.trials[0].candidate).score == run.trials[0].score
    from_tables = snapshot(RunReader(tmp_path).history)
    random.Random(0).choice(sorted(tmp_path.glob("tables/trials/*.parquet"))).write_bytes(b"damaged")
    assert snapshot(RunReader(tmp_path).history) == from_tables == snapshot(run.history)


def test_load_gives_frames_and_the_best_files(finished_run):
    run = sla_ray.load(finished_run)
    assert set("trial lane direction parent candidate status score started finished tokens".split()) <= set(run.trials)  # noqa: SIM905
    assert {"role", "input_tokens", "cached_tokens", "output_tokens", "usd"} <= set(run.usage)
    assert run.best.score == run.trials.score.min() == float(run.best.files["value"].split()[0])
    assert (finished_run / "best" / "value").read_bytes() == run.best.files["value"]


def test_damage_before_the_end_is_reported_not_skipped(tmp_path):
    Simulation(tmp_path)
    writer = RunWriter(tmp_path)
    writer.note("started", "")
    writer.note("finished", "")
    (tmp_path / "journal.jsonl").write_bytes(b"x" + (tmp_path / "journal.jsonl").read_bytes())
    with pytest.raises(UserError, match="damaged at byte 0"):
        RunReader(tmp_path)


def test_time_between_sessions_does_not_count(tmp_path):
    Simulation(tmp_path)
    events = {10: "started", 12: "steer", 15: "finished", 900: "steer", 990: "started", 992: "failed"}
    for time, kind in events.items():
        with contextlib.closing(RunWriter(tmp_path, clock=lambda time=time: time)) as writer:
            writer.note(kind, "")
    assert RunReader(tmp_path).history.totals.seconds == 7


def test_a_folder_has_one_owner(tmp_path):
    with claim(tmp_path), pytest.raises(UserError, match="Another process"):
        claim(tmp_path)
    claim(tmp_path).close()
