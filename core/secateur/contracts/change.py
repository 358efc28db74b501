"""How a problem's rows and columns relate to those of the problem before it."""

from collections.abc import Iterable
from typing import NamedTuple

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
