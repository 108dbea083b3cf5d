"""The report as a user gets it: its command, its tables, and its page in a browser."""

import csv
import itertools
import json
import random
import shutil

import pandas as pd
import pytest

import sla_ray
from experiments.benchmarks.report_size import invent_run
from sla_ray.cli.report import report
from sla_ray.errors import UserError
from sla_ray.judging.stored import create_run
from sla_ray.report import charts
from sla_ray.report.comparison import compare
from sla_ray.report.page import write_report
from sla_ray.report.terminal import watching
from sla_ray.state.calls import Reply
from sla_ray.state.files import File
from sla_ray.state.records import Assignment, Charge, Status, Trial, Verdict
from sla_ray.state.run import RunReader, RunWriter, claim
from tests.browser import chromium
from tests.simulation import Simulation, submit, toy, value_of

MARKUP = "</script><!--<img src=x onerror=alert(1)><b id=injected>"
NASTY = f'=1+1,"{MARKUP}\x1b[2J\u202e'
SHOWN = NASTY.replace("\x1b", "\ufffd").replace("\u202e", "\ufffd")


class Script:
    """A run written by hand, on a clock that moves ten seconds a trial."""

    def __init__(self, folder, task=None, now=1000.0):
        if not folder.exists():
            create_run(folder, task or toy(name="toy"))
        self.now = now
        self.run = RunWriter(folder, clock=lambda: self.now)

    def start(self, device="", **settings):
        self.run.note("started", json.dumps({"settings": settings}))
        if not self.run.history.seed:
            self.run.record(Verdict(candidate=self.run.seed, status=Status.VALID, score=1000.0, device=device))
        return self

    def trials(self, *scores, text="plain", usd=None):
        history = self.run.history
        for score in scores:
            number, best, started = history.totals.trials_started + 1, history.best, self.now
            self.now += 10
            times = {"started": started, "finished": self.now}
            candidate = self.run.store.put({"value": File(f"{score} {text}".encode() + b"\xff")}, self.run.seed)
            verdict = {"candidate": candidate, "status": "valid" if score else "crashed", "score": score}
            place = {"lane": 0, "epoch": 1, "since": 1, "direction": text}
            who = {"request": number, "call": f"trial-{number:06}", "role": "worker", "model": text}
            self.run.record(
                Assignment(**place, proposal=text, after_trials=0),
                Charge(**who, **times, status=Status.VALID, input_tokens=25, cached_tokens=75, usd=usd),
                Verdict(**verdict, feedback=text),
                Trial(
                    **place | verdict | times | {"parent": best.candidate, "parent_score": best.score},
                    **{"trial": number, "summary": text, "feedback": text, "tokens": 100},
                    promoted=bool(score and score < best.score),
                ),
            )
        return self

    def note(self, kind, detail):
        self.run.note(kind, detail)
        return self

    def end(self, kind="finished", detail="The budget was reached."):
        self.note(kind, detail).run.close()


def write_timed_run(folder):
    chance, values = random.Random(0), itertools.chain([800], itertools.repeat(800.01))

    def noisy(changes):
        return Verdict(status=Status.VALID, score=value_of(changes) * chance.gauss(1, 0.01), device="Stopwatch 3000")

    def worker(call):
        return submit(next(values), note=call.name) if call.name != "trial-000003" else Reply()

    Simulation(folder, worker, evaluator=noisy, task=toy(name="toy", noisy=True)).run(workers=1, trials=10)


def write_forks(folder):
    budget = {"tokens": 200}
    Script(folder / "origin").start(search="sla", budget=budget).trials(900, 800).end()
    for search, scores in {"sla": (790, 700), "no_isolation": (750, 760)}.items():
        fork = Script(shutil.copytree(folder / "origin", folder / search), now=9000.0)
        fork.note("forked", json.dumps({"origin": str(folder / "origin"), "at": 1.0}))
        fork.start(search=search, budget={"tokens": 400}).trials(*scores).end()


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    Script(root / "resumed").start(workers=1).trials(900, None, usd=0.5).end()
    Script(root / "resumed", now=90_000.0).start().note("steer", "Try halving.").trials(400, 950, usd=0.5).end()
    nasty = Script(root / "odd" / "nasty", toy(name=NASTY)).start(NASTY, search=NASTY).trials(900, None, text=NASTY)
    nasty.note("steer", NASTY).note(NASTY, NASTY).end("failed", NASTY)
    Script(root / "odd" / "mild", toy(name=NASTY)).start(NASTY, search="sla").trials(950).end()
    Script(root / "odd" / "seed only").start().end()
    Script(root / "odd" / "bad seed").note("started", "{}").end("failed", "The seed got no score (crashed).")
    create_run(root / "odd" / "empty", toy())
    write_timed_run(root / "odd" / "timed")
    write_forks(root / "forks")
    for workers, seed in itertools.product((10, 2), (0, 1)):
        invent_run(root / "sweep" / f"workers={workers},seed={seed}", 40, workers, seed)
    return root


@pytest.fixture(scope="module")
def browser(runs):
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    """Every page that is shown must ask for nothing, raise nothing, fit its window and leave no NaN in sight."""
    tabs = []

    def show(*folders, **options):
        write_report(folders, out := tmp_path / f"{len(tabs)}.html")
        tabs.append(browser.open(out, **options))
        return tabs[-1]

    yield show
    for tab in tabs:
        assert tab.requests == [tab.page.url] and not tab.errors
        assert tab.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert not {"nan", "nan%", "NaN", "None", "undefined", "inf", "Infinity"} & set(tab.text.split())
        tab.page.context.close()


def tooltip(tab, selector):
    tab.page.locator(selector).last.hover(force=True)
    return tab.page.inner_text("#tooltip")


def rows(tab, heading):
    section = tab.page.locator("section", has=tab.page.get_by_role("heading", name=heading))
    return [row.split("\t") for row in section.locator("tbody tr").all_inner_texts()]


def test_a_finished_run(runs, show):
    tab = show(runs / "resumed")
    assert tab.page.inner_text("h1").split() == ["400", "60.0%", "lower", "·", "2.50\N{MULTIPLICATION SIGN}"]
    for words in ("Found by trial 3", "The budget was reached.", "40 s", "$2.00", "75.0% of input", "Try halving."):
        assert words in tab.text
    assert [cell.strip() for cell in rows(tab, "Directions")[0]] == ["plain", "400", "2", "", "2", "1", "1", "400"]
    assert tooltip(tab, "#progress .new-best").splitlines() == [
        *("Trial 3: 400, a new best", "plain, lane 0", "plain"),
        "After 300 tokens, $1.50, 30 seconds, 3 trials",
    ]
    assert "Trial 2: crashed" in tooltip(tab, "#lanes .pale")
    tab.page.get_by_role("button", name="Dollars").click()
    tab.page.get_by_role("button", name="Close up").click()
    assert "$2" in tab.page.locator("#progress svg text").all_text_contents()
    assert "-900 plain" not in tab.text
    tab.page.get_by_text("trial 3", exact=True).click()
    assert "-900 plain" in tab.text


def test_a_narrow_dark_window(runs, show):
    tab = show(runs / "sweep" / "workers=10,seed=0", dark=True)
    assert tab.page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 18, 24)"
    tab.page.set_viewport_size({"width": 360, "height": 700})
    tab.page.locator("#lanes svg[width^='31']").wait_for()


def test_a_live_run_shows_its_trials_in_flight_and_a_killed_one_says_so(show, tmp_path):
    script = Script(tmp_path / "run").start().trials(900)
    place = {"trial": 2, "lane": 1, "epoch": 1, "since": 1, "direction": "under-way"}
    script.run.record(Trial(**place, parent=script.run.seed, parent_score=1000, started=script.now - 5))
    script.run.close()
    with claim(tmp_path / "run"):
        tab = show(tmp_path / "run")
    assert "still running" in tab.text and "price unknown" in tab.text
    assert "Trial 2: running" in tooltip(tab, "#lanes .pale")
    assert tab.page.get_by_role("button", name="Dollars").count() == 0
    assert sla_ray.load(tmp_path / "run").state.name == "cut off"


@pytest.mark.parametrize(
    ("name", "words"),
    [("empty", "It has not started."), ("bad seed", "got no score (crashed)"), ("seed only", "no gain over the seed")],
)
def test_a_run_with_little_to_show(runs, show, name, words):
    assert words in show(runs / "odd" / name).text


def test_a_timed_run_names_its_device_and_only_confirmed_gains(runs, show):
    run, tab = sla_ray.load(runs / "odd" / "timed"), show(runs / "odd" / "timed")
    assert run.trials["score"].min() < run.best.score == run.summary["score"]
    assert "Measured on Stopwatch 3000. Over the best before it: confirmed gain (+" in tab.text
    *later, first = rows(tab, "Confirmations")
    assert (first[0], first[-1]) == ("1", "confirmed") and {row[-1] for row in later} == {"not confirmed"}
    assert tab.page.locator("#progress button").all_inner_texts()[:2] == ["Time", "Trials"]


def test_what_an_agent_wrote_stays_text_on_a_page(runs, show):
    alone, among_others = show(runs / "odd" / "nasty"), show(runs / "odd")
    assert tooltip(alone, "#progress .new-best").count(SHOWN) == 2
    assert SHOWN in tooltip(alone, "#lanes .pale")
    assert f"+900 {SHOWN}" in alone.text
    for tab in (alone, among_others):
        assert SHOWN in tab.text and tab.page.locator("#injected, img").count() == 0
        assert not any(unsafe in tab.page.content() for unsafe in ("\x1b", "\\u001b", "\u202e"))


def test_what_an_agent_wrote_stays_text_in_a_spreadsheet(runs, tmp_path):
    report([str(runs / "odd" / "nasty"), f"out={tmp_path}/page.html", f"tables={tmp_path}"])
    cells = [
        cell for path in tmp_path.glob("*.csv") for row in csv.reader(path.read_text().splitlines()) for cell in row
    ]
    assert {cell for cell in cells if MARKUP in cell and not cell.startswith("{")} == {f"'{SHOWN}"}
    assert pd.read_parquet(tmp_path / "trials.parquet")["summary"].tolist() == [NASTY] * 2


def test_a_sweep(runs, show):
    tab = show(runs / "sweep", width=360)
    assert "4 runs in 2 groups" in tab.text and "100% is 40 trials" in tab.text
    assert [row[0] for row in rows(tab, "Along the budget")] == ["workers=2", "workers=10"]
    assert [row[:2] for row in rows(tab, "Wall-clock gain")] == [["2", "2"], ["10", "2"]]
    assert len(rows(tab, "Tokens to reach")) == len(rows(tab, "Where the effort went")) == 2
    assert tab.page.locator(".band").count() == 2
    assert "workers=10: " in tooltip(tab, "svg[role=img]")


def test_forks_are_compared_by_their_gain_since_the_fork(runs, show, tmp_path):
    tab = show(runs / "forks")
    assert [row[5] for row in rows(tab, "Along the budget")] == ["750", "700", "\N{EN DASH}"]
    assert rows(tab, "Gain since the fork") == [
        ["fork.at=1 search=no_isolation", "0", "1", "50", "1 flip", "50", "2"],
        ["fork.at=1 search=sla", "0", "1", "10", "2 flip", "100", "1"],
    ]
    write_report([runs / "forks" / "sla"], tmp_path / "fork.html")
    assert "Forked from origin at 1.0" in (tmp_path / "fork.html").read_text()


def test_runs_share_an_axis_only_with_the_same_task_direction_and_device(tmp_path):
    tasks = {"a": toy(), "b": toy(), "gpu": toy(), "up": toy(direction="maximize"), "other": toy(name="other")}
    for name, task in (tasks | {"stricter": toy(evaluate="strict")}).items():
        Script(tmp_path / name, task).start("H100" * (name == "gpu")).end()
    create_run(tmp_path / "empty", toy())
    contests = compare(tmp_path)["runs"].groupby("contest")["run"].agg(list).tolist()
    assert sorted(contests) == [["a", "b"], ["empty"], ["gpu"], ["other"], ["stricter"], ["up"]]


def test_settings_are_the_latest_that_were_given(tmp_path):
    Script(tmp_path / "run").start(workers=1).note("changed", json.dumps({"settings": {"workers": 7}})).end()
    assert sla_ray.load(tmp_path / "run").settings == {"workers": 7}


def test_what_befell_a_node_or_the_driver_is_told_as_text(tmp_path, capsys):
    script = Script(tmp_path / "run").start()
    with watching(RunReader(tmp_path / "run"), lambda run: None) as update:
        script.note("node", f"A node left. {NASTY}").note("restarted", "The driver was started again.").end()
        update()
    assert capsys.readouterr().out == f"A node left. {SHOWN}\nThe driver was started again.\n"
    write_report([tmp_path / "run"], page := tmp_path / "page.html")
    text = page.read_text()
    assert "A node left. =1+1" in text and "The driver was started again." in text and MARKUP not in text


def test_a_long_run_keeps_every_new_best(show, tmp_path):
    trials = charts.MAX_DOTS + 500
    tab = show(invent_run(tmp_path / "run", trials, always_gains=True))
    progress, lanes = map(json.loads, tab.page.locator(".chart script").all_text_contents())
    assert progress["dots"]["trial"] == list(range(1, trials + 1))
    assert len(lanes["bars"]["lane"]) <= charts.MAX_BARS and sum(lanes["bars"]["promoted"]) == trials
    assert "a new best" in tooltip(tab, "#progress .new-best")
    assert f"{trials:,} steps from the seed" in tab.text


def test_the_command_writes_the_page_and_the_tables_that_python_gets(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(runs / "sweep", tmp_path / "sweep"))
    assert report(["workers=2,seed=0"]) == report([".", f"tables={tmp_path}"]) == 0
    assert 'href="./workers%3D2%2Cseed%3D0/report.html"' in (tmp_path / "sweep" / "report.html").read_text()
    tables = compare(".")
    assert set(tables) == {"runs", "groups", "curves", "marks", "matches", "widths"}
    for name, table in tables.items():
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / f"{name}.parquet"), table)
        assert pd.read_csv(tmp_path / f"{name}.csv").shape == table.shape


@pytest.mark.parametrize("name", ["odd/empty", "odd", "forks"])
def test_tables_can_be_written_for_any_run(runs, tmp_path, name):
    report([str(runs / name), f"out={tmp_path}/page.html", f"tables={tmp_path}"])
    assert len(list(tmp_path.glob("*.csv"))) == len(list(tmp_path.glob("*.parquet"))) >= 5


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Name a run folder"),
        (["missing"], "missing is not a folder"),
        (["resumed/calls"], "holds none"),
        (["resumed", "table=x"], "Did you mean 'tables'"),
        (["resumed", "out="], "needs a path"),
        (["resumed", "out=sweep"], "is a folder"),
    ],
)
def test_bad_arguments(runs, monkeypatch, arguments, words):
    monkeypatch.chdir(runs)
    with pytest.raises(UserError, match=words):
        report(arguments)
