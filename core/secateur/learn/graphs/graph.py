"""A user's graph as arrays."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

from ...arrays import Floats, Indices, as_floats
from ...messages import choices


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Nodes, and edges between their positions. Self-loops are left out."""

    nodes: Sequence[Hashable]
    tails: Indices
    heads: Indices
    weights: Floats
    directed: bool = False

    def __len__(self) -> int:
        return len(self.nodes)

    @cached_property
    def strengths(self) -> sparse.csr_array:
        """The adjacency matrix in which parallel edges add up."""
        return self._matrix(*self._arcs())

    @cached_property
    def lengths(self) -> sparse.csr_array:
        """The adjacency matrix in which the shortest of parallel edges counts, even if it is 0."""
        tails, heads, weights = self._arcs()
        order = np.argsort(weights)
        shortest = order[np.unique((tails * len(self) + heads)[order], return_index=True)[1]]
        return self._matrix(tails[shortest], heads[shortest], weights[shortest])

    def _arcs(self) -> tuple[Indices, Indices, Floats]:
        if self.directed:
            return self.tails, self.heads, self.weights
        return (
            np.r_[self.tails, self.heads],
            np.r_[self.heads, self.tails],
            np.tile(self.weights, 2),
        )

    def _matrix(self, tails: Indices, heads: Indices, weights: Floats) -> sparse.csr_array:
        places = tails.astype(np.int32), heads.astype(np.int32)
        return sparse.csr_array((weights, places), shape=(len(self), len(self)))

    def named(self, positions: Indices) -> list[Hashable]:
        """Return the nodes at these positions."""
        return [self.nodes[position] for position in positions.tolist()]


def read_graph(graph: Any, weight: str | None = "weight") -> Graph:
    """Read a networkx graph, or a SciPy adjacency matrix whose nodes are its row numbers."""
    if isinstance(graph, Graph):
        return graph
    if isinstance(graph, nx.Graph):
        read = _from_networkx(graph, weight)
    elif sparse.issparse(graph):
        read = _from_matrix(graph, weight)
    else:
        raise ValueError(
            f"graph must be a networkx graph or a SciPy sparse matrix, not {type(graph).__name__}"
        )
    if not len(read):
        raise ValueError("graph has no nodes")
    for edge in np.flatnonzero(~np.isfinite(read.weights) | (read.weights < 0))[:1]:
        tail, head = read.nodes[read.tails[edge]], read.nodes[read.heads[edge]]
        raise ValueError(
            f"the weight of edge {tail!r} to {head!r} is {read.weights[edge]}; "
            "it must be finite and not negative"
        )
    keep = read.tails != read.heads
    return Graph(read.nodes, read.tails[keep], read.heads[keep], read.weights[keep], read.directed)


def _from_networkx(graph: nx.Graph, weight: str | None) -> Graph:
    position = {node: number for number, node in enumerate(graph)}
    tails, heads, weights = [], [], []
    for tail, head, attributes in graph.edges(data=True):
        # As in networkx, "weight" is 1 where it is missing. Any other name was asked for.
        if weight not in attributes and weight not in (None, "weight"):
            advice = choices(weight, attributes) if attributes else "weight=None counts edges"
            raise ValueError(f"edge {tail!r} to {head!r} has no weight {weight!r}: {advice}")
        tails.append(position[tail])
        heads.append(position[head])
        weights.append(attributes.get(weight, 1.0))
    ends = np.array([tails, heads], dtype=np.int64)
    values = as_floats(f"the edges' {weight!r}", weights)
    if values.ndim != 1:
        raise ValueError(f"the edges' {weight!r} must be one number each")
    return Graph(list(graph), ends[0], ends[1], values, graph.is_directed())


def _from_matrix(matrix: Any, weight: str | None) -> Graph:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"an adjacency matrix must be square, not of shape {matrix.shape}")
    matrix = sparse.csr_array(matrix)
    directed = bool((matrix != matrix.T).nnz)
    edges = matrix.tocoo() if directed else sparse.triu(matrix, format="coo")
    tails, heads = edges.row.astype(np.int64), edges.col.astype(np.int64)
    weights = as_floats("graph", edges.data != 0 if weight is None else edges.data)
    keep = weights != 0
    return Graph(range(matrix.shape[0]), tails[keep], heads[keep], weights[keep], directed)


def with_nodes_of(graph: Graph, target: Graph) -> Graph:
    """Return `target` with its nodes in the order of those of `graph`."""
    position = {node: number for number, node in enumerate(graph.nodes)}
    for node in position.keys() ^ set(target.nodes):
        raise ValueError(f"node {node!r} is in only one of a graph and its target")
    moved = np.array([position[node] for node in target.nodes])
    tails, heads = moved[target.tails], moved[target.heads]
    return Graph(graph.nodes, tails, heads, target.weights, target.directed)
