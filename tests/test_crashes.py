"""`kill -9` at random moments loses nothing and leaves nothing."""

import random
import time

import sla_ray
from tests.scripted_model import KEY, Say, ScriptedModel
from tests.support import ADVISOR, cli, no_process_left, start_cli, toy_task, wait_for

WORKER = """
setsid sleep 999 &
curl -s $OPENAI_BASE_URL/chat/completions -H "Authorization: Bearer $OPENAI_API_KEY" \\
  -d '{"model": "gpt-5.5", "messages": [{"role": "user", "content": "Hi"}]}'
read v < value; echo $((v - 1)) > value; od -N8 /dev/urandom > unique.py
"""


def test_resume_after_kill_has_every_recorded_trial_and_charge(tmp_path):
    chance, folder, temp = random.Random(0), tmp_path / "run", tmp_path / "temp"
    temp.mkdir()
    with ScriptedModel(lambda request: time.sleep(0.1) or Say("Hello.")) as model:
        arguments = [
            f"task_dir={toy_task(tmp_path / 'task')}",
            "agent=command",
            f"agent.command={WORKER}",
            "run_dir=run",
        ]
        arguments += [
            f"advisor.command={ADVISOR}",
            "agent.model=gpt-5.5",
            f"agent.base_url={model.url}",
            "budget.trials=9999",
        ]
        options, snapshots = {"cwd": tmp_path, "env": {"OPENAI_API_KEY": KEY, "TMPDIR": str(temp)}}, []
        for is_starting_up in (False, True, False, False):
            requests = len(model.requests)
            with no_process_left(), start_cli(*arguments, **options) as process:
                if not is_starting_up:
                    wait_for(lambda requests=requests: len(model.requests) > requests + 3)
                time.sleep(chance.uniform(1, 4) if is_starting_up else chance.uniform(0, 1))
                process.kill()
            snapshots.append(sla_ray.load(folder))
            arguments = ["resume", "run"]
        cli("resume", "run", f"budget.trials={len(snapshots[-1].trials) + 6}", **options)

    run = sla_ray.load(folder)
    for earlier in snapshots:
        for name in ("trials", "usage"):
            assert run.table(name)[: len(earlier.table(name))].equals(earlier.table(name))
    assert list(run.trials.trial) == list(range(1, len(run.trials) + 1)) and run.usage.request.is_unique
    assert set(run.trials.status) <= {"valid", "interrupted"} and run.best.score == run.trials.score.min()
    assert len(model.requests) <= len(run.usage) <= len(model.requests) + 3 * len(snapshots)
    assert not list(temp.iterdir())
