"""The exact optimum on one face: some variables are held at their limits, and the rest are free."""

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dgetrf, dgetrs
from scipy.sparse.linalg import splu

from secateur.arrays import Array, Floats

from .conditions import FREE, GAINS, LOWER, UPPER
from .dense import CALL
from .scaled import Judged, Scaled

#: The shift that makes the equations regular, with pivots from the diagonal alone and with any.
QUICK_SHIFT, SHIFT = 1e-8, 1e-12
MAX_REFINEMENTS = 12
#: Up to this many equations are solved as dense ones.
DENSE = 150


def places_of(point: Floats, numbers: Floats) -> Array:
    """Return where a solver's multipliers put the variables."""
    places = (point[1] < 0).view(np.int8) - (point[1] > 0).view(np.int8)
    places[numbers[1] == numbers[2]] = LOWER
    return places


class Face:
    """The factorised optimality conditions of one face. `Q` and `A` are dense or sparse.

    Rows may depend on each other, and Q may be singular: the factors are those of a shifted
    matrix, and refinement then finds a solution near the point that it starts from.
    """

    def __init__(self, Q: Any, A: Any, places: Array, careful: bool = False) -> None:
        self.Q, self.A, self.places, self._transposed = Q, A, places, A.T
        n = A.shape[1]
        self.free = free = np.flatnonzero(places[:n] == FREE)
        self.tight = tight = np.flatnonzero(places[n:] != FREE)
        curvature, rows = Q[free][:, free], A[tight][:, free]
        signs = np.concatenate((np.ones(len(free)), -np.ones(len(tight))))
        self.solve: Callable[[Floats], Floats] = np.zeros_like
        if len(signs) > max(DENSE, 2 * len(free) * (type(Q) is np.ndarray)):
            blocks = [[sparse.csr_array(curvature), rows.T], [rows, None]]
            shift = sparse.diags_array(signs * (SHIFT if careful else QUICK_SHIFT))
            matrix = sparse.csc_matrix(sparse.block_array(blocks) + shift)
            self.effort = 30 * CALL + 300 * matrix.nnz
            self._factorise_sparse(matrix, careful)
        else:
            self.effort = 5 * CALL + len(signs) ** 3 // 10
            matrix, count = np.diag(signs * SHIFT), len(free)
            matrix[:count, :count] += curvature.toarray() if sparse.issparse(Q) else curvature
            matrix[count:, :count] = rows.toarray() if sparse.issparse(A) else rows
            matrix[:count, count:] = matrix[count:, :count].T
            if len(signs):
                factors, pivots, singular = dgetrf(matrix.T, overwrite_a=True)
                self.solve = self.solve if singular else partial(_solve_dense, factors, pivots)

    def _factorise_sparse(self, matrix: Any, careful: bool) -> None:
        quick = {"diag_pivot_thresh": 0.0, "options": {"SymmetricMode": True}}
        try:
            lu = splu(matrix) if careful else splu(matrix, "MMD_AT_PLUS_A", **quick)
        except RuntimeError:  # Singular after all. The proof then refuses the point.
            return
        self.solve = lu.solve

    def optimum(self, numbers: Floats, start: Floats) -> Floats:
        """Return the point that solves the face's equations, as nearly as they can be."""
        n, free, tight = self.A.shape[1], self.free, self.tight
        limits = np.where(self.places == LOWER, numbers[1], numbers[2])
        limits[np.isinf(limits)] = 0.0
        point = np.zeros_like(start)
        x, y, sides = point[0, :n], point[1, n:], limits[n + tight]
        x[:] = limits[:n]
        x[free], y[tight] = start[0, free], start[1, n + tight]
        before, moved = np.inf, 0.0
        for _ in range(MAX_REFINEMENTS):
            reduced = self.Q @ x + numbers[0, :n] - self._transposed @ y
            residual = np.concatenate((-reduced[free], sides - (self.A @ x)[tight]))
            if not 0 < (size := np.abs(residual).max(initial=0.0)) < 0.7 * before:
                break
            step, before = self.solve(residual), size
            x[free] += step[: len(free)]
            y[tight] -= step[len(free) :]
            moved = max(moved, np.abs(step[: len(free)]).max(initial=0.0))
        # Refinement only ever approaches an answer of zero.
        if np.abs(x[free]).max(initial=0.0) < 1e-12 * max(moved, np.abs(y).max(initial=0.0) * 1e-6):
            x[free] = 0.0
        return point


def _solve_dense(factors: Floats, pivots: Array, residual: Floats) -> Floats:
    return dgetrs(factors, pivots, residual)[0]


class Polisher:
    """Turns a point near the optimum into the optimum. It keeps its last factorisation.

    Attributes:
        effort: What all its work has cost.
    """

    def __init__(self) -> None:
        self._face: Face | None = None
        self.effort = 0

    def polish(
        self,
        qp: Scaled,
        numbers: Floats,
        start: Floats,
        places: Array,
        rounds: int,
        deadline: float,
        leeway: float = 1.0,
    ) -> Judged:
        """Solve on a face, and correct it by the faults of the result while those dwindle."""
        most, careful = np.inf, False
        while True:
            face = self._face
            known = face is not None and face.Q is qp.Q and face.A is qp.A and not careful
            if face is None or not (known and np.array_equal(face.places, places)):
                face = self._face = Face(qp.Q, qp.A, places, careful)
                self.effort += face.effort
            self.effort += face.effort // 5
            with np.errstate(all="ignore"):
                found = qp.judge(numbers, face.optimum(numbers, start), leeway)
            rounds -= 1
            if not found.faults or not rounds or found.faults > most or perf_counter() > deadline:
                return found
            most, faults = 2 * found.faults + 2, found.marks[1]
            beyond = ((faults == LOWER) | (faults == UPPER)) & (places == FREE)
            corrected = np.where(beyond, faults, places)
            corrected[(faults == GAINS) & (numbers[1] < numbers[2])] = FREE
            if np.array_equal(corrected, places):
                if careful:
                    return found
                careful = True
            places = corrected
