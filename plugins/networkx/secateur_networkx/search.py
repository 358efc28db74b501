"""Shortest-path searches on arrays."""

from typing import NamedTuple

import numpy as np

from secateur.arrays import Array, Floats, Indices, Mask
from secateur.toolkit.kernels import hot_kernel, kernel

#: How a search ended.
FOUND, UNREACHABLE, NEGATIVE_CYCLE, OUT_OF_STEPS = range(4)
NOWHERE = np.uint32(2**32 - 1)


class Graph(NamedTuple):
    """Arcs grouped by tail: those of node v are `start[v]:start[v + 1]`."""

    start: Array
    tail: Array
    head: Array
    edge: Array


class Labels(NamedTuple):
    """A search's working space. Between searches every distance is infinite."""

    distance: Floats
    arc_in: Array
    queue: Array
    key: Floats
    touched: Array

    @classmethod
    def of(cls, graph: Graph) -> "Labels":
        nodes, arcs = len(graph.start), len(graph.head) + 2
        return cls(
            np.full(nodes, np.inf),
            np.empty(nodes, np.uint32),
            np.empty(max(arcs, nodes + 1), np.uint32),
            np.empty(arcs),
            np.empty(arcs, np.uint32),
        )


def group_by_tail(tail: Array, head: Array, edge: Array, nodes: int) -> Graph:
    # A kernel that returned the named tuple itself would be slower to call.
    return Graph(*_group_by_tail(tail, head, edge, nodes))


@kernel
def _group_by_tail(tail: Array, head: Array, edge: Array, nodes: int) -> tuple[Array, ...]:
    start = np.zeros(nodes + 2, np.uint32)
    for node in tail:
        start[node + 2] += 1
    for node in range(nodes):
        start[node + 2] += start[node + 1]
    tails, heads, edges = np.empty((3, len(tail)), np.uint32)
    for arc in range(len(tail)):
        place = start[tail[arc] + 1]
        start[tail[arc] + 1] += 1
        tails[place], heads[place], edges[place] = tail[arc], head[arc], edge[arc]
    return start[:-1], tails.copy(), heads.copy(), edges.copy()


@kernel
def topological_order(graph: Graph, source: int) -> Indices:
    """Order the nodes of an acyclic graph, in which `source` reaches all, so that arcs ascend."""
    waiting = np.bincount(graph.head, minlength=len(graph.start) - 1)
    order = np.full(len(waiting), source, np.int64)
    count = 1
    for place in range(len(order)):
        for arc in range(graph.start[order[place]], graph.start[order[place] + 1]):
            waiting[graph.head[arc]] -= 1
            if waiting[graph.head[arc]] == 0:
                order[count] = graph.head[arc]
                count += 1
    return order


@kernel
def dijkstra(
    graph: Graph, labels: Labels, cost: Floats, allowed: Mask, source: int, goal: int
) -> tuple[int, int]:
    """Settle nodes until `goal`. Return the nodes visited, and the length of `labels.touched`."""
    start, _, head, edge = graph
    distance, arc_in, heap, key, touched = labels
    distance[source], touched[0], heap[1], key[1] = 0.0, source, source, 0.0
    size = reached = 1
    visited = 0
    while size:
        node, length = heap[1], key[1]
        last, last_key, hole = heap[size], key[size], 1
        size -= 1
        while 2 * hole <= size:
            child = 2 * hole + (key[2 * hole + 1] < key[2 * hole])
            if key[child] >= last_key:
                break
            heap[hole], key[hole], hole = heap[child], key[child], child
        heap[hole], key[hole] = last, last_key
        if length > distance[node]:
            continue
        visited += 1
        if node == goal:
            break
        for arc in range(start[node], start[node + 1]):
            if len(allowed) and not allowed[edge[arc]]:
                continue
            neighbour, through = head[arc], length + cost[edge[arc]]
            if through < distance[neighbour]:
                distance[neighbour], arc_in[neighbour] = through, arc
                touched[reached] = neighbour
                reached += 1
                size += 1
                hole = size
                while hole > 1 and key[hole // 2] > through:
                    heap[hole], key[hole], hole = heap[hole // 2], key[hole // 2], hole // 2
                heap[hole], key[hole] = neighbour, through
    return visited, reached


@kernel
def _ascend(graph: Graph, labels: Labels, cost: Floats, allowed: Mask, source: int) -> int:
    """Solve a graph whose arcs all ascend, in one pass."""
    _, tail, head, edge = graph
    distance, arc_in = labels.distance, labels.arc_in
    distance[source] = 0.0
    for arc in range(len(head)):
        if len(allowed) and not allowed[edge[arc]]:
            continue
        node, through = head[arc], distance[tail[arc]] + cost[edge[arc]]
        known = distance[node]
        arc_in[node] = arc if through < known else arc_in[node]
        distance[node] = through if through < known else known
    return len(graph.start) - 1


@kernel
def _has_cycle(graph: Graph, labels: Labels) -> bool:
    """Whether following `arc_in` backwards can go round; such a cycle is negative."""
    tail, arc_in = graph.tail, labels.arc_in
    walk = np.full(len(graph.start) - 1, -1)
    for first in range(len(walk)):
        node = first
        while walk[node] < 0 and arc_in[node] != NOWHERE:
            walk[node] = first
            node = tail[arc_in[node]]
        if walk[node] == first:
            return True
    return False


@kernel
def _bellman_ford(
    graph: Graph, labels: Labels, cost: Floats, allowed: Mask, source: int, most_visits: int
) -> tuple[int, int]:
    """Correct labels first in, first out. Return how that ended, and the nodes visited."""
    start, _, head, edge = graph
    distance, arc_in, queue = labels.distance, labels.arc_in, labels.queue
    nodes = len(start) - 1
    queued = np.zeros(nodes, np.bool_)
    arc_in[:] = NOWHERE
    distance[source], queue[0] = 0.0, source
    visited, added = 0, 1
    while visited < added:
        node = queue[visited % nodes]
        queued[node] = False
        visited += 1
        for arc in range(start[node], start[node + 1]):
            if len(allowed) and not allowed[edge[arc]]:
                continue
            neighbour, step = head[arc], cost[edge[arc]]
            through = distance[node] + step
            # Rounding alone must not turn a cycle of cost zero into a negative one.
            if through + 1e-14 * (abs(through) + abs(step)) < distance[neighbour]:
                distance[neighbour], arc_in[neighbour] = through, arc
                if not queued[neighbour]:
                    queued[neighbour], queue[added % nodes] = True, neighbour
                    added += 1
        if (visited % nodes == 0 or visited == added) and _has_cycle(graph, labels):
            return NEGATIVE_CYCLE, visited
        if visited >= most_visits:
            return OUT_OF_STEPS, visited
    return FOUND, visited


@kernel
def trace(graph: Graph, arc_in: Array, source: int, goal: int) -> Indices:
    """Return the edges of the route that `arc_in` leads back along, from the source on."""
    tail, count, node = graph.tail, 0, goal
    while node != source:
        count, node = count + 1, tail[arc_in[node]]
    route, node = np.empty(count, np.int64), goal
    for place in range(count - 1, -1, -1):
        route[place], node = graph.edge[arc_in[node]], tail[arc_in[node]]
    return route


@kernel
def _any_negative(cost: Floats) -> bool:
    negative = False
    for i in range(len(cost)):
        negative |= cost[i] < 0.0
    return negative


@kernel
def _route(
    graph: Graph,
    labels: Labels,
    cost: Floats,
    allowed: Mask,
    source: int,
    goal: int,
    ascending: bool,
    most_visits: int,
) -> tuple[int, float, Indices, int]:
    ended, reached = FOUND, -1
    if ascending:
        visited = _ascend(graph, labels, cost, allowed, source)
    elif _any_negative(cost):
        ended, visited = _bellman_ford(graph, labels, cost, allowed, source, most_visits)
    else:
        visited, reached = dijkstra(graph, labels, cost, allowed, source, goal)
    distance = labels.distance
    length, route = distance[goal], np.empty(0, np.int64)
    if ended == FOUND and length == np.inf:
        ended = UNREACHABLE
    if ended == FOUND:
        route = trace(graph, labels.arc_in, source, goal)
    if reached < 0:
        distance[:] = np.inf
    for node in labels.touched[: max(reached, 0)]:
        distance[node] = np.inf
    return ended, length if ended == FOUND else np.nan, route, visited


@hot_kernel
def route(
    graph: Graph,
    labels: Labels,
    cost: Floats,
    allowed: Mask,
    source: int,
    goal: int,
    ascending: bool,
    most_visits: int,
) -> tuple[int, float, Indices, int]:
    """Search the `allowed` edges, or all if that is empty, by the method that the costs permit.

    Return how the search ended, the route's length and edges, and the nodes visited.
    """
    return _route(graph, labels, cost, allowed, source, goal, ascending, most_visits)


@hot_kernel
def routes(
    graph: Graph,
    labels: Labels,
    costs: Floats,
    allowed: Mask,
    source: int,
    goal: int,
    ascending: bool,
) -> tuple[Indices, Floats, Indices, Indices, Indices]:
    """`route` for each row of `costs`. Row i's edges are `edges[offset[i]:offset[i + 1]]`."""
    count = len(costs)
    ended, length, visited = np.empty(count, np.int64), np.empty(count), np.empty(count, np.int64)
    offset, edges = np.zeros(count + 1, np.int64), np.empty(16 * count, np.int64)
    for i in range(count):
        ended[i], length[i], found, visited[i] = _route(
            graph, labels, costs[i], allowed, source, goal, ascending, 2**62
        )
        offset[i + 1] = offset[i] + len(found)
        if offset[i + 1] > len(edges):
            edges = np.concatenate((edges, np.empty(offset[i + 1], np.int64)))
        for place in range(len(found)):
            edges[offset[i] + place] = found[place]
    return ended, length, edges[: offset[-1]], offset, visited
