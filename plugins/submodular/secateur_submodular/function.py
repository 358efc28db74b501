"""Gains of a user's own function, checked for the properties that greedy relies on."""

from math import inf

import numpy as np

import secateur as sc
from secateur.arrays import NO_ELEMENTS
from secateur.problems.parameters import Values

#: Errors up to this share of the function's value are rounding, even in single precision.
ROUNDING = 1e-5


class Evaluations:
    """The function's values around the items picked so far. None is asked for twice."""

    def __init__(self, problem: sc.Submodular, values: Values) -> None:
        self._problem, self._values = problem, values
        self._picked = NO_ELEMENTS
        self.value = problem.value(self._picked, values)
        self._value_with: dict[int, float] = {}
        self._earlier_gain: dict[int, float] = {}

    def gain(self, item: int) -> float:
        if item not in self._value_with:
            value = self._problem.value(np.append(self._picked, item), self._values)
            self._check(item, value - self.value, ROUNDING * max(abs(value), abs(self.value)))
            self._value_with[item] = value
        return max(self._value_with[item] - self.value, 0.0)

    def pick(self, item: int) -> None:
        self._picked = np.append(self._picked, item)
        self.value, self._value_with = self._value_with[item], {}

    def _check(self, item: int, gain: float, tolerance: float) -> None:
        earlier = self._earlier_gain.get(item, inf)
        if not -tolerance <= gain <= earlier + tolerance:
            change = f"adding item {item} to {sorted(self._picked.tolist())} gains {gain:g}"
            if gain < 0:
                raise ValueError(f"function is not monotone: {change}")
            raise ValueError(f"function is not submodular: {change}, but {earlier:g} to fewer")
        self._earlier_gain[item] = gain
