"""The warm state for one shortest-path problem."""

from functools import cache
from math import inf, isnan
from time import perf_counter

import numpy as np

import secateur as sc
from secateur import Status
from secateur.arrays import NO_ELEMENTS, Floats, Indices, Mask, read_only

from . import search
from .proof import Prover

_STATUS = np.array([Status.OPTIMAL, Status.INFEASIBLE, Status.UNBOUNDED, Status.LIMIT], object)
_ALL_EDGES = np.empty(0, dtype=bool)
#: Costs, in visits by Dijkstra: of a visit by a proof, of an edge that it reads, and of the rest.
PROOF_VISIT, PROOF_EDGE, PROOF = 0.35, 0.02, 250


class Router:
    """The arcs that can matter, as arrays; on an acyclic graph, in topological order.

    Attributes:
        effort: What all searches and proofs have cost, in visits by Dijkstra's algorithm.
    """

    def __init__(self, problem: sc.ShortestPath, proving: bool) -> None:
        self._problem, self._proving = problem, proving
        self.effort = 0.0
        tail, head, edge = problem.arcs
        used = np.zeros(len(problem.nodes), dtype=bool)
        used[tail] = used[head] = used[[problem.start, problem.goal]] = True
        number, nodes = (used.cumsum() - 1).astype(np.uint32), int(used.sum())
        edge = edge.astype(np.uint32)
        graph = search.group_by_tail(number[tail], number[head], edge, nodes)
        ascending = problem.acyclic and len(edge) > 0
        if ascending:
            order = search.topological_order(graph, int(number[problem.start]))
            number = np.argsort(order).astype(np.uint32)[number.clip(0, nodes - 1)]
            graph = search.group_by_tail(number[tail], number[head], edge, nodes)
        self._graph, self._labels = graph, search.Labels.of(graph)
        self._query = int(number[problem.start]), int(number[problem.goal]), ascending

    def solve(self, cost: Floats, allowed: Mask | None, time_limit: float) -> sc.Solution:
        """Search the allowed edges, or all of them."""
        allowed = _ALL_EDGES if allowed is None else allowed
        # Only a search with negative costs can run long. Kernels cannot read the clock, so
        # under a limit it starts over with ever more steps.
        most_visits = 2**62 if time_limit == inf else 100_000
        deadline, work = perf_counter() + time_limit, 0
        while perf_counter() < deadline:
            ended, length, edges, visited = search.route(
                self._graph, self._labels, cost, allowed, *self._query, most_visits
            )
            work += visited
            self.effort += visited
            if ended != search.OUT_OF_STEPS:
                return self._solution(ended, length, edges, work)
            most_visits *= 2
        return sc.Solution(Status.LIMIT, work=work)

    def solve_batch(
        self, costs: Floats, allowed: Mask | None, time_limit: float
    ) -> sc.Batch | None:
        """Search for every row of costs in one kernel call, unless a clock has to be watched."""
        if time_limit < inf:
            return None
        allowed = _ALL_EDGES if allowed is None else allowed
        ended, lengths, edges, offset, visited = search.routes(
            self._graph, self._labels, costs, allowed, *self._query
        )
        shape, work = costs.shape, int(visited.sum())
        self.effort += work

        def indicators() -> Floats:
            x = np.zeros(shape)
            x[np.arange(len(x)).repeat(offset[1:] - offset[:-1]), edges] = 1.0
            x[ended != search.FOUND] = np.nan
            return x

        def solution(i: int) -> sc.Solution:
            route = edges[offset[i] : offset[i + 1]]
            return self._solution(ended[i], float(lengths[i]), route, int(visited[i]))

        return sc.Batch(_STATUS[ended], lengths, indicators, work, solution)

    def _solution(self, ended: int, length: float, edges: Indices, work: int) -> sc.Solution:
        if ended == search.FOUND:
            return self._problem.solution(Status.OPTIMAL, length, edges, work)
        return sc.Solution(_STATUS[ended], work=work)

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
