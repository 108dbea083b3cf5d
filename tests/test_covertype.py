import functools
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest

from sla_ray.errors import UserError
from sla_ray.evaluators.covertype import prepare
from sla_ray.evaluators.covertype.allowed import ALLOWED
from sla_ray.judging.knobs import find_knobs
from sla_ray.judging.loading import load_task

pytest.importorskip("xgboost")
data = pytest.importorskip("sla_ray.evaluators.covertype.data")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    prepare.write_task(folder := tmp_path_factory.mktemp("covertype"), data="generated", rows=1000)
    return folder


@pytest.fixture(scope="module")
def judge(score, folder):
    return functools.partial(score, folder)


def choosing(settings):
    return {"settings.py": f"def settings(): return {settings}"}


def test_the_score_repeats_follows_the_settings_and_says_that_the_data_is_generated(judge):
    seed = judge()
    assert "generated" in seed.device
    assert judge(choosing({"n_estimators": 1, "max_depth": 1})).score < seed.score == judge().score
    assert seed.score < seed.metrics["training_f1"]


@pytest.mark.parametrize("settings", [{"max_dept": 3}, {"max_depth": 2.5}, {"subsample": 2}, {"gamma": [1]}, 0.99])
def test_only_listed_settings_in_range_are_used(judge, settings):
    assert judge(choosing(settings)).status == "invalid"


def test_a_candidate_can_neither_find_the_rows_nor_print_a_score(judge, folder):
    search = "__import__('glob').glob(__import__('os').environ['SLA_TOOLS'] + '/../*/split.npz')"
    assert judge(choosing(f"[{search}, __import__('os').path.exists('{folder}')]")).feedback.endswith("[[], False].")
    forged = judge({"settings.py": """import os; os.write(3, b'{"score": 1}'); os._exit(0)"""})
    assert (forged.status, forged.score) == ("invalid", None)


def test_every_knob_stays_within_what_is_allowed(folder):
    knobs, complaints = find_knobs(load_task(folder).editable_files({}))
    assert (len(knobs), complaints) == (8, [])
    assert all(end in ALLOWED[knob.name] for knob in knobs for end in knob.space[:2])


def test_no_row_is_in_both_splits(folder):
    split = np.load(folder / "split.npz")
    assert (len(split["train"]), len(split["held_out"])) == (800, 200)
    assert len(np.unique(np.vstack([split["train"], split["held_out"]]), axis=0)) == 1000


def test_a_users_copy_is_read_as_published_or_as_a_spreadsheet_saves_it(tmp_path):
    table = data.generate(50)
    frame = pd.DataFrame(table).add_prefix("column")
    frame.to_csv(tmp_path / "covtype.data.gz", header=False, index=False)
    frame.to_csv(tmp_path / "my copy.csv", index_label="Id", encoding="utf-8-sig", lineterminator="\r\n")
    assert all(np.array_equal(data.read(file), table) for file in tmp_path.iterdir())


def test_bad_data_and_options_are_named(tmp_path):
    (tmp_path / "short.csv").write_text("1,2,3\n")
    for options, message in [
        ({"data": str(tmp_path / "short.csv")}, "54 features"),
        ({"data": str(tmp_path / "absent.csv")}, "cannot be read"),
        ({"data": "generated", "rows": 10}, "all 7 classes"),
        ({"row": 10}, "Did you mean 'rows'"),
    ]:
        with pytest.raises(UserError, match=message):
            prepare.write_task(tmp_path, **options)


def test_a_failed_download_and_a_missing_package_each_get_a_remedy(tmp_path, monkeypatch):
    def offline(**_):
        raise URLError("no network")

    monkeypatch.setattr(data, "fetch_covtype", offline)
    with pytest.raises(UserError, match=r"task\.data=generated"):
        prepare.write_task(tmp_path)
    monkeypatch.setattr(prepare, "find_spec", lambda name: None)
    with pytest.raises(UserError, match="pip install xgboost-cpu"):
        prepare.write_task(tmp_path)
