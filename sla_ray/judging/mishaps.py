"""Failures that are more likely the machine's than the work's: the kernel's or an operator's kill, and a full disk."""

import re

# As `Completed.explain`, a shell and the C library put them.
SIGNS = re.compile(r"was killed by signal 9\b|exited with code 137\b|No space left on device")


def is_mishap(account: str) -> bool:
    return SIGNS.search(account) is not None
