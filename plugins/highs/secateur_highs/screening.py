"""Settling a batch in compiled calls, wherever a known basis is optimal."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import numpy as np

import secateur as sc
from secateur import Status
from secateur.arrays import NO_ELEMENTS, Floats, read_only

from .bases import MAX_TIGHT
from .instances import Screened, Table
from .scaled import ScaledLp
from .small import SmallLp, all_duals

_STATUSES = np.array([Status.OPTIMAL, Status.FAILED], dtype=object)


class Screen:
    """One pass through some instances, which stops at each that no known basis serves.

    Attributes:
        row: The instance that it last stopped at; after the end, how many there are.
    """

    def __init__(
        self,
        lp: ScaledLp,
        instances: sc.Instances,
        scaled_cost: Callable[[Floats], tuple[Floats, float]],
        x: Floats,
    ) -> None:
        count, moves = len(instances), lp.problem.moves(instances.merged())
        limits, places, numbers = lp.own_limits, [NO_ELEMENTS], [np.empty((count, 0))]
        for where, moved in lp.moved_limits(moves):
            limits = lp.fleeting_limits(moves) if limits is lp.own_limits else limits
            if moved.ndim == 1:
                limits.ravel()[where] = moved
            else:
                places.append(np.r_[where] if isinstance(where, slice) else where)
                numbers.append(moved)
        (given, offset), self._shared = lp.objective(moves), None
        if given.ndim == 1:
            self._shared, unit = scaled_cost(given)
            given, costs, units = np.empty((0, lp.n)), self._shared[None], np.array([unit])
        else:
            costs, units = np.empty(given.shape), np.empty(count)
        moving = np.concatenate(places), np.ascontiguousarray(np.concatenate(numbers, axis=1))
        self._table = Table(limits, *moving, read_only(np.ascontiguousarray(given)), lp.sign)
        listed = count, min(MAX_TIGHT, lp.n)
        prices = np.zeros(listed, np.int64), np.zeros(listed)
        self._out = Screened(np.full(count, np.nan), x, costs, units, *prices)
        self._offset = np.zeros(count) + offset
        self._lp = copy(lp)  # The original may take other entries before a solution is read.
        self._references: list[Any] = [None] * count
        self.row = -1

    def advance(
        self, small: SmallLp
    ) -> tuple[int, int, tuple[Floats, float, float, Floats] | None]:
        """Go on to the next stop. Return how many were proved, and how many by the reference.

        Then comes the instance that it stopped at, if any: scaled cost, unit, offset and limits.
        """
        first, out = self.row + 1, self._out
        if first == len(out.x):
            self.row = first
            return 0, 0, None
        cost = out.costs[first] if self._shared is None else self._shared
        row, at_home, limits, cost = small.screen(self._table, first, cost, out)
        self.row = row
        self._references[first:row] = [(small.factors, small.whole.rows.lines)] * (row - first)
        if row == len(out.x):
            return row - first, at_home, None
        unit = out.units.item(row % len(out.units))
        return row - first, at_home, (cost, unit, self._offset.item(row), limits)

    def batch(self) -> sc.Batch:
        """Return the proved answers, with the status `failed` for the other instances."""
        (objective, x, costs, units, priced, prices), lp = self._out, self._lp
        objective, references = objective + self._offset, self._references
        failed = np.isnan(objective)
        x[failed] = np.nan

        def solution(i: int) -> sc.Solution:
            if failed[i]:
                return sc.Solution(Status.FAILED)
            cost, count = costs[i % len(costs)], np.count_nonzero(prices[i])
            factors, rows = references[i]
            own = partial(all_duals, factors, rows, priced[i, :count], prices[i, :count], cost)
            details = lp.dual_details({}, cost, units[i % len(costs)], own)
            return sc.Solution(Status.OPTIMAL, float(objective[i]), x[i].copy(), **details)

        return sc.Batch(_STATUSES[failed.view(np.int8)], objective, x, solution=solution)
