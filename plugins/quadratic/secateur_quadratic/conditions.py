"""The optimality (KKT) conditions of a whole problem.

Variables are numbered columns first: variable n + i is the activity of row i. An instance's
`numbers` are three lines over them: the cost, the lower limits and the upper ones. A `point` is
two: the values, and the multipliers, which are positive at a lower limit. A variable's `place` is
LOWER, FREE or UPPER. All are in the units of `Scaled`: powers of two, which round nothing.
"""

import numpy as np

from secateur.arrays import HUGE, Array, Floats
from secateur.toolkit.kernels import hot_kernel, lean_kernel

LOWER, FREE, UPPER = -1, 0, 1
#: A variable's fault is the place that it must take, as it lies beyond that limit; or this, if
#: moving it would gain something.
GAINS = 2

#: A value may miss by this share of the largest in its vector, which counts up to `LARGEST`.
NOISE, LARGEST = 1e-12, 1e4
#: A sum may also miss by this share of its terms, up to `TOLERANCE`; and beyond by `ROUNDING`.
SHARE, TOLERANCE, ROUNDING = 1e-10, 1e-7, 1e-14
#: Far enough out, rounding hides that a problem is unbounded or infeasible.
FAR = 1e9
#: A column with a multiplier is put on its bound from this share of the largest value away.
NEAR = 1e-7

#: A CSR matrix: starts, columns and entries.
Lines = tuple[Array, Array, Floats]


@lean_kernel
def fill(
    units: Floats,
    weight: float,
    cost: Floats,
    row_lower: Floats,
    row_upper: Floats,
    lower: Floats,
    upper: Floats,
    numbers: Floats,
) -> None:
    """Scale an instance into `numbers`."""
    n = len(cost)
    for j in range(n):
        numbers[0, j] = cost[j] * units[0, j] * weight
        numbers[1, j] = lower[j] * units[1, j] if lower[j] > -HUGE else -np.inf
        numbers[2, j] = upper[j] * units[1, j] if upper[j] < HUGE else np.inf
    for i in range(len(row_lower)):
        numbers[0, n + i] = 0.0
        numbers[1, n + i] = row_lower[i] * units[1, n + i] if row_lower[i] > -HUGE else -np.inf
        numbers[2, n + i] = row_upper[i] * units[1, n + i] if row_upper[i] < HUGE else np.inf


@lean_kernel
def add_lines(matrix: Lines, factors: Floats, total: Floats, terms: Floats) -> None:
    """Add a multiple of each line to `total`, and its magnitude to `terms`."""
    starts, columns, entries = matrix
    for line in range(len(starts) - 1):
        factor = factors[line]
        if factor == 0:
            continue
        start, end = np.uint64(starts[line]), np.uint64(starts[line + 1])
        if end - start == len(total):
            for k in range(end - start):
                term = factor * entries[start + k]
                total[k] += term
                terms[k] += abs(term)
        else:
            for k in range(start, end):
                term, column = factor * entries[k], np.uint64(columns[k])
                total[column] += term
                terms[column] += abs(term)


@lean_kernel
def multiply(matrix: Lines, x: Floats, products: Floats, sizes: Floats) -> None:
    """Find each line's product with `x`, and the magnitude of its terms."""
    starts, columns, entries = matrix
    for line in range(len(starts) - 1):
        start, end = np.uint64(starts[line]), np.uint64(starts[line + 1])
        total = terms = 0.0
        if end - start == len(x):
            for k in range(end - start):
                term = entries[start + k] * x[k]
                total += term
                terms += abs(term)
        else:
            while start < end:  # Most lines are too short for the vector code of a counted loop.
                term = entries[start] * x[np.uint64(columns[start])]
                total += term
                terms += abs(term)
                start += np.uint64(1)
        products[line], sizes[line] = total, terms


@lean_kernel
def curve(Q: Lines, units: Floats, weight: float, x: Floats, sums: Floats) -> None:
    """Put the scaled Q's product with `x` into the first line of `sums`, and its terms below."""
    n = len(x)
    for j in range(n):
        sums[0, j], sums[1, j], sums[2, j] = 0.0, 0.0, x[j] * units[0, j] * weight
    add_lines(Q, sums[2], sums[0, :n], sums[1, :n])
    for j in range(n):
        sums[0, j] *= units[0, j]
        sums[1, j] *= units[0, j]


@lean_kernel
def _largest(values: Floats) -> float:
    # Magnitudes order like their bit patterns, and integer loops vectorise.
    bits, most = values.view(np.int64), np.int64(0)
    for k in range(len(bits)):
        most = max(most, bits[k] & np.int64(2**63 - 1))
    return float(np.int64(most).view(np.float64))


@lean_kernel
def _allowance(terms: float, noise: float, leeway: float) -> float:
    return noise + min(SHARE * terms, TOLERANCE * leeway) + ROUNDING * terms


@lean_kernel
def judge(
    Q: Lines,
    A: Lines,
    units: Floats,
    weight: float,
    stiffest: float,
    numbers: Floats,
    point: Floats,
    marks: Array,
    sums: Floats,
    leeway: float,
) -> tuple[int, float]:
    """Count the faults of a point, and return its objective too. A NaN is a fault.

    The point needs x and the rows' multipliers. It is cleaned of noise and completed, and the two
    lines of `marks` get each variable's place and fault. `Q` is as the user gave it, `stiffest`
    is its largest entry once scaled, and `sums` is room for three lines of numbers. A `leeway`
    of infinity lifts the absolute caps on what counts as rounding, which is safe once the
    instance is known to have an optimum.
    """
    n, count = len(Q[0]) - 1, 0
    x, gradient, terms = point[0, :n], sums[0, :n], sums[1, :n]
    largest = _largest(x)
    noise = NOISE * min(largest, LARGEST * leeway)
    for j in range(n):
        low, high, value = numbers[1, j], numbers[2, j], x[j]
        near = NEAR * largest if point[1, j] != 0 else noise + ROUNDING * abs(value)
        place = fault = FREE
        if abs(value - low) <= near and (low == high or value - low <= high - value):
            value, place = low, LOWER
        elif abs(value - high) <= near:
            value, place = high, UPPER
        if not value >= low - noise - ROUNDING * abs(value):
            fault = LOWER
        elif value > high + noise + ROUNDING * abs(value):
            fault = UPPER
        x[j], marks[0, j], marks[1, j] = value, place, fault
    curve(Q, units, weight, x, sums)
    multiply(A, x, point[0, n:], sums[1, n:])

    objective = curved = priced = 0.0
    most = _largest(point[1, n:])
    for j in range(n):
        cost, slope, size = numbers[0, j], gradient[j], terms[j]
        objective += (slope / 2 + cost) * x[j]
        curved, priced = max(curved, size), max(priced, abs(cost))
        gradient[j], terms[j] = slope + cost, size + abs(cost)
        if marks[0, j] == FREE:
            most = max(most, terms[j])
    # Where the whole gradient vanishes, the last bit of x is all that is left to measure by.
    dual_noise = NOISE * min(max(most, curved, 1e-4 * largest * stiffest), LARGEST * leeway)

    for v in range(n, point.shape[1]):
        value, size = point[0, v], sums[1, v]
        low, high, y = numbers[1, v], numbers[2, v], point[1, v]
        slack = _allowance(size, noise, leeway)
        place = LOWER if y > 0 or low == high else UPPER if y < 0 else FREE
        fault = LOWER if not value >= low - slack else UPPER if value > high + slack else FREE
        if not fault and ((y > 0 and value > low + slack) or (y < 0 and value < high - slack)):
            if abs(y) > dual_noise:
                fault = GAINS
            else:
                point[1, v], y, place = 0.0, 0.0, FREE
        sums[2, v], marks[0, v], marks[1, v] = -y, place, fault
        count += fault != 0
    add_lines(A, sums[2, n:], gradient, terms)

    for j in range(n):
        reduced = gradient[j]
        if abs(reduced) <= _allowance(terms[j], dual_noise, leeway):
            reduced = 0.0
        elif not marks[1, j] and not (
            np.isfinite(reduced) and x[j] == numbers[2 - (reduced > 0), j]
        ):
            marks[1, j] = GAINS
        point[1, j] = reduced
        count += marks[1, j] != 0
    far = largest > FAR * leeway or curved > FAR * leeway * priced > 0
    return count + (far or not np.isfinite(objective)), objective


hot_fill, hot_judge = hot_kernel(fill), hot_kernel(judge)
