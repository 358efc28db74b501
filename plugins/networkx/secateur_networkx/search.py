"""Shortest-path searches on arrays."""

from collections.abc import Iterable, Iterator
from math import inf
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from secateur import Status
from secateur.arrays import Array, Floats, Indices, Mask
from secateur.toolkit.kernels import hot_kernel, kernel

#: How a search ended.
FOUND, UNREACHABLE, NEGATIVE_CYCLE, OUT_OF_STEPS = range(4)
STATUS = np.array([Status.OPTIMAL, Status.INFEASIBLE, Status.UNBOUNDED, Status.LIMIT], object)
NOWHERE = np.uint32(2**32 - 1)
UNLIMITED = 2**62
ALL_EDGES = np.empty(0, dtype=bool)


#: For each trip how it ended, its length, where its edges begin, and its visits; then the edges.
Found = tuple[Indices, Floats, Indices, Indices, Array]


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


def budgets(time_limit: float) -> Iterable[int]:
    """Give the visits that a search may take, for as long as there is time to start over.

    Only a search with negative costs can run long, and kernels cannot read the clock.
    """
    return (UNLIMITED,) if time_limit == inf else _doubling(perf_counter() + time_limit)


def _doubling(deadline: float) -> Iterator[int]:
    most_visits = 100_000
    while perf_counter() < deadline:
        yield most_visits
        most_visits *= 2


def compile_arcs(
    tail: Indices, head: Indices, edge: Indices, used: Mask
) -> tuple[Graph, Array, bool]:
    """Return the graph on the used nodes, their numbers in it, and whether all its arcs ascend."""
    number, nodes = (used.cumsum() - 1).clip(0).astype(np.uint32), int(used.sum())
    edges = edge.astype(np.uint32)
    graph = group_by_tail(number[tail], number[head], edges, nodes)
    order = _topological_order(graph)
    if len(order) < nodes:
        return graph, number, False
    number = np.argsort(order).astype(np.uint32)[number]
    return group_by_tail(number[tail], number[head], edges, nodes), number, True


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
def _topological_order(graph: Graph) -> Indices:
    """Order the nodes so that arcs ascend. Those on a cycle, or after one, are left out."""
    waiting = np.zeros(len(graph.start) - 1, np.int64)
    for node in graph.head:
        waiting[node] += 1
    order, count = np.empty_like(waiting), 0
    for node in range(len(order)):
        order[count] = node
        count += waiting[node] == 0
    for place in range(len(order)):
        if place == count:
            break
        for arc in range(graph.start[order[place]], graph.start[order[place] + 1]):
            waiting[graph.head[arc]] -= 1
            if waiting[graph.head[arc]] == 0:
                order[count] = graph.head[arc]
                count += 1
    return order[:count]


@kernel
def dijkstra(
    graph: Graph, labels: Labels, cost: Floats, allowed: Mask, source: int, goals: Indices
) -> tuple[int, Any]:
    """Settle the goals, or all nodes if there are none.

    Return the nodes visited, and the length of `labels.touched`.
    """
    start, _, head, edge = graph
    distance, arc_in, heap, key, touched = labels
    distance[source], touched[0], heap[1], key[1] = 0.0, source, source, 0.0
    one: Any = np.uint64(1)  # Unsigned places need no test for a negative index.
    size = reached = one
    visited = settled = 0
    goal = goals[0] if len(goals) else -1
    while size:
        node, length = heap[1], key[1]
        last, last_key, hole = heap[size], key[size], one
        size -= one
        while hole + hole <= size:
            child = hole + hole + np.uint64(key[hole + hole + one] < key[hole + hole])
            if key[child] >= last_key:
                break
            heap[hole], key[hole], hole = heap[child], key[child], child
        heap[hole], key[hole] = last, last_key
        if length > distance[node]:
            continue
        visited += 1
        if node == goal:
            while settled < len(goals) and distance[goals[settled]] <= length:
                settled += 1
            if settled == len(goals):
                break
            goal = goals[settled]
        for arc in range(start[node], start[node + 1]):
            if len(allowed) and not allowed[edge[arc]]:
                continue
            neighbour, through = head[arc], length + cost[edge[arc]]
            if through < distance[neighbour]:
                distance[neighbour], arc_in[neighbour] = through, arc
                touched[reached] = neighbour
                reached += one
                size += one
                hole = size
                while hole > one:
                    parent = np.uint64(hole) // np.uint64(2)
                    if key[parent] <= through:
                        break
                    heap[hole], key[hole], hole = heap[parent], key[parent], parent
                heap[hole], key[hole] = neighbour, through
    return visited, np.int64(reached)


@kernel
def _ascend(graph: Graph, labels: Labels, cost: Floats, allowed: Mask, source: int) -> int:
    """Solve a graph whose arcs all ascend, in one pass."""
    _, tail, head, edge = graph
    distance, arc_in = labels.distance, labels.arc_in
    distance[source] = 0.0
    for arc in range(graph.start[source], graph.start[-1]):
        if len(allowed) and not allowed[edge[arc]]:
            continue
        node, through = head[arc], distance[tail[arc]] + cost[edge[arc]]
        known = distance[node]
        arc_in[node] = arc if through < known else arc_in[node]
        distance[node] = through if through < known else known
    return len(graph.start) - 1


@kernel
def _flood_cycles(graph: Graph, labels: Labels, cost: Floats, allowed: Mask) -> None:
    """Give the distance -inf to all that a cycle of `arc_in` leads to; such a cycle is negative."""
    start, tail, head, edge = graph
    distance, arc_in, stack = labels.distance, labels.arc_in, labels.touched
    walk = np.full(len(start) - 1, -1)
    for first in range(len(walk)):
        node = first
        while walk[node] < 0 and arc_in[node] != NOWHERE:
            walk[node] = first
            node = tail[arc_in[node]]
        if walk[node] != first:
            continue
        distance[node], arc_in[node], stack[0], size = -np.inf, NOWHERE, node, 1
        while size:
            size -= 1
            for arc in range(start[stack[size]], start[stack[size] + 1]):
                is_open = cost[edge[arc]] < np.inf and (not len(allowed) or allowed[edge[arc]])
                if is_open and distance[head[arc]] > -np.inf:
                    distance[head[arc]], arc_in[head[arc]] = -np.inf, NOWHERE
                    stack[size] = head[arc]
                    size += 1


@kernel
def _bellman_ford(
    graph: Graph, labels: Labels, cost: Floats, allowed: Mask, source: int, most_visits: int
) -> tuple[int, int]:
    """Correct labels first in, first out. Return FOUND or OUT_OF_STEPS, and the nodes visited."""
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
            # Rounding alone must not turn a cycle of cost zero into a negative one. From a flooded
            # node, the sum is NaN.
            if through + 1e-14 * (abs(through) + abs(step)) < distance[neighbour]:
                distance[neighbour], arc_in[neighbour] = through, arc
                if not queued[neighbour]:
                    queued[neighbour], queue[added % nodes] = True, neighbour
                    added += 1
        if visited % nodes == 0 or visited == added:
            _flood_cycles(graph, labels, cost, allowed)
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
def any_negative(cost: Floats) -> bool:
    negative = False
    for i in range(len(cost)):
        negative |= cost[i] < 0.0
    return negative


@kernel
def _search(
    graph: Graph,
    labels: Labels,
    cost: Floats,
    allowed: Mask,
    source: int,
    goals: Indices,
    ascending: bool,
    negative: bool,
    most_visits: int,
) -> tuple[int, int, int]:
    """Label the goals. Return FOUND or OUT_OF_STEPS, the visits, and what `_clear` needs."""
    if ascending:
        return FOUND, _ascend(graph, labels, cost, allowed, source), -1
    if negative:
        ended, visited = _bellman_ford(graph, labels, cost, allowed, source, most_visits)
        return ended, visited, -1
    visited, reached = dijkstra(graph, labels, cost, allowed, source, goals)
    return FOUND, visited, reached


@kernel
def _read(
    graph: Graph, labels: Labels, ended: int, source: int, goal: int
) -> tuple[int, float, Indices]:
    length = labels.distance[goal]
    if ended == FOUND and abs(length) < np.inf:
        return FOUND, length, trace(graph, labels.arc_in, source, goal)
    if length == -np.inf:
        ended = NEGATIVE_CYCLE
    return UNREACHABLE if ended == FOUND else ended, np.nan, np.empty(0, np.int64)


@kernel
def _clear(labels: Labels, reached: int) -> None:
    distance = labels.distance
    if reached < 0:
        distance[:] = np.inf
    for node in labels.touched[: max(reached, 0)]:
        distance[node] = np.inf


@kernel
def with_room(edges: Array, needed: int) -> Array:
    """Return `edges`, or a longer copy if it has fewer entries than `needed`."""
    if needed <= len(edges):
        return edges
    longer = np.empty(2 * needed, np.uint32)
    for place in range(len(edges)):
        longer[place] = edges[place]
    return longer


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
    negative = not ascending and any_negative(cost)
    ended, visited, reached = _search(
        graph, labels, cost, allowed, source, np.full(1, goal), ascending, negative, most_visits
    )
    ended, length, edges = _read(graph, labels, ended, source, goal)
    _clear(labels, reached)
    return ended, length, edges, visited


@hot_kernel
def routes(
    graph: Graph,
    labels: Labels,
    costs: Floats,
    allowed: Mask,
    trips: Indices,
    ascending: bool,
    most_visits: int,
) -> Found:
    """`route` for each trip, a column with the row of its costs, its source and its goal.

    Neighbours with the same row and source share a search.
    """
    rows, sources, goals, count = trips[0], trips[1], trips[2], trips.shape[1]
    ended, length, visited = np.empty(count, np.int64), np.empty(count), np.zeros(count, np.int64)
    offset, edges = np.zeros(count + 1, np.int64), np.empty(16 * count, np.uint32)
    first = used = 0
    negative = False
    while first < count:
        cost, source, last = costs[rows[first]], sources[first], first + 1
        while last < count and rows[last] == rows[first] and sources[last] == source:
            last += 1
        if not ascending and (not first or rows[first] != rows[first - 1]):
            negative = any_negative(cost)
        outcome, visited[first], reached = _search(
            graph,
            labels,
            cost,
            allowed,
            source,
            goals[first:last],
            ascending,
            negative,
            most_visits,
        )
        for i in range(first, last):
            ended[i], length[i], found = _read(graph, labels, outcome, source, goals[i])
            if used + len(found) > len(edges):
                edges = with_room(edges, used + len(found))
            for place in range(len(found)):
                edges[used + place] = found[place]
            used = offset[i + 1] = used + len(found)
        _clear(labels, reached)
        first = last
    return ended, length, offset, visited, edges[:used]
