"""A two-layer graph convolutional network."""

import numpy as np
import torch
from scipy import sparse

from .operators import SparseOperator


class GCN(torch.nn.Module):
    """Embed nodes as `P relu(P X W1) W2`, with P from `propagation`.

    While it trains, Gaussian noise is added to X. An embedding that survives the noise rests on
    what the neighbourhood agrees on, and carries over to edges that were not seen.
    """

    def __init__(self, inputs: int, hidden: int, outputs: int, noise: float) -> None:
        super().__init__()
        if not 0 <= noise < float("inf"):
            raise ValueError(f"noise must be finite and not negative, not {noise!r}")
        self.first = torch.nn.Parameter(0.03 * torch.randn(inputs, hidden))
        self.second = torch.nn.Parameter(torch.randn(hidden, outputs) / hidden**0.5)
        self.noise = noise

    def forward(self, spread: SparseOperator, features: torch.Tensor) -> torch.Tensor:
        if self.training and self.noise:
            scale = self.noise / features.shape[1] ** 0.5
            features = features.add(torch.randn_like(features), alpha=scale)
        return spread @ (((spread @ features) @ self.first).relu() @ self.second)


def symmetric(affinity: sparse.csr_array) -> sparse.csr_array:
    """Ignore directions, and the unit of the weights."""
    both = affinity + affinity.T
    return both / abs(both.data).mean() if both.nnz else both


def by_degree(matrix: sparse.csr_array, extra: float = 0.0) -> sparse.csr_array:
    """Divide rows and columns by the square roots of the degrees, each raised by `extra`."""
    scale = sparse.diags_array(1 / np.sqrt(abs(matrix).sum(axis=1) + extra))
    return sparse.csr_array(scale @ matrix @ scale)


def propagation(links: sparse.csr_array, like: torch.Tensor) -> SparseOperator:
    """Return the operator that mixes each node with its neighbours in a symmetric matrix."""
    return SparseOperator(by_degree(links + sparse.eye_array(links.shape[0])), like, symmetric=True)
