"""What all the backends that serve one solver have in common."""

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from .memory import Memory

#: Names the arrays that hold records. They say nothing of rows or columns, so outlive any change.
RECORD = "record/"
#: A record with a larger number is damaged.
LARGEST = 1e17


class Shared:
    """Outlives each backend's state, as when the matrix changes or another backend takes the lead.

    Costs are in seconds for a solver that is timed, and otherwise in units of `Solution.work`.

    Attributes:
        memory: The stream's memory. A pruner's is its own, so whatever is put here is saved.
            Replace its arrays rather than write into them.
        tools: Warm helpers by name, which can always be rebuilt.
        common: The cost so far of using those tools, which is the same whichever backend asks.
        saved: The cost that shortcuts are known to have saved so far.
        on_trial: Whether the present solve only shows how fast a backend is. If it is stopped,
            nobody wants its best point.
        work_limit: The most work that the present solve should take.
    """

    def __init__(self) -> None:
        self.memory = Memory()
        self.tools: dict[str, Any] = {}
        self.common = self.saved = 0.0
        self.on_trial, self.work_limit = False, inf

    def read(self, name: str, count: int) -> list[float]:
        """Return the numbers recorded under a name; zeros unless there are that many."""
        known = self.memory.arrays.get(RECORD + name)
        if known is not None and known.shape == (count,) and known.dtype == np.float64:
            numbers: list[float] = known.tolist()
            if all(0 <= number < LARGEST for number in numbers):
                return numbers
        return [0.0] * count

    def write(self, name: str, numbers: Sequence[float]) -> None:
        """Record some numbers, none of them negative."""
        self.memory.arrays[RECORD + name] = np.array(numbers, dtype=np.float64)
