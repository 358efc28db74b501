"""Pieces that error messages share."""

import difflib
from collections.abc import Iterable

__all__ = ["choices"]


def choices(wanted: object, known: Iterable[object], most: int = 8) -> str:
    """Suggest the closest known name, or else list up to `most`: the end of an error message."""
    names = [str(name) for name in known]
    if not names:
        return "there are none"
    close = difflib.get_close_matches(str(wanted), names[:20_000], n=1)
    if close:
        return f"did you mean {close[0]!r}?"
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return f"choose from {', '.join(names[:most])}{more}"
