"""The optimality conditions of the whole LP, checked on its original data."""

from typing import NamedTuple

import numpy as np

from secateur.arrays import Floats, Indices, Mask
from secateur.toolkit.kernels import kernel

from .sparse import Lines, combine, dot, norms

#: How far a bound or side may be missed, and a reduced cost (in the cost unit) have the wrong sign.
TOLERANCE = 1e-7
#: Added to the first of those, in proportion to the value.
ROUNDING = 1e-11
#: A heavier row, such as a budget in millions, has small duals. Their tolerance shrinks to match.
HEAVY = 100.0


class Products(NamedTuple):
    """A matrix's products with one remembered vector, which bound those with a nearby one.

    A product moves by at most its line's norm times the distance between the vectors. On a
    lopsided problem that settles most lines without reading them.
    """

    lines: Lines
    norm: Floats
    anchor: Floats
    value: Floats

    @classmethod
    def of(cls, lines: Lines, length: int) -> "Products":
        norm = norms(lines)
        return cls(lines, norm, np.zeros(length), np.zeros(len(norm)))


@kernel
def _fine(
    value: float, value_doubt: float, lower: float, upper: float, reduced: float, doubt: float
) -> bool:
    """Whether a variable is surely within its limits, with nothing to gain by moving."""
    slack = TOLERANCE + ROUNDING * abs(value) - value_doubt
    return (
        (value >= lower - slack)
        & (value <= upper + slack)
        & ((reduced + doubt <= TOLERANCE) | (value <= lower + slack))
        & ((reduced - doubt >= -TOLERANCE) | (value >= upper - slack))
    )


@kernel
def _weighted(dual: float, norm: float) -> float:
    return dual * (norm if norm > HEAVY else HEAVY) * (1 / HEAVY)


@kernel
def _suspect_rows(rows: Products, moved: float, limits: Floats, y: Floats, out: Mask) -> int:
    first, value, norm = limits.shape[1] - len(y), rows.value, rows.norm
    lower, upper = limits[0, first:], limits[1, first:]
    count = 0
    for i in range(len(y)):
        dual = _weighted(y[i], norm[i])
        out[i] = not _fine(value[i], norm[i] * moved, lower[i], upper[i], dual, 0.0)
        count += out[i]
    return count


@kernel
def _suspect_columns(
    columns: Products, moved: float, limits: Floats, cost: Floats, x: Floats, out: Mask
) -> int:
    lower, upper, value, norm = limits[0], limits[1], columns.value, columns.norm
    count = 0
    for j in range(len(x)):
        out[j] = not _fine(x[j], 0.0, lower[j], upper[j], cost[j] - value[j], norm[j] * moved)
        count += out[j]
    return count


@kernel
def _distance(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += (a[i] - b[i]) ** 2
    return np.sqrt(total)


@kernel
def _reanchor(products: Products, crosswise: Lines, vector: Floats) -> None:
    for i in range(len(vector)):
        products.anchor[i] = vector[i]
    combine(crosswise, vector, products.value)


@kernel
def check(
    rows: Products,
    columns: Products,
    limits: Floats,
    cost: Floats,
    x: Floats,
    y: Floats,
    faulty: Indices,
    severity: Floats,
) -> int:
    """Count the variables at which (x, y) is not optimal, and list them in `faulty`.

    `severity` is how far each lies outside its limits, or else minus what moving it would gain.
    A NaN anywhere is a fault.
    """
    n, m = len(x), len(y)
    suspect = np.empty(n + m, np.bool_)
    x_moved, y_moved = _distance(x, rows.anchor), _distance(y, columns.anchor)
    # Reading single lines pays only across the long side, and only if few are in doubt.
    suspects = _suspect_rows(rows, x_moved, limits, y, suspect[n:]) if m > 4 * n else m
    if 4 * suspects > m:
        if x_moved != 0.0:
            _reanchor(rows, columns.lines, x)
        suspects = _suspect_rows(rows, 0.0, limits, y, suspect[n:])
    more = _suspect_columns(columns, y_moved, limits, cost, x, suspect) if n > 4 * m else n
    if 4 * more > n:
        if y_moved != 0.0:
            _reanchor(columns, rows.lines, y)
        more = _suspect_columns(columns, 0.0, limits, cost, x, suspect)
    count = 0
    if suspects + more == 0:
        return count
    by_row, by_column = rows.lines, columns.lines
    for v in suspect.nonzero()[0]:
        if v < n:
            value, reduced = x[v], cost[v] - dot(by_column, v, y)
        else:
            value, reduced = dot(by_row, v - n, x), _weighted(y[v - n], rows.norm[v - n])
        lower, upper = limits[0, v], limits[1, v]
        if not _fine(value, 0.0, lower, upper, reduced, 0.0):
            if _fine(value, 0.0, lower, upper, 0.0, 0.0):
                severity[count] = -abs(reduced) / (1.0 + columns.norm[v] if v < n else 1.0)
            else:
                outside = max(lower - value, value - upper)
                severity[count] = outside / (1.0 if v < n else rows.norm[v - n] + 1e-300)
            faulty[count] = v
            count += 1
    return count
