"""A running search, seen and steered from another terminal and from Ray's dashboard."""

import re
from pathlib import Path
from urllib.request import Request, urlopen

import psutil

import sla_ray
from tests.browser import chromium
from tests.support import COUNT_DOWN, cli, command_agent, no_process_left, start_cli, toy_task, wait_for

WORKER = f"sleep 1; echo $SLA_CALL > unique.py; {COUNT_DOWN}; printf '<b>bold</b>\\033[2J'"
LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_a_running_search_is_watched_steered_and_stopped(tmp_path):
    def run():
        return sla_ray.load(tmp_path / "night")

    arguments = [f"task_dir={toy_task(tmp_path / 'task')}", *command_agent(WORKER), "workers=1", "run_dir=night"]
    with (
        no_process_left() as alive,
        start_cli(*arguments, "budget.hours=1", "ray.dashboard=true", cwd=tmp_path) as search,
    ):
        try:
            address, token = next(
                m.groups() for line in search.stdout if (m := re.search(r"(http\S+) .* (\S+)\)", line))
            )
            wait_for(lambda: len(run().trials) >= 2)
            status = cli("status", "night", cwd=tmp_path)
            assert ": running" in status and "way-0" in status and "Best: 99" in status and "\x1b" not in status
            assert "-1000\n+999" in cli("show", "night", "1", cwd=tmp_path)
            assert "Direction: way-0" in cli("show", "night", "1", "prompt", cwd=tmp_path)

            cli("steer", "night", "Try subtracting two.", "workers=2", "budget.trials=+900", cwd=tmp_path)
            wait_for(lambda: 1 in set(run().trials.lane))
            wait_for(lambda: "Try subtracting two." in cli("show", "night", "advisor", "prompt", cwd=tmp_path))
            assert "budget.usd" in cli("steer", "night", "agent=codex", cwd=tmp_path, code=2)

            listeners = {c.laddr for p in alive() for c in connections(p) if c.status == psutil.CONN_LISTEN}
            assert {listener.ip for listener in listeners} <= LOOPBACK
            assert Path(token).parents[1].stat().st_mode & 0o077 == 0
            check_dashboard(address, Path(token))
        finally:
            assert "python -m sla_ray resume" in cli("stop", "night", cwd=tmp_path)
        assert search.wait() == 0
    assert {"steer", "changed", "stop", "finished"} <= set(run().table("events").kind)
    assert "Stopped at the user's request" in cli("status", "night", cwd=tmp_path)
    cli("steer", "night", "For the next session.", cwd=tmp_path)
    assert run().table("events").detail.iloc[-1] == "For the next session."


def connections(process):
    try:
        return process.net_connections()
    except psutil.NoSuchProcess:
        return []


def check_dashboard(address, token):
    [targets] = token.parents[1].glob("*/prom_metrics_service_discovery.json")

    def metrics():
        headers = {"Authorization": f"Bearer {token.read_text()}"}
        requests = (
            Request(f"http://{t}/metrics", headers=headers) for t in re.findall(r"[\d.]+:\d+", targets.read_text())
        )
        pages = (urlopen(request).read().decode() for request in requests)
        return set(re.findall(r'^ray_sla_(\w+)\{.*run="night"', "\n".join(pages), re.MULTILINE))

    wait_for(lambda: metrics() >= {"best_score", "tokens", "queue_depth"})
    with chromium() as browser:
        cookies = {"ray-authentication-token": token.read_text()}
        actors = browser.open(f"{address}/#/actors", cookies=cookies)
        actors.wait_for("night evaluator 0")
        assert "night driver" in actors.text
        actors.page.close()  # An open tab keeps polling.
        job = browser.open(f"{address}/#/jobs/01000000", width=1600, cookies=cookies)
        job.page.get_by_text("Task Table").click()
        trial = (
            job.page.get_by_role("row")
            .filter(has_text=re.compile(r"night trial-\d+ lane \d way-\d"))
            .filter(has_text="FINISHED")
        )
        link = trial.first.get_by_role("link", name="Log").get_attribute("href")
        job.page.close()
        log = browser.open(f"{address}/{link}", cookies=cookies)
        log.wait_for("Counted down.")
        assert "<b>bold</b>" in log.text
