"""The matrix of a quadratic objective: whole, symmetric and convex, in any units.

Every test is relative to the diagonal, so that rescaling a variable changes no verdict.
"""

from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array, Floats
from .coefficients import MatrixRule, Names, as_matrix, refilled, same_matrix, storable
from .matrices import Matrix

#: Rounding may leave an eigenvalue this far below zero, once the diagonal is scaled to 1.
ROUNDING = 1e-10
#: Mirror entries may differ by this share of themselves, as they do in single precision,
#: or by the next of what their diagonal entries would allow them.
_SINGLE, _DOUBLE = 1e-5, 1e-8


class ConvexRule(MatrixRule):
    """Checks other values for Q. The last one that passed is not factorised again."""

    def __init__(self, own: Matrix, names: Names, sign: float) -> None:
        super().__init__(own, names, names, "Q")
        self._sign, self._last, self._hopeful = sign, own, True

    @cached_property
    def _full(self) -> Matrix:
        return as_matrix(np.ones(self.shape), None, None)

    def check(self, value: Any) -> Matrix:
        plain = type(value) is np.ndarray and value.dtype == np.float64
        if not (plain and value.shape == self.shape and (value != 0).all()):
            return self.approve(super().check(value))
        # A covariance, most likely. One that is clearly good needs no other test.
        Q = refilled(self._full, value.flatten())
        if self._hopeful and not (same_matrix(Q, self._last) or same_matrix(Q, self.default)):
            self._hopeful = _clearly_convex(Q.data.reshape(self.shape), self._sign)
            if self._hopeful:
                self._last = Q
                return Q
        return self.approve(Q if storable(Q.data) else super().check(value))

    def approve(self, Q: Matrix) -> Matrix:
        """Return `convex(Q)`."""
        for known in (self._last, self.default):
            if same_matrix(Q, known):
                return known
        self._last = Q = convex(Q, self._sign)
        return Q


def convex(Q: Matrix, sign: float) -> Matrix:
    """Return a square matrix, made exactly symmetric, if `sign * Q` is positive semidefinite."""
    size = Q.shape[0]
    if Q.nnz == size * size:
        dense = Q.data.reshape(Q.shape)
        diagonal = sign * dense.diagonal()
    else:
        dense, diagonal = Q.toarray() if size <= 100 else None, sign * Q.diagonal()
        if Q.nnz == np.count_nonzero(diagonal > 0):
            return Q
    if (diagonal < 0).any():
        at = diagonal.argmin()
        raise ValueError(_not_convex(sign, f"Q[{at}, {at}] is {sign * diagonal[at]}"))
    if (Q != Q.T).nnz if dense is None else (dense != dense.T).any():
        Q, dense = _symmetrised(Q, diagonal), None
    curved = diagonal > 0
    if not curved.all():
        for at in np.flatnonzero(~curved & (np.diff(Q.indptr) > 0))[:1]:
            other = Q.indices[Q.indptr[at]]
            raise ValueError(_not_convex(sign, f"Q[{at}, {at}] is 0 and Q[{at}, {other}] is not"))
        dense = None if dense is None else dense[curved][:, curved]
    if dense is not None:
        passed = _dense_factorises(sign * dense)
    else:
        passed = _sparse_factorises(sign * Q[curved][:, curved])
    if not passed:
        wrong = "negative" if sign > 0 else "positive"
        raise ValueError(_not_convex(sign, f"it has a {wrong} eigenvalue"))
    return Q


def _not_convex(sign: float, cause: str) -> str:
    if sign > 0:
        return f"the objective is not convex: Q must be positive semidefinite, but {cause}"
    return (
        f"the objective is not concave: to maximise, Q must be negative semidefinite, but {cause}"
    )


def _symmetrised(Q: Matrix, diagonal: Floats) -> Matrix:
    gap = (abs(Q - Q.T) - _SINGLE * abs(Q)).tocoo()
    roots = np.sqrt(diagonal)
    for at in np.flatnonzero(gap.data > _DOUBLE * roots[gap.row] * roots[gap.col])[:1]:
        row, column = gap.row[at], gap.col[at]
        raise ValueError(
            f"Q must be symmetric, but Q[{row}, {column}] is {Q[row, column]} and "
            f"Q[{column}, {row}] is {Q[column, row]}: give the whole matrix, not one triangle"
        )
    return as_matrix((Q + Q.T) / 2, None, None, "Q")


def _clearly_convex(dense: Floats, sign: float) -> bool:
    """Whether single precision, at twice the speed, proves a matrix symmetric and definite.

    Its diagonal is first lowered by all that rounding could add (Rump, BIT 46, 2006).
    """
    size, diagonal = len(dense), sign * dense.diagonal()
    margin = 1.1 * size * (size + 3) * 2.0**-24
    if not (margin < 0.1 and diagonal.min() > 1e-15 and diagonal.max() < 1e15):
        return False
    with np.errstate(over="ignore"):
        single = dense.astype(np.float32)
    return bool((dense == dense.T).all()) and _dense_factorises(
        single if sign > 0 else -single, -margin
    )


def _dense_factorises(matrix: Array, shift: float = ROUNDING) -> bool:
    """Whether Cholesky's method gets through. It overwrites the matrix."""
    from scipy.linalg.lapack import dpotrf, spotrf

    matrix = matrix if matrix.flags.f_contiguous else matrix.T
    matrix[np.diag_indices(len(matrix))] *= 1 + shift
    factorise = dpotrf if matrix.dtype == np.float64 else spotrf
    factor, failed = factorise(matrix, lower=True, clean=False, overwrite_a=True)
    return not failed and bool((factor.diagonal() > 0).all())


def _sparse_factorises(matrix: Matrix) -> bool:
    from scipy import sparse
    from scipy.sparse.linalg import splu

    diagonal = matrix.diagonal()
    if (abs(matrix).sum(axis=1) <= 2 * diagonal).all():
        return True
    if matrix.nnz > len(diagonal) ** 2 / 10:
        return _dense_factorises(matrix.toarray())
    shifted = sparse.csc_matrix(matrix + sparse.diags(ROUNDING * diagonal))
    try:  # With pivots from the diagonal alone, their signs are those of the eigenvalues.
        lu = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    except RuntimeError:
        return False
    return np.array_equal(lu.perm_r, lu.perm_c) and bool((lu.U.diagonal() > 0).all())
