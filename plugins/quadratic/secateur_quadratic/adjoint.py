"""How the optimum on a face responds to a force, for any Q and any tight rows.

With C for the normals of the tight limits, it solves `Q @ move + C.T @ borne = force` and
`C @ move = 0`. Where rows depend on each other, they bear the least that they can in their scaled
units, and the bounds bear the rest.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

import secateur as sc
from secateur.arrays import Array, Floats, Indices
from secateur.problems.linear import LinearData

from .conditions import FREE
from .face import Face
from .scaled import Scaled, Units

#: A face with up to this many equations is decomposed as a dense one; or up to the next, if filled.
DENSE, DENSE_IF_FILLED = 300, 3000
#: Rows of length 1 count as dependent below this singular value, and Q as flat below this share.
DEPENDENT, FLAT = 1e-11, 1e-14
#: A solution may miss the equations by this share of their largest term.
RESIDUAL = 1e-9
REFINEMENTS = 3

Response = tuple[Floats, Floats]


class Adjoint:
    """One problem, in units that follow from its matrices alone."""

    def __init__(self, problem: sc.QuadraticProblem) -> None:
        m, n = problem.A.shape
        neutral = LinearData(*map(np.zeros, (n, (), m, m, n, n)))
        self._qp = qp = Scaled(problem, Units.of(problem, neutral))
        self._filled = type(qp.Q) is np.ndarray or qp.A.nnz > m * n / 4
        small = m + n <= DENSE or (self._filled and n * (n + m) <= DENSE_IF_FILLED**2)
        self._Q, self._A = (_dense(M) if small else M for M in (qp.Q, qp.A))

    def on(self, places: Array) -> Callable[[Floats], Response]:
        """Return the function from a force to the move, and to what each limit bears."""
        Q, A, n = self._Q, self._A, self._qp.n
        free, tight = np.flatnonzero(places[:n] == FREE), np.flatnonzero(places[n:])
        if len(free) + len(tight) <= (DENSE_IF_FILLED if self._filled else DENSE):
            face = _Decomposed(_dense(Q[free][:, free]), _dense(A[tight][:, free]))
            return partial(self._respond, free, tight, [face.solve])
        solvers = [_Shifted(Q, A, places, careful).solve for careful in (False, True)]
        return partial(self._respond, free, tight, solvers)

    def _respond(
        self, free: Indices, tight: Indices, solvers: list[Callable[..., Response]], force: Floats
    ) -> Response:
        qp, Q, A = self._qp, self._Q, self._A
        force = force * qp.column_units
        move, borne = np.zeros(qp.n), np.zeros(qp.m)
        for solve in solvers:
            move[free], borne[tight] = solve(force[free])
            rest = force - Q @ move - A.T @ borne
            terms = (abs(force) + abs(Q) @ abs(move) + abs(A).T @ abs(borne))[free]
            size, astray = terms.max(initial=0.0), abs(A @ move)[tight].max(initial=0.0)
            balanced = abs(rest[free]).max(initial=0.0) <= RESIDUAL * size
            if balanced and astray <= RESIDUAL * max(abs(move).max(), RESIDUAL * size):
                rest[free] = 0.0
                borne = np.concatenate((rest, borne)) * qp.units.variables[1]
                return move * qp.column_units * abs(qp.weight), borne
        raise FloatingPointError(
            "the decision has no gradient, as the optimum is not unique, or is within rounding of "
            "that: give a gamma, or a larger one"
        )


class _Decomposed:
    """A dense face, split into the directions that its rows fix and those that they leave."""

    def __init__(self, Q: Floats, rows: Floats) -> None:
        lengths = np.sqrt((rows * rows).sum(axis=1))
        self._Q, self._lengths = Q, np.where(lengths > 0, lengths, 1.0)
        self._rows = rows / self._lengths[:, None]
        left, sizes, right = np.linalg.svd(self._rows, full_matrices=len(rows) < len(Q))
        rank = np.count_nonzero(sizes > DEPENDENT)
        self._inverse = left[:, :rank] / sizes[:rank] @ right[:rank]
        curvatures, axes = np.linalg.eigh(right[rank:] @ Q @ right[rank:].T)
        axes = right[rank:].T @ axes
        terms = np.einsum("ij,ij->j", abs(axes), abs(Q) @ abs(axes))
        curved = curvatures > FLAT * np.maximum(terms, Q.diagonal().max(initial=0.0))
        self._axes, self._curvatures = axes[:, curved], curvatures[curved]

    def solve(self, force: Floats) -> Response:
        Q, rows, inverse, axes = self._Q, self._rows, self._inverse, self._axes
        move, borne = np.zeros(len(Q)), np.zeros(len(rows))
        for _ in range(REFINEMENTS):
            move -= rows @ move @ inverse
            move += axes @ ((force - Q @ move - borne @ rows) @ axes / self._curvatures)
            borne += inverse @ (force - Q @ move - borne @ rows)
        return move, borne / self._lengths


class _Shifted:
    """A large sparse face, factorised on first use."""

    def __init__(self, Q: Any, A: Any, places: Array, careful: bool) -> None:
        self._make = partial(Face, Q, A, places, careful)
        self._face: Face | None = None

    def solve(self, force: Floats) -> Response:
        face = self._face = self._face or self._make()
        numbers = np.zeros((3, len(face.places)))
        numbers[0, face.free] = -force
        point = face.optimum(numbers, np.zeros((2, len(face.places))))
        return point[0, face.free], -point[1, face.A.shape[1] + face.tight]


def _dense(matrix: Any) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
