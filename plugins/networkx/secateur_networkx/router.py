"""The warm state for one shortest-path problem."""

from functools import cache, cached_property
from math import inf, isnan

import numpy as np

import secateur as sc
from secateur import Status
from secateur.arrays import NO_ELEMENTS, Floats, Indices, Mask, read_only

from . import search
from .proof import Prover
from .search import ALL_EDGES, STATUS
from .trips import PATIENCE, Trips

#: Costs, in visits by Dijkstra: of a visit by a proof, of an edge that it reads, and of the rest.
PROOF_VISIT, PROOF_EDGE, PROOF = 0.35, 0.02, 250


class Router:
    """The arcs that can matter to the problem's own trip; if acyclic, in topological order.

    Attributes:
        effort: What all searches and proofs have cost, in visits by Dijkstra's algorithm.
    """

    def __init__(self, problem: sc.ShortestPath, proving: bool) -> None:
        self._problem, self._proving = problem, proving
        self.effort = 0.0
        tail, head, edge = problem.arcs
        used = np.zeros(len(problem.nodes), dtype=bool)
        used[tail] = used[head] = used[[problem.start, problem.goal]] = True
        self._graph, number, ascending = search.compile_arcs(tail, head, edge, used)
        self._labels = search.Labels.of(self._graph)
        self._query = int(number[problem.start]), int(number[problem.goal]), ascending
        self._trips, self._starts = np.empty((3, 0), np.int64), NO_ELEMENTS  # Of the last batch.

    @cached_property
    def trips(self) -> Trips:
        """The whole graph, for instances that have ends of their own."""
        _load_trip_kernels()
        return Trips(self._problem)

    def solve(self, cost: Floats, allowed: Mask | None, time_limit: float) -> sc.Solution:
        """Search the allowed edges, or all of them."""
        allowed, work = ALL_EDGES if allowed is None else allowed, 0
        for most_visits in search.budgets(time_limit):
            ended, length, edges, visited = search.route(
                self._graph, self._labels, cost, allowed, *self._query, most_visits
            )
            work += visited
            self.effort += visited
            if ended != search.OUT_OF_STEPS:
                return self._solution(ended, length, edges, work)
        return sc.Solution(Status.LIMIT, work=work)

    def mark_route(self, cost: Floats, x: Floats) -> bool:
        """Set the best route's entries of x to 1, if there is one. Both arrays may be too long."""
        cost, (source, goal, ascending) = cost[: self._problem.size], self._query
        ended, _, edges, _ = search.route(
            self._graph, self._labels, cost, ALL_EDGES, source, goal, ascending, search.UNLIMITED
        )
        x[edges] = 1.0
        return bool(ended == search.FOUND)

    def solve_batch(
        self, costs: Floats, allowed: Mask | None, time_limit: float
    ) -> sc.Batch | None:
        """Search for every row of costs in one kernel call, unless a clock has to be watched."""
        if time_limit < inf:
            return None
        allowed = ALL_EDGES if allowed is None else allowed
        if len(self._trips[0]) != len(costs):
            self._trips = np.empty((3, len(costs)), np.int64)
            self._trips[0] = np.arange(len(costs))
            self._trips[1], self._trips[2] = self._query[:2]
            self._starts = np.full(len(costs), self._problem.start)
        ended, lengths, offset, visited, edges = search.routes(
            self._graph, self._labels, costs, allowed, self._trips, self._query[2], search.UNLIMITED
        )
        batch = self._problem.batch(STATUS[ended], lengths, self._starts, edges, offset, visited)
        self.effort += batch.work
        return batch

    def _solution(self, ended: int, length: float, edges: Indices, work: int) -> sc.Solution:
        if ended == search.FOUND:
            return self._problem.solution(Status.OPTIMAL, length, edges, work)
        return sc.Solution(STATUS[ended], work=work)

    def _prover(self, memory: sc.Memory) -> Prover:
        if memory.scratch is None:
            source, goal, _ = self._query
            memory.scratch = Prover(self._graph, self._labels, source, goal, self._problem.size)
        return memory.scratch

    def observe(self, cost: Floats, memory: sc.Memory) -> None:
        """Learn from an instance's costs whatever makes later proofs short."""
        if self._proving:
            self._prover(memory).observe(cost, memory)

    def certify(
        self, cost: Floats, answer: sc.Solution, memory: sc.Memory
    ) -> sc.Solution | Indices:
        """Return the answer if it is shortest, or the shorter route; else ask for a full search."""
        if answer.status is Status.UNBOUNDED:  # The cycle is on the way in the whole graph too.
            return answer
        if answer.status is not Status.OPTIMAL:
            return NO_ELEMENTS
        length, edges, visited = self._prover(memory).improve(cost, answer.objective, memory)
        self.effort += PROOF + PROOF_VISIT * visited + PROOF_EDGE * len(cost)
        if len(edges):
            return self._solution(search.FOUND, length, edges, visited)
        answer.work += visited
        return NO_ELEMENTS if isnan(length) else answer


@cache
def load_kernels(pruning: bool) -> None:
    """Run every kernel once, so that compiling counts against no time limit or timing."""
    problem = sc.ShortestPath([(0, 1)], [1.0], 0, 1)
    router, memory, costs = Router(problem, True), sc.Memory(1), read_only(np.ones((1, 1)))
    router.solve_batch(costs, None, inf)
    answer = router.solve(costs[0], None, inf)
    while pruning and router.certify(costs[0], answer, memory) is not answer:
        router.observe(costs[0], memory)


@cache
def _load_trip_kernels() -> None:
    """Do so for trips at the first one, and not when a hierarchy begins to pay in mid-stream."""
    problem = sc.ShortestPath([(0, 1)], [1.0], 0, 1, directed=False)
    trips, instances = Trips(problem), problem.instances({"source": [0, 1]})
    for _ in range(PATIENCE + 1):
        trips.solve_batch(instances, inf)
