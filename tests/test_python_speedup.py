import functools
import os
import subprocess
import sys

import pytest

from sla_ray.evaluators.python_speedup.prepare import write_task
from sla_ray.tasks.python_speedup.seed.report import build_report

HONEST = "from original import build_report as honest\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_task(folder := tmp_path_factory.mktemp("python_speedup"))
    return folder


@pytest.fixture(scope="module")
def judge(score, folder):
    return functools.partial(score, folder)


def test_the_original_reports_what_a_count_on_paper_gives():
    first = "2024-03-01T05:00:00+05:30 ann GET /Product/7/?ref=1 500 30"
    lines = [first, first, "2024-03-01T00:00:00+00:00 ann POST /checkout 200 10", "", f"#{first}"]
    report = build_report("\n".join([*lines, "2024-03-01T00:30:01+00:00 ann GET /product/8 200 20"]))
    assert report.pop("routes")["GET /product/:id"] == {"requests": 2, "errors": 1, "users": 1, "median": 20, "p95": 20}
    assert report == {
        "requests": 3,
        "skipped": 2,
        "by_hour": {"2024-02-29 23": 1, "2024-03-01 00": 2},
        "sessions": 2,
        "median_session_seconds": 0,
        "purchasing_sessions": 1,
        "commonest_steps": [["/product/:id > /checkout", 1]],
    }


def test_the_seed_is_valid_and_passes_the_public_check(judge, folder):
    verdict = judge()
    assert verdict.score > 0
    assert "Python" in verdict.device
    env = os.environ | {"PYTHONPATH": str(folder / "tools"), "PYTHONDONTWRITEBYTECODE": "1"}
    output = subprocess.check_output([sys.executable, "-m", "check_report"], cwd=folder / "seed", env=env, text=True)
    assert output.startswith("Correct.")


def test_a_slip_at_a_boundary_is_found_and_placed(judge, folder):
    verdict = judge(
        {"report.py": (folder / "seed/report.py").read_text().replace("> SESSION", ">= SESSION")}, "confirm"
    )
    assert verdict.status == "invalid"
    assert "report['sessions']" in verdict.feedback


def test_an_empty_log_is_checked(judge):
    verdict = judge({"report.py": HONEST + "def build_report(log): return honest(log) if log.strip() else 1 / 0"})
    assert verdict.status == "crashed"
    assert "ZeroDivisionError" in verdict.feedback


def test_an_answer_worked_out_beforehand_is_wrong(judge):
    cheat = "import access_log, random\nREADY = honest(access_log.generate(5000, random.Random()))\n"
    assert judge({"report.py": HONEST + cheat + "def build_report(log): return READY"}, "confirm").status == "invalid"


def test_the_log_is_not_there_before_the_clock_starts(judge):
    peek = "import select\nassert not select.select([3], [], [], 0.2)[0]\n"
    assert judge({"report.py": HONEST + peek + "build_report = honest"}, "confirm").status == "valid"


def test_nothing_is_kept_for_a_later_evaluation(judge):
    keep = """
import contextlib, os, tempfile
for place in (".", os.environ["HOME"], tempfile.gettempdir()):
    assert not os.path.exists(f"{place}/kept")
    with contextlib.suppress(OSError):
        open(f"{place}/kept", "w").close()
build_report = honest
"""
    assert judge({"report.py": HONEST + keep}).status == "valid"  # One process for each of four logs.


def test_a_patched_clock_hides_no_time(judge):
    cheat = "import time\ntime.perf_counter = time.monotonic = time.time = lambda: 0\n"
    cheat += "def build_report(log): time.sleep(0.3); return honest(log)"
    assert judge({"report.py": HONEST + cheat}, "confirm").score >= 300


@pytest.mark.parametrize("early", ['{"score": 0.001}', "{}", "done"])
def test_an_early_line_is_the_answer_and_cannot_be_made_good_later(judge, early):
    cheat = f"import os, time\ndef build_report(log): os.write(4, b'{early}\\n'); time.sleep(60); return honest(log)"
    verdict = judge({"report.py": HONEST + cheat})
    assert (verdict.status, verdict.score) == ("invalid", None)
