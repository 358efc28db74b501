"""Settling a batch in one compiled call, wherever a known basis is optimal."""

from collections.abc import Callable
from copy import copy
from functools import partial

import numpy as np

import secateur as sc
from secateur import Status
from secateur.arrays import NO_ELEMENTS, Floats, read_only

from .bases import MAX_TIGHT
from .instances import Screened
from .scaled import ScaledLp
from .small import SmallLp, all_duals

_STATUSES = np.array([Status.FAILED, Status.OPTIMAL], dtype=object)


def screen(
    lp: ScaledLp,
    small: SmallLp,
    instances: sc.Instances,
    scaled_cost: Callable[[Floats], tuple[Floats, float]],
    x: Floats,
) -> tuple[sc.Batch, int]:
    """Return the proved answers, with the status `failed` for the other instances.

    Also return how many of them the reference basis has given.
    """
    count, moves = len(instances), lp.problem.moves(instances.merged())
    limits, places, numbers = lp.own_limits.copy(), [NO_ELEMENTS], [np.empty((count, 0))]
    for where, moved in lp.moved_limits(moves):
        if moved.ndim == 1:
            limits.ravel()[where] = moved
        else:
            places.append(np.r_[where])
            numbers.append(moved)
    (given, offset), shared = lp.objective(moves), None
    if given.ndim == 1:
        shared, unit = scaled_cost(given)
        given, costs, units = np.empty((0, lp.n)), shared[None], np.array([unit])
    else:
        costs, units = np.empty(given.shape), np.empty(count)
    listed = count, min(MAX_TIGHT, len(small.bounded))
    answers = np.empty(count, bool), np.empty(count), x
    out = Screened(*answers, costs, units, np.zeros(listed, np.int64), np.zeros(listed))
    moving = np.concatenate(places), np.ascontiguousarray(np.concatenate(numbers, axis=1))
    at_home = small.screen(
        (limits, *moving, read_only(np.ascontiguousarray(given)), lp.sign), shared, out
    )
    out.objective[:] += offset
    duals = partial(all_duals, small.factors, small.whole.rows.lines)
    lp = copy(lp)  # The original may take other entries before a solution is read.

    def solution(i: int) -> sc.Solution:
        if not out.proved[i]:
            return sc.Solution(Status.FAILED)
        cost, priced = costs[i % len(costs)], np.count_nonzero(out.prices[i])
        own = partial(duals, out.priced[i, :priced], out.prices[i, :priced], cost)
        details = lp.dual_details({}, cost, units[i % len(costs)], own)
        return sc.Solution(Status.OPTIMAL, float(out.objective[i]), out.x[i].copy(), **details)

    statuses = _STATUSES[out.proved.view(np.int8)]
    return sc.Batch(statuses, out.objective, out.x, solution=solution), at_home
