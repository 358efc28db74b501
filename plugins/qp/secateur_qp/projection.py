"""Projecting a point onto `{row_lower <= A x <= row_upper, lower <= x <= upper}`.

The projection is `clip(point + A.T @ y, lower, upper)` for the right multipliers y, and those are
right exactly when every row holds and only tight rows have one, of the proper sign. That check
runs on the whole problem, whichever way the multipliers were found. Where x, as that difference,
is too coarse to show its face, `polishing` takes over.
"""

from typing import Any

import numpy as np
from scipy import sparse

from secateur import Status
from secateur.arrays import Array, Floats, Mask
from secateur.toolkit.kernels import inner, kernel

from .face import DENSE_UP_TO, SparseFace, solve_dense, times, transposed_times
from .guessing import guesses, is_empty
from .interior import Interior
from .polishing import Guess, polish
from .polyhedron import Limits, Projection

#: A row of length 1 is tight within this, plus rounding in proportion to the numbers involved.
TOLERANCE, ROUNDING = 1e-9, 1e-13
#: The share of that which the arithmetic itself explains. Nearly parallel rows multiply what is
#: left of a row's error many times, so x is taken only when it holds this well or stops moving.
EXACT = 3e-2
#: Nor may rounding exceed this share of x, however large the point.
COARSEST = 1e-6
#: In a big-M row, over a tenth of the entries are this many times smaller than the largest.
BIG_M = 1e6
#: Corrections tried on a guess of the optimal face: in general, and where they are cheap.
CORRECTIONS, CHEAP_CORRECTIONS = 16, 48
#: They are cheap beside PIQP up to this ratio of the rows squared to the columns and entries.
CHEAP = 6
#: While guesses keep failing, they are tried ever less often, down to one instance in this many.
RAREST = 64
#: Keeps a row with few free columns from overshooting. It is scaled by the error, so it fades.
DAMPING = 0.35
#: PIQP first stops early, since that mostly shows the face, and polishing is exact. It goes on to
#: the next tolerance only where polishing fails.
TOLERANCES = (1e-3, 1e-9)
#: With fewer columns than this, dropping some saves less than building a smaller model costs.
PRUNE_FROM = 1000
#: Where x is smaller than this, it is measured in a smaller unit, so that tolerances stay relative.
SMALL = 1e-2


class Projector:
    """Projects onto polyhedra that share one matrix, whose rows have length 1 or 0."""

    def __init__(self, A: sparse.csc_array) -> None:
        self.A = A
        self.arrays = A.indptr, A.indices, A.data
        self._whole: tuple[Limits, Interior] | None = None
        self._last: Projection | None = None
        self._last_limits: Limits | None = None
        rows, columns = A.shape
        self._cheap = rows <= DENSE_UP_TO and rows**2 <= CHEAP * (columns + A.nnz)
        self._period, self._waiting, self.iterations = 1, 0, 0
        self._big_m = _has_big_m(A.indices, A.data, rows)

    def project(self, point: Floats, limits: Limits, guess: Floats | None) -> Projection | Status:
        """Return the projection, or why there is none. `guess` holds multipliers to try first."""
        self.iterations, unit = 0, _unit(point, *limits)
        if unit != 1:
            point, limits = point / unit, Limits(*(limit / unit for limit in limits))
            guess = None if guess is None else guess / unit
        found: Any = self._from_guess(point, limits, guess)
        if found is None:
            found = self._solve(point, limits, guess) or self._insist(point, limits)
        if isinstance(found, Projection):
            self._last, self._last_limits = found, limits
            if unit != 1:
                return found._replace(x=found.x * unit, y=found.y * unit)
        return found

    def _from_guess(self, point: Floats, limits: Limits, y: Floats | None) -> Projection | None:
        """Polish the given multipliers; or, where that is cheap, the last instance's or zeros."""
        last = self._last if self._last_limits is limits else None
        if y is None:
            if not self._cheap:
                return None
            y = np.zeros(self.A.shape[0]) if last is None else last.y
        if last is not self._last:  # On another polyhedron, past failures say little.
            return self._polish(point, limits, y)
        if self._waiting:
            self._waiting -= 1
            return None
        if (found := self._polish(point, limits, y)) is None:
            self._waiting, self._period = self._period - 1, min(2 * self._period, RAREST)
        else:
            self._period = 1
        return found

    def _polish(self, point: Floats, limits: Limits, y: Floats) -> Projection | None:
        """Return the exact projection, if it is on or near the face that `y` points to."""
        left, before = CHEAP_CORRECTIONS if self._cheap else CORRECTIONS, point[:0]
        while True:
            done, clear, left, x, y, tight, free, lack, damping = _correct(
                *self.arrays, point, *limits, y, before, left
            )
            if done:
                break
            if not left:
                return None
            y = y + SparseFace(self.A, tight, free, damping).solve(lack)
            left, before = left - 1, x[:0] if damping else x
        if clear and not self._big_m:
            return Projection(x, y, tight, free)
        pulled = point + transposed_times(*self.arrays, y)
        on_bounds = (pulled <= limits.lower) * 1.0 - (pulled >= limits.upper)
        on_sides = np.sign(y) * np.isfinite(np.where(y > 0, limits.row_lower, limits.row_upper))
        return polish(self.A, point, limits, Guess(y, np.r_[on_sides, on_bounds]))

    def _solve(self, point: Floats, limits: Limits, guess: Floats | None) -> Projection | None:
        """Ask PIQP: on the columns that may be free, and on more of them until none is missing."""
        kept, rest = self._likely_free(point, limits, guess)
        stage = 0
        while stage < len(TOLERANCES):
            y = self._run(point, limits, kept, rest, TOLERANCES[stage])
            if y is None:
                if kept is None:
                    break
                kept, stage = None, 1  # Columns that were left out may make it feasible.
                continue
            if (found := self._polish(point, limits, y)) is not None:
                return found
            pulled = point + transposed_times(*self.arrays, y)
            missing = np.clip(pulled, limits.lower, limits.upper) != rest
            if kept is not None and (missing & ~kept).any():
                kept |= missing
            else:
                stage += 1
        return None

    def _insist(self, point: Floats, limits: Limits) -> Projection | Status:
        """Polish each face that PIQP points to, in several units, until one is right."""
        for guess, iterations in guesses(self.A, point, limits):
            self.iterations += iterations
            if (found := polish(self.A, point, limits, guess)) is not None:
                return found
        return Status.INFEASIBLE if is_empty(self.A, limits) else Status.FAILED

    def _likely_free(self, point: Floats, limits: Limits, guess: Floats | None) -> tuple[Any, Any]:
        """Return the columns to keep, or None for all; and the bound at which each other rests."""
        rows, columns = self.A.shape
        if self._last is None or columns < PRUNE_FROM:
            return None, 0.0
        pulled = point + transposed_times(*self.arrays, self._last.y if guess is None else guess)
        rest = np.clip(pulled, limits.lower, limits.upper)
        beyond = np.abs(pulled - rest)
        count = 2 * int(self._last.free.sum()) + rows
        if count > columns // 2:
            return None, 0.0
        return beyond <= np.partition(beyond, count)[count], rest

    def _run(
        self, point: Floats, limits: Limits, kept: Mask | None, rest: Floats, tolerance: float
    ) -> Floats | None:
        """Return PIQP's multipliers, if it reaches the tolerance."""
        if kept is None and self._whole is not None and self._whole[0] is limits:
            model = self._whole[1]
            model.move(point)
        elif kept is None:
            model = Interior(self.A, point, limits)
            self._whole = limits, model
        else:
            taken = self.A @ np.where(kept, 0.0, rest)
            sides = limits.row_lower - taken, limits.row_upper - taken
            smaller = Limits(*sides, limits.lower[kept], limits.upper[kept])
            model = Interior(self.A[:, kept], point[kept], smaller)
        solved = model.solve(tolerance)
        self.iterations += model.iterations
        return model.multipliers() if solved else None


@kernel
def _has_big_m(row: Array, value: Floats, rows: int) -> bool:
    largest, surplus = np.zeros(rows), np.zeros(rows, np.int64)
    for entry, i in enumerate(row):
        largest[i] = max(largest[i], abs(value[entry]))
    for entry, i in enumerate(row):
        surplus[i] += 9 if BIG_M * abs(value[entry]) < largest[i] else -1
    return bool((surplus > 0).any())


@kernel
def _unit(
    point: Floats, row_lower: Floats, row_upper: Floats, lower: Floats, upper: Floats
) -> float:
    """Return 1, or a power of two near the size of x if the point or all the limits are small."""
    pushed = widest = 0.0  # How far x is pushed from zero, and the largest finite limit.
    for value in point:
        pushed = max(pushed, abs(value))
        if pushed >= SMALL:
            break
    for side, limits in enumerate((upper, lower, row_upper, row_lower)):
        for limit in limits:
            if np.isfinite(limit):
                widest = max(widest, abs(limit))
                pushed = max(pushed, limit if side % 2 else -limit)
                if min(pushed, widest) >= SMALL:
                    return 1.0
    size = min(pushed, widest) or pushed
    return 2.0 ** np.ceil(np.log2(size)) if 1e-100 < size < SMALL else 1.0


@kernel
def _correct(
    start: Array,
    row: Array,
    value: Floats,
    point: Floats,
    row_lower: Floats,
    row_upper: Floats,
    lower: Floats,
    upper: Floats,
    y: Floats,
    before: Floats,
    left: int,
) -> tuple[bool, bool, int, Floats, Floats, Mask, Mask, Floats, float]:
    """Correct `y` until it is right, no tries are left, or its face is too large to be dense.

    `before` is x before the last correction if that was undamped, and otherwise empty. Return
    whether y is right, whether its face is also clear, the tries left, the projection so far, and
    what a sparse correction needs.
    """
    while True:
        x, error, rounding, tight, free, y, lack = _judge(
            start, row, value, point, row_lower, row_upper, lower, upper, y
        )
        # Redundant rows whose sides differ a little leave an error that nothing removes.
        still = error <= TOLERANCE + rounding and len(before) > 0
        if error <= EXACT * rounding or (still and np.abs(x - before).max() <= rounding):
            limits = row_lower, row_upper, lower, upper
            clear = _settle(start, row, value, *limits, x, tight, free, rounding)
            return True, clear, left, x, y, tight, free, lack, 0.0
        count = tight.sum()
        size = np.sqrt(inner(lack, lack) / max(count, 1))
        largest = max(size, 1e-300)
        for entry in x:
            largest = max(largest, abs(entry))
        damping = DAMPING * size / largest
        damping *= damping > 1e-5
        left = left if np.isfinite(damping) else 0
        if not left or count > DENSE_UP_TO:
            return False, False, left, x, y, tight, free, lack, damping
        y += solve_dense(start, row, value, tight, free, damping, lack)[0]
        left, before = left - 1, x[:0] if damping else x


@kernel
def _settle(
    start: Array,
    row: Array,
    value: Floats,
    row_lower: Floats,
    row_upper: Floats,
    lower: Floats,
    upper: Floats,
    x: Floats,
    tight: Mask,
    free: Mask,
    rounding: float,
) -> bool:
    """Put the columns that are not free on their bounds, and say whether the face is clear.

    It is if that moves them by rounding alone, and each row then holds, or is tight, within a
    share of its own terms.
    """
    activity, allowed = np.zeros(len(tight)), np.zeros(len(tight))
    for j in range(len(x)):
        if not free[j] and x[j] != lower[j] and x[j] != upper[j]:
            bound = lower[j] if x[j] - lower[j] < upper[j] - x[j] else upper[j]
            if abs(x[j] - bound) > min(rounding, COARSEST * (upper[j] - lower[j])):
                return False
            x[j] = bound
        if x[j] != 0.0:
            share = TOLERANCE if free[j] else EXACT * ROUNDING
            for entry in range(start[j], start[j + 1]):
                term = value[entry] * x[j]
                activity[row[entry]] += term
                allowed[row[entry]] += share * abs(term)
    for i in range(len(tight)):
        room = min(activity[i] - row_lower[i], row_upper[i] - activity[i])
        if (abs(room) if tight[i] else -room) > allowed[i]:
            return False
    return True


@kernel
def _judge(
    start: Array,
    row: Array,
    value: Floats,
    point: Floats,
    row_lower: Floats,
    row_upper: Floats,
    lower: Floats,
    upper: Floats,
    y: Floats,
) -> tuple[Floats, float, float, Mask, Mask, Floats, Floats]:
    """Return the x that `y` gives, its worst row's error, the rounding, and the face pointed to.

    Also return `y` without the rows that are not tight, and what each tight row then lacks if the
    free columns are not clipped.
    """
    x, free = transposed_times(start, row, value, y), np.empty(len(point), np.bool_)
    for j in range(len(x)):
        pulled = point[j] + x[j]
        x[j] = min(max(pulled, lower[j]), upper[j])
        slack = 10 * (TOLERANCE + ROUNDING * abs(point[j]))
        free[j] = (lower[j] + slack < pulled) & (pulled < upper[j] - slack)
    largest, size = 0.0, 1.0
    for j in range(len(x)):
        if free[j]:
            largest, size = max(largest, abs(point[j]) + abs(x[j])), max(size, abs(x[j]))
    activity, largest = (
        times(start, row, value, x, len(y)),
        min(largest, size * COARSEST / ROUNDING),
    )
    tight, kept, lack = np.empty(len(y), np.bool_), np.zeros(len(y)), np.empty(len(y))
    error, dropped = 0.0, False
    for i in range(len(y)):
        own = 1 + largest + abs(activity[i])
        slack, pushed = TOLERANCE + ROUNDING * own, activity[i] - y[i]
        lack[i] = min(max(pushed, row_lower[i]), row_upper[i]) - activity[i]
        error = max(error, abs(lack[i]) * (1 + largest) / own) if np.isfinite(lack[i]) else np.inf
        tight[i] = not row_lower[i] + 10 * slack < pushed < row_upper[i] - 10 * slack
        kept[i] = y[i] if tight[i] else 0.0
        dropped |= kept[i] != y[i]
    if dropped:
        for column in free.nonzero()[0]:
            change = 0.0
            for entry in range(start[column], start[column + 1]):
                change += value[entry] * (kept[row[entry]] - y[row[entry]])
            for entry in range(start[column], start[column + 1]):
                lack[row[entry]] -= value[entry] * change
    return x, error, ROUNDING * (1 + largest), tight, free, kept, lack
