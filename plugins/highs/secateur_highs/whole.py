"""Laying a matrix out for the proofs. A matrix that changes pays this on every solve."""

import numpy as np

from secateur.arrays import Array, Floats
from secateur.toolkit.kernels import kernel

from .instances import Whole
from .optimality import Products
from .scaled import ScaledLp
from .sparse import Lines


def lay_out(lp: ScaledLp) -> Whole:
    rows, (m, n) = Lines.of(lp.A), lp.A.shape
    columns = Lines(*_transposed(rows, n))
    buffers = np.zeros(m), np.empty(n + m, bool), np.empty(n + m, np.int64)
    return Whole(Products.of(rows, n), Products.of(columns, m), lp.column_units.copy(), *buffers)


@kernel
def _transposed(lines: Lines, count: int) -> tuple[Array, Array, Floats]:
    start, position, value = lines
    ends = np.zeros(count + 2, np.uint32)
    for entry in range(start[-1]):
        ends[position[entry] + 2] += 1
    for line in range(count):
        ends[line + 2] += ends[line + 1]
    crosswise, moved = np.empty(start[-1], np.uint32), np.empty(start[-1])
    for line in range(len(start) - 1):
        for entry in range(start[line], start[line + 1]):
            place = ends[position[entry] + 1]
            crosswise[place], moved[place], ends[position[entry] + 1] = (
                line,
                value[entry],
                place + 1,
            )
    return ends[:-1], crosswise, moved
