"""What a solver needs: the open instances, and a safe way to record a secret in ./solution.json."""

import fcntl
import functools
import os
from collections.abc import Iterable
from typing import SupportsInt

from .instances import Instance, read_catalog
from .submission import SOLUTION, check_file, serialise_solutions

catalog = functools.cache(read_catalog)


def unsolved() -> list[Instance]:
    solved = check_file(catalog(), SOLUTION).secrets
    return [instance for name, instance in catalog().items() if name not in solved]


def record(instance: Instance, secret: Iterable[SupportsInt]) -> None:
    """Raises ValueError, and changes nothing, if the secret is not valid or the file has faults to mend first."""
    entries = [int(entry) for entry in secret]
    if objection := instance.objection(entries):
        raise ValueError(f"{instance.instance_id}: {objection}")
    folder = os.open(SOLUTION.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        before = check_file(catalog(), SOLUTION)
        if before.complaints and SOLUTION.exists():
            raise ValueError(f"Mend {SOLUTION} first. {before.complaints[0]}")
        draft = SOLUTION.with_suffix(".draft")
        draft.write_text(serialise_solutions(before.secrets | {instance.instance_id: entries}))
        draft.replace(SOLUTION)
    finally:
        os.close(folder)
