"""One view of dense and sparse matrices for kernels. Each form is compiled on its own."""

from typing import Any, NamedTuple

import numpy as np

from secateur.arrays import Array, Floats
from secateur.toolkit.kernels import kernel

#: A NumPy array, or a SciPy CSR array.
Matrix = Any


class Rows(NamedTuple):
    """A matrix, row after row. `starts` and `targets` are None if it is dense."""

    entries: Floats
    starts: Array | None
    targets: Array | None
    width: int

    @classmethod
    def of(cls, matrix: Matrix) -> "Rows":
        if isinstance(matrix, np.ndarray):
            return cls(matrix.reshape(-1), None, None, matrix.shape[1])
        return cls(matrix.data, matrix.indptr, matrix.indices, matrix.shape[1])


@kernel
def span(rows: Rows, item: int) -> tuple[int, int]:
    """Return where an item's entries start, and how many there are."""
    return _span(rows.starts, rows.width, item)


@kernel
def entry(rows: Rows, start: int, offset: int) -> tuple[Any, float]:
    """Return the target and the value of one entry of the row that begins at `start`."""
    # Unsigned indices spare the test for negative ones, which would stop vectorisation.
    place = np.uint64(start + offset)
    return _target(rows.targets, place, offset), rows.entries[place]


# Numba drops the branch that does not apply only where None is an argument of its own.


@kernel
def _span(starts: Array | None, width: int, item: int) -> tuple[Any, Any]:
    if starts is None:
        return item * width, width
    return np.int64(starts[item]), np.int64(starts[item + 1] - starts[item])


@kernel
def _target(targets: Array | None, place: Any, offset: int) -> Any:
    if targets is None:
        return np.uint64(offset)
    return np.uint64(targets[place])
