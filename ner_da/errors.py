"""The one error that users are meant to see, and the logger for what a run tells them."""

import difflib
import logging
from collections.abc import Iterable

log = logging.getLogger("ner_da")


class NerDaError(Exception):
    """A problem that the user can fix. The message gives the value, the cause and the fix."""


def choices(given: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, and all of them."""
    names = list(known)
    nearest = difflib.get_close_matches(given, names, n=1)
    guess = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{guess}Choose from: {', '.join(names)}."
