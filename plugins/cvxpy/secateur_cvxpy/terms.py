"""The numbers of CVXPY's compiled program, as lists of terms."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from secateur.arrays import Array, Floats, Indices

#: The slot of a term that no Parameter multiplies.
CONSTANT = -1


class Terms(NamedTuple):
    """A matrix whose entry at a row and column is the sum of factor times slot over its terms.

    A slot is one entry of one Parameter.
    """

    rows: Indices
    columns: Indices
    slots: Indices
    factors: Floats

    @classmethod
    def of_tensor(cls, tensor: Any, height: int) -> Self:
        """Read CVXPY's form: a row for each entry, column by column, and the constants last."""
        if tensor is None or not height:
            return cls.of_matrix(np.empty((0, 0)))
        terms = sparse.coo_array(tensor)
        terms.eliminate_zeros()
        columns, rows = np.divmod(terms.row.astype(np.int64), height)
        slots = np.where(terms.col == tensor.shape[1] - 1, CONSTANT, terms.col)
        return cls(rows, columns, slots, terms.data)

    @classmethod
    def of_matrix(cls, matrix: Any, first: int = 0) -> Self:
        """Read a constant matrix, and number its columns from `first`."""
        if sparse.issparse(matrix):
            matrix = matrix.tocsc()
            present = matrix.data != 0
            columns = np.arange(matrix.shape[1]).repeat(np.diff(matrix.indptr))[present]
            rows, factors = matrix.indices[present].astype(np.int64), matrix.data[present]
        else:
            rows, columns = matrix.nonzero()
            factors = matrix[rows, columns]
        return cls(rows, columns + first, np.full(len(rows), CONSTANT), factors)

    @classmethod
    def joined(cls, *parts: Self) -> Self:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def where(self, chosen: Array) -> Self:
        return type(self)._make(part[chosen] for part in self)

    def times(self, factors: Floats | float) -> Self:
        return self._replace(factors=self.factors * factors)

    def transposed(self) -> Self:
        return self._replace(rows=self.columns, columns=self.rows)


def terms_of(program: Any, parametric: bool) -> tuple[Terms, Terms, Terms]:
    """Return P, (q, d) and (A, b) of: minimise `x'Px / 2 + q'x + d` with `Ax + b` in a cone.

    The second is a column, and b is the last column of the third. Unless `parametric`, the
    Parameters' present values are put in.
    """
    size = program.x.size
    if parametric:
        return (
            Terms.of_tensor(program.P, size),
            Terms.of_tensor(program.q, size + 1),
            Terms.of_tensor(program.A, program.constr_size),
        )
    *P, q, d, A, b = program.apply_parameters(quad_obj=program.has_quad_obj)
    return (
        Terms.of_matrix(P[0] if P else np.empty((0, 0))),
        Terms.of_matrix(np.append(q, d)[:, None]),
        Terms.joined(Terms.of_matrix(A), Terms.of_matrix(b[:, None], size)),
    )
