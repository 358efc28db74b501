"""The linear algebra of one face of the polyhedron: some rows tight, some columns free."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from secateur.arrays import Array, Floats, Mask
from secateur.kernels import kernel

#: Added to the diagonal, so that redundant and empty rows need no special care.
RIDGE = 1e-9
#: Each round removes all but a share RIDGE / eigenvalue of the error that the ridge made.
REFINEMENTS = 3
#: Up to this many tight rows, a dense factorisation is faster than setting up a sparse one.
DENSE_UP_TO = 200


class Face:
    """Solves `B @ B.T @ y = side`, where B is A's tight rows on its free columns.

    Args:
        A: The matrix by columns, with rows of length 1 or 0.
        damping: Shortens y in the directions that B hardly spans.
    """

    def __init__(self, A: sparse.csc_array, tight: Mask, free: Mask, damping: float = 0.0) -> None:
        ridge = RIDGE + damping
        self._rows = tight.nonzero()[0]
        self._dense = len(self._rows) <= DENSE_UP_TO
        if self._dense:
            self._factor = _cholesky(A.indptr, A.indices, A.data, tight, free, ridge)
            return
        # With a dense column B @ B.T would be dense, and this larger system is not.
        B = A[:, free].tocsr()[self._rows]
        corner = -ridge * sparse.eye_array(B.shape[0])
        system = sparse.block_array(
            [[sparse.eye_array(B.shape[1]), B.T], [B, corner]], format="csc"
        )
        self._factor = splu(system, permc_spec="COLAMD", diag_pivot_thresh=0.01)

    def solve(self, side: Floats) -> Floats:
        """Return y, which is zero outside the tight rows. Both have an entry for every row."""
        y = np.zeros(len(side))
        if self._dense:
            _solve_refined(self._factor, self._rows, side, y)
            return y
        padded = np.zeros(self._factor.shape[0])
        tail = slice(len(padded) - len(self._rows), None)
        for _ in range(REFINEMENTS):
            padded[tail] = -side[self._rows] - RIDGE * y[self._rows]
            y[self._rows] = self._factor.solve(padded)[tail]
        return y


@kernel
def _cholesky(
    start: Array, row: Array, value: Floats, tight: Mask, free: Mask, ridge: float
) -> Floats:
    slot = np.cumsum(tight) - 1
    size = tight.sum()
    product = ridge * np.eye(size)
    slots, entries = np.empty(size, np.int64), np.empty(size)
    for column in free.nonzero()[0]:
        count = 0
        for entry in range(start[column], start[column + 1]):
            if tight[row[entry]]:
                slots[count], entries[count] = slot[row[entry]], value[entry]
                count += 1
        for a in range(count):
            for b in range(count):
                product[slots[a], slots[b]] += entries[a] * entries[b]
    return np.linalg.cholesky(product).T.copy() if size else product  # type: ignore[return-value]


@kernel
def _solve_refined(upper: Floats, rows: Array, side: Floats, y: Floats) -> None:
    work = np.zeros(len(rows))
    for _ in range(REFINEMENTS):
        for i in range(len(rows)):
            work[i] = side[rows[i]] + RIDGE * work[i]
        for i in range(len(rows)):
            own = work[i] = work[i] / upper[i, i]
            line, rest = upper[i, i + 1 :], work[i + 1 :]
            for j in range(len(rest)):
                rest[j] -= line[j] * own
        for i in range(len(rows) - 1, -1, -1):
            line, rest, total = upper[i, i + 1 :], work[i + 1 :], work[i]
            for j in range(len(rest)):
                total -= line[j] * rest[j]
            work[i] = total / upper[i, i]
    for i in range(len(rows)):
        y[rows[i]] = work[i]
