"""Classical ways to find at most k communities. They ignore the directions of edges."""

import warnings
from collections.abc import Hashable, Iterable
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans2
from scipy.sparse.linalg import LinearOperator, eigsh

from ....arrays import Floats, Indices, whole_number
from ..gcn import by_degree, symmetric
from ..graph import Graph
from ..moves import NO_GAIN, move_nodes
from ..objectives import Modularity, as_partition

Partition = dict[Hashable, int]


def cnm(graph: Any, k: int = 5, *, weight: str | None = "weight") -> Partition:
    """Clauset, Newman and Moore's agglomeration, by networkx, grouped into at most k."""
    graph, links = _read(graph, k, weight)
    found = nx.community.greedy_modularity_communities(nx.Graph(links), weight="weight")
    return as_partition(graph, _group(links, found, k))


def louvain(graph: Any, k: int = 5, *, weight: str | None = "weight", seed: int = 0) -> Partition:
    """The Louvain method, by networkx, grouped into at most k."""
    graph, links = _read(graph, k, weight)
    found = nx.community.louvain_communities(nx.Graph(links), seed=seed)
    return as_partition(graph, _group(links, found, k))


def newman(graph: Any, k: int = 5, *, weight: str | None = "weight", seed: int = 0) -> Partition:
    """Newman's method: split by the modularity matrix's leading eigenvector, best split first."""
    graph, links = _read(graph, k, weight)
    links, random = links / links.sum(), np.random.default_rng(seed)
    degrees = links.sum(axis=1)

    def split(members: Indices) -> tuple[float, Indices]:
        inner, share = links[members][:, members], degrees[members]
        inner = inner - sparse.diags_array(inner.sum(axis=1) - share * share.sum())
        side = _leading(inner, share, 1, random)[:, 0] > 0
        gain = 2 * (side @ (inner @ side) - (share @ side) ** 2)
        return gain, members[side]

    labels = np.zeros(len(graph), dtype=np.int64)
    splits = [split(np.arange(len(graph)))]
    while len(splits) < k:
        part = int(np.argmax([gain for gain, _ in splits]))
        gain, leaving = splits[part]
        if gain < NO_GAIN:
            break
        labels[leaving] = len(splits)
        splits[part] = split(np.flatnonzero(labels == part))
        splits.append(split(leaving))
    return as_partition(graph, labels)


def spectral(graph: Any, k: int = 5, *, weight: str | None = "weight", seed: int = 0) -> Partition:
    """k-means on the leading eigenvectors of the normalised modularity matrix; the best of ten."""
    graph, links = _read(graph, k, weight)
    random, degrees = np.random.default_rng(seed), links.sum(axis=1)
    # Raising the degrees by their mean keeps tiny components out of the leading eigenvectors.
    chance = degrees / np.sqrt((degrees + degrees.mean()) * degrees.sum())
    points = _leading(by_degree(links, degrees.mean()), chance, max(k - 1, 1), random)
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
    k = min(k, len(np.unique(points, axis=0)))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        tries = [kmeans2(points, k, minit="++", seed=random)[1] for _ in range(10)]
    return max((as_partition(graph, labels) for labels in tries), key=Modularity(graph).value)


def _read(graph: Any, k: int, weight: str | None) -> tuple[Graph, sparse.csr_array]:
    k = whole_number("k", k, 1)
    graph = Modularity(graph, weight).graph
    return graph, symmetric(graph.strengths)


def _leading(matrix: Any, vector: Floats, count: int, random: np.random.Generator) -> Floats:
    """Return the leading eigenvectors of `matrix - outer(vector, vector)`."""
    size = len(vector)
    if size <= max(200, 2 * count):  # ARPACK needs room.
        return np.linalg.eigh(matrix.toarray() - np.outer(vector, vector))[1][:, -count:]
    shift = abs(matrix).max()  # ARPACK's tolerance is relative, and the eigenvalue may be 0.
    operator = LinearOperator(
        (size, size), lambda x: matrix @ x - vector * (vector @ x) + shift * x, dtype=np.float64
    )
    return eigsh(operator, count, which="LA", v0=random.standard_normal(size), tol=1e-6)[1]


def _group(links: sparse.csr_array, communities: Iterable[set[int]], k: int) -> Indices:
    """Put each community, largest first, in the group where it adds most modularity, and repeat.

    networkx's own limit merges the two largest of unconnected communities, the worst choice.
    """
    labels = np.empty(links.shape[0], dtype=np.int64)
    for number, members in enumerate(sorted(communities, key=len, reverse=True)):
        labels[list(members)] = number
    if labels.max() < k:
        return labels
    member = sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))
    between = sparse.csr_array(member.T @ links @ member / links.sum())
    degrees = np.tile(between.sum(axis=1), (2, 1))
    return move_nodes(between, degrees, np.full(between.shape[0], k), k)[labels]
