"""Sparse affine maps from parameters to the numbers of a linear problem."""

from collections.abc import Mapping
from typing import Any

from ..arrays import Floats
from .parameters import Values


class AffineMap:
    """`constant + sum(matrix @ values[name] for name, matrix in terms)`, for flat parameters.

    Args:
        constant: The result when every parameter is zero.
        terms: A SciPy sparse matrix for each parameter that the result depends on.
    """

    def __init__(self, constant: Floats, terms: Mapping[str, Any]) -> None:
        self.constant = constant
        self.terms = {name: matrix.tocsr() for name, matrix in terms.items()}
        self.inputs = frozenset(self.terms)

    def __call__(self, values: Values) -> Floats:
        """Evaluate at one instance, or at a batch if some values have a leading axis."""
        result = self.constant
        for name, matrix in self.terms.items():
            result = result + (matrix @ values[name].T).T
        return result

    def pull_back(self, name: str, weights: Floats, values: Values) -> Floats:
        """Differentiate `weights @ result` by one parameter, for each row of `weights`."""
        return (self.terms[name].T @ weights.T).T
