"""Shortest paths in a fixed graph."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..arrays import Array, Floats, Indices, Mask, as_floats, read_only
from ..contracts.solution import Batch, Solution
from ..messages import choices
from .affine import AffineMap
from .cycles import negative_cycles
from .linear import LinearProblem
from .objective import LinearObjective
from .parameters import Instances, Parameter, Values
from .trips import Atlas, Costs, Held, Node, Routes


class Arcs(NamedTuple):
    """Directed arcs between node positions. `edge` is the entry of `cost` that each one pays."""

    tail: Indices
    head: Indices
    edge: Indices


class ShortestPath(LinearObjective):
    """Find the cheapest route from `source` to `target`.

    An instance may give other nodes for those two, and another `cost`. A cost of `inf` closes its
    edge, and costs may be negative. A negative cycle on some walk from source to target makes an
    instance unbounded; an undirected edge with a negative cost is such a cycle.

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
        self._trip = {
            "source": Node("source", source, position),
            "target": Node("target", target, position),
        }
        self.start, self.goal = (int(n.default.view(np.int64)) for n in self._trip.values())
        self.source, self.target = self.nodes[self.start], self.nodes[self.goal]
        self.directed = directed
        self._ends = np.array([position[node] for node in ends], dtype=np.int64).reshape(-1, 2)
        self._atlas = Atlas(self.nodes, self._ends[:, 0] ^ self._ends[:, 1])
        zone = np.zeros(len(self.nodes), dtype=bool)
        zone[[position[node] for node in zones if node in position]] = True
        self.is_zone: Mask = read_only(zone)
        if (shape := as_floats("cost", cost).shape) != (len(self.edges),):
            raise ValueError(
                f"cost must have shape ({len(self.edges)},), one per edge, not {shape}"
            )
        super().__init__(Costs(cost, _EdgeNames(self.edges, directed)))

    @property
    def names(self) -> Sequence[str]:
        return _EdgeNames(self.edges, self.directed)

    def parameter(self, name: str) -> Parameter:
        # Like a linear problem's `A`, the ends are structure to most backends. So they are not
        # among `parameters`, and are in an instance only where it gives them.
        if name in self._trip:
            return self._trip[name]
        if name not in self._parameters:
            raise ValueError(f"unknown parameter {name!r}: {choices(name, ['cost', *self._trip])}")
        return self._parameters[name]

    def ends(self, values: Values) -> tuple[Any, Any]:
        """Return the positions in `nodes` of an instance's source and target.

        For `Instances.merged()`, those that vary are arrays.
        """
        source: Any = values.get("source")
        target: Any = values.get("target")
        return (
            self.start if source is None else source["position"][()],
            self.goal if target is None else target["position"][()],
        )

    def with_structure(self, values: Values, previous: Any = None) -> Self:
        start, goal = map(int, self.ends(values))
        for known in (previous, self):
            if known is not None and (known.start, known.goal) == (start, goal):
                return known
        problem = object.__new__(type(self))
        kept = {name: v for name, v in vars(self).items() if name not in ("arcs", "acyclic")}
        source, target = self.nodes[start], self.nodes[goal]
        vars(problem).update(kept, start=start, goal=goal, source=source, target=target)
        return problem

    def objective(self, x: Floats, values: Values) -> float:
        return float(np.where(x != 0, values["cost"], 0.0) @ x)

    def objectives(self, x: Floats, instances: Instances) -> Floats:
        cost = instances.merged()["cost"]
        totals = np.einsum("...i,...i->...", cost, x)
        if np.isnan(totals).any():  # A closed edge costs nothing unless it is used.
            return np.einsum("ij,ij->i", np.where(x != 0, cost, 0.0), x)
        return totals

    def objective_gradient(self, x: Floats, instances: Instances) -> Floats:
        return np.broadcast_to(instances.merged()["cost"], x.shape)

    @property
    def all_arcs(self) -> Arcs:
        """Every arc of the graph. An undirected edge is two."""
        tail, head = self._ends.T
        edge = np.arange(self.size)
        if self.directed:
            return Arcs(read_only(tail), read_only(head), edge)
        return Arcs(np.r_[tail, head], np.r_[head, tail], np.r_[edge, edge])

    @cached_property
    def arcs(self) -> Arcs:
        """The arcs that lie on some walk from source to target. No other arc can matter."""
        (tail, head, edge), zone = self.all_arcs, self.is_zone
        usable = ~(zone[tail] & (tail != self.start)) & ~(zone[head] & (head != self.goal))
        tail, head, edge = tail[usable], head[usable], edge[usable]
        on_way = self._reached(tail, head, self.start)[tail]
        on_way &= self._reached(head, tail, self.goal)[head]
        return Arcs(*(read_only(part[on_way]) for part in (tail, head, edge)))

    @cached_property
    def acyclic(self) -> bool:
        """Whether no walk from source to target can visit a node twice."""
        return self._parts(self.arcs) == len(self.nodes) and not _loops(self.arcs)

    @cached_property
    def _whole_parts(self) -> int:
        return self._parts(self.all_arcs)

    def _parts(self, arcs: Arcs) -> int:
        """Count the strongly connected parts."""
        from scipy.sparse import csgraph

        adjacency = self._adjacency(arcs.tail, arcs.head)
        return int(csgraph.connected_components(adjacency, connection="strong")[0])

    def _adjacency(self, tail: Indices, head: Indices) -> Any:
        from scipy import sparse

        # SciPy's own conversion from pairs takes longer than all else on a small graph.
        count = len(self.nodes)
        rows, columns = np.divmod(np.unique(tail * count + head), count)
        starts = rows.searchsorted(np.arange(count + 1)).astype(np.int32)
        return sparse.csr_array(
            (np.ones(len(rows)), columns.astype(np.int32), starts), (count,) * 2
        )

    def _reached(self, tail: Indices, head: Indices, start: int) -> Mask:
        from scipy.sparse import csgraph

        reached = np.zeros(len(self.nodes), dtype=bool)
        reached[csgraph.breadth_first_order(self._adjacency(tail, head), start)[0]] = True
        return reached

    def clip(self, target: str, predicted: Floats) -> Floats:
        """Raise negative costs to zero, in those instances that have a negative cycle."""
        return predicted if self.acyclic else self._clip_on(self.arcs, predicted)

    def clip_each(self, target: str, predicted: Floats, instances: Instances) -> Floats:
        if instances.merged().keys().isdisjoint(self._trip):
            return self.clip(target, predicted)
        arcs = self.all_arcs
        if self._whole_parts == len(self.nodes) and not _loops(arcs):
            return predicted
        clipped = self._clip_on(arcs, predicted)
        if clipped is predicted or (self._whole_parts == 1 and not self.is_zone.any()):
            return clipped
        for row, values in enumerate(instances):  # The cycle may be off this trip's way.
            if (clipped[row] != predicted[row]).any():
                clipped[row] = self.with_structure(values).clip(target, predicted[row])
        return clipped

    def _clip_on(self, arcs: Arcs, predicted: Floats) -> Floats:
        if not predicted.min(initial=0.0) < 0:
            return predicted
        costs = predicted.reshape(-1, self.size)
        unbounded = costs[:, arcs.edge].min(axis=1) < 0
        if self.directed:
            suspects = costs[unbounded][:, arcs.edge]
            unbounded[unbounded] = negative_cycles(arcs.tail, arcs.head, suspects)
        if not unbounded.any():
            return predicted
        return np.where(unbounded[:, None], np.maximum(costs, 0.0), costs).reshape(predicted.shape)

    def solution(
        self, status: Any, objective: float, edges: Indices, work: int = 0, start: int | None = None
    ) -> Solution:
        """Build the solution that follows `edges` from the source, or from the position `start`."""
        start = self.start if start is None else start
        return self._atlas.solution(status, objective, start, edges, work)

    def batch(
        self,
        status: Array,
        objective: Floats,
        starts: Indices,
        edges: Array,
        offset: Indices,
        works: Indices,
    ) -> Batch:
        """Build a batch whose trip i follows `edges[offset[i]:offset[i + 1]]` from `starts[i]`."""
        return Routes(Held(self._atlas, status, objective, starts, edges, offset, works))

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
        cost, pays = self.parameter("cost"), _ArcCosts(edge, self.names)
        flow = LinearProblem(pays({"cost": cost.default}), incidence, supply, supply)
        return flow.with_parameters([cost], {"cost": pays})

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


def _loops(arcs: Arcs) -> bool:
    return bool((arcs.tail == arcs.head).any())


class _ArcCosts(AffineMap):
    """Gives each arc its edge's cost. A linear problem has no infinite ones."""

    def __init__(self, edge: Indices, names: Sequence[str]) -> None:
        from scipy import sparse

        entries = np.ones(len(edge)), (np.arange(len(edge)), edge)
        pays = sparse.coo_array(entries, shape=(len(edge), len(names)))
        super().__init__(np.zeros(len(edge)), {"cost": pays})
        self._edge, self._names = edge, names

    def __call__(self, values: Values) -> Floats:
        costs = values["cost"].take(self._edge, axis=-1)
        if costs.size and costs.item(place := int(costs.argmax())) == np.inf:
            raise ValueError(
                f"cost=inf closes the edge {self._names[self._edge[place % len(self._edge)]]!r}, "
                "which a linear problem cannot state: use the networkx backend"
            )
        return costs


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
