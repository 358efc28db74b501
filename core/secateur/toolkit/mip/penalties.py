"""Costs so large beside the others that a solver's sums would lose those.

Such a cost is there to hold its variable at one bound. Lowering it makes every point that leaves
the bound look better and no other, so an optimum that stays at the bound is a true one.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import HUGE, Floats, Indices

#: The most that a cost stays at, in units of `scaling.cost_unit`.
CAP = 1e6


class Penalties(NamedTuple):
    """Costs to minimise, with those of `columns` lowered.

    No point costs less than `cost @ x + constant`, and one that pays no penalty costs just that.
    """

    cost: Floats
    constant: float
    columns: Indices
    bounds: Floats

    def paid(self, x: Floats | None) -> bool:
        """Whether `x` leaves a bound at which a penalty would hold it, or is no point at all."""
        return x is None or bool((x[self.columns] != self.bounds).any())


def capped(
    cost: Floats, unit: float, lower: Floats | float, upper: Floats | float
) -> Penalties | None:
    """Lower the costs that are so large that a solver's sums would lose the others.

    `Search` does this by itself. Solve with the result's `cost`, and add its `constant`. Unless
    `paid(x)` is then true, x is optimal for the true costs too.

    Args:
        cost: The costs, which are minimised.
        unit: The size of an ordinary one. A penalty is above a million times that.
        lower: The variables' lower bounds. A cost is lowered only if it pushes towards a bound.
        upper: Their upper bounds.

    Returns:
        None if no cost is a penalty.
    """
    cap, sizes = CAP * unit, np.abs(cost)
    if sizes.max() <= cap:
        return None
    bounds = np.where(cost > 0, lower, upper)
    large = (sizes > cap) & (np.abs(bounds) < HUGE)
    if not large.any():
        return None
    lowered = np.where(large, cost.clip(-cap, cap), cost)
    constant = float((cost - lowered)[large] @ bounds[large])
    return Penalties(lowered, constant, large.nonzero()[0], bounds[large])
