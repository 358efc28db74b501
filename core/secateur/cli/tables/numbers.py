"""Numbers as people write them: with a decimal point or comma, and perhaps grouped digits."""

import re
from collections.abc import Iterable
from math import isnan
from typing import Any

from .cells import is_blank

_OTHER = {".": ",", ",": "."}
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other}'\u2019\s]\d{{3}})+([{mark}]\d*)?")
    for mark, other in _OTHER.items()
}


def decimal_mark(cells: Iterable[Any]) -> str:
    """Return the mark of the first number that reads in only one way; "" if there is none."""
    for cell in cells:
        if isinstance(cell, str) and ("." in cell or "," in cell):
            marks = [mark for mark in _OTHER if _parse(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
    return ""


def number(cell: Any, mark: str, usual: str) -> float:
    """Read one cell, or raise a ValueError that says what is wrong with it.

    Args:
        mark: The file's decimal mark, or "" where none of its numbers shows it.
        usual: The mark that this kind of file has unless it shows otherwise.
    """
    if is_blank(cell):
        raise ValueError("the cell is empty")
    text = str(cell).strip()
    if not isinstance(cell, str):
        mark = "."
    if not mark and usual not in text and _EITHER_WAY.fullmatch(text):
        raise ValueError(
            f"the {_OTHER[usual]!r} in {text!r} could mark decimals or thousands: "
            "state the decimal mark with --decimal"
        )
    value = _parse(text, mark or usual)
    if value is None and mark and _parse(text, _OTHER[mark]) is not None:
        raise ValueError(f"{text!r} is not a number with this table's decimal mark, {mark!r}")
    if value is None or isnan(value):
        raise ValueError(f"{text!r} is not a number")
    return value


def _parse(text: str, mark: str) -> float | None:
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if _GROUPED[mark].fullmatch(text):
        text = re.sub(rf"[^\d{mark}-]", "", text)
    try:
        return None if _OTHER[mark] in text or "_" in text else float(text.replace(mark, "."))
    except ValueError:
        return None
