import dataclasses
import itertools
import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sla_ray.errors import UserError
from sla_ray.evaluators.structured_lwe import generate
from sla_ray.evaluators.structured_lwe.prepare import write_task
from sla_ray.tasks.structured_lwe.tools.lwe.instances import ErrorBounds, digest, read_catalog, serialise, to_instance
from sla_ray.tasks.structured_lwe.tools.lwe.matrix import Matrix, byte_stream
from sla_ray.tasks.structured_lwe.tools.lwe.submission import check, serialise_solutions

OFFICIAL_RECORD = Path(__file__).parents[2] / "shared/data/lwe_0001.jsonl"

with pytest.MonkeyPatch.context() as patch:
    patch.setattr(generate, "LEVELS", 2)
    PLANTED = list(generate.generate(random.Random(0)))[::2]
CATALOG = {fields["instance_id"]: to_instance(fields) for fields, _ in PLANTED}
SECRETS = {fields["instance_id"]: secret for fields, secret in PLANTED}
RECORDS = [{"instance_id": name, "secret": secret} for name, secret in SECRETS.items()]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "é\ud800", *CATALOG]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["instance_id", "secret", "x"]), inner),
    max_leaves=6,
)


def submission(records, **fields):
    return json.dumps({"schema_version": 1, "solutions": records} | fields).encode()


def solve_by_enumeration(instance):
    """For a binary secret of a small fixed weight."""
    supports = np.array(list(itertools.combinations(range(instance.n), instance.secret.max_nonzero)))
    for row, target in zip(instance.A, instance.b, strict=True):
        bound = instance.error.max_abs
        supports = supports[(target - row[supports].sum(axis=1) + bound) % instance.q <= 2 * bound]
    return [int(column in supports[0]) for column in range(instance.n)]


def test_the_reference_vectors_match():
    assert bytes(itertools.islice(byte_stream(b"FCS-STRUCTURED-LWE-TEST-v1", bytes(32)), 8)).hex() == "27027578f05e9bd4"
    sparse = Matrix("sparse_uniform", "33" * 32, row_weight=2)
    assert [sparse.row("toy-sparse-uniform", index, 3, 17) for index in range(2)] == [[0, 1, 12], [13, 16, 0]]
    dense = Matrix("uniform", "274185adde6ca392d1d0cbbedf220c534f08e599eaedc5fea7fed850a3a4cbc0")
    assert dense.row("lwe_0001", 0, 63, 257)[:5] == [246, 213, 166, 215, 87]


@pytest.mark.skipif(not OFFICIAL_RECORD.exists(), reason="needs the official catalogue's first record")
def test_a_solver_s_secret_for_the_first_official_instance_verifies(score, tmp_path):
    write_task(tmp_path, catalog=OFFICIAL_RECORD)
    secret = solve_by_enumeration(read_catalog(OFFICIAL_RECORD)["lwe_0001"])
    verdict = score(tmp_path, {"solution.json": serialise_solutions({"lwe_0001": secret})})
    assert verdict.score == 100 and verdict.device.startswith("custom")
    assert score(tmp_path, {"solution.json": serialise_solutions({"lwe_0001": secret[::-1]})}).score == 0


def test_a_worker_records_a_secret_of_the_built_in_catalogue_and_the_evaluator_agrees(score, tmp_path):
    write_task(tmp_path)
    catalog = read_catalog(tmp_path / "tools/catalog.jsonl")
    assert len(catalog) == 200 and {name[:-3] for name in catalog} == set(generate.FAMILIES)
    secret = solve_by_enumeration(catalog["ds_bin_01"])
    solver = f"import lwe; lwe.record(lwe.unsolved()[0], {secret}); import lwe.__main__ as cli; cli.main()"
    (work := tmp_path / "work").mkdir()
    public = {"cwd": work, "env": {"PYTHONPATH": str(tmp_path / "tools")}, "text": True}
    still_open = subprocess.check_output([sys.executable, "-c", solver, "unsolved"], **public).splitlines()
    assert len(still_open) == 199 and still_open[0].startswith("ds_bin_02 n=42")

    verdict = score(tmp_path, {"solution.json": (work / "solution.json").read_text(), "solver.py": "1 / 0"})
    assert (verdict.score, verdict.metrics["by_prefix"]) == (0.5, {"ds_bin": 1})
    assert "not the official" in verdict.device
    assert score(tmp_path).score == score(tmp_path, {"solution.json": None}).score == 0


@pytest.mark.parametrize("name", CATALOG)
def test_every_family_accepts_its_secret_and_no_guess(name):
    instance, secret, rng = CATALOG[name], SECRETS[name], random.Random(0)
    assert instance.objection(secret) is None
    guesses = [[0] * instance.n, *(rng.sample(secret, instance.n) for _ in range(50))]
    assert all(instance.objection(guess) for guess in guesses if guess != secret)
    assert instance.objection([secret[0] + instance.q, *secret[1:]])


@pytest.mark.parametrize(
    ("bound", "least"), [("max_abs", 4), ("max_l1", 7), ("max_l2_squared", 25), ("max_nonzero", 2)]
)
def test_each_error_bound_is_inclusive(bound, least):
    holds = [dataclasses.replace(ErrorBounds(9), **{bound: value}).hold_for([3, 0, -4]) for value in (least, least - 1)]
    assert holds == [True, False]


@pytest.mark.parametrize("q", [16, 17, 2**61 - 1])
def test_residuals_are_exact_and_centred(q):
    instance = dataclasses.replace(CATALOG["sa_q_01"], q=q, m=2, b=(0, 0))
    offsets, secret = [-(q // 2), (q + 1) // 2 - 1], [q - 1] * instance.n
    b = tuple((offset - sum(map(int, row))) % q for offset, row in zip(offsets, instance.A, strict=True))
    assert dataclasses.replace(instance, b=b).residual(secret) == offsets


SPOILT_FILES = {
    "too large": submission(RECORDS) + b" " * 2_000_000,
    "too many records": submission(RECORDS + [{}] * 191),
    "repeated key": submission(RECORDS).replace(b"{", b'{"schema_version": 1,', 1),
    "too deep": submission([*RECORDS, {"secret": [[1]]}]),
    "bottomless": b"[" * 100_000,
    "extra field": submission(RECORDS, note=""),
    "version true": submission(RECORDS, schema_version=True),
    "version 2": submission(RECORDS, schema_version=2),
    "not UTF-8": b"\xff",
}


@pytest.mark.parametrize("fault", SPOILT_FILES)
def test_faults_that_void_the_whole_file(fault):
    outcome = check(CATALOG, SPOILT_FILES[fault])
    assert outcome.score == 0 and "whole file" in str(outcome)


@pytest.mark.parametrize(
    "spoilt",
    [
        [RECORDS[0], RECORDS[0]],
        [RECORDS[0], {"instance_id": RECORDS[0]["instance_id"]}],
        [RECORDS[0] | {"note": ""}],
        [RECORDS[0] | {"instance_id": "unknown"}],
        *([RECORDS[0] | {"secret": list(map(kind, RECORDS[0]["secret"]))}] for kind in (bool, float, str)),
        [RECORDS[0] | {"secret": ["HUGE"]}],
    ],
)
def test_faults_that_cost_one_instance(spoilt):
    assert check(CATALOG, submission(spoilt + RECORDS[1:]).replace(b'"HUGE"', b"9" * 5000)).score == 90


@settings(max_examples=50)
@given(st.lists(st.sampled_from(RECORDS)), st.sampled_from([None, 2]), st.sampled_from(["utf-8", "utf-8-sig"]))
def test_exactly_the_ids_given_once_count_however_the_file_is_saved(records, indent, encoding):
    text = json.dumps({"solutions": records, "schema_version": 1}, indent=indent).replace("\n", "\r\n") + "\r\n"
    once = {record["instance_id"]: record["secret"] for record in records if records.count(record) == 1}
    assert check(CATALOG, text.encode(encoding)).secrets == once


@settings(max_examples=100)
@given(st.binary() | st.lists(JSON, max_size=3).map(submission))
def test_junk_scores_nothing_and_never_raises(data):
    assert check(CATALOG, data).score == 0


def test_a_catalogue_saved_on_windows_is_the_same_catalogue(tmp_path):
    lines = [serialise(fields) for fields, _ in PLANTED]
    for name, text in {"unix": "\n".join(lines), "windows": "\ufeff" + "\r\n\r\n".join(lines)}.items():
        (tmp_path / f"{name}.jsonl").write_text(text)
        write_task(tmp_path / name, catalog=tmp_path / f"{name}.jsonl")
    assert (tmp_path / "unix/label.txt").read_text() == (tmp_path / "windows/label.txt").read_text()


def resealed(**changes):
    fields = PLANTED[0][0] | changes
    return serialise(fields | {"instance_digest": digest(fields)})


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "has 0 instances"),
        ("\nnot json", "line 2"),
        (serialise(PLANTED[0][0] | {"q": 263}), "instance_digest"),
        (f"{resealed()}\n{resealed()}", "repeated"),
        (resealed(m=1), "m entries"),
        (resealed(matrix={"kind": "sparse_uniform", "seed_hex": "00" * 32, "row_weight": 999}), "row_weight"),
    ],
    ids=range(6),
)
def test_a_bad_catalogue_is_explained(tmp_path, text, complaint):
    (tmp_path / "catalog.jsonl").write_text(text)
    with pytest.raises(UserError, match=complaint):
        write_task(tmp_path / "task", catalog=tmp_path / "catalog.jsonl")
