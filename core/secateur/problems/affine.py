"""Sparse affine maps from parameters to the numbers of a linear problem."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..arrays import Floats, Indices, as_floats
from .parameters import Values


class AffineMap:
    """`constant + sum(matrix @ values[name] for name, matrix in terms)`, for flat parameters.

    Args:
        constant: The result when every parameter is zero.
        terms: A matrix, dense or sparse, for each parameter that the result depends on.
        scalars: The parameters of shape (), whose matrices have one column. `with_parameters`
            finds them by itself.
    """

    def __init__(
        self, constant: Any, terms: Mapping[str, Any], scalars: Iterable[str] = ()
    ) -> None:
        from scipy import sparse

        self.constant = as_floats("constant", constant).copy()
        if self.constant.ndim != 1:
            raise ValueError(f"constant must be a flat array, not of shape {self.constant.shape}")
        self.terms = {name: sparse.csr_array(matrix, copy=True) for name, matrix in terms.items()}
        for name, matrix in self.terms.items():
            if matrix.ndim != 2 or matrix.shape[:1] != self.constant.shape:
                raise ValueError(
                    f"the matrix of {name!r} has shape {matrix.shape}, but needs a row for "
                    f"each entry of the constant, whose shape is {self.constant.shape}"
                )
        self.inputs = frozenset(self.terms)
        self.scalars = self.inputs.intersection(scalars)

    def __call__(self, values: Values) -> Floats:
        """Evaluate at one instance, or at a batch if some values have a leading axis."""
        result = self.constant
        for name, matrix in self.terms.items():
            value = values[name][..., None] if name in self.scalars else values[name]
            result = result + (matrix @ value.T).T
        return result

    def pull_back(self, name: str, weights: Floats, values: Values) -> Floats:
        """Differentiate `weights @ result` by one parameter, for each row of `weights`."""
        gradient = (self.terms[name].T @ weights.T).T
        return gradient[..., 0] if name in self.scalars else gradient

    def moving_part(self) -> "tuple[Indices | None, AffineMap]":
        """Return the entries of the result that can move, or None for all, and the map to those."""
        if type(self) is not AffineMap or not self.terms:
            return None, self
        places = np.flatnonzero(sum(np.diff(matrix.indptr) for matrix in self.terms.values()))
        if len(places) == len(self.constant):
            return None, self
        terms = {name: matrix[places] for name, matrix in self.terms.items()}
        return places, AffineMap(self.constant[places], terms, self.scalars)

    def is_identity(self) -> bool:
        """Whether the result is always the one input, unchanged."""
        if type(self) is not AffineMap or len(self.terms) != 1 or self.constant.any():
            return False
        (matrix,), size = self.terms.values(), len(self.constant)
        return matrix.shape == (size, size) and matrix.nnz == size and all(matrix.diagonal() == 1)

    def is_affine_in(self, name: str) -> bool:
        """Whether the result is affine in this parameter while the others stay as they are."""
        return True
