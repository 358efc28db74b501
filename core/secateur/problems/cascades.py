"""Sampling independent cascades. Importing this loads Numba."""

import numpy as np

from ..arrays import Array, Floats, Indices
from ..kernels import kernel


@kernel
def trace_backwards(
    first_arc: Indices,
    tail: Indices,
    chance: Floats,
    ends: Indices,
    room: int,
    random: np.random.Generator,
) -> tuple[Array, Array]:
    """For each of `ends`, draw the nodes whose influence reaches it. Arcs are grouped by head.

    Return those nodes end to end, and where each sample starts. Stops once they fill `room`.
    """
    size = len(first_arc) - 1
    nodes = np.empty(room + size, dtype=np.int32)  # Pages that are never touched cost nothing.
    starts = np.zeros(len(ends) + 1, dtype=np.int32)
    last_seen = np.full(size, -1)
    filled = sample = 0
    while sample < len(ends) and filled < room:
        cursor = filled
        nodes[filled], last_seen[ends[sample]] = ends[sample], sample
        filled += 1
        while cursor < filled:
            for arc in range(first_arc[nodes[cursor]], first_arc[nodes[cursor] + 1]):
                if last_seen[tail[arc]] != sample and random.random() < chance[arc]:
                    nodes[filled], last_seen[tail[arc]] = tail[arc], sample
                    filled += 1
            cursor += 1
        sample += 1
        starts[sample] = filled
    return nodes[:filled], starts[: sample + 1]
