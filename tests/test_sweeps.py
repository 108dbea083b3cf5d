"""Sweeps, forks and the studies."""

import json

import pytest

import sla_ray
from experiments.analyse import analyse
from sla_ray.cli.config import choices_in
from sla_ray.errors import UserError
from sla_ray.state.files import read_folder
from sla_ray.state.forking import copy_up_to, find_fork_point
from sla_ray.state.run import RunReader
from tests.scripted_model import KEY, Say, ScriptedModel, Shell
from tests.simulation import Simulation, advice
from tests.support import cli, command_agent, toy_task


def test_a_sweep_survives_a_failed_job_and_skips_finished_ones(tmp_path):
    good, bad = toy_task(tmp_path / "good"), toy_task(tmp_path / "bad", evaluate="exit 1")
    sweep = [
        "-m",
        "task_dir=bad,good",
        "workers=1,3",
        "budget.trials=3",
        *command_agent(),
        "parallel=2",
        "run_dir=sweep",
    ]
    output = cli(*sweep, cwd=tmp_path, code=1)
    assert (
        output.index("4 jobs, with a total budget of 12 trials") < output.index("started") and "2 jobs failed" in output
    )
    first = (tmp_path / "sweep/task_dir=good,workers=3/journal.jsonl").read_bytes()

    (bad / "task.yaml").write_text((good / "task.yaml").read_text())
    assert cli(*sweep, cwd=tmp_path).count("finished already") == 2
    assert (tmp_path / "sweep/task_dir=good,workers=3/journal.jsonl").read_bytes() == first
    lanes = {run.name: sla_ray.load(run).trials.lane.nunique() for run in (tmp_path / "sweep").glob("task_dir=*")}
    assert lanes == {f"task_dir={task},workers={width}": width for task in ("good", "bad") for width in (1, 3)}
    assert "workers=3" in (tmp_path / "sweep/report.html").read_text()


@pytest.mark.parametrize(("at", "trial", "kept"), [("0.5", None, 6), ("25%", None, 3), ("0", None, 0), ("1", 4, 4)])
def test_a_fork_goes_on_from_its_point_and_leaves_the_origin_alone(tmp_path, at, trial, kept):
    origin = Simulation(tmp_path / "origin").run(workers=1, trials=12)
    before = read_folder(origin.folder, lambda path: False, 10**9)
    copy_up_to(find_fork_point(RunReader(origin.folder), at, trial), tmp_path / "fork")
    fork = Simulation(tmp_path / "fork").run(search="no_assignments", workers=1, trials=kept + 2)
    assert fork.trials[:kept] == origin.trials[:kept] and len(fork.prompts("worker")) == 2
    assert fork.history.best.score == 1000 - kept - 2
    assert read_folder(origin.folder, lambda path: False, 10**9) == before


def test_a_fork_point_that_does_not_exist_is_refused(tmp_path):
    origin = RunReader(Simulation(tmp_path).run(trials=2).folder)
    for at, trial in (("20", None), ("half", None), ("1", 7)):
        with pytest.raises(UserError, match="trial"):
            find_fork_point(origin, at, trial)


@pytest.mark.parametrize("study", choices_in("experiment"))
def test_the_smoke_size_of_each_study(tmp_path, study):
    def script(request):
        if "You are the Advisor" in request.text:
            return Say(advice({0: "pack"}).text)
        if request.text.rfind("EDITED") > request.text.rfind("Your folder holds"):
            return Say("Dropped a store.")
        return Shell("""sed -i '/"store", INDEX_AT, INDEX/d' *.py; echo "# $TMPDIR" >> $(ls *.py); echo EDITED""")

    with ScriptedModel(script) as model:
        arguments = [f"+experiment={study}", "size=smoke", f"agent.base_url={model.url}", "parallel=2", "run_dir=study"]
        output = cli("-m", *arguments, cwd=tmp_path, env={"OPENAI_API_KEY": KEY})
    folder = tmp_path / "study" / ("forks" if study == "ablations" else "")
    runs = [sla_ray.load(header.parent) for header in folder.glob("*/run.json")]
    assert len(runs) == (5 if study == "ablations" else 2) and (folder / "report.html").exists(), output
    assert all((run.trials.status == "valid").all() and len(run.trials) and len(run.usage) for run in runs)
    settings = [json.loads(run.table("events").query("kind == 'started'").detail.iloc[-1])["settings"] for run in runs]
    assert len({json.dumps(each) for each in settings}) == len(runs)
    assert len(analyse(study, tmp_path / "study").splitlines()) >= 2 + len(runs)
