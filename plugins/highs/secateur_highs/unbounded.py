"""Rays that earlier solves found. A cost that falls along one is unbounded, with no solve."""

import numpy as np

from secateur.arrays import Floats
from secateur.toolkit.kernels import kernel

from .rays import NOISE

#: The most rays that are remembered, and the most numbers in them.
MAX_RAYS, MAX_NUMBERS = 32, 2**21
#: The evidence of a solution that one of them settled.
KNOWN_RAY = object()


class KnownRays:
    """The latest rays of one feasible region, which is not empty."""

    def __init__(self, columns: int) -> None:
        self._rays = np.empty((0, columns))
        self._most = min(MAX_RAYS, MAX_NUMBERS // (columns + 1))
        _falls(self._rays, np.empty(columns))  # Compile it now, not within a time limit.

    def add(self, ray: Floats) -> None:
        self._rays = np.concatenate(([ray], self._rays))[: self._most]

    def unbounded(self, cost: Floats) -> bool:
        """Whether a scaled cost, to be minimised, clearly falls along one of the rays."""
        return bool(len(self._rays)) and _falls(self._rays, cost)


@kernel
def _falls(rays: Floats, cost: Floats) -> bool:
    for k in range(len(rays)):
        slope = doubt = 0.0
        for j in range(len(cost)):
            slope += rays[k, j] * cost[j]
            # An entry that was dropped as noise may be real, and carry a huge penalty.
            doubt += abs(cost[j]) * (1e-6 * abs(rays[k, j]) + NOISE)
        if slope < -1e-6 - doubt:
            return True
    return False
