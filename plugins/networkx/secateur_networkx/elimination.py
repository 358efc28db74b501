"""The shape of a contraction hierarchy, which depends on no costs.

Nodes are taken out of the graph one by one, and the neighbours of each are joined by links. A
node's rank is its place in that order. Its lowest higher neighbour is its parent, and all its other
higher neighbours are ancestors too.
"""

import heapq
from typing import NamedTuple

import numpy as np

from secateur.arrays import Array, Indices
from secateur.toolkit.kernels import kernel

from .search import Graph, group_by_tail, with_room

#: A graph that needs more links than this for each arc and node has no useful hierarchy.
MOST_LINKS = 16
#: This many levels taken out below a node count as one more neighbour, so that trees stay low.
LEVELS = 4


class Shape(NamedTuple):
    """Links between ranks. Those up from v are `start[v]:start[v + 1]`, by ascending `high`."""

    start: Array
    low: Array
    high: Array
    below_start: Array
    below: Array
    """The links that come up to v are `below[below_start[v]:below_start[v + 1]]`, lowest first."""
    below_low: Array
    depth: Array
    """Each rank's number of ancestors."""
    high_depth: Array
    rank: Array
    slot: Array
    """For each arc: twice its link, plus one if it leads down. A loop has a spare link."""


def shape_of(graph: Graph, most_steps: int) -> Shape | None:
    """Return the shape, unless finding it takes more steps, or it has too many links."""
    nodes = len(graph.start) - 1
    tail, head = graph.tail.astype(np.int64), graph.head.astype(np.int64)
    pairs = np.sort(np.r_[tail * nodes + head, head * nodes + tail][np.tile(tail != head, 2)])
    ends = np.array(np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], nodes), np.uint32)
    both_ways = group_by_tail(ends[0], ends[1], ends[1], nodes)
    most_links = min(MOST_LINKS * (len(tail) + nodes), 2**28)
    rank, counts, neighbours = _eliminate(both_ways, most_steps, most_links)
    if len(counts) < nodes:
        return None
    low = np.arange(nodes, dtype=np.uint32).repeat(counts)
    down = group_by_tail(rank[neighbours], low, low, nodes)
    up = group_by_tail(down.head, down.tail, np.arange(len(low), dtype=np.uint32), nodes)
    below = np.empty_like(low)
    below[up.edge] = np.arange(len(low))
    depth = _depths(up)
    tail, head = rank[tail].astype(np.int64), rank[head].astype(np.int64)
    keys = up.tail.astype(np.int64) * nodes + up.head
    link = keys.searchsorted(np.minimum(tail, head) * nodes + np.maximum(tail, head))
    slot = (2 * np.where(tail == head, len(low), link) + (tail > head)).astype(np.uint32)
    links = up.start, up.tail, up.head, down.start, below, down.head
    return Shape(*links, depth, depth[up.head], rank, slot)


@kernel
def _eliminate(graph: Graph, most_steps: int, most_links: int) -> tuple[Array, Indices, Array]:
    """Take out a node with few neighbours each time, evenly over the graph.

    Return each node's rank; and by rank, end to end, how many neighbours it had then, and which.
    The counts are cut short on giving up.
    """
    nodes = len(graph.start) - 1
    pool, used = graph.head.copy(), len(graph.head)
    first = graph.start[:-1].astype(np.int64)
    degree = graph.start[1:] - first
    room, level, seen = degree.copy(), np.zeros_like(degree), np.full(nodes, -1)
    key = degree * 2**32 + np.arange(nodes)
    heap = [key[node] for node in range(nodes)]
    heapq.heapify(heap)
    rank, counts, links = np.empty(nodes, np.uint32), np.empty_like(degree), np.empty_like(pool)
    done = linked = steps = 0
    while done < nodes and steps <= most_steps and linked <= most_links:
        top = heapq.heappop(heap)
        node = top % 2**32
        if key[node] != top:
            continue
        around = pool[first[node] : first[node] + degree[node]]
        if used + len(around) ** 2 > 4 * most_links:
            break
        key[node], rank[node], counts[done] = -1, done, len(around)
        links = with_room(links, linked + len(around))
        for other in around:
            links[linked] = other
            at, count = first[other], degree[other]
            if count + len(around) > room[other]:
                room[other] = 2 * (count + len(around))
                pool = with_room(pool, used + room[other])
                first[other], used = used, used + room[other]
            end = np.uint64(first[other])
            for neighbour in pool[at : at + count]:
                seen[neighbour], pool[end] = linked, neighbour
                end += np.uint64(neighbour != node)
            seen[other] = linked
            for neighbour in around:
                pool[end] = neighbour
                end += np.uint64(seen[neighbour] != linked)
            degree[other] = np.int64(end) - first[other]
            level[other] = max(level[other], level[node] + 1)
            key[other] = (degree[other] + level[other] // LEVELS) * 2**32 + other
            heapq.heappush(heap, key[other])
            linked += 1
            steps += count + len(around)
        done += 1
    return rank, counts[:done], links[:linked]


@kernel
def _depths(up: Graph) -> Array:
    depth = np.zeros(len(up.start) - 1, np.uint32)
    for node in range(len(depth) - 1, -1, -1):
        if up.start[node] < up.start[node + 1]:
            depth[node] = depth[up.head[up.start[node]]] + 1
    return depth
