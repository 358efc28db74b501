"""Proving a route shortest, or finding the shorter one, without a priority queue.

Two learned arrays make that fast. `floor` holds costs that instances rarely undercut; distances
to the target under them bound what any route from a node can cost, once reduced by all that this
instance does undercut them. A node whose bound cannot beat the known route is not expanded. The
others are expanded in `order`, that of their usual distance from the source, so that few are
reached again later by a shorter way. Poor arrays make the search longer, never wrong.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from secateur import Memory
from secateur.arrays import HUGE, NO_ELEMENTS, Array, Floats, Indices, read_only
from secateur.toolkit.kernels import hot_kernel, kernel

from .search import ALL_EDGES, Graph, Labels, dijkstra, group_by_tail, trace

#: A route counts as shorter if it is by this share.
TOLERANCE = 1e-13
#: The floors are rescaled so that instances undercut them by about this share of a route.
UNDERCUT = 0.015
#: Floors are learned afresh after this many instances at most.
WINDOW = 256


class Guide(NamedTuple):
    """The graph with its nodes numbered in the learned order, and the learned bounds."""

    graph: Graph
    floor: Array
    remaining: Floats
    """Each node's distance to the target under `floor`."""
    distance: Floats
    arc_in: Array


class Prover:
    """What one memory has learned about the costs, compiled for `sweep`."""

    def __init__(self, graph: Graph, labels: Labels, source: int, goal: int, edges: int) -> None:
        self._graph, self._labels, self._source, self._goal = graph, labels, source, goal
        self._nodes = len(graph.start) - 1
        self._reverse = group_by_tail(graph.head, graph.tail, graph.edge, self._nodes)
        self._lowest = np.full(edges, np.inf, np.float32)
        self._total = np.zeros(edges, np.float32)
        self._guide: Guide | None = None
        self._seen = self._wasted = 0
        self._due = 4

    def observe(self, cost: Floats, memory: Memory) -> None:
        """Take in an instance's costs. Old floors are replaced less and less often."""
        self._seen += 1
        # Only the last instances before a renewal are read: the others would be out of date.
        if self._due - self._seen < 24:
            _accumulate(cost, self._lowest, self._total)
        if self._seen >= self._due:
            self._learn(memory)

    def _learn(self, memory: Memory) -> None:
        usual = self._distances(self._graph, self._total, self._source)
        memory.arrays["order"] = np.argsort(usual).astype(np.uint32)
        memory.arrays["floor"] = self._lowest.copy()
        self._lowest[:], self._total[:] = np.inf, 0.0
        self._due = self._seen + min(7 * self._seen, WINDOW)
        self._guide = None

    def _distances(self, graph: Graph, cost: Array, source: int) -> Floats:
        labels, cost = self._labels, read_only(cost.astype(np.float64))
        dijkstra(graph, labels, cost, ALL_EDGES, source, NO_ELEMENTS)
        distances = labels.distance[: self._nodes].copy()
        labels.distance[:] = np.inf
        return distances

    def _compile(self, memory: Memory) -> Guide | None:
        order, floor = memory.arrays.get("order"), memory.arrays.get("floor")
        # They may come from a file, and the kernels check no bounds.
        if floor is None or floor.shape != self._lowest.shape or floor.dtype.kind != "f":
            return None
        if order is None or order.shape != (self._nodes,) or order.dtype.kind not in "iu":
            return None
        if order.min() < 0 or order.max() >= self._nodes:
            return None
        rank = np.full(self._nodes, self._nodes, np.uint32)
        rank[order] = np.arange(self._nodes)
        if rank.max() == self._nodes:
            return None
        floor = np.where((floor > 0) & (floor < np.float32(HUGE)), floor, 0).astype(np.float32)
        remaining = self._distances(self._reverse, floor, self._goal)[order]
        _, tail, head, edge = self._graph
        graph = group_by_tail(rank[tail], rank[head], edge, self._nodes)
        self._ends = int(rank[self._source]), int(rank[self._goal])
        self._scale, self._wasted = 0.95, 0
        return Guide(graph, floor, remaining, np.empty(self._nodes), np.empty_like(rank))

    def improve(self, cost: Floats, known: float, memory: Memory) -> tuple[float, Indices, int]:
        """Return the shortest length, its edges if it beats `known`, and the nodes visited.

        The length is NaN where this method does not apply, or would take too long.
        """
        self._guide = self._guide or self._compile(memory)
        if self._guide is None:
            return np.nan, np.empty(0, np.int64), 0
        length, edges, visited, repeated, undercut = sweep(
            self._guide, cost, self._scale, known, *self._ends
        )
        if 0 < length < np.inf:
            excess = undercut / (UNDERCUT * length)
            self._scale *= min(max((excess + 1e-3) ** -0.012, 0.7), 1.03)
            self._scale = min(max(self._scale, 1e-3), 1e3)
        self._wasted += repeated
        if self._wasted > 20 * self._nodes:  # The order no longer fits the costs.
            self._due, self._wasted = min(self._due, self._seen + 4), 0
        return length, edges, visited


@kernel
def _accumulate(cost: Floats, lowest: Array, total: Array) -> None:
    for edge in range(len(cost)):
        value = np.float32(max(cost[edge], 0.0))
        lowest[edge] = min(lowest[edge], value)
        total[edge] += value


@kernel
def _undercut(cost: Floats, floor: Array, scale: float) -> float:
    """Sum how far the costs lie below the scaled floors. NaN if any is negative."""
    total, negative = 0.0, False
    for edge in range(len(cost)):
        below = scale * floor[edge] - cost[edge]
        total += below if below > 0.0 else 0.0
        negative |= cost[edge] < 0.0
    # Huge floors cancel against this sum, and their rounding must not pass for a bound.
    return np.nan if negative else total * (1 + 1e-8)


@hot_kernel
def sweep(
    guide: Guide, cost: Floats, scale: float, known: float, source: int, goal: int
) -> tuple[float, Indices, int, int, float]:
    """Correct labels, always at the lowest-numbered node whose label has changed.

    Return the shortest length (NaN on giving up), its edges if it beats `known`, the visits,
    those of them that went back in the order, and how far the costs undercut the floors.
    """
    graph, floor, remaining, distance, arc_in = guide
    start, _, head, edge = graph
    no_route, undercut = np.empty(0, np.int64), _undercut(cost, floor, scale)
    if np.isnan(undercut):
        return np.nan, no_route, 0, 0, undercut
    distance[:] = np.inf
    distance[source], distance[goal] = 0.0, min(distance[goal], known * (1 - TOLERANCE))
    to_beat = distance[goal]
    one = np.uint64(1)
    pending = np.zeros(len(distance) // 64 + 1, np.uint64)
    pending[source >> 6] = one << np.uint64(source & 63)
    word: Any = 0
    furthest: Any = 0
    visited = repeated = 0
    while word < len(pending):
        bits = pending[word]
        if not bits:
            word += 1
            continue
        pending[word] = bits & (bits - one)
        node = np.uint32(64 * word + np.int64(trailing_zeros(bits)))
        length = distance[node]
        if length + max(scale * remaining[node] - undercut, 0.0) >= distance[goal]:
            continue
        visited += 1
        repeated += int(node <= furthest)
        furthest = max(furthest, np.int64(node))
        if visited > 4 * len(distance):
            return np.nan, no_route, visited, repeated, undercut
        for arc in range(start[node], start[node + 1]):
            neighbour, through = head[arc], length + cost[edge[arc]]
            if through < distance[neighbour]:
                distance[neighbour], arc_in[neighbour] = through, arc
                pending[neighbour >> 6] |= one << np.uint64(neighbour & 63)
                word = min(word, np.int64(neighbour) >> 6)
    if not distance[goal] < to_beat:
        return known, no_route, visited, repeated, undercut
    return distance[goal], trace(graph, arc_in, source, goal), visited, repeated, undercut
