"""One search on four real nodes, under seeded faults: python -m tests.chaos --faults 200 --outage 150

The seed fixes which faults come and in what order. Where they land depends on timing. The model is scripted.
"""

import argparse
import contextlib
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from sla_ray.state.records import NO_EVIDENCE
from sla_ray.state.run import RunReader
from tests.nodes import ADDRESS, Cluster
from tests.scripted_model import KEY, Cut, HttpError, Say, ScriptedModel
from tests.support import ADVISOR, EVALUATE, go_offline, toy_task, wait_for

# Until its reply is in, a Worker's files are broken. So any fault that is taken for the Worker's own shows.
WORKER = """set -e; : agent; setsid sleep 999 &
read v < value; echo half-done > value; uname -n > node.py; echo $SLA_CALL >> node.py
curl -s $OPENAI_BASE_URL/chat/completions -H "Authorization: Bearer $OPENAI_API_KEY" \\
  -d '{"model": "gpt-5.5", "stream": true, "messages": [{"role": "user", "content": "'$SLA_CALL'"}]}' | grep -q DONE
echo $((v - 1)) > value; uname -n
"""
EVALUATOR = f": evaluation; sleep 0.2; {EVALUATE}"
FAULTS = (
    *("trial_worker", "agent", "evaluator", "evaluation", "warden", "gateway", "driver", "node", "command"),
    *("torn_journal", "full_run_disk", "full_node_disk", "stall", "cut_streams", "rate_limit", "lost_route"),
)
IN_FLIGHT_SECONDS = 1  # For a request that was admitted just before the run died.


class Chaos:
    def __init__(self, cluster, seed, outage):
        """`outage` is how many seconds the first stall, rate limit and absence of a node last. Later ones are short."""
        self.cluster, self.head, self.chance, self.outage = cluster, cluster.head, random.Random(seed), outage
        self.workers = [cluster.plain, cluster.pod]
        self.journal = self.head.disk / "run" / "journal.jsonl"
        self.done, self.arrivals, self.deaths, self.on_record = Counter(), [], [], b""
        self.trouble = self.process = None
        with self.head.network():
            self.model = ScriptedModel(self._answer)

    def run(self, faults, folder):
        """Each kind comes once before any comes again. Most wait for the search to recover, and some do not."""
        kinds = [kind for _ in range(0, faults, len(FAULTS)) for kind in self.chance.sample(FAULTS, len(FAULTS))]
        plan = [(kind, self.chance.random() < 0.75, self.chance.random()) for kind in kinds[:faults]]
        toy_task(self.head.disk / "task", evaluate=EVALUATOR, seed={"value": "1000000\n"})
        agent = ["agent=command", f"agent.command={WORKER}", "agent.model=gpt-5.5", f"agent.base_url={self.model.url}"]
        settings = ["task_dir=task", "run_dir=run", f"ray.address={ADDRESS}", "workers=4", "budget.trials=999999"]
        with self.model, contextlib.ExitStack() as stack:
            stack.callback(lambda: self.process.poll() is None and self._kill_command())
            self._start(*settings, *agent, f"advisor.command={ADVISOR}")
            self._await_progress()
            for number, (kind, recovers, pause) in enumerate(plan, 1):
                print(f"{time.strftime('%X')} fault {number}: {kind}", flush=True)
                time.sleep(pause)
                self._assert_the_record_only_grows()
                getattr(self, kind)()
                self.done[kind] += 1
                if recovers:
                    self._await_progress()
            self._await_progress()
            self._kill_command()
            self._start("resume", "run", "budget.trials=+8")
            assert self.process.wait(600) == 0, self._output()
        self.cluster.assert_nothing_is_left()
        self._assert_the_record_only_grows()
        return self._audit(shutil.copytree(self.journal.parent, folder / "run"))

    # The faults

    def trial_worker(self):
        self._kill(self.workers, "ray::WorkshopActor")

    def agent(self):
        self._kill(
            self.workers, "sh -c set -e; : agent", is_victim=lambda process: "warden" in _title(process.parent())
        )

    def evaluator(self):
        self._kill(self.workers, "ray::EvaluatorActor")

    def evaluation(self):
        self._kill(self.workers, "sh -c : evaluation", is_victim=lambda process: "warden" in _title(process.parent()))

    def warden(self):
        """The fork server, or the supervisor of one sandbox."""
        self._kill(self.workers, "warden")

    def gateway(self):
        """It lives in the driver's process. Here that dies in the middle of a request."""
        requests = len(self.arrivals)
        self._await(lambda: len(self.arrivals) > requests)
        self.driver()

    def driver(self):
        self._kill([self.head], "ray::DriverActor")

    def lost_route(self):
        """From one node to the gateway. Ray's workers listen on ports 10002 to 19999, which stay open."""
        node, sockets = self.chance.choice(self.workers), ["nsenter", f"-t{self.head.pid}", "-n", "ss", "-Hltnp"]
        self._await_progress()
        [driver] = self.head.processes("ray::DriverActor")
        listeners = subprocess.check_output(sockets, text=True)
        ports = re.findall(rf"{self.head.ip}:(\d+) .*pid={driver.pid},", listeners)
        rules = [f"ipproto tcp dport {port} unreachable" for port in ports if not 10002 <= int(port) <= 19999]
        assert rules, listeners
        node.shell(";".join(f"ip rule add {rule}" for rule in rules))
        time.sleep(2)
        node.shell(";".join(f"ip rule del {rule}" for rule in rules))

    def node(self):
        node = self.chance.choice(self.workers)
        node.shell("ip link set eth0 down")  # A dead machine does not even refuse connections.
        node.power_off()
        time.sleep(0 if self.done["node"] else self.outage)
        node.shell("ip link set eth0 up")
        node.boot()
        node.wait_until_up()

    def command(self, meanwhile=lambda: None):
        self._kill_command()
        meanwhile()
        self._start("resume", "run")

    def torn_journal(self):
        def tear():
            line = self.journal.read_bytes().splitlines()[-1]
            with self.journal.open("ab") as journal:
                journal.write(line[: self.chance.randrange(1, len(line))] + b"\0" * self.chance.randrange(3))

        self.command(meanwhile=tear)

    def full_run_disk(self):
        self._fill(self.head)

    def full_node_disk(self):
        self._fill(self.chance.choice(self.workers))

    def stall(self):
        def hang(until):
            time.sleep(max(0, until - time.time()))
            return Cut(Say("Late."), events=0)

        self._disturb_provider("stall", hang)

    def cut_streams(self):
        self._disturb_provider("cut_streams", lambda _: Cut(Say("Cut short."), events=2), requests=3)

    def rate_limit(self):
        self._disturb_provider("rate_limit", lambda _: HttpError(429, "Slow down.", "rate_limit_error"))

    # Their means

    def _kill(self, nodes, title, is_victim=lambda process: True):
        def kill_one():
            with contextlib.suppress(psutil.Error):
                victims = [process for node in nodes for process in node.processes(title) if is_victim(process)]
                return victims and not random.choice(victims).kill()

        self._await(kill_one)

    def _fill(self, node):
        filler, until = node.disk / "filler", time.time() + self.chance.uniform(2, 5)
        with filler.open("wb", buffering=0) as file:
            while time.time() < until:  # It takes whatever comes free, as a runaway log would.
                with contextlib.suppress(OSError):
                    file.write(bytes(shutil.disk_usage(node.disk).free))
                time.sleep(0.01)
        filler.unlink()

    def _disturb_provider(self, kind, reply, requests=None):
        first = len(self.arrivals)
        self._await(lambda: len(self.arrivals) > first)
        until, first = time.time() + (3 if self.done[kind] else self.outage), len(self.arrivals)
        self.trouble = lambda: reply(until)
        self._await(lambda: len(self.arrivals) >= first + (requests or 1))
        time.sleep(0 if requests else max(0, until - time.time()))
        self.trouble = None

    def _answer(self, request):
        self.arrivals.append(time.time())
        if trouble := self.trouble:
            return trouble()
        time.sleep(0.3)
        return Say("Hello.")

    def _start(self, *arguments):
        command = [*self.head.entrance, sys.executable, "-m", "sla_ray", *arguments]
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        env = self.head.env | {"OPENAI_API_KEY": KEY}
        self.process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log)

    def _output(self):
        self._log.seek(0)
        return self._log.read()[-6000:]

    def _kill_command(self):
        """Half of the time with the process that would sweep up after it."""
        [command] = self._await(psutil.Process(self.process.pid).children)
        for process in [command, *(command.children() if self.chance.random() < 0.5 else [])]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        died = time.time()
        wait_for(lambda: not self.head.processes("ray::DriverActor"))
        time.sleep(IN_FLIGHT_SECONDS + 0.5)
        self.deaths.append((died, time.time()))

    def _await(self, condition):
        def holds():
            assert self.process.poll() is None, f"The run ended:\n{self._output()}"
            return condition()

        return wait_for(holds, 300 + self.outage)

    def _await_progress(self):
        """A trial that starts from now on gets a score."""
        now, start = time.time(), len(self.on_record)

        def has_come():
            rows = _rows(self._whole_lines()[start:], "trials")
            return any(row["score"] is not None and row["started"] > now for row in rows)

        self._await(has_come)

    def _whole_lines(self):
        data = self.journal.read_bytes() if self.journal.exists() else b""
        return data[: data.rfind(b"\n") + 1]

    # What must hold

    def _assert_the_record_only_grows(self):
        before, self.on_record = self.on_record, self._whole_lines()
        assert self.on_record.startswith(before)

    def _audit(self, folder):
        history = RunReader(folder).history
        trials, charges = (table.tail(len(table)) for table in (history.trials, history.usage))
        begun, asked = (_rows(self.on_record, table) for table in ("trials", "usage"))
        assert sorted(trial.trial for trial in trials) == [row["trial"] for row in begun if row["status"] == "running"]
        assert sorted(trial.trial for trial in trials) == list(range(1, len(trials) + 1))

        admitted = [row for row in asked if row["status"] == "running"]
        assert sorted(r["request"] for r in asked if r["finished"]) == [row["request"] for row in admitted]
        assert len({row["request"] for row in admitted}) == len(admitted)
        calls = [(re.search(r"trial-\d+", request.text)[0], request.usage) for request in self.model.requests]
        assert Counter(call for call, _ in calls) <= Counter(row["call"] for row in admitted)
        assert Counter(call for call, usage in calls if usage) <= Counter(charge.call for charge in charges)
        exact = Counter((c.call, c.tokens) for c in charges if not c.estimated)
        assert exact <= Counter((call, usage.tokens) for call, usage in calls if usage)
        assert history.totals.tokens == sum(c.tokens for c in charges) == sum(trial.tokens for trial in trials)

        submitted = {row["candidate"] for row in begun if row["status"] == "submitted"}
        assert all(map(history.verdict, submitted))
        whole = [trial for trial in trials if trial.candidate and not trial.cut_short]
        assert all(trial.score == trial.parent_score - 1 for trial in whole), [t for t in whole if not t.score]
        against = [t for t in trials if t.status not in NO_EVIDENCE and t.score != t.parent_score - 1]
        assert not against, against

        for died, resumed in self.deaths:
            assert not [row for row in admitted if died < row["started"] < resumed]
            assert not [arrival for arrival in self.arrivals if died + IN_FLIGHT_SECONDS < arrival < resumed]
        return Counter(trial.status for trial in trials) | Counter(requests=len(admitted), deaths=len(self.deaths))


def _rows(journal, table):
    return [entry["row"] for entry in map(json.loads, journal.splitlines()) if entry["table"] == table]


def _title(process):
    return " ".join(process.cmdline())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--outage", type=float, default=150, help="seconds")
    parser.add_argument("--keep", type=Path, help="a folder for a copy of the run")
    options = parser.parse_args()
    go_offline()
    with Cluster(dashboard=False) as cluster, tempfile.TemporaryDirectory() as name:
        chaos = Chaos(cluster, options.seed, options.outage)
        try:
            print(f"All holds. {dict(chaos.run(options.faults, Path(name)))}\nFaults: {dict(chaos.done)}")
        finally:
            if options.keep:
                shutil.copytree(chaos.journal.parent, options.keep)


if __name__ == "__main__":
    main()
