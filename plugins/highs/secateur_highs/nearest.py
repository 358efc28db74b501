"""Starting a full solve from the basis of the most similar earlier instance."""

from typing import Any

import numpy as np

from secateur.arrays import HUGE, Floats

#: An instance is summed, with random signs, into this many numbers. Those keep its distances.
SKETCH = 48
#: The most bases that are kept, and the most statuses in them.
MAX_BASES, MAX_STATUSES = 512, 2**25
#: A restart must factorise anew, so the squared distance must be below this share of the last's.
NEARER = 0.5


class Nearest:
    """The latest optimal bases of one LP, each with a sketch of its limits and costs."""

    def __init__(self, columns: int, variables: int) -> None:
        random = np.random.default_rng(0)
        self._hashes = [
            (random.integers(SKETCH, size=size), np.sign(random.random(size) - 0.5))
            for size in (2 * variables, columns)
        ]
        self._sketches = np.empty((min(MAX_BASES, MAX_STATUSES // (variables + 1) + 1), 2, SKETCH))
        self._bases: list[Any] = []
        self._count = 0
        self._sketch = np.empty((2, SKETCH))
        self._sketched: list[Floats | None] = [None, None]

    def start_for(self, limits: Floats, cost: Floats, unit: float) -> Any:
        """Return a `HighsBasis` that is a better start than the last one, or None.

        An array that is the very same as last time is not read again.
        """
        for part, (numbers, (bins, signs)) in enumerate(
            zip((limits, cost), self._hashes, strict=True)
        ):
            if numbers is not self._sketched[part]:
                self._sketched[part] = numbers
                plain = cost * unit if part else np.where(abs(limits) < HUGE, limits, 0.0).ravel()
                self._sketch[part] = np.bincount(bins, plain * signs, SKETCH)
        if len(self._bases) < 2:
            return None
        apart = self._sketches[: len(self._bases)] - self._sketch
        distances = np.einsum("ipk,ipk->pi", apart, apart)
        distances /= distances.sum(axis=1, keepdims=True) + 1e-300  # Both parts count alike.
        distances = distances[0] + distances[1]
        best, last = distances.argmin(), (self._count - 1) % len(self._sketches)
        return self._bases[best] if distances[best] < NEARER * distances[last] else None

    def add(self, basis: Any) -> None:
        """Keep the optimal basis of the instance that was last asked about."""
        place = self._count % len(self._sketches)
        self._sketches[place], self._bases[place : place + 1] = self._sketch, [basis]
        self._count += 1
