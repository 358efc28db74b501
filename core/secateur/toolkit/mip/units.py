"""The units in which a MIP's ordinary numbers are near 1, in whatever units it was stated.

Integer variables have no unit to choose. The entries of continuous ones fix the units of a
connected block of rows and columns, up to one factor. That comes from the block's quantities:
its sides, its bounds and the entries of integers in it. The small ones count, so that a big M
stands out instead of shrinking the others below a solver's tolerance.
"""

from typing import Any, NamedTuple

import numpy as np

from ...arrays import HUGE, Floats, Indices, Mask
from ...problems.linear import LinearData, LinearProblem
from ..scaling import equilibrate, power_of_two, without_entries

#: A block's unit is the geometric mean of its quantities up to this multiple of the least.
SMALL = 2.0**10
#: But it is at least this share of a value that some limit forces on the block.
FORCED = 2.0**-13
#: A quantity below this, both as given and as a share of its block's largest, is rounding error.
NOISE = 1e-10
#: What is left of a side after taking off a big M is rounding error below this share of it.
CANCELLED = 2e-15
#: A term that stays below this share of its row's size, and below the next as given, has no say
#: in that row's unit.
FAINT, FAINT_AS_GIVEN = 2.0**-10, 1e-3
#: Contradictory small entries can raise a row's unit. This many times its reach is too much.
LOOSE = 2.0**4
#: A row of integers with more different weights than this is taken for a knapsack.
FEW_WEIGHTS = 8


class Units(NamedTuple):
    """Powers of two by which the activity of each row, and each variable, is divided."""

    rows: Floats
    columns: Floats

    def near(self, other: "Units", factor: float) -> bool:
        """Whether no unit differs from the other's by more than this factor."""
        if self is other:
            return True
        ratios = np.concatenate(self) / np.concatenate(other)
        return bool(ratios.max(initial=1.0) <= factor >= 1 / ratios.min(initial=1.0))


def entry_rows(A: Any) -> Indices:
    """Return the row of each entry of a CSR matrix."""
    return np.arange(A.shape[0]).repeat(np.diff(A.indptr))


def _remainders(limits: Floats, step: Floats) -> tuple[Floats, Mask]:
    """Of a side such as M - 3, it is the 3 that tells. Return those, and where they are such."""
    left = limits - step * (limits / np.where(step > 0, step, np.inf)).round()
    left[np.abs(left) <= CANCELLED * np.abs(limits)] = 0.0
    return left, (np.abs(left) <= step / SMALL) | (step == 0)


def _without_faint_entries(problem: LinearProblem) -> Any:
    """Return the matrix without what would make big Ms of its ordinary entries."""
    A, data = problem.A, problem.defaults
    reach = np.maximum(np.abs(data.lower), np.abs(data.upper))[A.indices]
    terms = np.abs(A.data) * np.where(reach > 0, reach, np.inf)
    if not (tiny := terms < FAINT_AS_GIVEN).any():
        return A
    rows, step = entry_rows(A), np.zeros(A.shape[0])
    np.maximum.at(step, rows, np.abs(A.data) * (problem.integer[A.indices] & ~tiny))
    sides = np.array((data.row_lower, data.row_upper))
    sides[np.abs(sides) >= HUGE] = 0.0
    left, plain = _remainders(sides, step)
    sizes = np.abs(np.where(plain, left, sides)).max(axis=0)
    return without_entries(A, tiny & (terms < FAINT * sizes[rows]))


class Blocks:
    """What the matrix says about units. Rows are numbered first, and then columns."""

    def __init__(self, problem: LinearProblem) -> None:
        A, (m, n) = _without_faint_entries(problem), problem.A.shape
        rows, whole = entry_rows(A), problem.integer[A.indices]
        self._relative, self._block = np.ones(m + n), np.arange(m + n)
        self._magnitudes = abs(problem.A)
        #: Whether a row has a continuous variable.
        self.mixed = self._magnitudes @ ~problem.integer > 0
        self._continuous = np.concatenate((self.mixed, ~problem.integer))
        if self.mixed.any():
            self._link(A, rows[~whole], A.indices[~whole], A.data[~whole])
        self._owners, self._entries = rows[whole], np.abs(A.data[whole])
        #: The largest entry of an integer variable in each row.
        self.largest = np.zeros(m)
        np.maximum.at(self.largest, self._owners, self._entries)
        self._least_forced = np.zeros(m + n)
        self._weigh_knapsacks()
        self._step = np.concatenate((self.largest, np.zeros(n)))
        self._last: tuple[Floats, Units] | None = None

    def _link(self, A: Any, rows: Indices, columns: Indices, entries: Floats) -> None:
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        m, n = A.shape
        by_row, by_column = equilibrate(sparse.csr_array((entries, (rows, columns)), (m, n)))
        self._relative = np.where(self._continuous, np.concatenate((1 / by_row, by_column)), 1.0)
        links = sparse.coo_matrix((np.ones(len(rows)), (rows, m + columns)), (m + n, m + n))
        self._block = connected_components(links, directed=False)[1]

    def _weigh_knapsacks(self) -> None:
        """Among many different weights of integers, a few tiny ones make no big M of the rest."""
        owners, entries = self._owners, self._entries
        tiny = (entries < FORCED * self.largest[owners]) & ~self.mixed[owners]
        if tiny.any():
            chosen = np.isin(owners, owners[tiny])
            rows, weights = np.unique((owners[chosen], entries[chosen]), axis=1)
            rows = rows.astype(np.int64)
            counts, logs = np.bincount(rows), np.bincount(rows, np.log2(weights))
            many = np.flatnonzero(counts > FEW_WEIGHTS)
            self._least_forced[self._block[many]] = np.exp2(logs[many] / counts[many])

    def units(self, data: LinearData) -> Units:
        """Return the units of an instance. Only the limits of what is continuous matter."""
        lower, upper = (data.row_lower, data.lower), (data.row_upper, data.upper)
        limits = np.array((np.concatenate(lower), -np.concatenate(upper)))
        limits = np.where(self._continuous & (np.abs(limits) < HUGE), limits, 0.0)
        if (last := self._last) is None or not np.array_equal(last[0], limits):
            self._last = last = limits, self._within_reach(self._measure(limits), data)
        return last[1]

    def _within_reach(self, units: Units, data: LinearData) -> Units:
        """Lower the units if a row's is far above all its terms, so that it would hold nothing."""
        reach = np.maximum(np.abs(data.lower), np.abs(data.upper))
        reach = np.where(self._continuous[len(self.mixed) :], reach.clip(None, HUGE), 1.0)
        most = self._magnitudes @ reach
        loose = self.mixed & (most > NOISE) & (units.rows > LOOSE * most)
        if not loose.any():
            return units
        rows, columns = (
            np.minimum(unit, power_of_two(np.where(size > NOISE, size, HUGE)))
            for unit, size in zip(units, (most, reach), strict=True)
        )
        return Units(np.where(self.mixed, rows, units.rows), columns)

    def _measure(self, limits: Floats) -> Units:
        """`limits` are the lower ones, and the upper ones negated: a positive one excludes 0."""
        step, count = self._step, len(self._block)
        left, plain = _remainders(limits, step)
        limits = np.where(plain, left, -np.abs(limits))
        which, limited = limits.nonzero()
        values = np.concatenate((limits[which, limited], -self._entries))
        owners = np.concatenate((limited, self._owners))
        block, sizes = self._block[owners], np.abs(values) / self._relative[owners]
        largest, forced, least = np.zeros(count), self._least_forced.copy(), np.full(count, np.inf)
        np.maximum.at(largest, block, sizes)
        np.maximum.at(forced, block[values > 0], sizes[values > 0])
        real = (np.abs(values) > NOISE) | (sizes > NOISE * largest[block])
        real &= sizes >= FORCED * forced[block]
        np.minimum.at(least, block[real], sizes[real])
        small = real & (sizes <= SMALL * least[block])
        logs = np.bincount(block[small], np.log2(sizes[small]), count)
        typical = np.exp2(logs / np.bincount(block[small], minlength=count).clip(1))
        units, rows = self._relative * power_of_two(typical)[self._block], len(self.mixed)
        return Units(units[:rows], units[rows:])
