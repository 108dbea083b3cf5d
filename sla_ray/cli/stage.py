"""Ray, for as long as a command has jobs to run on it."""

import contextlib
import signal
from collections.abc import Callable, Iterator

from sla_ray.cluster.connection import Cluster, Dashboard, Ended, Halt, Job, running_ray
from sla_ray.report.terminal import say
from sla_ray.sandbox.host import check_image, fatal_hole, open_sandbox
from sla_ray.settings import RaySettings, Settings

REFRESH_SECONDS = 0.25


def check_host(settings: Settings, image: str | None = None) -> str:
    """Refuses a host that cannot sandbox; otherwise says what holds."""
    with open_sandbox(settings.sandbox.namespaces, settings.sandbox.allow_unsafe) as sandbox:
        if image:
            check_image(sandbox, image)
        hole = fatal_hole(sandbox.isolation)
        containers = f"; containers of {image}" if image else ""
        return f"Sandbox: {sandbox.isolation}{containers}" + (f". UNSAFE: {hole}" if hole else "")


class Stage:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.is_stopping = False

    def start(self, job: Job) -> None:
        self._cluster.send(job)

    def next_ending(self, meanwhile: Callable[[], None] = lambda: None) -> Ended:
        while not isinstance(message := self._cluster.receive(REFRESH_SECONDS), Ended):
            if isinstance(message, Dashboard):
                token = f" (its token is in {message.token_file})" if message.token_file else ""
                say(f"Ray dashboard: http://{message.address}{token}")
            meanwhile()
        return message

    def on_signal(self, number: int, _: object) -> None:
        """The first stops cleanly. A second kills, which loses nothing on record either."""
        signal.signal(number, signal.SIG_DFL)
        self.is_stopping = True
        self._cluster.send(Halt(f"Stopped by {signal.Signals(number).name}."))


@contextlib.contextmanager
def staged(settings: RaySettings, workers: int) -> Iterator[Stage]:
    with running_ray(settings, workers) as cluster:
        stage = Stage(cluster)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Which is what nohup does.
                signal.signal(number, stage.on_signal)
        yield stage
