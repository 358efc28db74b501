"""Putting the parts together into a problem."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import secateur as sc
from secateur.arrays import Array, Floats, Indices, Mask

from .parts import Columns, Goal, Rows
from .survey import distinct

_VECTORS = ("cost", "row_lower", "row_upper", "lower", "upper")


class Structure(NamedTuple):
    """A problem without its numbers. It refers to nothing of Pyomo's.

    Attributes:
        starts, columns: The places of A's entries, as in a CSR matrix. Those at one place add up.
        pairs: The rows and the columns of Q's entries, likewise.
    """

    names: list[str]
    row_names: list[str]
    sense: str
    starts: Array
    columns: Array
    pairs: Array

    @property
    def quadratic(self) -> bool:
        return self.pairs.size > 0

    def fits(self, other: "Structure") -> bool:
        """Whether the two differ at most in their names."""
        return (
            self.sense == other.sense
            and len(self.names) == len(other.names)
            and all(map(np.array_equal, self[3:], other[3:]))
        )

    def same(self, other: "Structure") -> bool:
        return self is other or (self[:2] == other[:2] and self.fits(other))

    def overlaps(self, other: "Structure") -> bool:
        """Whether most of the columns have a namesake in the other."""
        return 2 * len(set(self.names).intersection(other.names)) > len(self.names)

    def matrix(self, name: str, entries: Floats, copy: bool = False) -> Any:
        """Return A or Q with these entries, and by default with no copy of any array."""
        size = len(self.names)
        if name == "Q":
            return sparse.csr_array((entries, tuple(self.pairs)), (size, size))
        shape = len(self.row_names), size
        return sparse.csr_array((entries, self.columns, self.starts), shape, copy=copy)

    def problem(self, numbers: Mapping[str, Floats], integer: Mask, named: bool = True) -> Any:
        """Return the problem with these numbers."""
        arguments: dict[str, Any] = {name: numbers[name] for name in _VECTORS} | {
            "A": self.matrix("A", numbers["A"]),
            "offset": numbers["offset"].item(),
            "integer": integer,
            "sense": self.sense,
            "names": self.names if named else None,
            "row_names": self.row_names if named else None,
        }
        if self.quadratic:
            return sc.QuadraticProblem(self.matrix("Q", numbers["Q"]), **arguments)
        return sc.LinearProblem(**arguments)


class Selection:
    """Some of the rows that were read, with an objective and the variables that they use.

    Attributes:
        rows, entries, slots: Where the problem's rows, entries and columns are among those read.
        costed: The column of each entry of the objective's `cost`.
        variables: The variable of each column.
    """

    def __init__(
        self,
        rows: Rows,
        chosen: Indices,
        goal: Goal,
        columns: Columns,
        order: Sequence[int] | None = None,
    ) -> None:
        bounds = np.array(rows.starts)
        first, lengths = bounds[chosen], np.diff(bounds)[chosen]
        starts = np.zeros(len(chosen) + 1, dtype=np.int32)
        lengths.cumsum(out=starts[1:])
        self.rows = chosen
        self.entries = np.arange(starts[-1]) + (first - starts[:-1]).repeat(lengths)
        slots, costed = np.array(rows.slots)[self.entries], np.array(goal.slots)
        pairs = np.array(goal.pairs, dtype=np.int64)
        used = np.zeros(len(columns.names), dtype=bool)
        used[slots] = used[costed] = used[pairs] = True
        self.slots = used.nonzero()[0] if order is None else np.array(order, dtype=np.int64)
        column = np.empty(len(used), dtype=np.int32)
        column[self.slots] = np.arange(len(self.slots))
        self.costed = column[costed]
        self.variables = _take(columns.variables, self.slots)
        self.structure = Structure(
            distinct(_take(columns.names, self.slots)),
            distinct(_take(rows.names, chosen)),
            goal.sense,
            starts,
            column[slots],
            column[pairs],
        )

    def all_used_by(self, rows: Indices) -> bool:
        """Whether every column is in the objective or in one of these rows."""
        structure = self.structure
        counted = np.zeros(len(self.rows), dtype=bool)
        counted[rows] = True
        used = np.zeros(len(self.slots), dtype=bool)
        used[structure.columns[counted.repeat(np.diff(structure.starts))]] = True
        used[self.costed] = used[structure.pairs] = True
        return bool(used.all())


def _take(items: list[Any], positions: Indices) -> list[Any]:
    if np.array_equal(positions, np.arange(len(items))):
        return items.copy()
    return [items[at] for at in positions.tolist()]
