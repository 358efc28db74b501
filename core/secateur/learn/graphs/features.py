"""The network's input: a summary of the user's features, filled up from the graph's structure."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy import linalg, sparse

from ...arrays import Array, Floats
from ..engine.tensors import to_array
from .gcn import by_degree
from .graph import Graph

#: A NumPy array or a SciPy CSR array, with one row per node.
Table = Any
#: The size of structural columns beside real features. At full size they would let the network
#: fit the edges that it sees and disregard the features.
FILLING = 0.5


def read_features(features: Any, graph: Graph) -> Table:
    """Check features against the graph. None is a table with no columns."""
    if features is None:
        return np.empty((len(graph), 0))
    features = _in_node_order(features, graph)
    if isinstance(features, torch.Tensor) and features.layout != torch.strided:
        entries = features.detach().cpu().to_sparse_coo().coalesce()
        values = to_array("features", entries.values())
        features = sparse.coo_array((values, tuple(entries.indices().numpy())), features.shape)
    if not sparse.issparse(features):
        features = to_array("features", features)
    if features.ndim == 1:
        features = features.reshape((-1, 1))
    if features.ndim != 2 or features.shape[0] != len(graph):
        raise ValueError(
            f"features has shape {features.shape}; it needs one row for each of the graph's "
            f"{len(graph)} nodes"
        )
    if sparse.issparse(features):
        features = sparse.csr_array(features, dtype=np.float64)
    if not np.isfinite(features.data if sparse.issparse(features) else features).all():
        entries = sparse.coo_array(features)
        first = np.isfinite(entries.data).argmin()
        raise ValueError(
            f"feature {entries.col[first]} of node {graph.nodes[entries.row[first]]!r} is "
            f"{entries.data[first]}, not a finite number"
        )
    return features


def _in_node_order(features: Any, graph: Graph) -> Any:
    """Sort the rows of a dict, or of a pandas table that is indexed by nodes."""
    if isinstance(features, Mapping):
        labels, rows = list(features), list(features.values())
    elif hasattr(features, "iloc"):
        labels, rows = list(features.index), features
        if labels == list(range(len(labels))) or set(labels).isdisjoint(graph.nodes):
            return features
    else:
        return features
    position = {label: number for number, label in enumerate(labels)}
    if len(position) < len(labels):
        raise ValueError("features has more than one row with the same label")
    try:
        order = [position[node] for node in graph.nodes]
    except KeyError as error:
        raise ValueError(f"features has no row for node {error.args[0]!r}") from None
    return to_array("features", rows)[order]


class Summary(torch.nn.Module):
    """The leading principal components of the features of the first graphs that it meets.

    With few inputs the network cannot memorise single nodes. Counts (not negative, mostly zero)
    are weighted by TF-IDF first, and other features are standardised.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.learned: dict[str, Floats] = {}

    def learn(self, tables: list[Table], random: np.random.Generator) -> None:
        for table in tables:
            _check_width(table, tables[0].shape[1])
        table = tables[0]
        if len(tables) > 1:
            table = sparse.vstack([sparse.csr_array(each) for each in tables], format="csr")
        rows, columns = table.shape
        used = (table != 0).sum(axis=0)
        counts = 2 * used.sum() < rows * columns and table.min() >= 0
        if counts:
            scale = np.log((1 + rows) / (1 + used))
        else:
            deviation = _dense(table).std(axis=0)
            varies = deviation > 1e-12 * abs(table.mean(axis=0))
            scale = np.divide(1, deviation, out=np.zeros(columns), where=varies)
        self.learned = {"counts": np.array(counts), "scale": scale}
        table = self._weighted(table)
        mean = table.mean(axis=0)

        # A randomized SVD that never centres the table, which may be sparse.
        axes = random.standard_normal((columns, min(columns, rows, self.width + 16)))
        for _ in range(5):
            axes = _orthonormal(table.T @ (table @ axes - mean @ axes))
        scores = table @ axes - mean @ axes
        variances, turn = np.linalg.eigh(scores.T @ scores / rows)
        leading = np.flatnonzero(variances > 1e-12)[::-1][: self.width]
        size = 1 / np.sqrt(variances[leading].sum() or 1)
        self.learned |= {"mean": mean, "axes": size * axes @ turn[:, leading]}

    def forward(self, table: Table, links: sparse.csr_array, random: np.random.Generator) -> Floats:
        """Return `width` columns, in which a typical row is about 1 long."""
        _check_width(table, len(self.learned["scale"]))
        axes = self.learned["axes"]
        summary = self._weighted(table) @ axes - self.learned["mean"] @ axes
        structure = structural_features(links, self.width - axes.shape[1], random)
        return np.hstack([summary, structure * (FILLING if axes.shape[1] else 1) / self.width**0.5])

    def _weighted(self, table: Table) -> Table:
        if not self.learned["counts"]:
            return _dense(table) * self.learned["scale"]
        table = sparse.csr_array(table) @ sparse.diags_array(self.learned["scale"])
        lengths = np.sqrt((table * table).sum(axis=1))
        return sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ table

    def get_extra_state(self) -> dict[str, torch.Tensor]:
        return {name: torch.tensor(array) for name, array in self.learned.items()}

    def set_extra_state(self, state: dict[str, torch.Tensor]) -> None:
        self.learned = {name: tensor.numpy(force=True) for name, tensor in state.items()}


def structural_features(links: sparse.csr_array, count: int, random: np.random.Generator) -> Floats:
    """Return columns that vary slowly along the edges. Their entries are about 1 in size.

    They are roughly the leading eigenvectors, found by Chebyshev-filtered subspace iteration: it
    takes a fixed amount of work, where an eigensolver stalls on repeated eigenvalues.
    """
    size = links.shape[0]
    features = np.zeros((size, count))
    if not count or not links.nnz:
        return features
    # Raising the degrees keeps tiny components from filling the leading eigenvectors.
    matrix = by_degree(links, extra=1.0).astype(np.float32)
    vectors: Array = random.standard_normal((size, min(count, size, size // 4 + 2)), np.float32)
    cut = 0.0
    for _ in range(5):
        # Eigenvalues in [-1, cut] are mapped to [-1, 1], where Chebyshev polynomials stay small.
        shifted = (2 * matrix + (1 - cut) * sparse.eye_array(size, dtype=np.float32)) / (1 + cut)
        before, vectors = vectors, shifted @ vectors
        for _ in range(7):
            before, vectors = vectors, 2 * (shifted @ vectors) - before
        vectors = _orthonormal(vectors)
        values, turn = np.linalg.eigh(vectors.T @ (matrix @ vectors))
        cut = max(float(values[0]), 0.0)
    vectors = vectors @ turn[:, ::-1]
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    features[:, : vectors.shape[1]] = vectors / np.maximum(lengths, 1e-20) * count**0.5
    return features


def _orthonormal(vectors: Floats) -> Floats:
    return linalg.qr(vectors, mode="economic")[0] if vectors.size else vectors


def _dense(table: Table) -> Floats:
    return table.toarray() if sparse.issparse(table) else table


def _check_width(table: Table, expected: int) -> None:
    if table.shape[1] != expected:
        raise ValueError(
            f"this graph has {table.shape[1]} features a node, and the model's first training "
            f"graph has {expected}"
        )
