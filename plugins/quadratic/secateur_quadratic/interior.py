"""PIQP: an interior-point method for large problems, which keeps its symbolic factorisation."""

from time import perf_counter
from typing import Any

import numpy as np
import piqp
from scipy import sparse

from secateur.arrays import Floats

from .dense import CALL

MAX_ITERATIONS = 200
#: The accuracy at which `polish` can mostly tell which limits hold.
ACCURACY = 1e-9
#: A limit beyond this most likely stands for none, and would only upset PIQP.
DISTANT = 1e10
#: An iterate with residuals and gap below this is refined, its error magnified by the next.
NEARLY, ZOOM = 1e-7, 2.0**16


class Interior:
    """One kept solver. It proves nothing.

    Attributes:
        iterations, effort: What the last solve took.
        converged: Whether it came near enough to be refined.
    """

    def __init__(self, Q: Any, A: Any, accuracy: float = ACCURACY) -> None:
        self._Q, self._A, self._accuracy = Q, A, accuracy
        m, n = A.shape
        self._dense = type(Q) is np.ndarray and (m <= n or A.nnz > m * n / 4)
        self._step = n * n * (n + m) // 20 if self._dense else 100 * (Q.size + A.size + n + m)
        self._solver: Any = None
        self._kinds = b""
        self._pace: float | None = None  # The seconds that an iteration takes.
        self.iterations = self.effort = 0
        self.converged = False

    def solve(self, numbers: Floats, seconds: float) -> Floats | None:
        """Return the last iterate, whose multipliers are zero where it is clear of the limits."""
        deadline, n = perf_counter() + seconds, self._A.shape[1]
        lower = np.where(numbers[1] < -DISTANT, -np.inf, numbers[1])
        upper = np.where(numbers[2] > DISTANT, np.inf, numbers[2])
        equal = lower[n:] == upper[n:]
        ranged = ~equal & (np.isfinite(lower[n:]) | np.isfinite(upper[n:]))
        vectors = {"c": numbers[0, :n], "b": lower[n:][equal], "x_l": lower[:n], "x_u": upper[:n]}
        vectors |= {"h_l": lower[n:][ranged], "h_u": upper[n:][ranged]}
        if self._solver and self._kinds == equal.tobytes() + ranged.tobytes():
            self._solver.update(**vectors)
        else:
            self._set_up(equal, ranged, vectors)
        # PIQP has no clock, so a time limit becomes one on iterations.
        if seconds < np.inf and self._pace is None:
            self._run(2)
        left = (deadline - perf_counter()) / (self._pace or 1.0)
        if left < 1:
            return None
        status, result = self._run(int(min(left + 1, MAX_ITERATIONS))), self._solver.result
        info = result.info
        gap = info.duality_gap / max(abs(info.primal_obj), 1.0)
        self.converged = max(info.primal_res, info.dual_res, gap) < NEARLY
        if status not in (piqp.PIQP_SOLVED, piqp.PIQP_MAX_ITER_REACHED):
            return None
        point = np.zeros((2, len(lower)))
        values, multipliers = point
        values[:n], values[n:] = result.x, self._A @ result.x
        multipliers[:n] = result.z_bl - result.z_bu
        multipliers[n:][equal], multipliers[n:][ranged] = -result.y, result.z_l - result.z_u
        room = np.where(multipliers > 0, values - lower, upper - values)
        multipliers[(np.abs(multipliers) < room) & (lower < upper)] = 0.0
        return point if np.isfinite(point).all() else None

    def refine(self, numbers: Floats, point: Floats, seconds: float) -> Floats | None:
        """Solve for a point's error, magnified. That finds the face where many are nearly tied."""
        n, equal = self._A.shape[1], numbers[1] == numbers[2]
        paid = np.where(equal, point[1], 0.0)
        error = numbers - point[0]
        error[0, :n] = numbers[0, :n] + self._Q @ point[0, :n] - self._A.T @ paid[n:]
        step = self.solve(error * ZOOM, seconds)
        if step is None:
            return None
        paid[:n] = 0.0
        return np.array([point[0], paid]) + step / ZOOM

    def _set_up(self, equal: Any, ranged: Any, vectors: dict[str, Floats]) -> None:
        def form(matrix: Any) -> Any:
            if not self._dense:
                return sparse.csc_matrix(matrix)
            return np.asfortranarray(matrix.toarray() if sparse.issparse(matrix) else matrix.T)

        solver = piqp.DenseSolver() if self._dense else piqp.SparseSolver()
        settings = solver.settings
        settings.eps_abs = settings.eps_duality_gap_abs = self._accuracy
        settings.eps_rel = settings.eps_duality_gap_rel = self._accuracy / 100
        solver.setup(P=form(self._Q), A=form(self._A[equal]), G=form(self._A[ranged]), **vectors)
        self._solver, self._kinds = solver, equal.tobytes() + ranged.tobytes()

    def _run(self, iterations: int) -> Any:
        self._solver.settings.max_iter, started = iterations, perf_counter()
        status = self._solver.solve()
        self.iterations = self._solver.result.info.iter
        self._pace = (perf_counter() - started) / (self.iterations + 1)
        self.effort = 5 * CALL + (self.iterations + 1) * self._step
        return status
