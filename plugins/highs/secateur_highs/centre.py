"""Where to start the simplex method: the previous optimum, or that of the average cost.

Under noise around a centre, the centre's optimum is nearer to the next one than the previous
optimum is. Under drift it is the other way round.
"""

import numpy as np

from secateur.arrays import Floats
from secateur.toolkit.kernels import hot_kernel

#: The average runs over about this many instances.
WINDOW = 64


class Centre:
    """The running average of the costs."""

    def __init__(self, size: int) -> None:
        self.cost = np.zeros(size)
        self._previous = self.cost
        self._count = self._reviewed_count = self._reviewed_round = 0
        self.nearer = False

    def add(self, cost: Floats) -> None:
        """Take in a cost, and note if it is `nearer` to the centre than to the previous cost."""
        self._count += 1
        self.nearer = _add(self.cost, self._previous, cost, 1 / min(self._count, WINDOW))
        self._previous = cost

    def review_due(self, round_number: int) -> bool:
        """Return True, once, each time that the centre's optimum is worth finding again."""
        added = self._count - self._reviewed_count
        if not self.nearer or added < min(max(3 * self._reviewed_count, 8), 4 * WINDOW):
            return False
        rounds = round_number - self._reviewed_round
        self._reviewed_count, self._reviewed_round = self._count, round_number
        # Only instances that needed a run are added. If most did not, the start is good already.
        return 2 * added > rounds


@hot_kernel
def _add(centre: Floats, previous: Floats, cost: Floats, weight: float) -> bool:
    lead = 0.0
    for j in range(len(cost)):
        offset = cost[j] - centre[j]
        lead += (cost[j] - previous[j]) ** 2 - offset**2
        centre[j] += weight * offset
    return lead > 0.0
