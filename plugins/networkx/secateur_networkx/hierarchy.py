"""Many routes under one set of costs, by a customizable contraction hierarchy.

That is the method of Dibbelt, Strasser and Wagner (2016). Each link of a `Shape` gets the length,
in either direction, of the shortest way through lower nodes. A shortest route then climbs from its
source to a common ancestor and descends to its target, so no search needs a queue. Costs must not
be negative.
"""

from typing import Any, NamedTuple

import numpy as np

from secateur.arrays import Array, Floats, Indices
from secateur.toolkit.kernels import hot_kernel, kernel

from .elimination import Shape
from .search import FOUND, NOWHERE, UNREACHABLE, Found, Graph, with_room

#: The climbs from targets that are kept at a time hold about this many labels.
KEPT_LABELS = 2**18


class Lengths(NamedTuple):
    """The hierarchy under some costs. Link k is slot 2k on the way up, and 2k + 1 down."""

    length: Floats
    parts: Array
    """Two entries a slot: its arc and NOWHERE, or its two slots, or NOWHERE while not looked up."""


class Hierarchy:
    """A graph's hierarchy, under the costs last given to `weigh`.

    Attributes:
        kept: For how many targets `routes` keeps the climb.
        triangles: The steps that `weigh` takes.
        climb: The steps of a climb, on average.
    """

    def __init__(self, graph: Graph, shape: Shape) -> None:
        self._graph, self._shape, slots = graph, shape, 2 * len(shape.low) + 2
        self._lengths = Lengths(np.empty(slots), np.empty(2 * slots, np.uint32))
        self._arrival = np.zeros(len(shape.rank), np.int64)
        self._height = int(shape.depth.max()) + 1
        self.kept = KEPT_LABELS // self._height or 1
        counts = np.diff(shape.start).astype(np.float64)
        self.triangles = float((counts * (counts - 1)).sum() / 2)
        self.climb = float(_climb_steps(shape).mean())

    def weigh(self, cost: Floats) -> None:
        """Take on these costs."""
        _weigh(self._graph, self._shape, self._lengths, cost)

    def routes(self, cost: Floats, sources: Indices, goals: Indices, places: Indices) -> Found:
        """Route trips. Neighbours share a source's climb; a goal's is kept in its place."""
        kept = int(places.max()) + 1, self._height
        state = self._graph, self._shape, self._lengths, self._arrival
        return _routes(*state, cost, sources, goals, places, *kept)


@kernel
def _climb_steps(shape: Shape) -> Floats:
    start, steps = shape.start, np.ones(len(shape.rank))
    for node in range(len(steps) - 1, -1, -1):
        if start[node] < start[node + 1]:
            steps[node] += steps[shape.high[start[node]]] + (start[node + 1] - start[node])
    return steps


@hot_kernel
def _weigh(graph: Graph, shape: Shape, lengths: Lengths, cost: Floats) -> None:
    start, low, high, below_start, below = shape[:5]
    length, parts = lengths
    length[:], parts[:] = np.inf, NOWHERE
    both = length.reshape(-1, 2)
    for arc in range(len(shape.slot)):
        both_ways = shape.slot[arc]
        length[both_ways] = min(length[both_ways], cost[graph.edge[arc]])
    best = np.empty((len(start), 2))  # From the node at hand to each higher one, and back.
    for node in range(len(start) - 1):
        for link in range(start[node], start[node + 1]):
            best[high[link], 0], best[high[link], 1] = both[link, 0], both[link, 1]
        for place in range(below_start[node], below_start[node + 1]):
            first = below[place]
            up, down = both[first, 0], both[first, 1]
            for link in range(np.uint32(first + 1), start[low[first] + 1]):
                top = high[link]
                there, back = down + both[link, 0], up + both[link, 1]
                old_there, old_back = best[top, 0], best[top, 1]
                best[top, 0] = there if there < old_there else old_there
                best[top, 1] = back if back < old_back else old_back
        for link in range(start[node], start[node + 1]):
            both[link, 0], both[link, 1] = best[high[link], 0], best[high[link], 1]
    for arc in range(len(shape.slot)):
        if length[shape.slot[arc]] == cost[graph.edge[arc]]:
            parts[2 * shape.slot[arc]] = arc


@kernel
def _climb(
    shape: Shape, length: Floats, node: Any, down: int, chain: Array, distance: Floats, via: Array
) -> None:
    """Label a node's ancestors by depth: who they are, how far, and by which link."""
    start, high, high_depth = shape.start, shape.high, shape.high_depth
    depth, way = shape.depth[node], length.reshape(-1, 2)[:, down]
    distance[:depth], distance[depth] = np.inf, 0.0
    for level in range(np.int64(depth), -1, -1):
        chain[level], here = node, distance[level]
        if here < np.inf:
            for link in range(start[node], start[node + 1]):
                top = high_depth[link]
                through = here + way[link]
                if through < distance[top]:
                    distance[top], via[top] = through, link
        if level:
            node = high[start[node]]


@kernel
def _split(shape: Shape, length: Floats, parts: Array, slot: int) -> None:
    """Find the two slots that a shortcut stands for. The lowest middle leaves it without loops."""
    below, below_low = shape.below, shape.below_low
    tail, head = shape.low[slot >> 1], shape.high[slot >> 1]
    if slot & 1:
        tail, head = head, tail
    at_tail, at_head = np.uint64(shape.below_start[tail]), np.uint64(shape.below_start[head])
    while True:  # The length is the very sum of two such slots, so this ends.
        left, right = below_low[at_tail], below_low[at_head]
        if left == right:
            first, second = 2 * below[at_tail] + 1, 2 * below[at_head]
            if length[first] + length[second] == length[slot]:
                parts[2 * slot], parts[2 * slot + 1] = first, second
                return
        at_tail += np.uint64(left <= right)
        at_head += np.uint64(right <= left)


@hot_kernel
def _routes(
    graph: Graph,
    shape: Shape,
    lengths: Lengths,
    arrival: Indices,
    cost: Floats,
    sources: Indices,
    goals: Indices,
    places: Indices,
    kept: int,
    height: int,
) -> Found:
    count, length, low, depth = len(sources), lengths.length, shape.low, shape.depth
    ended, total, visited = np.full(count, FOUND), np.zeros(count), np.zeros(count, np.int64)
    offset, edges, used = np.zeros(count + 1, np.int64), np.empty(64 * count, np.uint32), 0
    # The last row of these is the source's.
    chain, via = np.empty((kept + 1, height), np.uint32), np.empty((kept + 1, height), np.uint32)
    distance, holder = np.empty((kept + 1, height)), np.full(kept + 1, -1)
    stack, walk = np.empty(3 * height + 1, np.uint32), np.empty(len(arrival) + 1, np.uint32)
    for trip in range(count):
        source, goal, place = shape.rank[sources[trip]], shape.rank[goals[trip]], places[trip]
        for node, row, down in ((source, kept, 0), (goal, place, 1)):
            if holder[row] != node:
                _climb(shape, length, node, down, chain[row], distance[row], via[row])
                holder[row] = node
                visited[trip] += depth[node] + 1
        best, top = np.inf, 0
        for level in range(min(depth[source], depth[goal]) + 1):
            if chain[kept, level] != chain[place, level]:
                break
            if distance[kept, level] + distance[place, level] < best:
                best, top = distance[kept, level] + distance[place, level], level
        if best == np.inf:
            ended[trip], total[trip], offset[trip + 1] = UNREACHABLE, np.nan, used
            continue
        size = 0
        for node, row, down in ((goal, place, 1), (source, kept, 0)):
            level = top
            while level != depth[node]:
                stack[size] = 2 * via[row, level] + down
                level, size = depth[low[via[row, level]]], size + 1
            for below in range(size // 2 * down):  # The last step goes to the bottom.
                stack[below], stack[size - 1 - below] = stack[size - 1 - below], stack[below]
        steps = _unpack(graph, shape, lengths, stack, size, sources[trip], walk, arrival)
        edges = with_room(edges, used + steps)
        for step in range(steps):
            edges[used + step] = graph.edge[walk[step]]
            total[trip] += cost[edges[used + step]]
        used = offset[trip + 1] = used + steps
    return ended, total, offset, visited, edges[:used]


@kernel
def _unpack(
    graph: Graph,
    shape: Shape,
    lengths: Lengths,
    stack: Array,
    size: int,
    source: int,
    walk: Array,
    arrival: Indices,
) -> int:
    """Turn a stack of slots into arcs in `walk`, without loops of cost zero. Return how many."""
    (length, parts), head, steps = lengths, graph.head, 0
    while size:
        size -= 1
        slot = stack[size]
        while True:
            if parts[2 * slot] == NOWHERE:
                _split(shape, length, parts, slot)
            if parts[2 * slot + 1] == NOWHERE:
                break
            stack[size], slot, size = parts[2 * slot + 1], parts[2 * slot], size + 1
        arc = parts[2 * slot]
        node = head[arc]
        if node == source:
            steps = 0
        elif arrival[node] < steps and head[walk[arrival[node]]] == node:
            steps = arrival[node] + 1
        else:
            walk[steps], arrival[node] = arc, steps
            steps += 1
    return steps
