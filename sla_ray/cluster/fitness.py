"""What a node is fit for, found by trying it there."""

import re
import socket
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sla_ray.agents.programs import BUNDLED, find_program
from sla_ray.errors import UserError
from sla_ray.judging.site import Site
from sla_ray.sandbox.host import check_image
from sla_ray.sandbox.relay import Address
from sla_ray.settings import AgentSettings
from sla_ray.state.room import is_full

CONNECT_SECONDS = 10


class Fitness(NamedTuple):
    """Why a node cannot take each kind of work; empty if it can."""

    no_trials: str = ""
    no_evaluations: str = ""
    processor: str = ""

    @staticmethod
    def for_nothing(cause: str) -> "Fitness":
        return Fitness(cause, cause)


def try_node(site: Site, agents: Iterable[AgentSettings], gateway: Address | None) -> Fitness:
    """The site's sandbox has passed its own test. Raises `UserError` if the node is of no use all the same."""
    spec = site.task.spec
    if is_full(site.sandbox.folder):
        raise UserError(f"The disk of {site.sandbox.folder.parent} is full.")
    if cause := _missing([*site.shared, *spec.toolchain]):
        raise UserError(cause)
    if spec.image:
        check_image(site.sandbox, spec.image)
    processor = re.search(r"^(?:model name|CPU part)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return Fitness(_why_no_agents(agents, gateway), _missing(spec.read), processor[1] if processor else "")


def _missing(paths: Iterable[Path | str]) -> str:
    return next((f"{path} does not exist there." for path in paths if not Path(path).exists()), "")


def _why_no_agents(agents: Iterable[AgentSettings], gateway: Address | None) -> str:
    try:
        for agent in agents:
            if agent.name in BUNDLED:
                find_program(agent.name, agent.executable)
        if gateway:
            socket.create_connection(gateway, CONNECT_SECONDS).close()
    except UserError as error:
        return str(error)
    except OSError as error:
        return f"It cannot reach the gateway, {gateway} ({error}). Open a port, and name it as ray.gateway_port."
    return ""
