"""The process that holds Ray for the command line. All that Ray starts descends from it, and ends when it does."""

import contextlib
import functools
import importlib
import logging
import os
import queue
import sys
import threading
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

from sla_ray.cluster.connection import sweep_up
from sla_ray.cluster.messages import Ended, Folders, Halt, Job, Ready
from sla_ray.sandbox.warden import tree
from sla_ray.settings import RaySettings

NEEDED = ("sla_ray.cluster.remote", "pyarrow.json", "pydantic.fields")  # The last two by Ray, to send anything.
WATCH_SECONDS = 2
TASKS_SHOWN = 5000  # In the dashboard. Ray keeps them in memory.


def main() -> None:
    tree.adopt_orphans()
    line = Connection(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # Ray's processes must not hold the line open.
    folders: Folders = line.recv()
    inbox: queue.Queue[RaySettings | Job | Halt | Ended] = queue.Queue()
    threading.Thread(target=_listen, args=(line, inbox, folders), daemon=True).start()
    importlib.import_module("ray")  # Only now that we are listening: it takes a while.
    settings = inbox.get()
    assert isinstance(settings, RaySettings)
    try:
        dashboard = _connect(settings, folders.ray)
    except Exception as error:  # noqa: BLE001 - Ray raises plain ones. The command line shows our last words.
        sys.exit(str(error))
    line.send(Ready(dashboard, None if settings.address else folders.ray / ".ray" / "auth_token"))
    threading.Thread(target=_leave_with_this_node, daemon=True).start()
    drivers: dict[Any, Any] = {}
    while True:
        match inbox.get():
            case Job() as job:
                drivers[job.folder] = _start_driver(job, inbox)
            case Halt(reason):
                for driver in drivers.values():
                    driver.halt.remote(reason)
            case Ended() as ended:
                _end_driver(drivers.pop(ended.folder))
                line.send(ended)


def _listen(line: Connection, inbox: "queue.Queue[Any]", folders: Folders) -> None:
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            inbox.put(line.recv())
    sweep_up(*folders)
    os._exit(0)


def _connect(settings: RaySettings, folder: Path) -> str | None:
    """Returns the dashboard's address."""
    import ray
    from ray._private.parameter import RayParams

    threading.Thread(target=lambda: list(map(importlib.import_module, NEEDED))).start()  # While Ray's start waits.
    local = {
        "num_cpus": settings.cpus,
        "num_gpus": settings.gpus,
        "include_dashboard": settings.dashboard,
        "_temp_dir": str(folder / "t"),  # Ray opens this to all users, so the token's folder shields it.
        "_system_config": {
            "idle_worker_killing_time_threshold_ms": 10**9,  # A process that builds keeps its checkout.
            "event_stats": False,  # Ray's timing of its own event loops.
            "task_events_max_num_task_in_gcs": TASKS_SHOWN,
        },
    }
    # `ray start` can leave out the autoscaler and the relay of logs, which one node does not need. `ray.init` cannot.
    lean = functools.partialmethod(RayParams.__init__, no_monitor=True, include_log_monitor=False)
    RayParams.__init__ = lean  # type: ignore[method-assign,assignment]
    options: dict[str, Any] = {} if settings.address else local
    context = ray.init(settings.address or "local", logging_level=logging.ERROR, log_to_driver=False, **options)
    return context.dashboard_url


def _leave_with_this_node() -> NoReturn:
    """No driver can run here any more, and Ray may not say so. The command line starts over."""
    import ray

    from sla_ray.cluster.remote import this_node

    try:
        while any(node["Alive"] and node["NodeID"] == this_node() for node in ray.nodes()):
            time.sleep(WATCH_SECONDS)
    finally:
        os._exit(1)


def _start_driver(job: Job, inbox: "queue.Queue[Any]") -> Any:
    from sla_ray.cluster.remote import DriverActor, actor_name, on_node, this_node

    driver = DriverActor.options(name=actor_name(job.folder.name, "driver"), **on_node(this_node())).remote()  # type: ignore[attr-defined]
    ended = driver.drive.remote(job).future()
    ended.add_done_callback(lambda _: inbox.put(Ended(job.folder, ended.exception() and str(ended.exception()))))
    return driver


def _end_driver(driver: Any) -> None:
    """Its trials' processes still hold handles to it, so it would stay, and so would its evaluators."""
    import ray

    ray.kill(driver)


if __name__ == "__main__":
    main()
