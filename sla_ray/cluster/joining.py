"""What must hold before a run joins an existing cluster. Ray's own answers come minutes late, or not at all."""

import os
import socket
from urllib.parse import urlsplit

from sla_ray.cluster.messages import Job
from sla_ray.errors import UserError

JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # Set by `ray job submit`.
JOB_FOLDERS = "working_dir_files"
CONNECT_SECONDS = 10


def cluster_of_this_job() -> str | None:
    return os.environ.get("RAY_ADDRESS", "auto") if JOB_CONFIG in os.environ else None


def check_address(address: str) -> None:
    if address == "auto":
        return
    try:
        parts = urlsplit(f"//{address}")
        if "/" in address or not (parts.hostname and parts.port):
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), CONNECT_SECONDS).close()
    except ValueError:
        raise UserError(
            f"ray.address must be auto or the HOST:PORT that `ray start` printed, not '{address}'."
            " From outside the cluster, use `ray job submit` (see docs/cluster.md)."
        ) from None
    except OSError as error:
        raise UserError(f"No Ray cluster answers at {address}: {error}.") from None


def check_submitted(job: Job) -> None:
    if not (config := os.environ.get(JOB_CONFIG)):
        return
    if any(f'"{route.key}"' in config for route in job.routes.values() if route.key):
        raise UserError(
            "The key is in the job's runtime environment, which Ray shows in its dashboard and sends to every node."
            " Replace that key, and give the new one as docs/cluster.md shows."
        )
    if JOB_FOLDERS in job.folder.parts:
        raise UserError("Ray may delete a job's working folder. Give run_dir as an absolute path on the head node.")
