"""Linear algebra in the tableau of a reference basis. HiGHS does all the pivoting.

Variables are numbered columns first: variable n + i is the activity of row i. In a basis, as many
columns are basic as rows are tight, and the square block where they cross fixes the basic
columns once every other variable has a value.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array
from scipy.sparse.linalg import splu

from secateur.arrays import Array, Floats, Indices
from secateur.toolkit.kernels import hot_kernel, kernel

from .diagonal import rows_for_diagonal
from .model import AT_LOWER, AT_UPPER, BASIC
from .sparse import Lines, add_to, dot, helper

#: Tableau entries below this are rounding error.
NEGLIGIBLE = 1e-12
#: A basis with a pivot below this share of its column's largest entry is as good as singular.
LEAST_PIVOT = 1e-10
#: A diagonal entry serves as the pivot if it is this share of the largest that could.
PIVOT_SHARE = 0.1
#: Computing a tableau by its other side must save solves for this many basic columns in all.
WORTH_TURNING = 5000
#: Users write "no bound" as 1e20 or 1e30; resting there would lose every digit.
FAR = 1e15


class Entries(NamedTuple):
    """The steps `vector[target] -= factor * vector[source]`, in order."""

    target: Array
    source: Array
    factor: Floats


class Factors(NamedTuple):
    """The columns of A[tight], and the LU factors of the basic ones among them."""

    basic: Indices
    tight: Indices
    slot: Array
    """Each row's position in `tight`, or -1."""
    block: Lines
    sweep: Entries
    """Both triangular solves as one list. Loops over short lines would mostly mispredict."""
    inverse: Floats
    """Of the diagonal, by which a solve ends."""


def factorise(columns: Lines, places: Array) -> Factors | None:
    """Factorise the basis that `places` describes; None if it is singular."""
    n = len(columns.start) - 1
    basic, tight = (places[:n] == BASIC).nonzero()[0], (places[n:] != BASIC).nonzero()[0]
    slot = np.full(len(places) - n, -1, np.int32)
    if len(basic) != len(tight):
        return None
    if not len(basic):
        empty = Lines(np.zeros(n + 1, np.uint32), np.zeros(0, np.uint32), np.zeros(0))
        sweep = Entries(empty.position, empty.position, empty.value)
        return Factors(basic, tight, slot, empty, sweep, np.zeros(0))
    slot[tight] = np.arange(len(tight))
    start, position, value = _submatrix(columns, basic, slot)
    # With entries on the whole diagonal, a symmetric ordering leaves a third less fill-in.
    rows = rows_for_diagonal(Lines(start, position, value))
    if not len(rows):  # SuperLU can crash on such a matrix.
        return None
    tight = tight[rows]
    indices = rows.argsort().astype(np.int32)[position], start.view(np.int32)
    matrix = csc_array((value, *indices), (len(basic),) * 2)
    try:
        lu = splu(matrix, "MMD_AT_PLUS_A", PIVOT_SHARE, relax=1, options={"SymmetricMode": True})
    except RuntimeError:
        return None
    upper, largest = lu.U, np.maximum.reduceat(np.abs(value), start[:-1].view(np.int32))
    diagonal = upper.diagonal()
    if not (np.abs(diagonal)[lu.perm_c] > LEAST_PIVOT * largest).all():
        return None
    basic[lu.perm_c], tight[lu.perm_r] = basic.copy(), tight.copy()
    slot[tight] = np.arange(len(tight))
    block = Lines(*_submatrix(columns, np.arange(n), slot))
    sweep = Entries(*_sweep(Lines.of(lu.L), Lines.of(upper), diagonal))
    return Factors(basic, tight, slot, block, sweep, 1 / diagonal)


@kernel
def _sweep(lower: Lines, upper: Lines, diagonal: Floats) -> tuple[Array, Array, Floats]:
    """List the steps in rounds that touch no entry twice, so that none waits for the one before."""
    most, size = len(lower.value) + len(upper.value), len(diagonal)
    target, source, factor = np.empty(most, np.uint32), np.empty(most, np.uint32), np.empty(most)
    starts = np.zeros(most + 2, np.int64)
    for counting in (True, False):
        touched = np.zeros(size, np.int64)
        for step in range(2 * size):
            lines, t = (lower, step) if step < size else (upper, 2 * size - 1 - step)
            for entry in range(lines.start[t], lines.start[t + 1]):
                other, value = lines.position[entry], lines.value[entry]
                if other != t and value != 0.0:
                    touched[t] = touched[other] = turn = max(touched[t], touched[other]) + 1
                    if not counting:
                        at = starts[turn]
                        target[at], source[at] = other, t
                        factor[at] = value if step < size else value / diagonal[t]
                    starts[turn + counting] += 1
        for turn in range(most + 1 if counting else 0):
            starts[turn + 1] += starts[turn]
    return target[: starts[-1]], source[: starts[-1]], factor[: starts[-1]]


@kernel
def _submatrix(lines: Lines, chosen: Indices, slot: Array) -> tuple[Array, Array, Floats]:
    start = np.zeros(len(chosen) + 1, np.uint32)
    position, value = np.empty(len(lines.value), np.uint32), np.empty(len(lines.value))
    count = 0
    for t in range(len(chosen)):
        for entry in range(lines.start[chosen[t]], lines.start[chosen[t] + 1]):
            target = slot[lines.position[entry]]
            position[count], value[count] = target, lines.value[entry]
            count += target >= 0
        start[t + 1] = count
    return start, position[:count].copy(), value[:count].copy()


@helper
def tight_duals(factors: Factors, cost: Floats, duals: Floats) -> None:
    """Fill in the tight rows' duals that leave the basic columns without reduced cost."""
    basic, inverse, (target, source, factor) = factors.basic, factors.inverse, factors.sweep
    for t in range(len(basic)):
        duals[t] = cost[basic[t]] * inverse[t]
    for step in range(len(factor)):
        entry = np.uint64(len(factor) - 1 - step)
        duals[source[entry]] -= factor[entry] * duals[target[entry]]


@helper
def reduce(factors: Factors, cost: Floats, variables: Indices, out: Floats, duals: Floats) -> None:
    """Write `cost @ x` in terms of some nonbasic variables; fill in the tight rows' duals."""
    n, block, slot = len(cost), factors.block, factors.slot
    tight_duals(factors, cost, duals)
    for q in range(len(variables)):
        v = variables[q]
        out[q] = duals[slot[v - n]] if v >= n else cost[v] - dot(block, v, duals)


@helper
def balance(factors: Factors, imbalance: Floats, x: Floats) -> None:
    """Move the basic columns of x so that they add this to the tight rows. It is used up."""
    basic, inverse, (target, source, factor) = factors.basic, factors.inverse, factors.sweep
    for entry in range(len(factor)):
        imbalance[target[entry]] -= factor[entry] * imbalance[source[entry]]
    for t in range(len(basic)):
        x[np.uint64(basic[t])] += imbalance[t] * inverse[t]


@kernel
def move(factors: Factors, variables: Indices, steps: Floats, x: Floats) -> None:
    """Move some nonbasic variables by these steps, and the basic columns of x with them."""
    imbalance = np.zeros(len(factors.basic))
    for q in range(len(variables)):
        v, step = variables[q], steps[q]
        if v >= len(x):
            imbalance[factors.slot[v - len(x)]] += step
        else:
            x[v] += step
            add_to(imbalance, factors.block, v, -step)
    balance(factors, imbalance, x)


def tableau(
    factors: Factors,
    rows: Lines,
    columns: Lines,
    moving: Indices,
    bounded: Indices,
    by_row: bool,
    most: int,
) -> tuple[Array, Array, Floats] | None:
    """Return a part of the tableau as (start, index, value); None if it has over `most` entries."""
    of, across = (bounded, moving) if by_row else (moving, bounded)
    if not len(factors.basic):  # It is a part of the matrix itself.
        n = len(columns.start) - 1
        slot = np.full(n + len(factors.slot), -1, np.int32)
        slot[across] = np.arange(len(across))
        part = (rows, of - n, slot[:n]) if by_row else (columns, of, slot[n:])
        start, index, value = _submatrix(*part)
        return start.view(np.int32), index.view(np.int32), value
    turned = len(factors.basic) * (len(of) - len(across)) > WORTH_TURNING  # A line is a solve.
    of, across = (across, of) if turned else (of, across)
    start, index, value = _tableau_lines(factors, rows, columns, of, across, by_row != turned, most)
    if len(start) <= len(of):
        return None
    if not turned:
        return start, index, value
    other = csr_array((value, index, start), (len(of), len(across))).tocsc()
    return other.indptr, other.indices, other.data


@hot_kernel
def _tableau_lines(
    factors: Factors,
    rows: Lines,
    columns: Lines,
    of: Indices,
    across: Indices,
    by_row: bool,
    most: int,
) -> tuple[Array, Array, Floats]:
    """Compute the tableau's rows for basic variables `of`, or its columns for nonbasic ones.

    Stops early, with a short `start`, once there are more than `most` entries.
    """
    n, m = len(columns.start) - 1, len(rows.start) - 1
    room = min(len(of) * len(across), most + len(across))
    start = np.zeros(len(of) + 1, np.int32)
    position, value = np.empty(room, np.int32), np.empty(room)
    x, activity, line = np.zeros(n), np.zeros(m), np.empty(len(across))
    count, duals = 0, np.empty(len(factors.basic))
    for t in range(len(of)):
        v = of[t]
        if by_row:
            x[:] = 0.0
            if v < n:
                x[v] = 1.0
            else:
                add_to(x, rows, v - n, 1.0)
            reduce(factors, x, across, line, duals)
        else:
            move(factors, of[t : t + 1], np.ones(1), x)
            touched = np.append(factors.basic, v) if v < n else factors.basic
            if m < 2 * n:  # Read the shorter lines.
                activity[:] = 0.0
                for j in touched:
                    add_to(activity, columns, j, x[j])
            for q in range(len(across)):
                i = across[q] - n
                line[q] = x[across[q]] if i < 0 else activity[i] if m < 2 * n else dot(rows, i, x)
            x[touched] = 0.0
        for q in range(len(across)):
            if abs(line[q]) > NEGLIGIBLE:
                position[count], value[count] = q, line[q]
                count += 1
        if count > most:
            return start[:1], position[:0], value[:0]
        start[t + 1] = count
    return start, position[:count], value[:count]


@kernel
def duals(
    factors: Factors, rows: Lines, bounded: Indices, multipliers: Floats, cost: Floats, y: Floats
) -> None:
    """Fill in the duals of all rows, given the multipliers of some basic variables."""
    n, shifted = len(cost), np.empty(len(cost))  # Only the basic columns' entries matter.
    y[:] = 0.0
    for j in factors.basic:
        shifted[j] = cost[j]
    for q in range(len(multipliers)):
        if bounded[q] < n:
            shifted[bounded[q]] -= multipliers[q]
        else:
            y[bounded[q] - n] = multipliers[q]
            if len(factors.basic):
                add_to(shifted, rows, bounded[q] - n, -multipliers[q])
    found = np.empty(len(factors.basic))
    tight_duals(factors, shifted, found)
    for t in range(len(found)):
        y[factors.tight[t]] = found[t]


@hot_kernel
def update_places(
    places: Array,
    variables: Indices,
    columns: int,
    basic: Array,
    rows: Lines,
    x: Floats,
    limits: Floats,
    signs: Array,
) -> Indices:
    """Copy a model's basis at `x` into `places`, and return the variables whose place changed.

    The model's `columns` columns and then its rows stand for `variables`. One that is fixed
    rests where it did, or else where the `signs` of the reduced costs would hold it once it opens.
    """
    is_basic = np.zeros(len(variables), np.bool_)
    for entry in basic:
        is_basic[entry if entry >= 0 else columns - 1 - entry] = True
    changed = np.empty(len(variables), np.int64)
    count = 0
    for q in range(len(variables)):
        v = variables[q]
        lower, upper = limits[0, v], limits[1, v]
        if is_basic[q]:
            place = BASIC
        elif lower == upper:
            place = places[v] if places[v] != BASIC else AT_UPPER if signs[v] < 0 else AT_LOWER
        elif upper >= FAR:
            place = AT_LOWER
        elif lower <= -FAR:
            place = AT_UPPER
        else:
            value = x[v] if v < len(x) else dot(rows, v - len(x), x)
            place = AT_UPPER if upper - value < value - lower else AT_LOWER
        changed[count] = v
        count += places[v] != place
        places[v] = place
    return changed[:count]
