"""The matrix of a polyhedron: always a private CSR array, without duplicates or stored zeros."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Array, Floats, Indices, as_floats
from .matrices import Matrix, is_sparse, stacked

#: Solvers index with 32-bit integers.
MAX_SIZE = 2**31 - 1
MAX_ENTRY = 1e15

Names = Sequence[str] | None


def as_matrix(A: Any, row_names: Names, names: Names, name: str = "A") -> Matrix:
    """Check a dense or sparse matrix, and return a copy. The names are for errors."""
    from scipy import sparse  # Costs more than the rest of `import secateur`.

    dense = not sparse.issparse(A)
    if dense:
        A = as_floats(name, A)
    if A.ndim != 2:
        raise ValueError(f"{name} must have shape (rows, columns), not {A.shape}")
    if sum(A.shape) > MAX_SIZE or A.size > MAX_SIZE:
        raise ValueError(
            f"{name} is too large: the limit is {MAX_SIZE:,} entries, rows and columns"
        )
    if A.dtype.kind == "c":
        raise ValueError(f"{name} must hold real numbers")
    if dense:  # SciPy's own conversion is several times slower.
        present, starts = A != 0, np.zeros(len(A) + 1, dtype=np.int32)
        present.sum(axis=1).cumsum(out=starts[1:])
        columns = np.broadcast_to(np.arange(A.shape[1], dtype=np.int32), A.shape)
        matrix = sparse.csr_array((A[present], columns[present], starts), A.shape)
    else:
        matrix = sparse.csr_array(A.astype(np.float64, copy=False), copy=True)
        matrix.sum_duplicates()
    if not storable(matrix.data):
        matrix.eliminate_zeros()
        limit = MAX_ENTRY**2 if name == "Q" else MAX_ENTRY  # Its units are squared.
        for entry in np.flatnonzero(~(np.abs(matrix.data) < limit))[:1]:
            row = int(np.searchsorted(matrix.indptr, entry, side="right")) - 1
            column, where = matrix.indices[entry], ""
            if names is not None and row_names is not None:
                fit = (len(row_names), len(names)) == A.shape
                where = f" ({names[column]!r} in {row_names[row]!r})" if fit else ""
            raise ValueError(
                f"{name}[{row}, {column}]{where} is {matrix.data[entry]}, "
                f"but must be a number of magnitude below {limit:g}"
            )
    matrix.data.setflags(write=False)
    return matrix


def same_matrix(one: Matrix, other: Matrix) -> bool:
    """Whether two checked matrices of one shape are equal."""
    return one is other or (_equal(one.data, other.data) and _same_pattern(one, other))


class MatrixRule:
    """Checks other values for one matrix. Those with its pattern share its index arrays."""

    def __init__(self, own: Matrix, row_names: Names, names: Names, name: str = "A") -> None:
        self.default, self.shape, self.name = own, own.shape, name
        self._names = row_names, names, name
        self._places = _flat_places(own)

    def check(self, value: Any) -> Matrix:
        """Return one instance's matrix, or raise ValueError."""
        dense = type(value) is np.ndarray or not is_sparse(value)
        if dense:
            value = as_floats(self.name, value)
        if value.shape != self.shape:
            advice = "use solve_batch for several" if value.ndim == 3 else "use follow for another"
            raise ValueError(
                f"{self.name} must have shape {self.shape}, not {value.shape}; {advice}"
            )
        if dense:
            if np.count_nonzero(value) == len(self._places):
                entries = value.take(self._places)
                if storable(entries):
                    return refilled(self.default, entries)
        elif value.format == "csr" and _same_pattern(value, self.default):
            return self.with_entries(as_floats(self.name, value.data).copy())
        return as_matrix(value, *self._names)

    def check_batch(self, value: Any) -> Matrix:
        """Like `check`, but the value may also be a list of matrices, or have a leading axis."""
        if not (isinstance(value, list | tuple) and any(map(is_sparse, value))):
            value = value if is_sparse(value) else as_floats(self.name, value)
            if value.ndim != 3:
                return self.check(value)
        return stacked(self.check, value)

    def with_entries(self, entries: Floats) -> Matrix:
        """Return the matrix with these numbers, which it keeps, in the places of its own."""
        matrix = refilled(self.default, entries)
        return matrix if storable(entries) else as_matrix(matrix, *self._names)


class VaryingEntries:
    """Puts numbers at some (rows, columns) of a matrix. Those at one place add up."""

    def __init__(
        self,
        A: Matrix,
        places: tuple[Indices, Indices],
        row_names: Names,
        names: Names,
        name: str = "A",
    ) -> None:
        from scipy import sparse

        marks = sparse.csr_array((np.ones(len(places[0])), places), A.shape)
        pattern = as_matrix(abs(A).sign() + marks, None, None)
        self._rule, flat = MatrixRule(pattern, row_names, names, name), _flat_places(pattern)
        self._slots = flat.searchsorted(np.ravel_multi_index(np.array(places, int), A.shape))
        self.places, self._fixed = places, np.zeros(len(flat))
        self._fixed[flat.searchsorted(_flat_places(A))] = A.data
        self._fixed[self._slots] = 0.0

    def __call__(self, entries: Floats) -> Matrix:
        summed = np.bincount(self._slots, entries, len(self._fixed))
        return self._rule.with_entries(self._fixed + summed)


def _flat_places(matrix: Matrix) -> Indices:
    rows, columns = matrix.shape
    return (np.arange(rows) * columns).repeat(np.diff(matrix.indptr)) + matrix.indices


def refilled(matrix: Matrix, entries: Floats) -> Matrix:
    """Return a shallow copy with other data. SciPy's constructor costs as much as a small solve."""
    entries.setflags(write=False)
    other = object.__new__(type(matrix))
    other.__dict__.update(matrix.__dict__, data=entries)
    return other


def storable(entries: Floats) -> bool:
    """Whether no entry is zero, too large or NaN."""
    sizes = np.abs(entries)  # argmin and argmax both stop at a NaN.
    if not len(sizes):
        return True
    return sizes.item(sizes.argmin()) > 0 and sizes.item(sizes.argmax()) < MAX_ENTRY


def _same_pattern(one: Matrix, other: Matrix) -> bool:
    return _equal(one.indptr, other.indptr) and _equal(one.indices, other.indices)


def _equal(one: Array, other: Array) -> bool:
    if len(one) > 4096:  # Too long to copy, and most that differ do so at once.
        return one is other or (_equal(one[:64], other[:64]) and np.array_equal(one, other))
    if one is other or one.tobytes() == other.tobytes():
        return len(one) == len(other)
    return one.dtype != other.dtype and np.array_equal(one, other)
