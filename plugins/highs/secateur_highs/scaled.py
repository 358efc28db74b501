"""An LP as HiGHS and the proofs see it: minimised, and in units that the user's do not affect.

Variables are numbered columns first: variable n + i is the activity of row i. Their `limits` are
one array, with the lower ones over the upper ones.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

import secateur as sc
from secateur.arrays import HUGE, Floats
from secateur.problems.linear import LinearData
from secateur.toolkit.duals import snapshot
from secateur.toolkit.scaling import cost_unit, equilibrate, power_of_two

from .singletons import Singletons, worth_folding

#: An LP keeps its units if its entries lie in this range, and its limits and costs in a span.
PLAIN_ENTRIES, PLAIN_SPAN = (2.0**-7, 2.0**7), 2.0**20
#: The same for the size of its smaller limits.
PLAIN_LIMITS = 2.0**-6, 2.0**12


class ScaledLp:
    """Translates a problem's instances into scaled numbers, and answers back.

    Attributes:
        A: The scaled matrix.
        units: What one of each scaled variable is in the user's units; None if they are the same.
        own_limits: The limits of the problem's own instance.
    """

    def __init__(self, problem: sc.LinearProblem, fold: bool = True) -> None:
        self.problem, self.sign, self.defaults = problem, problem.sign, problem.defaults
        self.m, self.n = _, n = problem.A.shape
        self._singletons = Singletons(problem.A) if fold and worth_folding(problem.A) else None
        self.A = A = self._singletons.rest if self._singletons else problem.A
        self._factors: Floats | None = None
        data = self._singletons.fold(self.defaults) if self._singletons else self.defaults
        self.own_limits = self._stacked(data, None)
        self.units = units = _units(A, self.own_limits, data.cost)
        self.column_units = np.ones(n) if units is None else units[:n]
        if units is not None:
            self._factors = 1 / units
            entries = A.data * units[A.indices] * self._factors[n:].repeat(np.diff(A.indptr))
            self.A = type(A)((entries, A.indices, A.indptr), shape=A.shape)
            self.own_limits = self._stacked(data, None)

    @cached_property
    def magnitudes(self) -> Any:
        return abs(self.A)

    @property
    def folds(self) -> bool:
        """Whether some rows have become bounds."""
        return self._singletons is not None

    def limits(self, data: LinearData) -> Floats:
        """Return an instance's limits; for a batch, unless it `folds`, after a leading axis."""
        if data.same_limits(self.defaults):
            return self.own_limits
        if self._singletons:
            return self._stacked(self._singletons.fold(data), None)
        return self._stacked(data, self.defaults)

    def _stacked(self, data: LinearData, known: LinearData | None) -> Floats:
        n, factors = self.n, self._factors
        leading = max(getattr(data, field).shape[:-1] for field, _, _ in _PARTS)
        limits = np.empty((*leading, 2, n + self.m))
        for field, side, of_rows in _PARTS:
            given, part = getattr(data, field), slice(n, None) if of_rows else slice(n)
            out = limits[..., side, part]
            if known is not None and given is getattr(known, field):
                out[...] = self.own_limits[side, part]
            elif factors is None:
                out[...] = given
            else:
                np.multiply(given, factors[part], out=out)
                none = given >= HUGE if side else given <= -HUGE
                np.copyto(out, np.inf if side else -np.inf, where=none)
        return limits

    def cost(self, given: Floats) -> tuple[Floats, float]:
        """Return the cost to minimise, and what one of it is in the user's objective."""
        scaled = given if self.units is None else given * self.column_units
        unit = cost_unit(scaled) * self.sign
        return scaled / unit, unit

    def decision(self, x: Floats) -> Floats:
        """Return scaled columns in the user's units."""
        return x if self.units is None else x * self.column_units

    def dual_details(
        self, data: LinearData, cost: Floats, unit: float, scaled: Callable[[], Floats]
    ) -> dict[str, Any]:
        """Return lazy `duals` and `reduced_costs`, from the duals that go with a scaled cost."""
        problem, singletons = self.problem, self._singletons
        own = snapshot(problem, data) if singletons else None
        return _dual_details(problem, self._factors, singletons, own, cost, unit, scaled)


_PARTS = ("lower", 0, False), ("upper", 1, False), ("row_lower", 0, True), ("row_upper", 1, True)


def _dual_details(
    problem: sc.LinearProblem,
    factors: Floats | None,
    singletons: Singletons | None,
    data: LinearData | None,
    cost: Floats,
    unit: float,
    scaled: Callable[[], Floats],
) -> dict[str, Any]:
    def reduced_by(y: Floats) -> Floats:
        given = cost * (unit if factors is None else unit * factors[: len(cost)])
        return given - problem.A.T @ y + 0.0

    def duals() -> Floats:
        y = scaled() * (unit if factors is None else unit * factors[len(cost) :]) + 0.0
        return singletons.unfold(data, reduced_by(y), y, problem.sign) if singletons and data else y

    return {"duals": duals, "reduced_costs": lambda: reduced_by(duals())}


def small_limit(limits: Floats) -> float:
    """Return the lower quartile of the limits' sizes. Many large ones only stand for none."""
    sizes = _finite_sizes(limits)
    return float(np.partition(sizes, len(sizes) // 4)[len(sizes) // 4]) if len(sizes) else 1.0


def _finite_sizes(numbers: Floats) -> Floats:
    sizes = np.abs(numbers).ravel()
    return sizes[(sizes > 0) & (sizes < HUGE)]


def _units(A: Any, limits: Floats, cost: Floats) -> Floats | None:
    """Return the unit of each variable, or None if the user's will do."""
    entries, (least, most) = np.abs(A.data), PLAIN_ENTRIES
    spans = _finite_sizes(limits), _finite_sizes(cost)
    plain = least <= entries.min(initial=1.0) and entries.max(initial=1.0) <= most
    if plain and all(s.max() <= PLAIN_SPAN * s.min() for s in spans if len(s)):
        unit = small_limit(limits)
        if PLAIN_LIMITS[0] <= unit <= PLAIN_LIMITS[1]:
            return None
        return np.full(limits.shape[1], power_of_two(unit))
    sizes = np.where(np.abs(limits) < HUGE, np.abs(limits), 0.0)
    rows, columns = equilibrate(A, sizes.max(axis=0), cost)
    units = np.concatenate((columns, 1 / rows))
    return units * power_of_two(small_limit(sizes / units))
