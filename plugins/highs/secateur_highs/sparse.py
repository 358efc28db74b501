"""Sparse vectors and matrices for Numba kernels."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from secateur.arrays import Array, Floats
from secateur.toolkit.kernels import kernel

_inner = partial(
    njit,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
    error_model="numpy",
    fastmath={"reassoc", "contract"},
)
#: For a kernel that only other kernels call. The way in from Python would double its compile time.
allocating = _inner(_nrt=True)
#: The same for one that makes no array. It counts no references, which on a small LP would take
#: longer than the arithmetic.
helper = _inner(_nrt=False)


class Lines(NamedTuple):
    """The rows of a CSR matrix, or the columns of a CSC one. Unsigned indices compile best."""

    start: Array
    position: Array
    value: Floats

    @classmethod
    def of(cls, matrix: Any) -> "Lines":
        start, position = matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32)
        return cls(start, position, matrix.data.copy())


@helper
def dot(lines: Lines, line: int, vector: Floats) -> float:
    total = 0.0
    for entry in range(lines.start[line], lines.start[line + 1]):
        total += lines.value[entry] * vector[lines.position[entry]]
    return total


@helper
def add_to(vector: Floats, lines: Lines, line: int, factor: float) -> None:
    if factor != 0.0:
        for entry in range(lines.start[line], lines.start[line + 1]):
            vector[lines.position[entry]] += lines.value[entry] * factor


@helper
def combine(lines: Lines, factors: Floats, out: Floats) -> None:
    """Set `out` to the sum of the lines, each times its factor."""
    out[:] = 0.0
    start, position, value = lines
    for line in range(len(factors)):
        factor = factors[line]
        if factor != 0.0:
            for entry in range(start[line], start[line + 1]):
                out[position[entry]] += value[entry] * factor


@kernel
def norms(lines: Lines) -> Floats:
    result = np.zeros(len(lines.start) - 1)
    for line in range(len(result)):
        for entry in range(lines.start[line], lines.start[line + 1]):
            result[line] += lines.value[entry] ** 2
    return np.sqrt(result)


@helper
def dot_and_size(lines: Lines, line: int, vector: Floats) -> tuple[float, float]:
    """Return `dot`, and the sum of its terms' magnitudes."""
    total = size = 0.0
    for entry in range(lines.start[line], lines.start[line + 1]):
        term = lines.value[entry] * vector[lines.position[entry]]
        total += term
        size += abs(term)
    return total, size


@helper
def largest(vector: Floats) -> float:
    """Return the largest magnitude, or NaN if there is one."""
    bits, most = vector.view(np.int64), np.int64(0)  # Magnitudes order like their bit patterns.
    for i in range(len(bits)):
        most = max(most, bits[i] & np.int64(2**63 - 1))
    return np.int64(most).view(np.float64)
