"""Trips between any two nodes: by one search from each origin, or by a hierarchy once that pays."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

import secateur as sc
from secateur.arrays import Array, Floats, Indices, read_only
from secateur.problems.parameters import Values
from secateur.toolkit.kernels import hot_kernel, kernel

from . import search
from .elimination import shape_of
from .hierarchy import Hierarchy
from .search import ALL_EDGES, FOUND, NEGATIVE_CYCLE, OUT_OF_STEPS, STATUS, UNREACHABLE, Found

#: A visit by Dijkstra's algorithm takes as long as about this many steps on a hierarchy.
VISIT = 20
#: A hierarchy is first tried for after searches that cost this many visits to every node.
PATIENCE = 16
#: One kernel call makes about this many visits, so that Ctrl-C need not wait.
PIECE = 2**23

#: Some trips, by their places in a batch, and what was found for them.
Part = tuple[Indices, Found]


class Trips:
    """The whole graph as arrays. Arcs enter a zone at a node of its own, which none leave."""

    def __init__(self, problem: sc.ShortestPath) -> None:
        self._problem, count = problem, len(problem.nodes)
        self._nodes = count + int(problem.is_zone.sum())
        entrance = np.where(problem.is_zone, count - 1 + problem.is_zone.cumsum(), np.arange(count))
        tail, head, edge = problem.all_arcs
        self._graph, number, self._ascending = search.compile_arcs(
            tail, entrance[head], edge, np.ones(self._nodes, bool)
        )
        self._exit = number[:count].astype(np.int64)
        self._entrance = number[entrance].astype(np.int64)
        self._labels = search.Labels.of(self._graph)
        self._hierarchy: Hierarchy | None = None
        # A guess of one search's visits; and the visits that a hierarchy might have saved.
        self._search, self._missed, self._due = self._nodes / 2, 0.0, PATIENCE * self._nodes
        # The latest costs, the searches made under them, and whether the hierarchy has them.
        self._cost, self._searches, self._weighed = problem.parameter("cost").default, 0, False

    def solve(self, values: Values, time_limit: float) -> sc.Solution:
        """Answer one trip."""
        cost, (start, goal) = values["cost"], map(int, self._problem.ends(values))
        source, target, work = self._exit.item(start), self._entrance.item(goal), 0
        for most_visits in search.budgets(time_limit):
            if start != goal and (hierarchy := self._hierarchy_for(cost, 1, 2)):
                found = hierarchy.routes(cost, *np.array([[source], [target], [0]]))
                ended, length, visited = found[0].item(), found[1].item(), found[3].item()
                edges = found[4].astype(np.int64)
            else:
                query = source, target, self._ascending, most_visits
                ended, length, edges, visited = search.route(
                    self._graph, self._labels, cost, ALL_EDGES, *query
                )
                self._search += (visited - self._search) / 16
            work += visited
            if start == goal and ended <= UNREACHABLE:
                ended, length, edges = NEGATIVE_CYCLE if length < 0 else FOUND, 0.0, edges[:0]
            if ended == FOUND:
                return self._problem.solution(STATUS[ended], length, edges, work, start)
            if ended != OUT_OF_STEPS:
                return sc.Solution(STATUS[ended], work=work)
        return sc.Solution(sc.Status.LIMIT, work=work)

    def solve_batch(self, instances: sc.Instances, time_limit: float) -> sc.Batch | None:
        """Answer all trips, unless one takes so long that a clock has to be watched."""
        values, count = instances.merged(), len(instances)
        if not (most_visits := next(iter(search.budgets(time_limit)), 0)):
            return None
        costs, (starts, goals) = np.atleast_2d(values["cost"]), self._problem.ends(values)
        trips = np.empty((3, count), np.int64)
        trips[0], trips[1], trips[2] = (
            _first_equal(costs),
            self._exit[starts],
            self._entrance[goals],
        )
        ended, works, sizes = np.empty((3, count), np.int64)
        lengths, parts = np.empty(count), list(self._parts(costs, trips, most_visits))
        for these, found in parts:
            ended[these], lengths[these], offset, works[these], _ = found
            sizes[these] = offset[1:] - offset[:-1]
        if ended.max() == OUT_OF_STEPS:
            return None
        # From a zone to itself, the search found a round trip or none. Staying costs nothing.
        stays = (starts == goals) & (ended <= UNREACHABLE)
        if stays.any():
            ended[stays] = np.where(lengths[stays] < 0, NEGATIVE_CYCLE, FOUND)
            lengths[stays], sizes[stays] = np.where(lengths[stays] < 0, np.nan, 0.0), 0
        offset = np.zeros(count + 1, np.int64)
        edges = np.empty(sizes.cumsum(out=offset[1:])[-1], np.uint32)
        while parts:
            these, found = parts.pop()
            _scatter(found[4], found[2], these, edges, offset)
        starts = np.full(count, starts)
        return self._problem.batch(STATUS[ended], lengths, starts, edges, offset, works)

    def _parts(self, costs: Floats, trips: Indices, most_visits: int) -> Iterator[Part]:
        """Answer the trips whose costs many share by the hierarchy, and the rest by searches."""
        rows, sources, goals = trips
        order = np.argsort(rows * self._nodes + sources, kind="stable")
        ascending, left = rows[order], np.ones(len(order), bool)
        for row in np.flatnonzero(np.bincount(rows) > (len(costs) > 1)).tolist():
            run = slice(*ascending.searchsorted([row, row + 1]))
            these = order[run]
            origins = 1 + int(np.count_nonzero(np.diff(sources[these])))
            targets, numbers = np.unique(goals[these], return_inverse=True)
            if hierarchy := self._hierarchy_for(costs[row], origins, origins + len(targets)):
                left[run] = False
                blocks, places = np.divmod(numbers, hierarchy.kept)
                by_block = np.argsort(blocks, kind="stable")
                size = int(VISIT * PIECE / (hierarchy.climb + 1000)) + 1
                for first in range(0, len(these), size):
                    piece = by_block[first : first + size]
                    some = these[piece]
                    yield (
                        some,
                        hierarchy.routes(costs[row], sources[some], goals[some], places[piece]),
                    )
        if left.any():
            yield from self._searched(costs, trips, order[left], most_visits)

    def _searched(
        self, costs: Floats, trips: Indices, order: Indices, most_visits: int
    ) -> Iterator[Part]:
        keys = trips[0, order] * self._nodes + trips[1, order]
        firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        for first, last in pairwise([*firsts[:: PIECE // self._nodes + 1].tolist(), len(order)]):
            these = order[first:last]
            query = trips.take(these, axis=1), self._ascending, most_visits
            found = search.routes(self._graph, self._labels, costs, ALL_EDGES, *query)
            self._search = int(found[3].sum()) / max(int(np.count_nonzero(found[3])), 1)
            yield these, found

    def _hierarchy_for(self, cost: Floats, searches: int, climbs: int) -> Hierarchy | None:
        """Return the hierarchy under these costs, if it beats that many searches."""
        if not _same(cost, self._cost):
            self._cost, self._searches, self._weighed = read_only(cost.copy()), 0, False
        self._searches += searches
        if self._searches == 1 or not (self._weighed or self._grown(cost, searches)):
            return None
        hierarchy = self._hierarchy
        assert hierarchy is not None
        if hierarchy.climb * climbs > VISIT * searches * self._nodes:
            return None
        if not self._weighed:
            if hierarchy.triangles > VISIT * self._searches * self._search:
                return None
            hierarchy.weigh(self._cost)
            self._weighed = True
        return hierarchy

    def _grown(self, cost: Floats, searches: int) -> bool:
        """Whether there is a hierarchy that can take these costs. It is built once that pays."""
        if self._ascending or search.any_negative(cost):
            return False
        self._missed += searches * self._search
        if self._hierarchy is None and self._missed >= self._due:
            # Some graphs have none. Failing to find it may cost as much as the searches have.
            shape = shape_of(self._graph, int(VISIT * self._missed))
            self._hierarchy, self._due = (
                shape and Hierarchy(self._graph, shape),
                3 * int(self._missed),
            )
        return self._hierarchy is not None


@hot_kernel
def _scatter(found: Array, begins: Indices, these: Indices, edges: Array, offset: Indices) -> None:
    """Copy some trips' edges to their places among all."""
    for index, trip in enumerate(these):
        route, place = found[begins[index] :], edges[offset[trip] : offset[trip + 1]]
        for step in range(len(place)):
            place[step] = route[step]


@hot_kernel
def _first_equal(costs: Floats) -> Indices:
    """Return for each row an equal one, nearly always the first, so that they share searches."""
    bits, first = costs.view(np.uint64), np.arange(len(costs))
    table = np.full(4 * len(costs), -1)
    digests = np.zeros(len(costs), np.uint64)
    for row in range(len(costs) if len(costs) > 1 else 0):
        digest = np.uint64(0)
        for edge in range(bits.shape[1]):
            digest += (bits[row, edge] ^ (bits[row, edge] >> np.uint64(32))) * np.uint64(
                2 * edge + 1
            )
        digests[row], place = digest, np.int64(digest % np.uint64(len(table) - 1))
        while table[place] >= 0 and digests[table[place]] != digest:
            place = (place + 1) % len(table)
        if table[place] >= 0 and _same(costs[table[place]], costs[row]):
            first[row] = table[place]
        else:
            table[place] = row
    return first


@kernel
def _same(cost: Floats, other: Floats) -> bool:
    for edge in range(len(cost)):  # noqa: SIM110
        if cost[edge] != other[edge]:
            return False
    return True
