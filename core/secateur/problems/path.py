"""Shortest paths between two fixed nodes."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats, Indices, Mask, as_floats, read_only
from ..contracts.solution import Solution
from .affine import AffineMap
from .cycles import negative_cycles
from .linear import LinearProblem
from .objective import LinearObjective
from .parameters import Parameter


class Arcs(NamedTuple):
    """Directed arcs between node positions. `edge` is the entry of `cost` that each one pays."""

    tail: Indices
    head: Indices
    edge: Indices


class ShortestPath(LinearObjective):
    """Find the cheapest route from `source` to `target`. Its one parameter is `cost`.

    Costs may be negative. A negative cycle on some walk from source to target makes an instance
    unbounded; an undirected edge with a negative cost is such a cycle.

    Args:
        edges: A (tail, head) pair of node labels for each edge; pairs may repeat.
        cost: One cost per edge.
        source, target: Node labels.
        directed: Whether an edge leads only from its tail to its head.
        nodes: Further labels, for nodes that no edge touches.
        zones: Nodes where a route may start or end, but which it may not pass through.
    """

    _fixes_objective = True

    reported = ("route", "edges")

    def __init__(
        self,
        edges: Iterable[tuple[Hashable, Hashable]],
        cost: Any,
        source: Hashable,
        target: Hashable,
        *,
        directed: bool = True,
        nodes: Iterable[Hashable] = (),
        zones: Iterable[Hashable] = (),
    ) -> None:
        self.edges = tuple((tail, head) for tail, head in edges)
        ends = [node for edge in self.edges for node in edge]
        self.nodes = tuple(dict.fromkeys([*nodes, *ends]))
        position = {node: index for index, node in enumerate(self.nodes)}
        for role, node in (("source", source), ("target", target)):
            if not isinstance(node, Hashable) or node not in position:
                raise ValueError(f"the {role} {node!r} is not a node of the graph")
        self.source, self.target, self.directed = source, target, directed
        self.start, self.goal = position[source], position[target]
        self._ends = np.array([position[node] for node in ends], dtype=np.int64).reshape(-1, 2)
        self._zones = [position[node] for node in zones if node in position]
        if (shape := as_floats("cost", cost).shape) != (len(self.edges),):
            raise ValueError(
                f"cost must have shape ({len(self.edges)},), one per edge, not {shape}"
            )
        super().__init__(Parameter("cost", cost, labels=_EdgeNames(self.edges, directed)))

    @property
    def names(self) -> Sequence[str]:
        return _EdgeNames(self.edges, self.directed)

    @cached_property
    def arcs(self) -> Arcs:
        """The arcs that lie on some walk from source to target. No other arc can matter."""
        tail, head = self._ends.T
        edge = np.arange(self.size)
        if not self.directed:
            tail, head, edge = np.r_[tail, head], np.r_[head, tail], np.r_[edge, edge]
        zone = np.zeros(len(self.nodes), dtype=bool)
        zone[self._zones] = True
        usable = ~(zone[tail] & (tail != self.start)) & ~(zone[head] & (head != self.goal))
        tail, head, edge = tail[usable], head[usable], edge[usable]
        on_way = self._reached(tail, head, self.start)[tail]
        on_way &= self._reached(head, tail, self.goal)[head]
        return Arcs(*(read_only(part[on_way]) for part in (tail, head, edge)))

    @cached_property
    def acyclic(self) -> bool:
        """Whether no walk from source to target can visit a node twice."""
        from scipy.sparse import csgraph

        tail, head, _ = self.arcs
        parts, _ = csgraph.connected_components(self._adjacency(tail, head), connection="strong")
        return bool(parts == len(self.nodes) and not (tail == head).any())

    def _adjacency(self, tail: Indices, head: Indices) -> Any:
        from scipy import sparse

        ends = (tail.astype(np.int32), head.astype(np.int32))
        return sparse.csr_array((np.ones(len(tail)), ends), shape=(len(self.nodes),) * 2)

    def _reached(self, tail: Indices, head: Indices, start: int) -> Mask:
        from scipy.sparse import csgraph

        reached = np.zeros(len(self.nodes), dtype=bool)
        reached[csgraph.breadth_first_order(self._adjacency(tail, head), start)[0]] = True
        return reached

    def clip(self, target: str, predicted: Floats) -> Floats:
        """Raise negative costs to zero, in those instances that have a negative cycle."""
        if self.acyclic or not predicted.min(initial=0.0) < 0:
            return predicted
        costs = predicted.reshape(-1, self.size)
        unbounded = costs[:, self.arcs.edge].min(axis=1) < 0
        if self.directed:
            unbounded[unbounded] = negative_cycles(
                self.arcs.tail, self.arcs.head, costs[unbounded][:, self.arcs.edge]
            )
        if not unbounded.any():
            return predicted
        return np.where(unbounded[:, None], np.maximum(costs, 0.0), costs).reshape(predicted.shape)

    def solution(self, status: Any, objective: float, edges: Indices, work: int = 0) -> Solution:
        """Build the solution that follows `edges` from the source, with `route` and `edges`."""
        return Solution(
            status,
            objective,
            lambda: self._indicator(edges),
            work,
            route=lambda: self._route(edges),
            edges=edges,
        )

    def _indicator(self, edges: Indices) -> Floats:
        x = np.zeros(self.size)
        x[edges] = 1.0
        return x

    def _route(self, edges: Indices) -> list[Hashable]:
        route = [self.start]
        for tail, head in self._ends[edges].tolist():
            route.append(head if tail == route[-1] else tail)
        return [self.nodes[node] for node in route]

    def as_linear(self) -> LinearProblem:
        """Restate this as one unit of flow, with a variable for each of `arcs`."""
        from scipy import sparse

        tail, head, edge = self.arcs
        arc, ones = np.arange(len(edge)), np.ones(len(edge))
        incidence = sparse.coo_array(
            (np.r_[ones, -ones], (np.r_[tail, head], np.r_[arc, arc])),
            shape=(len(self.nodes), len(arc)),
        )
        supply = np.zeros(len(self.nodes))
        supply[self.start] += 1.0
        supply[self.goal] -= 1.0
        cost = self.parameter("cost")
        pays = sparse.coo_array((ones, (arc, edge)), shape=(len(arc), self.size))
        flow = LinearProblem(cost.default[edge], incidence, supply, supply)
        return flow.with_parameters([cost], {"cost": AffineMap(0 * ones, {"cost": pays})})

    def from_linear(self, solution: Solution) -> Solution:
        if not solution.has_x:
            return solution
        # A flow may split or circle among ties; any route within it costs the same.
        leaving = defaultdict(list)
        used = solution.x > 1e-6
        for tail, head, edge in zip(*(part[used].tolist() for part in self.arcs), strict=True):
            leaving[tail].append((head, edge))
        reached_by, queue = {self.start: (self.start, -1)}, deque([self.start])
        while queue:
            tail = queue.popleft()
            for head, edge in leaving[tail]:
                if head not in reached_by:
                    reached_by[head] = (tail, edge)
                    queue.append(head)
        if self.goal not in reached_by or solution.status == "limit":
            return Solution(solution.status, work=solution.work)
        edges, node = [], self.goal
        while node != self.start:
            node, edge = reached_by[node]
            edges.append(edge)
        route = np.array(edges[::-1], dtype=np.int64)
        return self.solution(solution.status, solution.objective, route, solution.work)

    def identity(self) -> Any:
        """Return what the fingerprint holds besides the parameters."""
        tail, head, edge = self.arcs
        order = np.lexsort((tail, edge))
        return [self.start, self.goal, tail[order], head[order], edge[order]]

    def solve_size(self) -> int:
        return self.size

    def __repr__(self) -> str:
        return (
            f"ShortestPath({self.source!r} to {self.target!r}, "
            f"{len(self.nodes)} nodes, {self.size} edges)"
        )


class _EdgeNames(Sequence[str]):
    """`tail->head` for each edge, with `#1`, `#2` on later parallel ones. Built on first use."""

    def __init__(self, edges: Sequence[tuple[Hashable, Hashable]], directed: bool) -> None:
        self._edges = edges
        self._link = "->" if directed else "--"

    @cached_property
    def _names(self) -> list[str]:
        seen: Counter[str] = Counter()
        names = []
        for tail, head in self._edges:
            name = f"{tail}{self._link}{head}"
            names.append(f"{name}#{seen[name]}" if seen[name] else name)
            seen[name] += 1
        return names

    def __len__(self) -> int:
        return len(self._edges)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __getitem__(self, index: Any) -> Any:
        return self._names[index]
