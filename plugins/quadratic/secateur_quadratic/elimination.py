"""Columns that equations determine, such as a network's flows and angles: one LU removes them."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import qr
from scipy.sparse.linalg import splu

from secateur.arrays import Floats, Indices, Mask

from .scaled import Scaled

#: It takes this many columns to pay, and they may leave this many of their equations over.
LEAST, MAX_SPARE = 100, 100
#: A pivot below this share of the largest shows that the columns depend on each other.
SINGULAR = 1e-10


class Elimination:
    """The square system `A[rows, columns] @ x + slacks = sides`.

    Each equation that the columns leave over has a slack, which must come out as zero.

    Attributes:
        position: For each column of the problem, its place among the unknowns; -1 if none.
    """

    def __init__(self, A: Any, rows: Indices, columns: Indices, lu: Any) -> None:
        self.A, self.rows, self.columns, self._lu = A, rows, columns, lu
        self.equations = A[rows]
        self.slacks = range(len(columns), len(rows))
        self.position = np.full(A.shape[1], -1)
        self.position[columns] = np.arange(len(columns))
        self._weights: dict[int, Floats] = {}

    @classmethod
    def find(cls, qp: Scaled, free: Mask, unbounded: Mask, equal: Mask) -> "Elimination | None":
        """Eliminate the free columns that are linear, if they are independent.

        Those in one equation only, such as a generator's output, tend to come and go, or to
        stand in for each other. They are taken only if they are `unbounded`, or are needed.
        """
        links = np.bincount(qp.A[equal].indices, minlength=qp.n) * (free & (qp.diagonal == 0))
        first = cls._of(qp, np.flatnonzero(links + unbounded > 1), equal)
        return first or cls._of(qp, np.flatnonzero(links), equal)

    @classmethod
    def _of(cls, qp: Scaled, columns: Indices, equal: Mask) -> "Elimination | None":
        if len(columns) < LEAST:
            return None
        block = qp.A[:, columns]
        rows = np.flatnonzero(equal & (np.diff(block.indptr) > 0))
        block, spare = block[rows], len(rows) - len(columns)
        if not 0 <= spare <= MAX_SPARE:
            return None
        # Any border makes the block square. Its inverse then shows which equations are spare.
        lu = _factorised(block, np.random.default_rng(0).normal(size=(len(rows), spare)))
        if lu is not None and spare:
            null = lu.solve(np.eye(len(rows), spare, -len(columns)), "T")
            chosen = qr(null.T, mode="r", pivoting=True)[1][:spare]
            lu = _factorised(block, sparse.eye_array(len(rows), format="csc")[:, chosen])
        return None if lu is None else cls(qp.A, rows, columns, lu)

    def weights(self, members: list[int]) -> Floats:
        """Return how each variable, and then each slack, moves with the equations' sides."""
        n, known = self.A.shape[1], self._weights
        self._weights = {}
        for key in [*members, *(-1 - slack for slack in self.slacks)]:
            if key not in known:
                unknowns = np.zeros(len(self.rows))
                if key >= n:
                    unknowns[: len(self.columns)] = self.A[[key - n]].toarray()[0, self.columns]
                else:
                    unknowns[self.position[key] if key >= 0 else -1 - key] = 1.0
                known[key] = self._lu.solve(unknowns, "T")
            self._weights[key] = known[key]
        return np.reshape(list(self._weights.values()), (-1, len(self.rows)))

    def prices(self, cost: Floats) -> Floats | None:
        """Return the multipliers that pay for the eliminated columns; None if those are free."""
        own = cost[self.columns]
        return self._lu.solve(np.r_[own, np.zeros(len(self.slacks))], "T") if own.any() else None

    def complete(self, x: Floats, sides: Floats) -> None:
        """Move the eliminated columns of `x` to where the equations hold."""
        x[self.columns] += self._lu.solve(sides - self.equations @ x)[: len(self.columns)]


def _factorised(block: Any, border: Any) -> Any:
    try:
        lu = splu(sparse.csc_matrix(sparse.hstack([block, sparse.csc_array(border)])))
    except RuntimeError:
        return None
    pivots = np.abs(lu.U.diagonal())
    return lu if pivots.min() > SINGULAR * pivots.max() else None
