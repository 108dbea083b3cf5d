"""On a private Ray, `kill -9` of any part, or of all at once, loses nothing and leaves nothing."""

import contextlib
import time

import psutil

import sla_ray
from tests.scripted_model import KEY, Say, ScriptedModel
from tests.support import ADVISOR, cli, no_process_left, start_cli, toy_task, wait_for

WORKER = """
setsid sleep 999 &
curl -s $OPENAI_BASE_URL/chat/completions -H "Authorization: Bearer $OPENAI_API_KEY" \\
  -d '{"model": "gpt-5.5", "messages": [{"role": "user", "content": "Hi"}]}'
read v < value; echo $((v - 1)) > value; od -N8 /dev/urandom > unique.py
"""


@contextlib.contextmanager
def killed_at_the_end(process):
    with process:
        try:
            yield
        finally:
            process.kill()


def titled(title, processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [process] * (title in "".join(process.cmdline()[:1]))
    return found


def kill(processes):
    for action in (psutil.Process.suspend, psutil.Process.kill):  # So that none has time to clean up after another.
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                action(process)


def test_the_run_outlives_its_driver_and_ray_and_resumes_after_its_own_death(tmp_path):
    (temp := tmp_path / "temp").mkdir()
    options, snapshots = {"cwd": tmp_path, "env": {"OPENAI_API_KEY": KEY, "TMPDIR": str(temp)}}, []

    def after_some_work():
        requests = len(model.requests)
        wait_for(lambda: len(model.requests) > requests + 6)
        snapshots.append(sla_ray.load(tmp_path / "run"))

    with ScriptedModel(lambda request: time.sleep(0.1) or Say("Hello.")) as model:
        arguments = [f"task_dir={toy_task(tmp_path / 'task')}", "run_dir=run", "budget.trials=9999", "agent=command"]
        arguments += [f"agent.command={WORKER}", f"advisor.command={ADVISOR}"]
        arguments += ["agent.model=gpt-5.5", f"agent.base_url={model.url}"]
        with no_process_left() as alive, killed_at_the_end(start_cli(*arguments, **options)):
            after_some_work()
            cli("steer", "run", "workers=2", cwd=tmp_path)
            for title in ("ray::DriverActor", "raylet/raylet"):
                after_some_work()
                kill(victims := titled(title, alive()))
                wait_for(lambda title=title, victims=victims: set(titled(title, alive())) - set(victims))
            after_some_work()
        assert not list(temp.iterdir())
        with no_process_left() as alive, killed_at_the_end(start_cli("resume", "run", **options)):
            after_some_work()
            kill(alive())
        assert list(temp.iterdir())
        cli("resume", "run", "budget.trials=+4", **options)

    run = sla_ray.load(tmp_path / "run")
    events = run.table("events")
    restarts = events.time[events.kind == "restarted"]
    assert len(restarts) == 2 and set(run.trials.lane[run.trials.started > restarts.min()]) == {0, 1}
    for earlier in snapshots:
        for name in ("trials", "usage"):
            assert run.table(name)[: len(earlier.table(name))].equals(earlier.table(name))
    assert list(run.trials.trial) == list(range(1, len(run.trials) + 1)) and run.usage.request.is_unique
    assert set(run.trials.status) <= {"valid", "interrupted"} and run.best.score == run.trials.score.min()
    assert len(model.requests) <= len(run.usage) <= len(model.requests) + 3 * 4
    assert not list(temp.iterdir())
