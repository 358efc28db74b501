"""Facility location: choose k nodes so that no node is far from them."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse import csgraph

from ...arrays import Floats, Indices
from ..engine.autograd import uncompiled
from ..engine.tensors import like, to_array
from ..methods.rounding import pipage
from .distances import Distances, improve
from .graph import Graph
from .kmeans import Clusters
from .objectives import Objective

#: How strongly a centre's facility is drawn to the nodes most like it.
SHARPNESS = 30.0
#: Nodes for each facility whose chances are followed. The others have next to none.
CANDIDATES = 16
DRAWS = 20


class FacilityLocation(Objective):
    """The largest distance from a node to its nearest facility. Minimised.

    Weights are lengths, and in a directed graph paths lead from facilities to nodes. Training
    lowers the expected mean distance of a sample of clients, as the largest has no useful slope.
    """

    # The slopes of this loss are so gentle that the usual amounts would drown them.
    noise, weight_decay = 0.3, 0.001
    # At the usual rate, one step can throw a facility off a good node, and training wanders.
    lr = 0.003

    def __init__(self, graph: Any, weight: str | None = "weight") -> None:
        super().__init__(graph, weight)
        self._measured: dict[int, tuple[Distances, Indices, Floats]] = {}

    @staticmethod
    def affinity(graph: Graph) -> sparse.csr_array:
        links = graph.lengths.copy()
        links.data[:] = 1
        return links

    @uncompiled
    def loss(self, clusters: Clusters) -> torch.Tensor:
        distances, _, table = self._measure(clusters)
        candidates, chances = _chances(clusters)
        lengths = np.minimum(table[:, candidates.numpy(force=True)] / distances.span, 1)
        return expected_distance(like(lengths, chances), chances).mean()

    def decide(self, clusters: Clusters, random: np.random.Generator) -> list[Hashable]:
        """Keep the best of several roundings, and improve it by swaps."""
        distances, clients, table = self._measure(clusters)
        k = clusters.similarity.shape[1]
        candidates, chances = _chances(clusters)
        nodes, x = candidates.numpy(force=True), to_array("chances", chances)
        draws = set()
        for _ in range(DRAWS):
            # Chances can sum to less than k. The likeliest of the rest make up the number.
            order = np.argsort(-pipage(x, random), kind="stable")
            draws.add(tuple(np.sort(nodes[order[:k]])))
        best = min(
            map(np.array, sorted(draws)), key=lambda d: distances.cost(distances.to_nearest(d))
        )
        return self.graph.named(np.sort(improve(best, distances, clients, table)))

    def value(self, facilities: Iterable[Hashable]) -> float:
        """Return the largest distance, which is infinite if some node is not reached."""
        position = {node: number for number, node in enumerate(self.graph.nodes)}
        try:
            chosen = [position[node] for node in facilities]
        except KeyError as error:
            raise ValueError(f"facility {error.args[0]!r} is not a node of the graph") from None
        return float(csgraph.dijkstra(self.graph.lengths, indices=chosen, min_only=True).max())

    def _measure(self, clusters: Clusters) -> tuple[Distances, Indices, Floats]:
        k = clusters.similarity.shape[1]
        if k not in self._measured:
            distances = Distances(self.graph, k)
            clients = distances.sample_clients()
            self._measured = {k: (distances, clients, distances.table(clients))}
        return self._measured[k]


def _chances(clusters: Clusters) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the likeliest nodes, likeliest first, and their chances of holding a facility.

    Each centre places one facility, at a node like itself.
    """
    size, k = clusters.similarity.shape
    placed = (SHARPNESS * clusters.similarity.T).softmax(dim=1)
    candidates = placed.detach().sum(dim=0).topk(min(size, CANDIDATES * k)).indices
    placed = placed[:, candidates]
    placed = placed / placed.sum(dim=1, keepdim=True).clamp(min=1e-12)
    return candidates, 1 - (1 - 0.999 * placed).prod(dim=0)


def expected_distance(lengths: torch.Tensor, chances: torch.Tensor) -> torch.Tensor:
    """Return each client's expected distance, when each candidate opens by itself with its chance.

    `lengths` is clients x candidates, at most 1. A client with nothing open is 1 away.
    """
    lengths, order = lengths.sort(dim=1)
    none_nearer = (1 - chances)[order].cumprod(dim=1)
    steps = lengths.diff(dim=1, append=torch.ones_like(lengths[:, :1]))
    return lengths[:, 0] + (steps * none_nearer).sum(dim=1)
