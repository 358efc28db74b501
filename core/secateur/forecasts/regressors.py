"""Functions from rows of numbers to rows of numbers: layers, and sums of trees."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from ..arrays import Array, Floats, Indices

#: About how many pairs of a row and a tree are walked at a time.
_PAIRS = 2**16


@dataclass(frozen=True)
class Layers:
    """Linear layers, each a weight and a bias, with ReLUs between them.

    With `log_range`, of (2, outputs), they give logarithms, which are held to that range.
    """

    layers: list[tuple[Floats, Floats]]
    log_range: Floats | None = None

    def __call__(self, values: Floats) -> Floats:
        for depth, (weight, bias) in enumerate(self.layers):
            values = (np.maximum(values, 0.0) if depth else values) @ weight.T + bias
        return values if self.log_range is None else np.exp(values.clip(*self.log_range))

    def halfway_to(self, other: "Layers") -> "Layers":
        """Return the mean of two sets of weights, where one was trained from near the other."""
        pairs = zip(self.layers, other.layers, strict=True)
        return Layers([((v + w) / 2, (a + b) / 2) for (v, a), (w, b) in pairs], self.log_range)

    def arrays(self) -> dict[str, Array]:
        arrays = {} if self.log_range is None else {"log_range": self.log_range}
        for depth, (weight, bias) in enumerate(self.layers):
            arrays |= {f"weight{depth}": weight, f"bias{depth}": bias}
        return arrays


@dataclass(frozen=True)
class Trees:
    """A sum of complete binary trees of one depth, whose nodes are numbered level by level.

    Attributes:
        base: Where each output starts.
        outputs: For each tree, the output that it adds to.
        columns, thresholds: For each tree and inner node: a row goes right if it is above this.
        leaves: For each tree, what its leaves add.
    """

    base: Floats
    outputs: Indices
    columns: Indices
    thresholds: Floats
    leaves: Floats

    def __call__(self, values: Floats) -> Floats:
        rows = values.reshape(-1, values.shape[-1])
        sums = np.tile(self.base[:, None], len(rows))
        inner, step = self.columns.shape[1], _PAIRS // max(len(rows), 1) + 1
        flat, starts = rows.ravel(), np.arange(len(rows)) * rows.shape[1]
        for first in range(0, len(self.outputs), step):
            trees = np.arange(first, min(first + step, len(self.outputs)))[:, None]
            node = np.zeros((len(trees), len(rows)), np.intp)
            for _ in range(inner.bit_length()):
                at = trees * inner + node
                right = flat.take(starts + self.columns.take(at)) > self.thresholds.take(at)
                node = 2 * node + 1 + right
            added = self.leaves.take(trees * (inner + 1) + node - inner)
            for output, row in zip(self.outputs[trees[:, 0]].tolist(), added, strict=True):
                sums[output] += row
        return sums.T.reshape(*values.shape[:-1], len(self.base))

    def plus(self, other: "Trees") -> "Trees":
        """Return the sum of two."""
        joined = (np.concatenate([a, b]) for a, b in zip(self._nodes, other._nodes, strict=True))
        return Trees(self.base + other.base, *joined)

    def halfway_to(self, other: "Trees") -> "Trees":
        """Return the mean of two, where the other is this one with further trees."""
        leaves = other.leaves.copy()
        leaves[len(self.leaves) :] /= 2
        return Trees(other.base, other.outputs, other.columns, other.thresholds, leaves)

    @property
    def _nodes(self) -> tuple[Array, ...]:
        return self.outputs, self.columns, self.thresholds, self.leaves

    def arrays(self) -> dict[str, Array]:
        return dict(vars(self))


Regressor = Layers | Trees


def from_arrays(arrays: Mapping[str, Array]) -> Regressor:
    """Return the regressor whose `arrays()` are among these."""
    if "leaves" in arrays:
        return Trees(*(arrays[field.name] for field in fields(Trees)))
    depths = range(sum(name.startswith("weight") for name in arrays))
    layers = [(arrays[f"weight{depth}"], arrays[f"bias{depth}"]) for depth in depths]
    return Layers(layers, arrays.get("log_range"))
