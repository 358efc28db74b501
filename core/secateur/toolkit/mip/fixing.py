"""What the duals of a MIP's relaxation prove about its better integer points."""

from typing import Any, NamedTuple, Self

import numpy as np

from ...arrays import HUGE, Floats, Mask
from ...problems.linear import LinearData
from ..scaling import cost_unit
from .region import Region

#: A rate below this share of the terms that it sums is rounding error.
NOISE = 1e-11
#: Room left for the tolerances of both solutions, as a share of the terms of the bound.
MARGIN = 1e-7
#: A gap below this share of the objective is rounding error.
CLOSED = 1e-13
#: But no error counts as rounding above this many cost units: beside a penalty it is a real cost.
RESOLUTION = 1e-8
#: The error of a sum, as a share of its terms.
EPSILON = 1e-16


class DualBound(NamedTuple):
    """Every feasible x costs at least `value + sum(abs(rate) * abs(x - anchor))`, minimising.

    That holds for any duals, so an inexact LP solve can only weaken it.
    """

    value: float
    margin: float
    rate: Floats
    anchor: Floats
    resolution: float

    @classmethod
    def of(cls, region: Region, transposed: Any, duals: Floats) -> Self:
        """Derive the bound from duals in the problem's own sense. `transposed` is (A.T, |A.T|)."""
        problem, data, columns = region.problem, region.data, region.units.columns
        cost, duals = problem.sign * data.cost, problem.sign * duals
        resolution = RESOLUTION * cost_unit(cost * columns)
        side = np.where(duals > 0, data.row_lower, data.row_upper)
        duals = np.where(np.abs(side) < HUGE, duals, 0.0)
        rate = cost - transposed[0] @ duals
        priced = transposed[1] @ np.abs(duals)
        noise = np.minimum(NOISE * (np.abs(cost) + priced), resolution / columns)
        rate[np.abs(rate) <= noise] = 0.0
        anchor = np.where(rate > 0, data.lower, np.where(rate < 0, data.upper, 0.0))
        if (np.abs(anchor) >= HUGE).any() or EPSILON * (priced * columns).max() > resolution:
            return cls(-np.inf, 0.0, np.zeros(len(rate)), np.zeros(len(rate)), resolution)
        terms = np.concatenate((duals * np.where(duals != 0, side, 0.0), rate * anchor))
        margin = MARGIN * float(np.abs(terms).sum())
        return cls(float(terms.sum()), margin, rate, anchor, resolution)

    def meets(self, cutoff: float) -> bool:
        """Whether nothing can cost less than `cutoff`, but for rounding."""
        gap, error = cutoff - self.value, EPSILON * self.margin / MARGIN
        return gap <= CLOSED * abs(cutoff) and max(gap, error) <= self.resolution

    def reach(self, cutoff: float, integer: Mask) -> Floats:
        """Return how far each variable can be from its anchor where x costs `cutoff` or less."""
        reach = np.full(len(self.rate), np.inf)
        bounded = integer & (self.rate != 0)
        room = max(cutoff - self.value, 0.0) + self.margin + MARGIN * abs(cutoff)
        with np.errstate(over="ignore"):
            reach[bounded] = np.floor(room / np.abs(self.rate[bounded]))
        return reach

    def within(self, reach: Floats, data: LinearData) -> LinearData:
        """Return the instance with each variable kept within its reach."""
        return data._replace(
            lower=np.maximum(data.lower, self.anchor - reach),
            upper=np.minimum(data.upper, self.anchor + reach),
        )
