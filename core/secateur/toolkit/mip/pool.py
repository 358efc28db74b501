"""Earlier solutions of a MIP, as starting points for later instances."""

import numpy as np

from ...arrays import Floats
from ...contracts.memory import Memory
from ...problems.linear import LinearProblem
from .region import Region

#: The solutions that one training example keeps.
PER_EXAMPLE = 3
#: A stream keeps as many as hold this many numbers, rows' activities included, within these limits.
NUMBERS, LEAST, MOST = 2**17, 4, 1024

_KEY = "incumbents"


class Pool:
    """The solutions that a memory holds, the newest first and `most` at most."""

    def __init__(self, memory: Memory, most: int = PER_EXAMPLE) -> None:
        self._memory, self._most = memory, most

    @classmethod
    def of_stream(cls, problem: LinearProblem, memory: Memory) -> "Pool":
        """Return the pool of a memory that serves every instance of a problem."""
        return cls(memory, min(max(NUMBERS // max(sum(problem.A.shape), 1), LEAST), MOST))

    def points(self, size: int) -> Floats:
        """Return the solutions, one in each row. They are not to be trusted."""
        known = self._memory.arrays.get(_KEY)
        if known is None or known.shape[1:] != (size,) or known.dtype != np.float64:
            return np.empty((0, size))
        return known

    def add(self, x: Floats) -> None:
        """Keep `x` among the newer solutions."""
        known = self.points(len(x))
        if len(known) and known[0].tobytes() == x.tobytes():
            return
        same = (known == x).all(axis=1)
        if not same[: self._most // 2].any():  # Moving it to the front would copy them all.
            others = (known[~same] if same.any() else known)[: self._most - 1]
            self._memory.arrays[_KEY] = np.concatenate((x[None], others), dtype=np.float64)


def points_of(size: int, *pools: Pool) -> Floats:
    """Return the solutions of all these pools, one in each row."""
    points = [pool.points(size) for pool in pools]
    return points[0] if len(points) == 1 else np.concatenate(points)


def best_of(region: Region, cost: Floats, *pools: Pool) -> Floats | None:
    """Return the pools' solution of least cost that lies in the region, if there is one."""
    known = points_of(len(cost), *pools)
    if not len(known):
        return None
    costs = known @ cost
    if region.holds(first := known[costs.argmin()], rounded=False):  # As where only costs change.
        return first.copy()
    usable = region.contains(known).nonzero()[0]
    return known[usable[costs[usable].argmin()]].copy() if len(usable) else None
