"""What a clustering is for."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from scipy import sparse

from ...arrays import Indices
from ..engine.autograd import uncompiled
from ..engine.tensors import like
from .graph import Graph, read_graph
from .kmeans import Clusters
from .moves import move_nodes
from .operators import SparseOperator


class Objective(ABC):
    """An objective on one graph. A subclass defines `loss`, and by default decides a partition."""

    #: How training is regularised: the noise on the features, and the decay of the weights.
    noise, weight_decay = 1.0, 0.01
    #: The default rate of ClusterNet's optimizer.
    lr = 0.01

    def __init__(self, graph: Any, weight: str | None = "weight") -> None:
        self.graph = read_graph(graph, weight)
        self._adjacency: dict[tuple[torch.dtype, torch.device], SparseOperator] = {}

    @staticmethod
    def affinity(graph: Graph) -> sparse.csr_array:
        """Say how strongly neighbours belong together (or, if negative, apart)."""
        return graph.strengths

    @abstractmethod
    def loss(self, clusters: Clusters) -> torch.Tensor:
        """Return the number that training lowers."""

    def decide(self, clusters: Clusters, random: np.random.Generator) -> Any:
        """Round soft clusters to the answer: here, {node: its likeliest cluster}."""
        return as_partition(self.graph, clusters.assignments.argmax(dim=1).numpy(force=True))

    @uncompiled
    def neighbour_sum(self, values: torch.Tensor) -> torch.Tensor:
        """Multiply by the weighted adjacency matrix."""
        kind = values.dtype, values.device
        if kind not in self._adjacency:
            matrix, directed = self.graph.strengths, self.graph.directed
            self._adjacency[kind] = SparseOperator(matrix, values, symmetric=not directed)
        return self._adjacency[kind] @ values


class _EdgeShare(Objective):
    """An objective built on the share of the edges' weight that lies inside clusters."""

    def __init__(self, graph: Any, weight: str | None = "weight") -> None:
        super().__init__(graph, weight)
        self.total = self.graph.strengths.sum()
        if not self.total:
            raise ValueError(
                f"{type(self).__name__} needs an edge of positive weight between two nodes; "
                "this graph has none"
            )
        #: Each node's share of the weight that leaves nodes and that enters them, if it counts.
        self.degrees = np.zeros((2, len(self.graph)))

    def decide(self, clusters: Clusters, random: np.random.Generator) -> dict[Hashable, int]:
        """Put each node in its likeliest cluster, then move single nodes while that helps."""
        shares = clusters.assignments
        labels = shares.argmax(dim=1).numpy(force=True)
        affinity = self.affinity(self.graph) / self.total
        return as_partition(self.graph, move_nodes(affinity, self.degrees, labels, shares.shape[1]))

    def inside(self, shares: torch.Tensor) -> torch.Tensor:
        return (shares * self.neighbour_sum(shares)).sum() / self.total

    def labels(self, partition: Mapping[Hashable, Hashable]) -> Indices:
        if not hasattr(partition, "keys"):
            raise ValueError(
                f"a partition must be a dict {{node: part}}, not a {type(partition).__name__}"
            )
        numbers: dict[Hashable, int] = {}
        try:
            parts = [partition[node] for node in self.graph.nodes]
        except KeyError as error:
            raise ValueError(f"the partition leaves out node {error.args[0]!r}") from None
        return np.array([numbers.setdefault(part, len(numbers)) for part in parts])

    def cut(self, labels: Indices) -> float:
        graph = self.graph
        return graph.weights[labels[graph.tails] != labels[graph.heads]].sum().item()


class Modularity(_EdgeShare):
    """The share of weight inside communities, less what chance would put there. Maximised."""

    def __init__(self, graph: Any, weight: str | None = "weight") -> None:
        super().__init__(graph, weight)
        self.degrees = np.array([self.graph.strengths.sum(axis=a) for a in (1, 0)]) / self.total

    @uncompiled
    def loss(self, clusters: Clusters) -> torch.Tensor:
        leaving, entering = like(self.degrees, clusters.assignments) @ clusters.assignments
        return leaving @ entering - self.inside(clusters.assignments)

    def value(self, partition: Mapping[Hashable, Hashable]) -> float:
        """Return the modularity of {node: community}."""
        labels = self.labels(partition)
        leaving, entering = (np.bincount(labels, degrees) for degrees in self.degrees)
        return float(1 - self.cut(labels) / self.graph.weights.sum() - leaving @ entering)


class MaxCut(_EdgeShare):
    """The weight of the edges between different clusters. Maximised."""

    @staticmethod
    def affinity(graph: Graph) -> sparse.csr_array:
        return -graph.strengths

    def loss(self, clusters: Clusters) -> torch.Tensor:
        return self.inside(clusters.assignments) - 1

    def value(self, partition: Mapping[Hashable, Hashable]) -> float:
        """Return the weight that {node: side} cuts."""
        return self.cut(self.labels(partition))


def as_partition(graph: Graph, labels: Indices) -> dict[Hashable, int]:
    """Return {node: part}, with the parts numbered from 0 as they first appear."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return dict(zip(graph.nodes, first.argsort().argsort()[inverse].tolist(), strict=True))
