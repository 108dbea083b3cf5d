"""Ray, for as long as a command has jobs to run on it. A driver that dies is started again, and so is Ray."""

import contextlib
import json
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from sla_ray.cli.sessions import last_session, last_settings
from sla_ray.cluster.connection import RayStopped, connect
from sla_ray.cluster.joining import check_address
from sla_ray.cluster.messages import Ended, Halt, Job, Ready
from sla_ray.report.terminal import say
from sla_ray.sandbox.host import check_image, fatal_hole, open_sandbox
from sla_ray.settings import RaySettings, Settings
from sla_ray.state.records import Event
from sla_ray.state.room import is_full
from sla_ray.state.run import RunReader

REFRESH_SECONDS = 0.25
MOST_FALSE_STARTS = 2  # On a very busy host, Ray gives up on its own start.
MOST_DEATHS = 5  # With no trial finished between them. Each may cost a round of trials.


def check_host(settings: Settings, image: str | None = None) -> str:
    """Refuses a host that cannot sandbox; otherwise says what holds."""
    if settings.ray.address:
        return f"Cluster: {settings.ray.address}. Each node's sandbox is tried before it gets work."
    with open_sandbox(settings.sandbox.namespaces, settings.sandbox.allow_unsafe) as sandbox:
        if image:
            check_image(sandbox, image)
        hole = fatal_hole(sandbox.isolation)
        containers = f"; containers of {image}" if image else ""
        return f"Sandbox: {sandbox.isolation}{containers}" + (f". UNSAFE: {hole}" if hole else "")


@dataclass
class Running:
    job: Job
    since: float
    deaths: int = 0
    trials: int = 0  # Finished, at the last death.
    is_full: bool = False


class Stage:
    def __init__(self, settings: RaySettings) -> None:
        self._settings = settings
        self._running: dict[Path, Running] = {}
        self._endings: deque[Ended] = deque()
        self._false_starts = 0  # Ray's deaths since it was last up.
        self.is_stopping = False
        self._connect()

    def start(self, job: Job) -> None:
        self._running[job.folder] = Running(job, time.time())
        self._ray.send(job)

    def next_ending(self, meanwhile: Callable[[], None] = lambda: None) -> Ended:
        while True:
            while not self._endings:
                self._receive()
                self._mind_the_disk()
                meanwhile()
            ended = self._endings.popleft()
            if not (ended.error and self._restart(self._running[ended.folder], ended.error)):
                del self._running[ended.folder]
                return ended

    def close(self) -> None:
        self._ray.close()

    def on_signal(self, number: int, _: object) -> None:
        """The first stops cleanly. A second kills, which loses nothing on record either."""
        signal.signal(number, signal.SIG_DFL)
        self.is_stopping = True
        self._ray.send(Halt(f"Stopped by {signal.Signals(number).name}."))

    def _connect(self) -> None:
        if self._settings.address:
            check_address(self._settings.address)
        self._ray = connect(self._settings)

    def _receive(self) -> None:
        try:
            message = self._ray.receive(REFRESH_SECONDS)
        except RayStopped:
            self._false_starts += 1
            if self.is_stopping or self._false_starts > MOST_FALSE_STARTS:
                raise
            self._ray.close()
            self._connect()
            self._endings += (Ended(folder, "Ray stopped.") for folder in self._running)
            return
        if isinstance(message, Ended):
            self._endings.append(message)
        elif isinstance(message, Ready):
            self._false_starts = 0
            if message.dashboard:
                token = f" (its token is in {message.token_file})" if message.token_file else ""
                say(f"Ray dashboard: http://{message.dashboard}{token}")

    def _restart(self, running: Running, cause: str) -> bool:
        """As `resume` would, with whatever `steer` has changed."""
        run, job = RunReader(running.job.folder), running.job
        finished = run.history.totals.trials
        running.deaths, running.trials = 1 if finished > running.trials else running.deaths + 1, finished
        started, stop = (run.history.latest(kind, Event) for kind in ("started", "stop"))
        is_ours = started is not None and started.time >= running.since
        if self.is_stopping or running.deaths > MOST_DEATHS or (stop and stop.time >= running.since):
            return False
        if is_ours:
            settings = replace(last_settings(run), ray=job.settings.ray)
            job = job._replace(settings=settings, session=json.dumps(last_session(run)))
        first_line = cause.strip().splitlines()[0][:200]
        self._ray.send(job._replace(restarted=f"The driver died and was started again. {first_line}"))
        return True

    def _mind_the_disk(self) -> None:
        for folder, running in self._running.items():
            was_full, running.is_full = running.is_full, is_full(folder)
            if running.is_full and not was_full:
                say(f"The disk of {folder} is full. The run waits up to an hour for room, and spends nothing.")
            if running.is_full and self.is_stopping:
                raise RayStopped(f"Stopped while the disk of {folder} was full. Make room, and resume it.")


@contextlib.contextmanager
def staged(settings: RaySettings) -> Iterator[Stage]:
    with contextlib.closing(Stage(settings)) as stage:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Which is what nohup does.
                signal.signal(number, stage.on_signal)
        yield stage
