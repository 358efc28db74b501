"""The small QP on the kept columns and rows. Other columns rest at a bound, or are eliminated."""

import numpy as np

from secateur.arrays import Array, Floats, Indices
from secateur.toolkit.kernels import hot_kernel

from .conditions import UPPER, Lines, curve, multiply
from .dense import ActiveSet
from .elimination import Elimination
from .face import Face, places_of
from .scaled import Scaled

#: The place of a column that does not rest.
_MOVES = 2


class SmallQp:
    """Its variables are the kept `columns`, and then the other `members`.

    Those are the kept rows and the kept ones among the eliminated columns.
    """

    def __init__(
        self, qp: Scaled, kept: Indices, places: Array, elimination: Elimination | None
    ) -> None:
        self.qp, self.elimination, n = qp, elimination, qp.n
        own = kept < n
        if elimination:
            own[own] = elimination.position[kept[own]] < 0
        self.columns = columns = kept[own]
        self.members = kept[~own]
        self._variables = np.concatenate((columns, self.members))
        self._rests = places[:n].copy()
        self._rests[columns] = _MOVES
        spare = len(elimination.slacks) if elimination else 0
        Q, A = np.zeros((len(columns),) * 2), np.zeros((len(self.members) + spare, len(columns)))
        _gather(*qp.lines, columns, self.members, Q, A)
        if elimination:
            self._rests[elimination.columns] = _MOVES
            self._weights = elimination.weights(self.members.tolist())
            self._kept_part = elimination.equations[:, columns].T
            A -= (self._kept_part @ self._weights.T).T
            A[np.abs(A) < 1e-14] = 0.0
        self.engine = ActiveSet(Q, A, np.concatenate((places[self._variables], np.zeros(spare))))
        self._size = len(columns) + len(A)

    def solve(self, numbers: Floats, seconds: float) -> Floats | None:
        """Return the point of the whole problem that is optimal here, if there is one."""
        qp, elimination, count = self.qp, self.elimination, len(self.columns)
        point, small = np.zeros((2, numbers.shape[1])), np.zeros((3, self._size))
        _restrict(*qp.lines, numbers, self._rests, self._variables, count, point, small, qp.sums)
        if elimination:
            sides = numbers[1, qp.n + elimination.rows]
            if not np.isfinite(sides).all():
                return None
            small[1:, count:] -= self._weights @ (sides - elimination.equations @ point[0, : qp.n])
            if (prices := elimination.prices(numbers[0])) is not None:
                small[0, :count] -= self._kept_part @ prices
        found = self.engine.solve(small, seconds) if count else np.zeros((2, self._size))
        if found is None:
            return None
        if not elimination:
            point[:, self._variables] = found
            return point
        # A singular Q leaves DAQP a few digits short, and a face of the whole problem is dear.
        polished = Face(self.engine.Q, self.engine.A, places_of(found, small)).optimum(small, found)
        point[0, self.columns] = polished[0, :count]
        point[1, self.members] = polished[1, count : len(self._variables)]
        elimination.complete(point[0, : qp.n], sides)
        duals = -(polished[1, count:] @ self._weights)
        point[1, qp.n + elimination.rows] = duals if prices is None else duals + prices
        return point


@hot_kernel
def _gather(
    Q: Lines,
    A: Lines,
    units: Floats,
    weight: float,
    columns: Indices,
    members: Indices,
    small_Q: Floats,
    small_A: Floats,
) -> None:
    n, count = len(Q[0]) - 1, len(columns)
    position = np.full(n, -1)
    for k in range(count):
        position[columns[k]] = k
    for k in range(count):
        j = columns[k]
        start, end, factor = Q[0][j], Q[0][j + 1], weight * units[0, j]
        if end - start == n:
            for other in range(count):
                small_Q[k, other] = Q[2][start + columns[other]] * units[0, columns[other]] * factor
            continue
        for at in range(start, end):
            if position[Q[1][at]] >= 0:
                small_Q[k, position[Q[1][at]]] = Q[2][at] * units[0, Q[1][at]] * factor
    for k in range(len(members)):
        if members[k] >= n:
            for at in range(A[0][members[k] - n], A[0][members[k] - n + 1]):
                if position[A[1][at]] >= 0:
                    small_A[k, position[A[1][at]]] = A[2][at]


@hot_kernel
def _restrict(
    Q: Lines,
    A: Lines,
    units: Floats,
    weight: float,
    numbers: Floats,
    rests: Array,
    variables: Indices,
    count: int,
    point: Floats,
    small: Floats,
    sums: Floats,
) -> None:
    """Put the resting columns into `point`, and the numbers that they leave into `small`."""
    n, all_zero = len(rests), True
    x = point[0, :n]
    for j in range(n):
        if rests[j] != _MOVES:
            value = numbers[2 if rests[j] == UPPER else 1, j]
            x[j] = value if np.isfinite(value) else min(max(0.0, numbers[1, j]), numbers[2, j])
            all_zero &= x[j] == 0
    if not all_zero:
        curve(Q, units, weight, x, sums)
        multiply(A, x, sums[0, n:], sums[1, n:])
    for k in range(len(variables)):
        v = variables[k]
        effect = 0.0 if all_zero else sums[0, v]
        used = effect if v >= n else 0.0
        small[1, k], small[2, k] = numbers[1, v] - used, numbers[2, v] - used
        if k < count:
            small[0, k] = numbers[0, v] + effect
