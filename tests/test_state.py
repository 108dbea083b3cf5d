"""The journal, tables, store and checkouts."""

import contextlib
import errno
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import orjson
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sla_ray
from sla_ray.cli import config
from sla_ray.errors import UserError
from sla_ray.state import arrow, checkpoint, room, table
from sla_ray.state import run as run_module
from sla_ray.state.checkout import Checkout
from sla_ray.state.files import EXECUTABLE, PLAIN, SYMLINK, File, FolderError, read_folder, with_changes
from sla_ray.state.history import History
from sla_ray.state.records import TABLES, Event, Verdict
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


@pytest.fixture(scope="module", autouse=True)
def small_files():
    """So that a dozen trials fill several files, and are read from them."""
    with (
        mock.patch.multiple(checkpoint, FILE_ROWS=7, SHORT_JOURNAL=0),
        mock.patch.multiple(table, BATCH_ROWS=5, SCAN_ROWS=4),
        mock.patch.object(arrow, "GROUP_ROWS", 3),
        mock.patch.object(run_module, "UNLOAD_BYTES", 6000),
    ):
        yield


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


def test_the_stored_tables_are_the_journal_and_other_tools_read_them(tmp_path):
    watcher = RunReader(Simulation(tmp_path).folder)
    for trials in (4, 14, 31):
        run = Simulation(tmp_path).run(trials=trials)
        watcher.refresh()
    assert pq.read_table(tmp_path / "tables" / "trials").equals(run.history.trials.arrow)
    assert sorted(pd.read_parquet(tmp_path / "tables" / "trials").trial) == list(range(1, 32))
    assert all(run.history.verdict(trial.candidate).score == trial.score for trial in run.trials)
    with mock.patch.object(checkpoint, "replay", side_effect=AssertionError):
        reader = RunReader(tmp_path)
        assert snapshot(reader.history) == snapshot(watcher.history) == snapshot(run.history) == truth(tmp_path)
    assert reader.history.trials.stored == 31 and watcher.history.trials.stored


# Damage. Whatever it is, the result is the journal's valid prefix or a UserError.


def truth(folder, lines=None):
    """What these lines of a journal say, with none of the reader's code."""
    history = History()
    for entry in map(orjson.loads, lines_of(folder) if lines is None else lines):
        history.apply(TABLES[entry["table"]](**entry["row"]), entry["time"])
    return snapshot(history)


def lines_of(folder):
    return (folder / "journal.jsonl").read_bytes().splitlines(keepends=True)


@pytest.fixture(scope="module")
def restored(tmp_path_factory, finished_run):
    """Gives one copy of the finished run, with its journal and tables as they first were."""
    folder = shutil.copytree(finished_run, tmp_path_factory.mktemp("copy") / "run")

    def restore():
        shutil.rmtree(folder / "tables", ignore_errors=True)
        shutil.copytree(finished_run / "tables", folder / "tables")
        shutil.copy(finished_run / "journal.jsonl", folder)
        return folder

    return restore


def assert_opens_and_is_mended(folder, lines):
    assert snapshot(RunReader(folder).history) == truth(folder, lines)
    with contextlib.closing(RunWriter(folder)) as writer:
        writer.note("steer", "Go on.")
    assert lines_of(folder)[:-1] == lines and snapshot(RunReader(folder).history) == truth(folder)
    assert {name: pq.read_table(folder / "tables" / name).to_pylist() for name in TABLES} == truth(folder)[0]


@settings(max_examples=20)
@given(st.floats(0, 1), st.binary(max_size=30) | st.lists(st.sampled_from([b"\0" * 99, b"\n", b"{}"])).map(b"".join))
def test_a_torn_tail_is_dropped(restored, share, rubbish):
    whole = (journal := restored() / "journal.jsonl").read_bytes()
    journal.write_bytes(torn := whole[: int(share * len(whole))] + rubbish)
    kept = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(whole.splitlines(True), torn.splitlines(True)))  # noqa: B905
    assert_opens_and_is_mended(journal.parent, [line for line, _ in kept])


@settings(max_examples=100)
@given(st.data(), st.sampled_from([None, True, 7, 0.5, 2**63, "7", [], {}]))
def test_a_value_of_the_wrong_type_is_never_taken_in(restored, data, value):
    lines = lines_of(folder := restored())
    entry = orjson.loads(lines[number := data.draw(st.integers(0, len(lines) - 1))])
    part = data.draw(st.sampled_from([entry["row"], entry["row"], entry]))
    part[data.draw(st.sampled_from([*part, "unknown"]))] = value
    lines[number] = orjson.dumps(entry) + b"\n"
    (folder / "journal.jsonl").write_bytes(b"".join(lines))
    try:
        found = snapshot(RunReader(folder).history)
    except UserError as error:
        assert f"damaged at byte {sum(map(len, lines[:number]))}" in str(error)
    else:
        is_dropped = number == len(lines) - 1 and found == truth(folder, lines[:-1])
        assert is_dropped or found == truth(folder)


@settings(max_examples=20)
@given(st.data(), st.floats(0, 1), st.sampled_from(["cut", "zeros", "remove", "foreign"]))
def test_a_damaged_checkpoint_gives_way_to_the_journal(restored, other_run, data, share, damage):
    files = sorted((folder := restored()).glob("tables/*/*.parquet"))
    file = data.draw(st.just(folder / "tables" / "checkpoint.json") | st.sampled_from(files))
    whole, foreign = file.read_bytes(), other_run / file.relative_to(folder)
    start = whole[: min(int(share * len(whole)), len(whole) - 1)]
    file.unlink()
    if damage == "foreign":
        shutil.copy(foreign, file)
    elif damage != "remove":
        file.write_bytes(start.ljust(len(whole) * (damage == "zeros"), b"\0"))
    assert snapshot(RunReader(folder).history) == truth(folder)
    assert_opens_and_is_mended(folder, lines_of(folder))


@pytest.fixture(scope="module")
def other_run(tmp_path_factory):
    return Simulation(tmp_path_factory.mktemp("other")).run(trials=12).folder


@settings(max_examples=20)
@given(kept=st.integers(1, 60), added=st.integers(0, 150), is_old=st.booleans(), keeps_files=st.booleans())
def test_a_checkpoint_from_before_the_journal_was_cut_and_regrew(restored, kept, added, is_old, keeps_files):
    manifest = orjson.loads(((folder := restored()) / "tables" / "checkpoint.json").read_bytes())
    if is_old:
        del manifest["stamp"], manifest["checksum"]
    lines = lines_of(folder)[:kept]
    (folder / "journal.jsonl").write_bytes(b"".join(lines))
    with mock.patch.object(checkpoint.Checkpoint, "save") if keeps_files else contextlib.nullcontext():
        writer = RunWriter(folder)
        writer.record(*(Verdict(candidate=f"other-{n}", status="valid", score=1.0) for n in range(added)))
        with mock.patch.object(Checkout, "reset"), mock.patch.object(writer, "changes"):
            writer.close()
    (folder / "tables" / "checkpoint.json").write_bytes(orjson.dumps(manifest))
    assert snapshot(RunReader(folder).history) == truth(folder)


def test_a_stale_checkpoint_and_tables_that_vanish_during_a_run(restored):
    stale = ((folder := restored()) / "tables" / "checkpoint.json").read_bytes()
    Simulation(folder).run(trials=20)
    (folder / "tables" / "checkpoint.json").write_bytes(stale)
    assert RunReader(folder).history.trials.stored == 12
    assert_opens_and_is_mended(folder, lines_of(folder))
    with contextlib.closing(RunWriter(folder)) as writer:
        shutil.rmtree(folder / "tables")
        writer.note("steer", "Again.")
    assert pq.read_table(folder / "tables" / "trials").to_pylist() == truth(folder)[0]["trials"]


@pytest.mark.parametrize("fails_at", range(6))
def test_a_checkpoint_that_found_the_disk_full_is_right_when_tried_again(restored, monkeypatch, fails_at):
    writer, writes, write = RunWriter(folder := restored()), itertools.count(), Path.write_bytes
    writer.record(*(Verdict(candidate=str(n), status="crashed") for n in range(9)), Event(kind="x", detail="", time=0))

    def write_half(path, data):
        if next(writes) != fails_at:
            return write(path, data)
        write(path, data[: len(data) // 2])
        assert snapshot(RunReader(folder).history) == truth(folder)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    monkeypatch.setattr(room, "PAUSE_SECONDS", 0)
    writer.close()
    assert next(writes) > fails_at and RunReader(folder).history.candidates.stored == len(writer.history.candidates)
    assert {name: pq.read_table(folder / "tables" / name).to_pylist() for name in TABLES} == truth(folder)[0]


def test_a_checkpoint_of_the_first_release_is_used_and_carried_on(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "fixtures" / "format-1", tmp_path / "run")
    (folder / "store" / "refs").mkdir(exist_ok=True)
    with mock.patch.object(checkpoint, "replay", side_effect=AssertionError):
        assert RunReader(folder).history.trials.stored == 3
        assert_opens_and_is_mended(folder, lines_of(folder))


def test_a_search_imports_no_pandas(tmp_path):
    code = "import sys, pathlib, tests.simulation as s; s.Simulation(pathlib.Path(sys.argv[1])).run(trials=2)"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'pandas' not in sys.modules", tmp_path], check=True)


def test_settings_that_are_read_without_hydra_are_what_hydra_makes_of_them():
    choices = {key: config.choices_in(group) for key, group in config.GROUPS.items()}
    for turn in range(max(map(len, choices.values()))):
        names = {key: known[turn % len(known)] for key, known in choices.items() if turn or key == "task"}
        assert config.compose_plain_files(names) in (None, config.compose_with_hydra(names))
    for text in ("0", "-3", "+5", "2.50", "-0.5", "true", "null"):
        plain, parsed = config.apply_overrides({}, {"a": text, "b": f" {text}"}).values()
        assert repr(plain) == repr(parsed)


def test_load_gives_frames_and_the_best_files(finished_run):
    run = sla_ray.load(finished_run)
    assert set("trial lane direction parent candidate status score started finished tokens".split()) <= set(run.trials)  # noqa: SIM905
    assert {"role", "input_tokens", "cached_tokens", "output_tokens", "usd"} <= set(run.usage)
    pd.testing.assert_frame_equal(run.trials, run.table("trials").sort_values("trial", ignore_index=True))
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
