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
    def of_matrix(cls, matrix: Any) -> Self:
        """Read a constant matrix, dense or sparse."""
        if sparse.issparse(matrix):
            matrix = matrix.tocsc()
            present = matrix.data != 0
            columns = np.arange(matrix.shape[1]).repeat(np.diff(matrix.indptr))[present]
            rows, factors = matrix.indices[present].astype(np.int64), matrix.data[present]
        else:
            rows, columns = matrix.nonzero()
            factors = matrix[rows, columns]
        return cls(rows, columns, np.full(len(rows), CONSTANT), factors)

    @classmethod
    def joined(cls, *parts: Self) -> Self:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def equals(self, other: Self) -> bool:
        return all(map(np.array_equal, self, other))

    def where(self, chosen: Array) -> Self:
        return type(self)._make(part[chosen] for part in self)

    def times(self, factors: Floats | float) -> Self:
        return self._replace(factors=self.factors * factors)

    def transposed(self) -> Self:
        return self._replace(rows=self.columns, columns=self.rows)


def terms_of(program: Any, parametric: bool) -> tuple[Terms, Terms, Terms, Terms]:
    """Return P, (q, d), A and b of: minimise `x'Px / 2 + q'x + d` with `Ax + b` in a cone.

    The second and the last are columns. Unless `parametric`, present values are put in.
    """
    if parametric:
        size = program.x.size
        P, goal = Terms.of_tensor(program.P, size), Terms.of_tensor(program.q, size + 1)
        body = Terms.of_tensor(program.A, program.constr_size)
        return P, goal, body.where(body.columns < size), body.where(body.columns == size)
    *square, q, d, A, b = program.apply_parameters(quad_obj=program.has_quad_obj)
    P = Terms.of_matrix(square[0] if square else np.empty((0, 0)))
    goal = Terms.of_matrix(np.append(q, d)[:, None])
    return P, goal, Terms.of_matrix(A), Terms.of_matrix(b[:, None])
