"""Constant sparse matrices that multiply tensors."""

import warnings
from typing import Any

import numpy as np
import torch
from scipy import sparse

from ..engine.autograd import ReverseOnly, uncompiled


class SparseOperator:
    """`operator @ tensor`, differentiable in the tensor.

    Torch would transpose the matrix in every backward pass. This keeps the transpose.
    """

    @uncompiled
    def __init__(self, matrix: Any, like: torch.Tensor, symmetric: bool = False) -> None:
        self.shape = matrix.shape
        self.matrix = _compressed(matrix, like)
        self.transpose = self.matrix if symmetric else _compressed(matrix.T, like)

    @uncompiled
    def __matmul__(self, dense: torch.Tensor) -> torch.Tensor:
        return _Product.apply(dense, self.matrix, self.transpose)


class _Product(ReverseOnly):
    @staticmethod
    def forward(
        context: Any, dense: torch.Tensor, matrix: torch.Tensor, transpose: torch.Tensor
    ) -> torch.Tensor:
        context.transpose = transpose
        return matrix @ dense.contiguous()

    @staticmethod
    @uncompiled
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return context.transpose @ gradient.contiguous(), None, None


def _compressed(matrix: Any, like: torch.Tensor) -> torch.Tensor:
    matrix = sparse.csr_array(matrix)
    matrix.sum_duplicates()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
        return torch.sparse_csr_tensor(
            torch.from_numpy(matrix.indptr.astype(np.int32)),
            torch.from_numpy(matrix.indices.astype(np.int32)),
            torch.tensor(matrix.data, dtype=like.dtype),
            matrix.shape,
            device=like.device,
            check_invariants=False,
        )
