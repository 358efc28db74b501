"""Solves on a face whose rows are nearly parallel, or whose numbers differ widely in size.

Nothing here is compared with a fixed unit. Each entry of an answer comes with its own noise: how
far it moves when the equations are disturbed by their rounding error.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from secateur.arrays import Floats, Mask
from secateur.toolkit.scaling import equilibrate

EPSILON = 2.0**-52
#: The weight of x beside rows of length 1. A small one has the pivots taken from the rows.
WEIGHT = 2.0**-30
#: A ridge too small to matter. SuperLU prints errors on a matrix that is singular by its pattern.
GUARD = EPSILON**3
#: To find dependent rows: the weight, the ridge, and a pivot between those two.
RANK_WEIGHT, RANK_RIDGE, RANK_PIVOT = 1e-6, 1e-19, 1e-11
REFINEMENTS = 8
#: Noise is the largest effect of this many random disturbances, times the margin.
PROBES, MARGIN = 4, 16
#: An answer's noise may be this share of it. The actual error is about a hundredth of the noise.
NOISIEST = 1e-4


class Nearest(NamedTuple):
    """`x = point + A.T @ y + z`, with z on the columns that are not free.

    Attributes:
        noise: That of `A @ x`, followed by that of x.
        multiplier_noise: That of y, followed by what it does to z.
        rounding: The rounding error of the sum that gives z.
    """

    x: Floats
    y: Floats
    z: Floats
    noise: Floats
    multiplier_noise: Floats
    rounding: Floats


class DelicateFace:
    """The factors of one face. x is an unknown of its own, and no difference of large numbers.

    Attributes:
        spanning: The tight rows, less those that the others imply on the free columns.

    Raises:
        RuntimeError: If the face is singular in floating point.
    """

    def __init__(self, A: sparse.csc_array, tight: Mask, free: Mask) -> None:
        self._A, self._free = A, free
        B = A[:, free].tocsr()
        self.spanning = tight & (np.diff(B.indptr) > 0)
        self.spanning[self.spanning] = _independent(B[self.spanning])
        B = B[self.spanning]
        self._scale = 1 / np.sqrt((B * B).sum(axis=1))
        self._system = _saddle(sparse.diags_array(self._scale) @ B, WEIGHT, GUARD)
        self._factor = splu(self._system, diag_pivot_thresh=0.1)

    def nearest(self, point: Floats, sides: Floats, x: Floats, y: Floats) -> Nearest:
        """Return the point of the face that is nearest to `point`.

        `x` gives the columns that are not free, and `y` the multipliers of the other rows than
        the spanning ones.
        """
        A, free, rows, sizes = self._A, self._free, self.spanning, abs(self._A)
        x, y, columns = np.where(free, 0.0, x), np.where(rows, 0.0, y), free.sum()
        side = np.r_[WEIGHT * (point + A.T @ y)[free], self._scale * (sides - A @ x)[rows]]
        terms = np.r_[
            WEIGHT * (abs(point) + sizes.T @ abs(y))[free],
            self._scale * (abs(sides) + sizes @ abs(x))[rows],
        ]
        found, probes = self._refined(side, terms)
        x[free], y[rows] = found[:columns], found[columns:] * (-self._scale / WEIGHT)
        x_probes, y_probes = np.zeros((len(x), PROBES)), np.zeros((len(y), PROBES))
        x_probes[free] = probes[:columns]
        y_probes[rows] = probes[columns:] * (self._scale / WEIGHT)[:, None]
        least = MARGIN * EPSILON * (abs(x) + free * EPSILON * max(abs(x).max(), abs(point).max()))
        noise = abs(np.r_[A @ x_probes, x_probes]).max(axis=1) + np.r_[sizes @ least, least * free]
        multiplier_noise = abs(np.r_[y_probes, A.T @ y_probes]).max(axis=1)
        rounding = MARGIN * EPSILON * (abs(x) + abs(point) + sizes.T @ abs(y))
        z = np.where(free, 0.0, x - point - A.T @ y)
        return Nearest(x, y, z, noise, multiplier_noise, rounding)

    def _refined(self, side: Floats, terms: Floats) -> tuple[Floats, Floats]:
        """Solve the system. Also return what rounding and the residual might have added."""
        found, sizes = self._factor.solve(side), abs(self._system)
        for left in reversed(range(REFINEMENTS)):
            residual = side - self._system @ found
            rounding = EPSILON * (terms + sizes @ abs(found))
            if not left or (abs(residual) <= rounding).all():
                break
            found += self._factor.solve(residual)
        draws = np.random.default_rng(0).standard_normal((len(side), PROBES))
        probes = self._factor.solve(MARGIN * (rounding + abs(residual))[:, None] * draws)
        return found, probes


def _saddle(B: Any, weight: float, ridge: float) -> Any:
    rows, columns = B.shape
    blocks = [[weight * sparse.eye_array(columns), B.T], [B, -ridge * sparse.eye_array(rows)]]
    return sparse.block_array(blocks, format="csc")


def _independent(B: Any) -> Mask:
    """Mark rows that span the same as all of them. In any units, they are the same rows.

    With pivoting, the last row of each dependency is left with nothing but the ridge for a pivot.
    """
    rows, columns = B.shape
    if not rows:
        return np.zeros(0, bool)
    by_row, by_column = equilibrate(B)
    even = sparse.diags_array(by_row) @ B @ sparse.diags_array(by_column)
    factor = splu(_saddle(even, RANK_WEIGHT, RANK_RIDGE), diag_pivot_thresh=0.5)
    return abs(factor.U.diagonal())[factor.perm_c[columns:]] > RANK_PIVOT
