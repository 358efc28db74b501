"""Settling a whole batch in one kernel call, wherever a known basis is optimal."""

import numpy as np

from secateur.arrays import Array, Floats, Indices, Mask
from secateur.toolkit.kernels import hot_kernel

from . import elimination
from .bases import Bases, recall
from .optimality import Products, check


@hot_kernel
def screen(
    factors: elimination.Factors,
    places: Array,
    moving: Indices,
    bounded: Indices,
    bases: Bases,
    rows: Products,
    columns: Products,
    raw_costs: Floats,
    sign: float,
    limits: Floats,
    costs: Floats,
    units: Floats,
    x: Floats,
    y: Floats,
) -> Mask:
    """Try the reference basis and `bases` on each instance; return which answers are proved.

    `raw_costs` and `limits` have one entry for all instances, or one each. The scaled costs, their
    units, x and y are filled in, and y must start at zero.
    """
    proved = np.zeros(len(x), np.bool_)
    reduced, steps = np.empty(len(moving)), np.empty(len(moving))
    multipliers = np.empty(len(bounded))
    faulty, severity = np.empty(len(places), np.int64), np.empty(len(places))
    for first in range(len(limits)):
        own = limits[first]
        vertex = elimination.vertex(factors, columns.lines, places, own)
        room, rests = elimination.shift_limits(own, vertex, moving)
        sides, fits = elimination.shift_limits(own, vertex, bounded)
        for i in range(first, len(x), len(limits)):
            raw_cost, cost, primal, dual = raw_costs[i % len(raw_costs)], costs[i], x[i], y[i]
            units[i], stays = elimination.price(
                factors, raw_cost, sign, moving, room, cost, reduced, dual
            )
            for j in range(len(primal)):
                primal[j] = vertex[j]
            if not (stays and rests and fits):
                if not recall(bases, reduced, room, sides, steps, multipliers):
                    continue
                elimination.expand(
                    factors, rows.lines, moving, steps, bounded, multipliers, cost, primal, dual
                )
            proved[i] = not check(rows, columns, own, cost, primal, dual, faulty, severity)
    return proved
