"""The BOUNDS section of an .mps file. HiGHS refuses some sound ones, and misreads others."""

from collections.abc import Iterable
from math import inf
from typing import Any

from .hiding import as_written

#: The sides that each kind of line sets: to these numbers, or with None to the line's own.
_KINDS: dict[str, dict[str, float | None]] = {
    "LO": {"lower": None},
    "LI": {"lower": None},
    "UP": {"upper": None},
    "UI": {"upper": None},
    "FX": {"lower": None, "upper": None},
    "MI": {"lower": -inf},
    "PL": {"upper": inf},
    "FR": {"lower": -inf, "upper": inf},
    "BV": {},
}


def set_bounds(model: dict[str, Any], lines: Iterable[tuple[int, str]]) -> None:
    """Put numbered lines into `model`, the arguments of a `LinearProblem` without bounds."""
    names = model["names"]
    columns = {name: column for column, name in enumerate(names)}
    stated: dict[str, dict[int, float]] = {"lower": {}, "upper": {}}
    binary = []
    for number, line in lines:
        if not (words := line.split()) or line[0] == "*":
            continue
        try:
            kind, column, value = _fields(words, columns)
            for side, limit in _KINDS[kind].items():
                limit = value if limit is None else limit
                if stated[side].setdefault(column, limit) != limit:
                    raise ValueError(f"{names[column]!r} has another {side} bound already")
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
        if kind in ("BV", "LI", "UI"):
            model["integer"][column] = True
        if kind == "BV":
            binary.append(column)

    lower, upper = stated.values()
    for column in binary:  # Gurobi fixes a binary by a second line.
        if lower.setdefault(column, 0.0) < 0 or upper.setdefault(column, 1.0) > 1:
            raise ValueError(f"{names[column]!r} is binary, but has a bound beyond 0 and 1")
    for column in lower.keys() | upper.keys():  # An integer is binary only if no line names it.
        model["lower"][column] = lower.get(column, 0.0)
        model["upper"][column] = upper.get(column, inf)
        if column not in lower and upper[column] < 0:
            raise ValueError(
                f"{names[column]!r} has a negative upper bound and no lower one, which "
                "some solvers take for 0 and others for none: add an LO or MI line"
            )


def _fields(words: list[str], columns: dict[str, int]) -> tuple[str, int, float]:
    """Read "KIND [SET] VARIABLE [NUMBER]"."""
    kind, *rest = words
    kind = kind.upper()
    if kind in ("SC", "SI"):
        raise ValueError("semi-continuous variables are not supported")
    if kind not in _KINDS or not 1 <= len(rest) <= 3:
        raise ValueError(f"expected a bound, not {as_written(' '.join(words))!r}")
    value = 0.0
    if len(rest) == 3 or None in _KINDS[kind].values():
        try:
            value = float(rest.pop().upper().replace("D", "E"))
            name = rest[-1]
        except (ValueError, IndexError):
            raise ValueError(f"expected a number in {as_written(' '.join(words))!r}") from None
    else:  # Some writers add a number where it means nothing.
        name = rest[0] if rest[0] in columns and rest[-1] not in columns else rest[-1]
    if (column := columns.get(as_written(name))) is None:
        raise ValueError(f"BOUNDS names the variable {as_written(name)!r}, which COLUMNS lacks")
    return kind, column, value
