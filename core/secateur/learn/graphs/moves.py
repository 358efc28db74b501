"""Local search on a partition."""

import numpy as np
from scipy import sparse

from ...arrays import Array, Floats, Indices
from ...toolkit.kernels import kernel

#: Gains below this share of the total weight are rounding error.
NO_GAIN = 1e-12
MOST_SWEEPS = 100


def move_nodes(affinity: sparse.csr_array, degrees: Floats, labels: Indices, k: int) -> Indices:
    """Move single nodes between k parts until no move helps. A label of k means "not placed yet".

    Raises the affinity inside parts, less each part's product of the sums of the two rows of
    `degrees`. With shares of the total weight for both, that is modularity.
    """
    both = sparse.csr_array(affinity + affinity.T)
    starts, others = both.indptr.astype(np.int64), both.indices.astype(np.int64)
    labels = labels.astype(np.int64)
    _sweep(starts, others, both.data, degrees[0].copy(), degrees[1].copy(), labels, k)
    return labels


@kernel
def _sweep(
    starts: Array, others: Array, ties: Floats, out: Floats, into: Floats, labels: Indices, k: int
) -> None:
    part_out, part_into, gains = np.zeros(k + 1), np.zeros(k + 1), np.zeros(k + 1)
    for node in range(len(labels)):
        part_out[labels[node]] += out[node]
        part_into[labels[node]] += into[node]
    for _ in range(MOST_SWEEPS):
        moved = False
        for node in range(len(labels)):
            old = labels[node]
            part_out[old] -= out[node]
            part_into[old] -= into[node]
            for part in range(k):
                gains[part] = -out[node] * part_into[part] - into[node] * part_out[part]
            for edge in range(starts[node], starts[node + 1]):
                if others[edge] != node:
                    gains[labels[others[edge]]] += ties[edge]
            best = gains[:k].argmax()
            if old == k or gains[best] > gains[old] + NO_GAIN:
                labels[node], moved = best, True
            part_out[labels[node]] += out[node]
            part_into[labels[node]] += into[node]
        if not moved:
            return
