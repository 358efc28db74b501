"""Sampling independent cascades. Importing this loads Numba."""

import numpy as np

from ..arrays import Array, Floats, Indices
from ..toolkit.kernels import kernel

#: A node that reaches this many samples has its influence known to about 3%.
ENOUGH_HITS = 1000


@kernel
def trace_backwards(
    first_arc: Indices,
    tail: Indices,
    chance: Floats,
    ends: Indices,
    least: int,
    most: int,
    room: int,
    random: np.random.Generator,
) -> tuple[Array, Array]:
    """Draw the nodes whose influence reaches each of `ends`, in turn. Arcs are grouped by head.

    It draws `least` samples, then up to `most` until some node has enough hits, and stops in any
    case once they fill `room`. Return their nodes end to end, and where each sample starts.
    """
    size = len(first_arc) - 1
    nodes = np.empty(room + size, dtype=np.int32)  # Pages that are never touched cost nothing.
    starts = np.zeros(most + 1, dtype=np.int32)
    last_seen, hits = np.full(size, -1), np.zeros(size, dtype=np.int64)
    filled = sample = most_hits = 0
    while sample < (most if most_hits < ENOUGH_HITS else least) and filled < room:
        cursor, end = filled, ends[sample % size]
        nodes[filled], last_seen[end] = end, sample
        filled += 1
        while cursor < filled:
            node = nodes[cursor]
            hits[node] += 1
            most_hits = max(most_hits, hits[node])
            for arc in range(first_arc[node], first_arc[node + 1]):
                if last_seen[tail[arc]] != sample and random.random() < chance[arc]:
                    nodes[filled], last_seen[tail[arc]] = tail[arc], sample
                    filled += 1
            cursor += 1
        sample += 1
        starts[sample] = filled
    return nodes[:filled], starts[: sample + 1]
