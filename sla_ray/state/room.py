"""A full disk pauses a run: whatever could not be written is held, and written once there is room."""

import errno
import functools
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
FULL_BELOW = 256 << 10  # Bytes.
PAUSE_SECONDS, MOST_PAUSES = 0.5, 7200


def is_full(folder: Path) -> bool:
    return shutil.disk_usage(folder).free < FULL_BELOW


def waits_for_room(write: Callable[P, T]) -> Callable[P, T]:
    """For up to an hour. It blocks on purpose: nothing else may happen, least of all spending, until this is done."""

    @functools.wraps(write)
    def patiently(*arguments: P.args, **options: P.kwargs) -> T:
        for _ in range(MOST_PAUSES):
            try:
                return write(*arguments, **options)
            except OSError as error:
                if error.errno not in NO_ROOM:
                    raise
            time.sleep(PAUSE_SECONDS)
        return write(*arguments, **options)

    return patiently
