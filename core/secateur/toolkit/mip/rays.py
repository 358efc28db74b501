"""Whether a MIP's objective can fall without end, which no branch and bound tells reliably.

A feasible MIP is unbounded just if its relaxation has an improving ray.
"""

from functools import cached_property
from typing import Any

import numpy as np

from ...arrays import HUGE, Floats, Mask
from ...contracts.solution import Status
from ...problems.linear import LinearData, LinearProblem
from ..scaling import cost_unit, equilibrate
from .penalties import CAP
from .runs import CAREFUL, OpenModel, Run
from .scaled import bare, scaled_matrix
from .units import Units, entry_rows

#: A sum is zero below this share of its terms, and so is an entry of a ray whose largest is 1.
ZERO = 1e-9
#: Rows are used to rule out directions for this many rounds. An LP settles the rest.
ROUNDS = 10


def finite_limits(data: LinearData) -> Mask:
    """Tell which sides and bounds exist. The rays depend on nothing else of them."""
    return np.abs(np.concatenate(data.limits)) < HUGE


class Rays:
    """The directions in which the relaxation never ends, for instances with these limits."""

    def __init__(self, problem: LinearProblem, finite: Mask, open_model: OpenModel) -> None:
        self.finite, self._A, self._open_model = finite, problem.A, open_model
        m, n = problem.A.shape
        self._floor, self._ceiling, below, above = np.split(finite, (m, 2 * m, 2 * m + n))
        self._falls, self._rises = ~below, ~above
        self._narrowed = False

    def improving(self, cost: Floats, seconds: float) -> bool | None:
        """Whether `cost` falls along some ray; None if that could not be settled."""
        if not self._tempting(cost):
            return False
        if not self._narrowed:
            self._narrow()
            return self.improving(cost, seconds)
        if seconds <= 0:
            return None
        free, columns, A, limits, model = self._cone
        cost = cost[free] * columns
        cost /= cost_unit(cost)
        # A penalty would drown the other costs, and a ray that pays none is as good without it.
        lowered = np.where(self._only_paid(cost, limits), cost.clip(-CAP, CAP), cost)
        for tried in (lowered, cost):
            outcome = model(Run(limits._replace(cost=tried), seconds))
            if outcome.status is not Status.OPTIMAL or outcome.x is None:
                return None
            ray = np.where(np.abs(outcome.x) > ZERO, outcome.x, 0.0)
            ray = ray.clip(limits.lower, limits.upper)
            if not _falls(tried, ray):
                return False
            moves = A @ ray
            miss = np.maximum(limits.row_lower - moves, moves - limits.row_upper)
            if _falls(cost, ray) and (miss <= ZERO * (abs(A) @ np.abs(ray))).all():
                return True
        return None

    @staticmethod
    def _only_paid(cost: Floats, limits: LinearData) -> Mask:
        return np.where(cost > 0, limits.lower, limits.upper) == 0

    def _tempting(self, cost: Floats) -> bool:
        return bool(np.where(cost > 0, self._falls, self._rises & (cost < 0)).any())

    def _narrow(self) -> None:
        """A term cannot grow without end under a ceiling, unless another in its row can shrink."""
        A = self._A
        rows, columns, positive = entry_rows(A), A.indices, A.data > 0
        for _ in range(ROUNDS):
            rises, falls = self._rises[columns], self._falls[columns]
            grows, shrinks = np.where(positive, rises, falls), np.where(positive, falls, rises)
            capped = grows & self._ceiling[rows] & (np.bincount(rows, shrinks)[rows] == shrinks)
            floored = shrinks & self._floor[rows] & (np.bincount(rows, grows)[rows] == grows)
            if not (capped.any() or floored.any()):
                break
            self._rises[columns[np.where(positive, capped, floored)]] = False
            self._falls[columns[np.where(positive, floored, capped)]] = False
        self._narrowed = True

    @cached_property
    def _cone(self) -> tuple[Mask, Floats, Any, LinearData, Any]:
        """The LP of the rays within a box, in units of its own."""
        free = self._falls | self._rises
        A = self._A[:, free]
        rows, columns = equilibrate(A)
        A = scaled_matrix(A, Units(1 / rows, columns))
        limits = LinearData(
            cost=np.zeros(len(columns)),
            offset=np.zeros(()),
            row_lower=np.where(self._floor, 0.0, -np.inf),
            row_upper=np.where(self._ceiling, 0.0, np.inf),
            lower=np.where(self._falls[free], -1.0, 0.0),
            upper=np.where(self._rises[free], 1.0, 0.0),
        )
        return free, columns, A, limits, self._open_model(bare(A, False), CAREFUL)


def _falls(cost: Floats, ray: Floats) -> bool:
    return bool(cost @ ray < -ZERO * (np.abs(cost) @ np.abs(ray)))
