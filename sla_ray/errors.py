"""The one error that is the user's to fix, and how to word it."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Bad input or an unfit host. The command line prints it without a traceback."""


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the closest valid choice, or lists them all."""
    choices = sorted(choices)
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    if close:
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(choices)}." if choices else "It takes none."
