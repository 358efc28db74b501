"""The symmetric travelling-salesman problem."""

from collections.abc import Sequence
from math import isqrt
from typing import Any

import numpy as np

from ..arrays import Floats, as_floats
from .objective import LinearObjective

MAX_CITIES = 500


class Tour(LinearObjective):
    """Visit every city once, at least cost. `solution.route` lists the cities from city 0.

    Args:
        cost: A symmetric matrix, or one cost per pair in the order (0, 1), (0, 2), ... (1, 2), ...
            The parameter `cost` and a decision have that order.
    """

    _fixes_objective = True

    def __init__(self, cost: Any) -> None:
        cost = as_floats("cost", cost)
        cities = len(cost) if cost.ndim == 2 else (1 + isqrt(1 + 8 * cost.size)) // 2
        if not 3 <= cities <= MAX_CITIES:
            raise ValueError(f"a tour has 3 to {MAX_CITIES} cities, not {cities}")
        self.cities = cities
        self.first, self.second = (ends.copy() for ends in np.triu_indices(cities, 1))
        if cost.shape == (cities, cities):
            for a, b in np.argwhere(~np.isclose(cost, cost.T, atol=0, equal_nan=True)):
                raise ValueError(
                    f"cost must be symmetric, but cost[{a}, {b}] is {cost[a, b]} "
                    f"and cost[{b}, {a}] is {cost[b, a]}"
                )
            cost = cost[self.first, self.second]
        if cost.shape != self.first.shape:
            raise ValueError(
                f"cost must be a symmetric matrix, or one number per pair; not {cost.shape}"
            )
        super().__init__(cost)

    @property
    def names(self) -> Sequence[str]:
        return [f"{a}--{b}" for a, b in zip(self.first, self.second, strict=True)]

    def route(self, x: Floats) -> list[int]:
        """List the cities of the tour that `x` holds."""
        neighbours: list[set[int]] = [set() for _ in range(self.cities)]
        for a, b in zip(self.first[x > 0.5].tolist(), self.second[x > 0.5].tolist(), strict=True):
            neighbours[a].add(b)
            neighbours[b].add(a)
        route = [0]
        while len(route) < self.cities:
            route.append(min(neighbours[route[-1]].difference(route[-2:])))
        return route

    def identity(self) -> str:
        """Return what the fingerprint holds besides the parameters."""
        return "tour"

    def __repr__(self) -> str:
        return f"Tour({self.cities} cities)"
