"""Rows with a big M, read as switches, and how large each M really has to be.

The terms of a row that share an M are `M * (w @ y)`, where w holds signs. With k the multiple of M
that the side holds, `t = k - w @ y` is whole, and the row reads `rest @ x - M * t <= side` with a
small side. Usually t is 0 where the row is on, and positive where it is off.
"""

from typing import Any

import numpy as np

from ...arrays import HUGE, Floats
from .region import TOLERANCE, Region, split
from .scaled import limits_in, scaled_matrix
from .units import entry_rows

#: Bounds are tightened for at most this many rounds.
ROUNDS = 30
#: The error of a sum, as a share of its terms.
ROUNDING = 1e-14


class Switches:
    """An instance in its best units, with an "at most" row for each side of a row with a big M.

    Attributes:
        plain, plain_rows: The numbers of the other rows, and their matrix.
        rest, sides: The switched rows without their big Ms, and their small sides.
        row, M, signs, k: For each group of terms with one M: its row, M, w and k.
        least_t: The least that each group's t can be.
    """

    def __init__(self, region: Region) -> None:
        from scipy import sparse

        self.region, units = region, region.rows.for_model
        self.data = data = limits_in(units, region.data)
        big, rest = (scaled_matrix(A, units) for A in split(region.problem, region.units))
        has_big = np.diff(big.indptr) > 0
        self.plain = np.flatnonzero(~has_big)
        self.plain_rows, self._A = rest[self.plain], big + rest
        below = np.flatnonzero(has_big & (data.row_lower > -HUGE))
        above = np.flatnonzero(has_big & (data.row_upper < HUGE))
        big, self.rest = (sparse.vstack((-A[below], A[above]), format="csr") for A in (big, rest))
        self.sides = np.concatenate((-data.row_lower[below], data.row_upper[above]))
        keys = np.column_stack((entry_rows(big), -np.abs(big.data)))  # The largest M comes first.
        groups, member = np.unique(keys, axis=0, return_inverse=True)
        self.row, self.M = groups[:, 0].astype(np.int64), -groups[:, 1]
        shape = len(groups), big.shape[1]
        self.signs = sparse.csr_array((np.sign(big.data), (member.ravel(), big.indices)), shape)
        lower, upper = data.lower, data.upper
        least, most = -_most(-self.signs, lower, upper), _most(self.signs, lower, upper)
        self.k, ranks = np.zeros(len(groups)), np.arange(len(groups))
        ranks -= np.searchsorted(self.row, self.row)
        for rank in range(ranks.max(initial=-1) + 1):
            these = ranks == rank
            rows, M = self.row[these], self.M[these]
            self.k[these] = (self.sides[rows] / M).round().clip(least[these], most[these])
            self.sides[rows] -= self.k[these] * M
        self.least_t = self.k - most
        # Where one t can make up for another, their Ms must keep their proportion.
        may_offset = np.bincount(self.row, self.least_t < 0) * (np.bincount(self.row) - 1)
        self._rigid = may_offset[self.row] > 0

    def capped(self, most: Floats | float) -> Floats:
        """Return the Ms, lowered to `most` where they may be."""
        return np.where(self._rigid, self.M, np.minimum(self.M, most))

    def admit(self, x: Floats, M: Floats) -> bool:
        """Whether a feasible point, in the user's units, is still feasible with these Ms."""
        x = x / self.region.units.columns
        room = np.bincount(self.row, M * (self.k - self.signs @ x), len(self.sides))
        return bool((self.rest @ x - self.sides <= room + TOLERANCE).all())

    def sufficient(self, cost: Floats | None, best: Floats | None) -> Floats:
        """Return Ms that rule out no point which costs no more than `best`, if that is given.

        Both are in the user's units, minimising. Lowered Ms are powers of two, so that they recur.
        """
        from scipy import sparse

        data, A, columns = self.data, self._A, self.region.units.columns
        blocks, sides = [A, -A], [data.row_upper, -data.row_lower]
        if cost is not None and best is not None:
            blocks.append(sparse.csr_array((cost * columns)[None]))
            sides.append(np.array([cost @ best + 1e-9 * (np.abs(cost) @ np.abs(best))]))
        side = np.concatenate(sides)
        A = sparse.vstack(blocks, format="csr")[np.flatnonzero(side < np.inf)]
        lower, upper = _implied(A, side[side < np.inf], data.lower, data.upper)
        above = _most(self.rest, lower, upper) - self.sides
        below = _most(-self.rest, lower, upper) + self.sides
        # With a negative t the row must stay out of reach.
        reach = np.maximum(above[self.row], np.where(self.least_t < 0, below[self.row], 0.0))
        return self.capped(np.exp2(np.ceil(np.log2(1.01 * reach.clip(0) + 1))))


def _most(A: Any, lower: Floats, upper: Floats) -> Floats:
    """Return the greatest activity of each row within the bounds."""
    terms = A.data * np.where(A.data > 0, upper[A.indices], lower[A.indices])
    return np.asarray(np.bincount(entry_rows(A), terms, A.shape[0]), dtype=np.float64)


def _implied(A: Any, side: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Return the bounds that `A @ x <= side` implies, erring on the wide side."""
    rows, columns, positive = entry_rows(A), A.indices, A.data > 0
    for _ in range(ROUNDS):
        terms = A.data * np.where(positive, lower[columns], upper[columns])
        endless = np.isinf(terms)
        terms[endless] = 0.0
        error = ROUNDING * (np.abs(side) + np.bincount(rows, np.abs(terms), len(side)))
        room = (side + error - np.bincount(rows, terms, len(side)))[rows] + terms
        limit = np.where(np.bincount(rows, endless)[rows] > endless, np.inf, room) / A.data
        before, lower, upper = (lower, upper), lower.copy(), upper.copy()
        np.minimum.at(upper, columns[positive], limit[positive])
        np.maximum.at(lower, columns[~positive], limit[~positive])
        if np.allclose(before, (lower, upper), rtol=0.1, atol=0.1) or (lower > upper).any():
            break
    return lower, upper
