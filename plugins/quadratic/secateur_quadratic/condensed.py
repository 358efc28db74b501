"""For problems that are mostly equations, as in control: one LU, and DAQP on the limits that bind.

The LU gives the optimum under the equations alone, and how it answers to the multiplier of each
limit. What is left is a least-distance problem on the limits that have ever been crossed.
"""

from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.sparse.linalg import splu

from secateur.arrays import NO_ELEMENTS, Floats, Indices

from .dense import CALL, ActiveSet

#: The equations may leave this many directions free; and twice as many limits are watched.
MAX_FREEDOM = 400
#: A pivot or an eigenvalue below this share of the largest counts as zero.
SINGULAR = 1e-13
#: A limit that is not watched may be crossed by this much.
CROSSED = 1e-12


class Condensed:
    """One warm model. It proves nothing.

    Attributes:
        iterations, effort: What the last solve took.
    """

    def __init__(self, Q: Any, A: Any, equations: Indices) -> None:
        self.A, self._n, self._equations = A, A.shape[1], A.shape[1] + equations
        rows = A[equations]
        conditions = sparse.block_array([[sparse.csr_array(Q), rows.T], [rows, None]])
        self._lu = splu(sparse.csc_matrix(conditions))
        pivots = np.abs(self._lu.U.diagonal())
        if pivots.min() <= SINGULAR * pivots.max():
            raise RuntimeError("the equations depend on each other, or leave a flat direction")
        self._others = np.setdiff1d(np.arange(A.shape[0]), equations)
        self._other_rows, self._others = A[self._others], self._n + self._others
        self._forget()
        self.iterations = self.effort = 0

    @classmethod
    def find(cls, Q: Any, A: Any, equations: Indices) -> "Condensed | None":
        """Return the model, if there is one optimum under the equations alone."""
        try:
            return cls(Q, A, equations)
        except RuntimeError:
            return None

    def _forget(self) -> None:
        self._watched, self._answers = NO_ELEMENTS, np.empty((0, self._lu.shape[0]))
        self._is_watched = np.zeros(sum(self.A.shape), dtype=bool)

    def solve(self, numbers: Floats, seconds: float) -> Floats | None:
        """Return a point, or None if none is found."""
        n, deadline, sides = self._n, perf_counter() + seconds, numbers[1, self._equations]
        self.iterations, self.effort = 0, 2 * CALL + 10 * self._lu.nnz
        if len(self._watched) > 2 * MAX_FREEDOM:
            self._forget()
        if not np.array_equal(sides, numbers[2, self._equations]):
            return None
        free = found = self._lu.solve(np.concatenate((-numbers[0, :n], sides)))
        point = np.zeros((2, numbers.shape[1]))
        start = self._values(free, point[0]).copy()
        crossed, fresh = self._crossed(numbers, start), False
        while len(crossed):
            if len(new := crossed[~self._is_watched[crossed]]):
                if len(self._watched) + len(new) > 4 * MAX_FREEDOM:
                    return None
                self._watch(new)
            elif fresh:
                break
            watched, rank, fresh = self._watched, len(self._engine.Q), True
            small = np.zeros((3, rank + len(watched)))
            small[1, :rank], small[2, :rank] = -np.inf, np.inf
            small[1:, rank:] = numbers[1:, watched] - start[watched]
            least = self._engine.solve(small, deadline - perf_counter()) if rank else None
            if least is None:
                return None
            self.iterations += self._engine.iterations
            self.effort += self._engine.effort
            multipliers = point[1, watched] = least[1, rank:]
            binding = multipliers.nonzero()[0]
            found = free + multipliers[binding] @ self._answers[binding]
            crossed = self._crossed(numbers, self._values(found, point[0]))
        point[1, self._equations] = -found[n:]
        return point

    def _values(self, found: Floats, values: Floats) -> Floats:
        values[: self._n] = x = found[: self._n]
        if len(self._others):
            values[self._others] = self._other_rows @ x
        return values

    def _crossed(self, numbers: Floats, values: Floats) -> Indices:
        beyond = np.maximum(numbers[1] - values, values - numbers[2])
        beyond[self._equations] = 0.0
        return (beyond > CROSSED).nonzero()[0]

    def _watch(self, new: Indices) -> None:
        n, watched = self._n, np.concatenate((self._watched, new))
        normals = np.zeros((len(watched), self._lu.shape[0]))
        rows = watched >= n
        normals[~rows, watched[~rows]] = 1.0
        if rows.any():
            normals[rows, :n] = self.A[watched[rows] - n].toarray()
        self._answers = np.vstack((self._answers, self._lu.solve(normals[-len(new) :].T).T))
        sizes, axes = eigh(normals @ self._answers.T)
        kept = sizes > SINGULAR * max(sizes[-1], 0.0)
        root = np.ascontiguousarray(axes[:, kept] * sizes[kept] ** 0.5)
        self._engine = ActiveSet(np.eye(root.shape[1]), root)
        self._watched, self._is_watched[new] = watched, True
        self.effort += 10 * CALL + len(watched) ** 2 * (10 * len(watched) + n)
