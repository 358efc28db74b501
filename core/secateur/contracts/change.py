"""How a problem's rows and columns relate to those of the problem before it."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Indices


class Change(NamedTuple):
    """Where each row and column of a new problem was in the old one.

    Columns are the entries of `x`. If `rows` and `columns` are None, only the matrix's entries
    have changed. Otherwise any number may have, and so may the sense and the parameters.

    Attributes:
        rows: For each row, its old position, or -1 if it is new.
        columns: The same for each column.
        before: How many rows and columns the old problem had.
    """

    rows: Indices | None = None
    columns: Indices | None = None
    before: tuple[int, int] = (0, 0)

    @classmethod
    def between(cls, old: Sequence[Sequence[Any]], new: Sequence[Sequence[Any]]) -> "Change":
        """Match two problems' `axis_names()`."""
        rows, columns = map(_positions, old, new)
        return cls(rows, columns, (len(old[0]), len(old[1])))

    def sources(self, axes: Iterable[str]) -> tuple[Indices, int]:
        """Return the old position of each entry along these axes laid end to end, or -1.

        Also return how many entries there were.
        """
        parts, start = [], 0
        for axis in axes:
            old = getattr(self, axis)
            parts.append(np.where(old < 0, -1, old + start) if start else old)
            start += self.before[axis == "columns"]
        return np.concatenate(parts), start


def _positions(old: Sequence[Any], new: Sequence[Any]) -> Indices:
    common = min(len(old), len(new))
    if isinstance(old, range) or isinstance(new, range) or old[:common] == new[:common]:
        positions = np.arange(len(new))
        positions[common:] = -1
        return positions
    known = dict(zip(old, range(len(old)), strict=True))
    return np.fromiter(map(known.get, new, repeat(-1)), np.int64, len(new))
