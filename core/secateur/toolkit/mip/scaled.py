"""A MIP restated in units that suit a solver's absolute tolerances."""

from math import floor, log2
from typing import Any

import numpy as np

from ...arrays import HUGE, Floats
from ...problems.linear import LinearData, LinearProblem
from ..scaling import cost_unit, power_of_two
from .region import Region
from .units import Units, entry_rows

#: A problem is left in its own units while its ordinary numbers lie between these. A larger
#: row has duals so small that a solver takes them for zero, and stops short of the optimum.
SMALLEST, LARGEST = 2.0**-6, 2.0**13
#: Costs of these units reach the solver as they are: it prunes harder if whole costs stay whole.
#: Larger ones are scaled down no further, or their differences would sink into its tolerances.
LEAST_UNIT, MOST_UNIT = 1e-2, 2.0**20


class Scaled:
    """A problem with its rows, continuous variables and costs in a solver's units, minimised.

    `Search` does this by itself. It is for a backend's other uses of its solver, such as cuts.

    Args:
        problem: The user's problem.
        units: Those of the rows and columns. Left out, they suit the problem's own numbers.

    Attributes:
        problem: The matrix and the integrality to build a model of.
        columns: The unit of each variable: the user's `x` is `columns` times the model's.
    """

    def __init__(self, problem: LinearProblem, units: Units | None = None) -> None:
        self._original = self.problem = problem
        self.units = units or convenient(Region(problem, problem.defaults))
        self.columns = self.units.columns
        if (np.concatenate(self.units) != 1).any():
            self.problem = bare(scaled_matrix(problem.A, self.units), problem.integer)

    def instance(self, data: LinearData) -> LinearData | None:
        """Return the model's numbers for an instance, less its offset; None if its limits cross."""
        region = Region(self._original, data)
        if region.crossed:
            return None
        return self.limits(region.data)._replace(cost=self.cost(data.cost)[0])

    def limits(self, data: LinearData) -> LinearData:
        """Return the instance with the model's sides and bounds."""
        return limits_in(self.units, data)

    def cost(self, cost: Floats) -> tuple[Floats, float]:
        """Return the model's costs, and their unit, which is negative for a maximisation."""
        return self.cost_with_size(cost)[:2]

    def cost_with_size(self, cost: Floats) -> tuple[Floats, float, float]:
        """Return the same, and the size of an ordinary one of the model's costs."""
        cost = cost * self.columns
        unit = ordinary = cost_unit(cost)
        if unit >= LEAST_UNIT:
            unit = 2.0 ** max(floor(log2(unit / MOST_UNIT)), 0)
        unit *= self._original.sign
        return cost / unit, unit, ordinary / abs(unit)

    def point(self, x: Floats) -> Floats:
        """Return the model's point for one of the user's."""
        return x / self.columns


def limits_in(units: Units, data: LinearData) -> LinearData:
    """Return an instance with new arrays for its limits, in these units, and with no offset."""
    return data._replace(
        offset=np.zeros(()),
        row_lower=_divided(data.row_lower, units.rows),
        row_upper=_divided(data.row_upper, units.rows),
        lower=_divided(data.lower, units.columns),
        upper=_divided(data.upper, units.columns),
    )


def will_do(units: Units, region: Region) -> bool:
    """Whether the usual tolerances suit an instance in these units."""
    ratios = np.concatenate(region.rows.for_model) / np.concatenate(units)
    return bool(((ratios >= SMALLEST) & (ratios <= LARGEST)).all())


def ordinary(region: Region) -> bool:
    """Whether an instance as given has no number that strains the usual tolerances."""
    given = Units(*map(np.ones_like, region.units))
    least = float(np.abs(region.problem.A.data).min(initial=1.0))
    return will_do(given, region) and least >= SMALLEST / LARGEST


def convenient(region: Region) -> Units:
    """Return the units as given if they will do, since solvers are tuned to such numbers."""
    best = region.rows.for_model
    given = Units(np.where(region.rows.mixed, 1.0, best.rows), np.ones(len(best.columns)))
    rows, columns = given if will_do(given, region) else best
    # No entry may outgrow what a problem can hold.
    return Units(np.maximum(rows, 2.0**-48 * power_of_two(region.rows.steps + rows)), columns)


def scaled_matrix(A: Any, units: Units) -> Any:
    """Return a CSR matrix in these units."""
    A = A.copy()
    A.data = A.data * units.columns[A.indices] / units.rows[entry_rows(A)]
    return A


def bare(A: Any, integer: Any) -> LinearProblem:
    """Return a problem with only a matrix and integrality. Each run brings its own numbers."""
    return LinearProblem(0.0, A, row_upper=0.0, integer=integer)


def _divided(limits: Floats, units: Floats) -> Floats:
    return np.where(np.abs(limits) < HUGE, limits / units, np.copysign(np.inf, limits))
