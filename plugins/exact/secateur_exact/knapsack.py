"""Recognising a 0/1 knapsack with one or two rows, and preparing its numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import secateur as sc
from secateur.arrays import Floats
from secateur.problems.linear import LinearData

#: Beyond these sizes a general solver is the safer choice. The keys are numbers of rows.
MAX_ITEMS = {1: 1_000_000, 2: 1_000}
#: The states that one instance may visit before it is handed to a general solver.
MAX_WORK = 2**26
#: Under a time limit, the states allowed for each second: a small part of what would fit.
WORK_PER_SECOND = 2e7
#: Weights with up to this many decimals are turned into whole numbers, which add up exactly.
DECIMALS = 6
#: The share by which a capacity is widened, so that rounding error excludes nothing.
ROUNDING = 1e-12
#: A weight this many times the next smaller is a big M: that share of it would be a real weight.
BIG_M = 1e5


def offer(problem: sc.LinearProblem) -> sc.Offer | None:
    rows = problem.A.shape[0]
    if not (
        0 < problem.size <= MAX_ITEMS.get(rows, 0)
        and problem.integer.all()
        and (problem.A.data > 0).all()
        and _is_knapsack(problem.defaults)
        and not any(map(_has_big_m, np.split(problem.A.data, problem.A.indptr[1:-1])))
    ):
        return None
    shape = f"{problem.size} items and {'one capacity' if rows == 1 else 'two capacities'}"
    return sc.Offer(
        60,
        f"it is a 0/1 knapsack with {shape}, which a dynamic programme solves",
        lambda: Knapsack(problem),
        work="states",
        outlook=sc.Outlook.NO_GAIN,
        partial=True,
    )


def _has_big_m(weights: Floats) -> bool:
    if not len(weights) or weights.max() < BIG_M * weights.min() or _common_unit(weights):
        return False
    weights = np.sort(weights)
    return bool((weights[1:] >= BIG_M * weights[:-1]).any())


def _is_knapsack(data: LinearData) -> bool:
    return bool(
        (data.lower == 0).all()
        and (data.upper == 1).all()
        and (data.row_lower <= 0).all()
        and (data.row_upper >= 0).all()
    )


class Knapsack:
    """Solves instances that differ in values and capacities."""

    def __init__(self, problem: sc.LinearProblem) -> None:
        from . import states

        self._pack, self._space = states.pack_all, states.workspace
        self._gain, self._defaults = -problem.sign, problem.defaults
        weights = problem.A.toarray()
        units = np.array([_common_unit(row) for row in weights])
        self._whole, self._unit = units > 0, np.where(units > 0, units, 1.0)
        self._weights = np.zeros((2, problem.size))
        for row, unit in enumerate(units):
            self._weights[row] = (weights[row] / unit).round() if unit else weights[row]
        self._total = self._weights.sum(axis=1)[: len(weights)]
        self._default_room = self._room(self._defaults.row_upper)

    def _room(self, capacity: Floats) -> Floats:
        """Return two capacities for each instance, in the units of the weights."""
        widened = np.minimum(np.atleast_2d(capacity) / self._unit, self._total) * (1 + ROUNDING)
        room = np.zeros((len(widened), 2))
        room[:, : len(self._unit)] = np.where(self._whole, np.floor(widened), widened)
        return room

    def solve(self, data: LinearData, x: Floats, time_limit: float) -> int | None:
        defaults = self._defaults
        same_sides = data.row_upper is defaults.row_upper and data.row_lower is defaults.row_lower
        same_bounds = data.lower is defaults.lower and data.upper is defaults.upper
        if not ((same_sides and same_bounds) or _is_knapsack(data)):
            return None
        room = self._default_room if same_sides else self._room(data.row_upper)
        values = np.multiply(data.cost.reshape(-1, x.shape[1]), self._gain, order="C")
        most = int(min(MAX_WORK, time_limit * WORK_PER_SECOND))
        done = work = 0
        while done < len(x):  # The kernel returns now and then, so that Ctrl-C is heard.
            done, more = self._pack(values, self._weights, room, x, done, most, *self._space())
            if more < 0:
                return None
            work += more
        return work


def solve_each(knapsacks: Sequence[Any], costs: Floats) -> Floats | None:
    """Pack each knapsack for its row of costs, unless one is something else or too hard."""
    if not all(type(one) is Knapsack for one in knapsacks):
        return None
    values = costs * np.array([[one._gain] for one in knapsacks])
    x, space = np.zeros(costs.shape), knapsacks[0]._space()
    for row, one in enumerate(knapsacks):
        own = slice(row, row + 1), slice(one._weights.shape[1])
        if (
            one._pack(values[own], one._weights, one._default_room, x[own], 0, MAX_WORK, *space)[1]
            < 0
        ):
            return None
    return x


def _common_unit(weights: Floats) -> float:
    """Return the largest decimal number that divides every weight, or 0 if there is none."""
    for decimals in range(DECIMALS + 1):
        scaled = weights * 10**decimals
        whole = scaled.round()
        if whole.sum() < 0.1 / ROUNDING and (np.abs(scaled - whole) <= 1e-15 * scaled).all():
            return float(np.gcd.reduce(whole.astype(np.int64)) / 10**decimals)
    return 0.0
