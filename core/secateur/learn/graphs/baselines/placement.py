"""Classical ways to place k facilities."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from ....arrays import whole_number
from ..distances import Distances, cheapest
from ..graph import read_graph

#: Greedy compares all pairs of nodes. At this size their distances take 800 MB.
MAX_GREEDY_NODES = 10_000


def greedy(graph: Any, k: int = 5, *, weight: str | None = "weight") -> list[Hashable]:
    """Add, k times, the node that most lowers the largest distance, and then the mean."""
    graph = read_graph(graph, weight)
    if len(graph) > MAX_GREEDY_NODES:
        raise ValueError(
            f"greedy holds the distances between all pairs, so it takes {MAX_GREEDY_NODES:,} nodes "
            f"at most; this graph has {len(graph):,}"
        )
    k = min(whole_number("k", k, 1), len(graph))
    distances = Distances(graph, k)
    table = distances.table(np.flatnonzero(~distances.ignored))
    chosen: list[int] = []
    for _ in range(k):
        largest = table.max(axis=0)
        largest[chosen] = np.inf
        chosen.append(cheapest(largest, table.sum(axis=0)))
        np.minimum(table, table[:, [chosen[-1]]], out=table)
    return graph.named(np.array(chosen))


def gonzalez(
    graph: Any, k: int = 5, *, weight: str | None = "weight", seed: int = 0
) -> list[Hashable]:
    """Start at random and keep adding the farthest node: within twice the best, if undirected."""
    graph = read_graph(graph, weight)
    k = min(whole_number("k", k, 1), len(graph))
    distances = Distances(graph, k)
    order = np.random.default_rng(seed).permutation(len(graph))
    chosen = order[~distances.ignored[order]][:1]
    for _ in range(k - 1):
        nearest = distances.to_nearest(chosen)
        nearest[chosen] = -1
        chosen = np.append(chosen, order[nearest[order].argmax()])
    return graph.named(chosen)
