"""Which of many instances of one directed graph have a cycle of negative cost."""

import numpy as np

from ..arrays import Floats, Indices, Mask

#: A cycle is negative only by more than this share of its arcs' sizes, the rest being rounding.
_ROUNDING = 1e-12


def negative_cycles(tail: Indices, head: Indices, costs: Floats) -> Mask:
    """Return a flag for each row of `costs`, which has an entry for each arc.

    This is Bellman-Ford from all nodes at once. It ends when distances settle, or as soon as the
    arcs that they leave no slack on hold a cycle, with one arc that still shortens.
    """
    from scipy import sparse
    from scipy.sparse import csgraph

    order = np.argsort(head, kind="stable")
    tail, head, costs = tail[order], head[order], costs[:, order]
    costs = costs + _ROUNDING * np.abs(costs)
    entered, starts = np.unique(head, return_index=True)
    nodes = int(max(tail.max(), head.max())) + 1
    rows, distance = np.arange(len(costs)), np.zeros((len(costs), nodes))
    found = np.zeros(len(costs), dtype=bool)
    for step in range(1, nodes + 1):
        reach, known = distance[:, tail] + costs, distance[:, head]
        shortens = reach < known
        going = np.asarray(shortens.any(axis=1))
        if step > 1 and step.bit_count() == 1:  # All rows side by side, as one graph.
            row, arc = (reach <= known).nonzero()
            tails, heads = ((row * nodes + end[arc]).astype(np.int32) for end in (tail, head))
            graph = sparse.csr_array((np.ones(len(arc)), (tails, heads)), (distance.size,) * 2)
            part = csgraph.connected_components(graph, connection="strong")[1]
            cyclic = row[shortens[row, arc] & (part[tails] == part[heads])]
            found[rows[cyclic]], going[cyclic] = True, False
        if not len(rows := rows[going]):
            break
        costs, distance = costs[going], distance[going]
        nearest = np.minimum.reduceat(reach[going], starts, axis=1)
        distance[:, entered] = np.minimum(distance[:, entered], nearest)
    found[rows] = True
    return found
