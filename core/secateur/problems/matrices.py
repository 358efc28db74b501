"""A parameter whose values are matrices, dense or sparse."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..arrays import Array, as_floats, read_only
from .parameters import FINITE, Parameter

#: A read-only float64 array, or a `scipy.sparse.csr_array` of such entries with no duplicates.
Matrix = Any


def is_sparse(value: Any) -> bool:
    """Whether this is a SciPy sparse array. Whoever holds one has imported SciPy already."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


class MatrixParameter(Parameter):
    """A matrix of numbers from 0 to `high`. Each value may be dense or sparse, and stays so.

    A batch is a dense array with a leading axis, or a list of matrices.
    """

    def __init__(self, name: str, default: Any, high: float = FINITE) -> None:
        super().__init__(name, (), low=0.0, high=high)
        matrix = default if is_sparse(default) else as_floats(name, default)
        if matrix.ndim != 2:
            raise ValueError(f"{name} must have shape (items, targets), not {matrix.shape}")
        self.shape = matrix.shape
        self.default = _frozen(self.check(matrix), copy=True)

    def check(self, value: Any) -> Matrix:
        if not is_sparse(value):
            return super().check(value)
        if value.shape != self.shape:
            raise ValueError(f"{self.name} must have shape {self.shape}, not {value.shape}")
        from scipy.sparse import csr_array

        matrix = csr_array(value)  # A new object, which may share the caller's arrays.
        try:  # Kernels follow the indices without looking.
            matrix.check_format()
        except ValueError as error:
            raise ValueError(f"{self.name} is not a valid sparse matrix: {error}") from None
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        matrix.data = entries = as_floats(self.name, matrix.data)
        if entries.size and not self._fits(entries):
            at = int(((entries >= self.low) & (entries <= self.high)).argmin())
            place = [int(matrix.indptr.searchsorted(at, "right")) - 1, int(matrix.indices[at])]
            rule = f"from 0 to {self.high:g}"
            raise ValueError(f"{self.name}{place} is {entries[at]}, but must be a number {rule}")
        return _frozen(matrix)

    def check_batch(self, value: Any) -> Matrix:
        if is_sparse(value) and value.ndim == 2:
            return self.check(value)
        if not is_sparse(value) and not (
            isinstance(value, list | tuple) and any(map(is_sparse, value))
        ):
            return super().check_batch(value)
        return stacked(self.check, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, default=_frozen(state["default"]))


def stacked(check: Callable[[Any], Matrix], matrices: Iterable[Any]) -> Array:
    """Check each matrix of a batch, and return them as an array of objects."""
    matrices = list(matrices)
    stack = np.empty(len(matrices), dtype=object)
    for index, matrix in enumerate(matrices):
        try:
            stack[index] = check(matrix)
        except ValueError as error:
            raise ValueError(f"instance {index}: {error}") from None
    return stack.view(_Stack)


class _Stack(np.ndarray):
    """A batch of matrices as an array of objects, where `stack[i, ...]` is a matrix."""

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key[0] if isinstance(key, tuple) else key)


def _frozen(matrix: Matrix, copy: bool = False) -> Matrix:
    if not is_sparse(matrix):
        return read_only(matrix.copy() if copy else matrix)
    for part in ("data", "indices", "indptr"):
        array = getattr(matrix, part)
        setattr(matrix, part, read_only(array.copy() if copy else np.ascontiguousarray(array)))
    return matrix
