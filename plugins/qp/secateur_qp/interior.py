"""A projection as a model of PIQP, an interior-point solver."""

from typing import Any

import numpy as np
import piqp
from scipy import sparse

from secateur.arrays import Floats

from .polyhedron import Limits


class Interior:
    """One projection, or many onto one polyhedron, as PIQP's model.

    Args:
        weights: The objective is `weights @ x**2 / 2 - point @ x`.

    Attributes:
        settings: PIQP's.
        iterations: Those of the last `solve`.
    """

    def __init__(
        self, A: sparse.csc_array, point: Floats, limits: Limits, weights: Floats | float = 1.0
    ) -> None:
        self._equal = equal = limits.row_lower == limits.row_upper
        self._other = ~equal & (np.isfinite(limits.row_lower) | np.isfinite(limits.row_upper))
        self._solver, self.iterations = piqp.SparseSolver(), 0
        self.settings = self._solver.settings
        self.settings.preconditioner_iter = 0  # The rows and the objective are scaled already.
        diagonal = np.arange(len(point) + 1, dtype=np.int32)
        square = sparse.csc_matrix(
            (weights * np.ones(len(point)), diagonal[:-1], diagonal), (len(point),) * 2
        )

        def part(rows: Any, *sides: Floats) -> list[Any]:
            if not rows.any():
                return [None] * (1 + len(sides))
            return [sparse.csc_matrix(A if rows.all() else A[rows]), *(s[rows] for s in sides)]

        equations = part(equal, limits.row_lower)
        inequalities = part(self._other, limits.row_lower, limits.row_upper)
        self._solver.setup(square, -point, *equations, *inequalities, *limits[2:])

    def move(self, point: Floats) -> None:
        self._solver.update(c=-point)

    def solve(self, tolerance: float) -> bool:
        """Say whether the tolerance was reached."""
        settings = self.settings
        settings.eps_abs = settings.eps_duality_gap_abs = tolerance
        settings.eps_rel = settings.eps_duality_gap_rel = tolerance / 100
        ended = self._solver.solve()
        self.iterations = self._solver.result.info.iter
        return bool(ended == piqp.PIQP_SOLVED)

    @property
    def x(self) -> Floats:
        return np.array(self._solver.result.x)

    def multipliers(self) -> Floats:
        result, y = self._solver.result, np.zeros(len(self._equal))
        y[self._equal], y[self._other] = -result.y, result.z_l - result.z_u
        return y

    def pressures(self) -> Floats:
        """Return multiplier over slack for the lower, and the upper, limits of rows and columns."""
        result, rows = self._solver.result, len(self._equal)
        found = np.zeros((2, rows + len(result.x)))
        with np.errstate(all="ignore"):
            found[:, :rows][:, self._other] = result.z_l / result.s_l, result.z_u / result.s_u
            found[:, rows:] = result.z_bl / result.s_bl, result.z_bu / result.s_bu
        return found
