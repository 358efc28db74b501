"""The linear algebra of one face of the polyhedron: some rows tight, some columns free.

With B for A's tight rows on its free columns, it solves `B @ B.T @ y = side`. A is stored by
columns, and its rows have length 1 or 0. Both y and the side have an entry for every row.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from secateur.arrays import Array, Floats, Mask
from secateur.toolkit.kernels import kernel

#: This share of the diagonal is added to it, so that redundant and empty rows need no special care.
RIDGE = 1e-9
#: Each round removes all but a share ridge / eigenvalue of the error that the ridge made.
REFINEMENTS = 3
#: The ridge has left its mark if the last round still changes y by this share.
SETTLED = 1e-5
#: A row that is shorter than this on the free columns counts as empty.
SHORT = 1e-10
#: Up to this many tight rows, a dense factorisation is faster than setting up a sparse one.
DENSE_UP_TO = 200


class SparseFace:
    """The sparse solve.

    Args:
        damping: Shortens y in the directions that B hardly spans.

    Attributes:
        settled: Whether the last `solve` was free of the ridge. If not, rows are nearly parallel,
            or the sides contradict each other.
    """

    def __init__(self, A: sparse.csc_array, tight: Mask, free: Mask, damping: float = 0.0) -> None:
        self._rows, self.settled = tight.nonzero()[0], True
        # With a dense column B @ B.T would be dense, and this larger system is not.
        B = A[:, free].tocsr()[self._rows]
        lengths = np.sqrt((B * B).sum(axis=1))
        lengths[lengths <= SHORT] = 1.0
        B.data /= lengths.repeat(np.diff(B.indptr))
        self._lengths = lengths
        corner = sparse.diags_array(-(RIDGE + damping / lengths**2))
        system = sparse.block_array(
            [[sparse.eye_array(B.shape[1]), B.T], [B, corner]], format="csc"
        )
        self._factor = splu(system, permc_spec="COLAMD", diag_pivot_thresh=0.01)

    def solve(self, side: Floats) -> Floats:
        """Return y, which is zero outside the tight rows."""
        y, side = np.zeros(len(side)), side[self._rows] / self._lengths
        padded, found = np.zeros(self._factor.shape[0]), np.zeros(len(self._rows))
        columns = len(padded) - len(found)
        for _ in range(REFINEMENTS):
            padded[columns:] = -(side + RIDGE * found)
            before, found = found, self._factor.solve(padded)[columns:]
        self.settled = bool(abs(found - before).sum() <= SETTLED * abs(found).sum())
        y[self._rows] = found / self._lengths
        return y


@kernel
def solve_dense(
    start: Array, row: Array, value: Floats, tight: Mask, free: Mask, damping: float, side: Floats
) -> tuple[Floats, bool]:
    """Return y, and whether it has settled. A damped step is rough anyway, so is not refined."""
    upper, ridge = _cholesky(start, row, value, tight, free, damping)
    y = np.zeros(len(side))
    return y, _solve_refined(
        upper, ridge, tight.nonzero()[0], side, y, 1 if damping else REFINEMENTS
    )


@kernel
def times(start: Array, row: Array, value: Floats, x: Floats, rows: int) -> Floats:
    """Return `A @ x`. On a small matrix, SciPy's checks take longer than the product."""
    result = np.zeros(rows)
    for j in range(len(x)):
        if x[j] != 0.0:
            for entry in range(start[j], start[j + 1]):
                result[row[entry]] += value[entry] * x[j]
    return result


@kernel
def transposed_times(start: Array, row: Array, value: Floats, y: Floats) -> Floats:
    """Return `A.T @ y`."""
    result = np.empty(len(start) - 1)
    entry = np.uint64(0)  # Unsigned indices spare Numba its check for negative ones.
    for j in range(len(result)):
        total, end = 0.0, np.uint64(start[j + 1])
        while entry < end:
            total += value[entry] * y[np.uint64(row[entry])]
            entry += np.uint64(1)
        result[j] = total
    return result


@kernel
def _cholesky(
    start: Array, row: Array, value: Floats, tight: Mask, free: Mask, damping: float
) -> tuple[Floats, Floats]:
    """Return the upper factor, and each row's ridge."""
    slot = np.cumsum(tight) - 1
    size = tight.sum()
    product, ridge = np.zeros((size, size)), np.empty(size)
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
    for i in range(size):
        ridge[i] = RIDGE * (product[i, i] if product[i, i] > SHORT**2 else 1.0)
        product[i, i] += ridge[i] + damping
    return np.ascontiguousarray(np.linalg.cholesky(product).T) if size else product, ridge


@kernel
def _solve_refined(
    upper: Floats, ridge: Floats, rows: Array, side: Floats, y: Floats, rounds: int
) -> bool:
    """Fill in y, and say whether it has settled."""
    work = np.zeros(len(rows))
    for _ in range(rounds):
        for i in range(len(rows)):
            y[rows[i]] = work[i]
            work[i] = side[rows[i]] + ridge[i] * work[i]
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
    change = size = 0.0
    for i in range(len(rows)):
        change += ridge[i] * (work[i] - y[rows[i]]) ** 2
        size += ridge[i] * work[i] ** 2
        y[rows[i]] = work[i]
    return change <= SETTLED**2 * size
