"""The optimality conditions of the whole LP, in two halves.

The dual half turns any duals into the signs of the reduced costs. The primal half checks that x
is feasible, and at the limit that each sign asks for. Signs hold for as long as the costs do.
"""

from typing import NamedTuple

import numpy as np

from secateur.arrays import Array, Floats, Indices, Mask
from secateur.toolkit.kernels import kernel

from . import accuracy
from .accuracy import ROUNDING, SHARE, TOLERANCE
from .sparse import Lines, add_to, combine, dot, dot_and_size, helper, largest, norms

noise_beside = helper(accuracy.noise_beside)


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


@helper
def _allowance(terms: float, noise: float) -> float:
    return noise + min(SHARE * terms, TOLERANCE) + ROUNDING * terms


@helper
def _distance(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += (a[i] - b[i]) ** 2
    return np.sqrt(total)


@helper
def _rough_signs(columns: Products, moved: float, cost: Floats, noise: float, signs: Array) -> int:
    """Fill in the signs that are beyond doubt, and 2 for the others. Count those."""
    value, norm, count = columns.value, columns.norm, 0
    for j in range(len(cost)):
        reduced, doubt = cost[j] - value[j], norm[j] * moved
        clear = abs(reduced) > doubt + 2 * TOLERANCE + 4 * ROUNDING * abs(cost[j])
        unclear = (not clear) & (not abs(reduced) + doubt <= noise)
        signs[j] = clear * (1 - 2 * (reduced < 0.0)) + 2 * unclear
        count += unclear
    return count


@helper
def dual_signs(
    rows: Lines, columns: Products, cost: Floats, y: Floats, signs: Array, priced: Indices
) -> bool:
    """Fill in the sign of each variable's reduced cost. Return False if `y` is not finite.

    `priced` is scratch. A tall LP has few duals that are not zero, and they are listed there.
    """
    n, m, size, count = len(cost), len(y), largest(y), 0
    noise, of_rows = noise_beside(size), signs[n : n + m]
    for i in range(m):
        priced[np.uint64(count)] = i
        count += y[i] != 0.0
    of_rows[:] = 0
    for i in priced[:count]:
        of_rows[i] = (y[i] > noise) - (y[i] < -noise)
    # Reading single lines pays only across the long side, and only if few are in doubt.
    unclear, wide = n, n > 4 * m
    if wide:
        unclear = _rough_signs(columns, _distance(y, columns.anchor), cost, noise, signs)
    if 4 * unclear > n:
        for i in range(m if wide else 0):
            columns.anchor[i] = y[i]
        columns.value[:] = 0.0
        for i in priced[:count]:
            add_to(columns.value, rows, i, y[i])
        unclear = _rough_signs(columns, 0.0, cost, noise, signs)
    lines = columns.lines
    for j in range(n if unclear else 0):
        if signs[j] == 2:
            paid, terms = dot_and_size(lines, j, y)
            reduced, allowed = cost[j] - paid, _allowance(terms + abs(cost[j]), noise)
            signs[j] = (reduced > allowed) - (reduced < -allowed)
    return size < np.inf


@helper
def _fine(value: float, lower: float, upper: float, sign: int, slack: float) -> bool:
    """Whether a variable is within its limits, with nothing to gain by moving."""
    return (
        (value >= lower - slack)
        & (value <= upper + slack)
        & ((sign <= 0) | (value <= lower + slack))
        & ((sign >= 0) | (value >= upper - slack))
    )


@helper
def _suspects(
    value: Floats,
    limits: Floats,
    first: int,
    signs: Array,
    noise: float,
    doubt: Floats,
    moved: float,
    out: Mask,
) -> int:
    lower, upper, sign, suspect = limits[0, first:], limits[1, first:], signs[first:], out[first:]
    count = 0
    for i in range(len(value)):
        slack = noise + ROUNDING * abs(value[i]) - doubt[i] * moved
        suspect[i] = not _fine(value[i], lower[i], upper[i], sign[i], slack)
        count += suspect[i]
    return count


@helper
def _mostly_doubtful(rows: Products, limits: Floats, n: int, moved: float) -> bool:
    """Tell from a sample whether x has moved too far for the anchor to settle most rows."""
    sample, doubtful = range(0, len(rows.norm), 61), 0
    for i in sample:
        slack = -rows.norm[i] * moved
        doubtful += not _fine(rows.value[i], limits[0, n + i], limits[1, n + i], 0, slack)
    return 3 * doubtful > len(sample)


@helper
def check(
    rows: Products,
    columns: Lines,
    limits: Floats,
    x: Floats,
    signs: Array,
    suspect: Mask,
    faulty: Indices,
) -> int:
    """Count the variables at which x is infeasible or goes against a sign; list them in `faulty`.

    Infeasible ones are listed as `-1 - variable`. A NaN is a fault. `suspect` is scratch.
    """
    n, m = len(x), len(rows.norm)
    noise = noise_beside(largest(x))
    moved, suspects = _distance(x, rows.anchor), m
    if m > 4 * n and (moved == 0.0 or not _mostly_doubtful(rows, limits, n, moved)):
        suspects = _suspects(rows.value, limits, n, signs, noise, rows.norm, moved, suspect)
    if 4 * suspects > m:
        if moved != 0.0:
            for j in range(n):
                rows.anchor[j] = x[j]
            combine(columns, x, rows.value)
        suspects = _suspects(rows.value, limits, n, signs, noise, rows.norm, 0.0, suspect)
    suspects += _suspects(x, limits, 0, signs, noise, x, 0.0, suspect)
    count, lines = 0, rows.lines
    for v in range(n + m if suspects else 0):
        if suspect[v]:
            value, terms = (x[v], abs(x[v])) if v < n else dot_and_size(lines, v - n, x)
            lower, upper, slack = limits[0, v], limits[1, v], _allowance(terms, noise)
            if not _fine(value, lower, upper, signs[v], slack):
                faulty[count] = v if _fine(value, lower, upper, 0, slack) else -1 - v
                count += 1
    return count


@kernel
def severities(
    rows: Products,
    columns: Products,
    limits: Floats,
    cost: Floats,
    x: Floats,
    y: Floats,
    faulty: Indices,
) -> Floats:
    """Return how far each fault of `check` lies outside its limits, or what moving would gain."""
    n, severity, by_row, by_column = len(x), np.empty(len(faulty)), rows.lines, columns.lines
    for q in range(len(faulty)):
        v = faulty[q] if faulty[q] >= 0 else -1 - faulty[q]
        if faulty[q] < 0:
            value = x[v] if v < n else dot(by_row, v - n, x)
            outside = max(limits[0, v] - value, value - limits[1, v])
            severity[q] = outside / (1.0 if v < n else rows.norm[v - n] + 1e-300)
        elif v < n:
            severity[q] = abs(cost[v] - dot(by_column, v, y)) / (1.0 + columns.norm[v])
        else:
            severity[q] = abs(y[v - n])
    return severity
