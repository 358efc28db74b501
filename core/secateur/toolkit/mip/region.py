"""The feasible points of one instance of a MIP: the one test that every answer and start passes."""

from copy import copy
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ...arrays import Floats, Mask
from ...problems.linear import LinearData, LinearProblem
from .units import Blocks, Units, entry_rows

#: How far a continuous variable, or a row that has one, may miss a limit, in its unit.
TOLERANCE = 1e-7
#: The same for a row of integers alone. It never misses by much, as its entries may be whole.
WHOLE_TOLERANCE, WHOLE_MISS = 1e-9, 1e-6
#: The rounding error allowed on top, as a share of a row's terms. Those with a big M do not count.
ROUNDING = 1e-13
#: An integer variable's entry is a big M above this many of its row's units.
BIG = 2.0**13
#: A row of integers reaches a solver as given if its unit lies between these. Whole entries help.
LEAST_WHOLE, MOST_WHOLE = 2.0**-3, 2.0**20
#: A side such as M - 3 was rounded by up to this share. Among integers alone that could cost a
#: whole step, so such a side is widened by as much, though by no more than this many units.
SIDE_ROUNDING, MOST_WIDENED = 2.0**-51, 1e-3
#: A region remembers the points that it has passed, up to this many numbers in all.
REMEMBERED = 2**16


class Rows:
    """A problem's rows as measured in some units, with the big Ms apart from the other entries."""

    def __init__(self, problem: LinearProblem, blocks: Blocks, units: Units) -> None:
        self.units, self._rest, self._big = units, problem.A, None
        whole = np.minimum(WHOLE_TOLERANCE * units.rows, WHOLE_MISS)
        self.tolerance = np.where(blocks.mixed, TOLERANCE * units.rows, whole)[:, None]
        self.steps = blocks.largest
        #: The largest entry of an integer variable, in its row's units.
        self.largest = float((blocks.largest / units.rows).max(initial=0.0))
        has_big = self.steps > BIG * units.rows
        given = np.where(units.rows < LEAST_WHOLE, units.rows, (units.rows / MOST_WHOLE).clip(1))
        #: The units in which to solve.
        self.for_model = units._replace(rows=np.where(blocks.mixed | has_big, units.rows, given))
        self.mixed = blocks.mixed
        if self.largest > BIG:
            self._big, self._rest = split(problem, units)
            self._widest = MOST_WIDENED * units.rows * (has_big & ~blocks.mixed)

    def widened(self, data: LinearData) -> LinearData:
        """Return the instance with the rounding of its big sides undone."""
        if self._big is None or not self._widest.any():
            return data
        lower, upper = (
            np.minimum(SIDE_ROUNDING * np.abs(side), self._widest)
            for side in (data.row_lower, data.row_upper)
        )
        return data._replace(row_lower=data.row_lower - lower, row_upper=data.row_upper + upper)

    @cached_property
    def _magnitudes(self) -> Any:
        return abs(self._rest)

    def remainders(self, data: LinearData, columns: Floats) -> tuple[Floats, Floats]:
        """Return both sides less the activity, of the point in each column. Big Ms cancel first."""
        lower, upper = data.row_lower[:, None], data.row_upper[:, None]
        if self._big is not None:
            switched = self._big @ columns
            lower, upper = lower - switched, upper - switched
        activity = self._rest @ columns
        return lower - activity, upper - activity

    def broken(self, data: LinearData, columns: Floats) -> Mask:
        """Tell which rows the point in each column misses."""
        lower, upper = self.remainders(data, columns)
        miss = np.maximum(lower, -upper)
        broken = miss > self.tolerance
        return np.asarray(miss > self.allowance(columns) if broken.any() else broken)

    def allowance(self, columns: Floats) -> Floats:
        """Return by how much the point in each column may miss each row."""
        return np.asarray(self.tolerance + ROUNDING * (self._magnitudes @ np.abs(columns)))


def split(problem: LinearProblem, units: Units) -> tuple[Any, Any]:
    """Return the matrix of the big Ms, and that of the other entries."""
    A = problem.A
    is_big = problem.integer[A.indices] & (np.abs(A.data) > BIG * units.rows[entry_rows(A)])
    big, rest = A.copy(), A.copy()
    big.data, rest.data = np.where(is_big, A.data, 0.0), np.where(is_big, 0.0, A.data)
    big.eliminate_zeros()
    rest.eliminate_zeros()
    return big, rest


_MEASURED: WeakKeyDictionary[LinearProblem, tuple[Blocks, Rows]] = WeakKeyDictionary()


def _rows(problem: LinearProblem, data: LinearData) -> Rows:
    blocks, rows = _MEASURED.get(problem) or (Blocks(problem), None)
    if rows is not None and problem.integer.all():
        return rows
    units = blocks.units(data)
    if rows is None or not rows.units.near(units, 1.0):
        rows = Rows(problem, blocks, units)
        _MEASURED[problem] = blocks, rows
    return rows


class Region:
    """The points that meet an instance's integrality, bounds and sides.

    Attributes:
        data: The instance, with the bounds of integer variables rounded inwards.
    """

    def __init__(self, problem: LinearProblem, data: LinearData) -> None:
        self.problem, integer = problem, problem.integer
        self.rows = _rows(problem, data)
        self.units = self.rows.units
        self._passed: set[bytes] = set()
        self.data = self.rows.widened(data)._replace(
            lower=np.where(integer, np.ceil(data.lower - TOLERANCE), data.lower),
            upper=np.where(integer, np.floor(data.upper + TOLERANCE), data.upper),
        )

    def priced(self, cost: Floats) -> "Region":
        """Return the same region for other costs. One region often serves many instances."""
        region = copy(self)
        region.data = self.data._replace(cost=cost)
        return region

    @cached_property
    def crossed(self) -> bool:
        """Whether some lower bound or side lies above its upper one."""
        data, units = self.data, self.units
        return bool(
            (data.lower > data.upper + TOLERANCE * units.columns).any()
            or (data.row_lower > data.row_upper + TOLERANCE * units.rows).any()
        )

    def rounded(self, x: Floats) -> Floats:
        """Return the nearest point that is whole where it must be, and within its bounds."""
        x = np.where(self.problem.integer, x.round(), x)
        return np.minimum(np.maximum(x, self.data.lower), self.data.upper) + 0.0

    def broken_rows(self, x: Floats) -> Mask:
        """Tell which rows `x` misses."""
        return self.rows.broken(self.data, x[:, None])[:, 0]

    def holds(self, x: Floats, rounded: bool = True) -> bool:
        """Whether a point, which may be known to be `rounded`, is feasible. Points often recur."""
        if (key := x.tobytes()) not in self._passed:
            if self.broken_rows(x).any() if rounded else not self.contains(x[None])[0]:
                return False
            if len(self._passed) * len(x) > REMEMBERED:
                self._passed.clear()
            if np.isfinite(x).all():
                self._passed.add(key)
        return True

    def excess(self, x: Floats) -> Floats:
        """Return how far each row lies outside its sides, in allowances; negative inside."""
        lower, upper = self.rows.remainders(self.data, x[:, None])
        return (np.maximum(lower, -upper) / self.rows.allowance(x[:, None]))[:, 0]

    def contains(self, points: Floats) -> Mask:
        """Tell which rows of `points` are feasible. Bounds and integrality must hold exactly."""
        inside = ((self.rounded(points) == points) & np.isfinite(points)).all(axis=1)
        return np.asarray(inside & ~self.rows.broken(self.data, points.T).any(axis=0))
