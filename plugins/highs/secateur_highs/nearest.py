"""Starting a full solve from the basis of the most similar earlier instance."""

from typing import Any

import numpy as np

from secateur.arrays import HUGE, Floats

#: An instance is summed, with random signs, into this many numbers. Those keep its distances.
SKETCH = 48
#: The most bases that are kept, and the most statuses in them.
MAX_BASES, MAX_STATUSES = 512, 2**25
#: A restart must factorise anew, so the squared distance must be below this share of the last's.
NEARER = 0.6


class Nearest:
    """The latest optimal bases of one LP, each with a sketch of its limits and costs."""

    def __init__(self, columns: int, variables: int) -> None:
        random = np.random.default_rng(0)
        self._hashes = [
            (random.integers(SKETCH, size=size), random.choice([-1.0, 1.0], size))
            for size in (2 * variables, columns)
        ]
        self._sketches = np.empty((min(MAX_BASES, MAX_STATUSES // (variables + 1) + 1), 2, SKETCH))
        self._bases: list[Any] = []
        self._count = 0
        self._sketch = np.empty((2, SKETCH))

    def start_for(self, limits: Floats, cost: Floats) -> Any:
        """Return a `HighsBasis` that is a better start than the last one, or None."""
        finite = np.where(np.abs(limits) < HUGE, limits, 0.0).ravel()
        for out, numbers, (bins, signs) in zip(
            self._sketch, (finite, cost), self._hashes, strict=True
        ):
            out[:] = np.bincount(bins, numbers * signs, SKETCH)
        if len(self._bases) < 2:
            return None
        distances = ((self._sketches[: len(self._bases)] - self._sketch) ** 2).sum(axis=2)
        distances = (distances / (distances.mean(axis=0) + 1e-300)).sum(axis=1)  # Both count alike.
        best, last = distances.argmin(), (self._count - 1) % len(self._sketches)
        return self._bases[best] if distances[best] < NEARER * distances[last] else None

    def add(self, basis: Any) -> None:
        """Keep the optimal basis of the instance that was last asked about."""
        place = self._count % len(self._sketches)
        self._sketches[place], self._bases[place : place + 1] = self._sketch, [basis]
        self._count += 1
