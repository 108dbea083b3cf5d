"""One run of a harness, watched from outside: its scores, its processes, their CPU time and their memory."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from experiments.benchmarks.peers import stand_in, task
from experiments.benchmarks.peers.harness import Harness, Place
from sla_ray.sandbox.scratch import remove_abandoned
from tests.scripted_model import KEY, ScriptedModel

POLL = 0.01  # seconds


class Run:
    def __init__(self, place: Place, model: ScriptedModel, keeper: "subprocess.Popen[str]", patience: float) -> None:
        assert keeper.stdout
        self.place, self.model, self._keeper = place, model, psutil.Process(keeper.pid)
        self.patience = patience
        if not (started := keeper.stdout.readline().split()):
            raise self._failure("did not start")
        self.command, self.started = psutil.Process(int(started[0])), float(started[1])
        self.scores: list[tuple[float, float]] = []  # each candidate's score and Unix time, without the seed

    def follow_tally(self, pattern: str, over: threading.Event) -> None:
        while not (found := list(self.place.folder.glob(pattern))):
            if over.wait(POLL):
                return
        seen = {float(task.SEED_VALUE)}
        with found[0].open() as tally:
            while not over.wait(POLL):
                for score in map(float, tally.readlines()):
                    if score not in seen:
                        seen.add(score)
                        self.scores.append((score, time.time()))

    def wait(self, condition: Callable[[], object]) -> None:
        while not condition():
            if not self.command.is_running():
                raise self._failure("exited")
            if time.time() > (self.scores[-1][1] if self.scores else self.started) + self.patience:
                raise self._failure(f"scored nothing for {self.patience} s")
            time.sleep(5 * POLL)

    def advance(self, candidates: int, seconds: float) -> None:
        """Wait for so many more candidates, or for so long and at least one more."""
        count, end = len(self.scores), time.time() + seconds
        self.wait(lambda: len(self.scores) >= count + (1 if time.time() > end else candidates))

    def processes(self) -> list[psutil.Process]:
        return self._each(lambda process: [process] * (process.status() != psutil.STATUS_ZOMBIE))

    def cpu_seconds(self) -> float:
        """Of the living and the dead. A process that is reaped meanwhile spoils a reading, so take the middle one."""
        return sorted(
            sum(self._keeper.cpu_times()[2:4]) + sum(self._each(lambda process: process.cpu_times()[:4]))
            for _ in range(3)
        )[1]

    def memory(self) -> int:
        return sum(self._each(lambda process: [process.memory_full_info().pss]))

    def _each(self, read: Callable[[psutil.Process], list]) -> list:
        found = []
        for process in self._keeper.children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                found += read(process)
        return found

    def _failure(self, what: str) -> RuntimeError:
        return RuntimeError(f"It {what}. Its output ends:\n{(self.place.folder / 'output').read_text()[-2000:]}")


@contextlib.contextmanager
def running(harness: Harness, workers: int, reply_times: list[float], patience: float) -> Iterator[Run]:
    propose, over = stand_in.proposer(reply_times), threading.Event()
    with (
        tempfile.TemporaryDirectory() as name,
        ScriptedModel(lambda request: harness.answer(request, propose, place)) as model,
        Path(name, "output").open("w") as output,
    ):
        place = Place(Path(name), workers, model.url)
        command = [sys.executable, "-P", str(Path(__file__).with_name("keeper.py")), *harness.prepare(place)]
        Path(name, "home").mkdir(exist_ok=True)
        environment = {
            "PATH": f"{name}/bin:{os.defpath}",
            "HOME": f"{name}/home",
            "LANG": "C.UTF-8",
            "OPENAI_BASE_URL": f"{model.url}/v1",
            "OPENAI_API_KEY": KEY,
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": output, "text": True}
        with subprocess.Popen(command, cwd=name, env=environment, start_new_session=True, **pipes) as keeper:
            run = Run(place, model, keeper, patience)
            threading.Thread(target=run.follow_tally, args=(harness.tally, over), daemon=True).start()
            try:
                yield run
            finally:
                over.set()
                keeper.communicate()
                remove_abandoned()  # or the next start of sla_ray would spend time on it
