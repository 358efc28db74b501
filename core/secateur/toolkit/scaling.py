"""Units in which a solver's absolute tolerances suit a problem, whatever units it was stated in."""

from typing import Any

import numpy as np

from ..arrays import HUGE, Floats, Mask

__all__ = ["cost_unit", "equilibrate", "power_of_two"]

#: What a variable's limits, and its cost, say about its unit. An entry of the matrix weighs 1.
LIMIT_WEIGHT, COST_WEIGHT = 0.05, 0.02
#: The search for units ends when no step would change one by more than this many doublings.
SETTLED, MAX_STEPS = 0.03, 100
#: An entry below this share of the largest in its row, and in its column, may tell of no unit.
SLIGHT = 2.0**-10
#: A term below this share of its row's side is lost in rounding.
ROUNDING = 2.0**-45
_ONE = np.uint64(1)


def equilibrate(
    A: Any, limits: Floats | None = None, cost: Floats | None = None, reach: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return powers of two for the rows and the columns that bring a matrix's entries near 1.

    Multiply each row and its sides by its factor. Multiply each column and its cost by its factor,
    and divide its bounds by it. The scaled matrix is much the same in whatever units `A` was
    given (Curtis and Reid's least squares on the logarithms), and no entry is much above 1.

    Args:
        A: A SciPy sparse matrix.
        limits: The size of the bounds of each column, then of the sides of each row; 0 or
            infinite where there is none. With `cost`, it settles what the matrix leaves open,
            such as the units of separate blocks.
        cost: The cost of each column.
        reach: The largest magnitude that each column can take. It becomes the unit of one that
            can move no row beyond rounding.
    """
    A = A.tocsr()
    if not A.data.all():
        A = A.copy()
        A.eliminate_zeros()
    m, n = A.shape
    sizes = np.abs(A.data)
    limits = np.zeros(n + m) if limits is None else np.abs(limits)
    cost = np.zeros(n) if cost is None else np.abs(cost)
    telling, faint = A, np.zeros(n, bool)
    if reach is not None:
        faint = _faint_columns(A, reach, np.where(limits[n:] < HUGE, limits[n:], 0.0))
    if faint.any():
        telling, cost = without_entries(A, faint[A.indices]), np.where(faint, 0.0, cost)
    units = np.exp2(_log_units(telling, limits, cost))
    if (slight := _slight_entries(telling, units)).any():
        units = np.exp2(_log_units(without_entries(telling, slight), limits, cost))
    if reach is not None:
        units[:n][faint] = reach[faint]
    rows, columns = 1 / units[n:], power_of_two(units[:n])
    # Least squares lets one tiny entry lift the rest of its row.
    filled = np.flatnonzero(np.diff(A.indptr))
    if len(filled):
        rows[filled] = 1 / np.maximum.reduceat(sizes * columns[A.indices], A.indptr[filled])
    return power_of_two(rows), columns


def _faint_columns(A: Any, reach: Floats, sides: Floats) -> Mask:
    """Mark the columns whose every term is lost in rounding, whatever the units.

    A term is measured by its row's side; or where that is 0, by the row's largest bounded term.
    """
    m, n = A.shape
    rows = np.arange(m).repeat(np.diff(A.indptr))
    terms, largest = np.abs(A.data) * reach.clip(None, HUGE)[A.indices], np.zeros(m)
    sided = sides[rows] > 0
    faint = (reach > 0) & (reach < HUGE)
    faint &= np.bincount(A.indices[sided & (terms < ROUNDING * sides[rows])], minlength=n) > 0
    if faint.any():
        bounded = reach[A.indices] < HUGE
        np.maximum.at(largest, rows[bounded], terms[bounded])
        faint[A.indices[terms >= ROUNDING * np.where(sided, sides[rows], largest[rows])]] = False
    return faint


def cost_unit(cost: Floats) -> float:
    """Return what to divide costs by before a solver with absolute tolerances sees them.

    The smallest cost becomes 1 if that leaves the largest at most 1e4. A wider spread, such as
    a penalty beside ordinary prices, first lowers the smallest to 1e-2 and then raises the
    largest to 1e18. Dividing by the largest cost would drown the others in the tolerance.
    """
    sizes = np.abs(cost)
    high = sizes.item(sizes.argmax()) if len(sizes) else 0.0
    if not high:
        return 1.0
    low = sizes.item((sizes.view(np.uint64) - _ONE).argmin())  # Zeros wrap round to the top.
    if low <= (noise := cost_noise(high)):
        low = sizes[sizes > noise].min()
    return unit_between(low, high)


def cost_noise(high: float) -> float:
    """Return the size up to which a cost is taken for a rounding error, beside the largest."""
    return min(high * 1e-14, 1e-13)


def unit_between(low: float, high: float) -> float:
    """Return the `cost_unit` of costs with this smallest and largest size."""
    return max(min(max(low, high * 1e-4), low * 1e2), high * 1e-18, 1e-300)


def power_of_two(sizes: Any) -> Any:
    """Round to the nearest powers of two, by which one scales without a rounding error."""
    return np.exp2(np.log2(sizes).round())


def _slight_entries(A: Any, units: Floats) -> Mask:
    """Mark the entries that are small in both their row and their column, unless units explain it.

    Many of them, such as a network's decayed weights, would distort the units of all the rest.
    """
    (m, n), sizes = A.shape, np.abs(A.data)
    rows = np.arange(m).repeat(np.diff(A.indptr))
    scaled = sizes * units[A.indices] / units[n + rows]
    if scaled.min(initial=1.0) >= SLIGHT * scaled.max(initial=1.0):
        return np.zeros(len(sizes), bool)
    in_row, in_column = np.zeros(m), np.zeros(n)
    np.maximum.at(in_row, rows, sizes)
    np.maximum.at(in_column, A.indices, sizes)
    slight = sizes < SLIGHT * np.minimum(in_row[rows], in_column[A.indices])
    # One that is alone in its row and in its column distorts little, and its size may matter.
    company = np.bincount(rows[slight], minlength=m)[rows]
    return slight & (company + np.bincount(A.indices[slight], minlength=n)[A.indices] > 2)


def without_entries(A: Any, entries: Mask) -> Any:
    """Return a copy of a sparse matrix, less the marked ones of its stored entries."""
    A = A.copy()
    A.data[entries] = 0.0
    A.eliminate_zeros()
    return A


def _log_units(A: Any, limits: Floats, cost: Floats) -> Floats:
    """Return the logarithm of a typical value of each column and row, by conjugate gradients."""
    from scipy import sparse

    (m, n), sizes = A.shape, np.abs(A.data)
    rows, logs = np.arange(m).repeat(np.diff(A.indptr)), np.log2(sizes)
    # Each entry links its column and its row, which are numbered in that order.
    links = sparse.csr_array(
        (np.ones(len(sizes)), A.indices, np.pad(A.indptr, (n, 0))), (n + m,) * 2
    )
    links = links + links.T
    limited, priced = (limits > 0) & (limits < HUGE), cost > 0
    log_cost = np.log2(np.where(priced, cost, 1.0))
    share, weights = priced / max(priced.sum(), 1), COST_WEIGHT * priced

    def centred(values: Floats) -> Floats:  # The unit of the objective itself is free.
        return weights * (values - np.einsum("i,i", share, values))

    degree = np.diff(links.indptr) + LIMIT_WEIGHT * limited
    inverse = 1 / (degree + COST_WEIGHT)
    residual = LIMIT_WEIGHT * np.log2(np.where(limited, limits, 1.0))
    residual += np.concatenate(
        (-np.bincount(A.indices, logs, n) - centred(log_cost), np.bincount(rows, logs, m))
    )
    units, direction, previous = np.zeros(n + m), np.zeros(n + m), 1.0
    for _ in range(MAX_STEPS):
        step = inverse * residual
        if np.abs(step).max(initial=0.0) < SETTLED:
            break
        progress = np.einsum("i,i", step, residual)
        direction, previous = step + progress / previous * direction, progress
        change = degree * direction - links @ direction
        change[:n] += centred(direction[:n])
        length = progress / np.einsum("i,i", direction, change)
        units += length * direction
        residual -= length * change
    return units.clip(-200, 200)
