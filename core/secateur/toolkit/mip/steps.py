"""Big Ms that cannot be lowered, restated exactly as steps too small to leak through a tolerance.

A solver takes 1e-7 for a whole zero, so with M = 1e9 the row `x <= M t` lets 100 through. With new
integers u and v it becomes `x <= (M / K**2) u`, `u <= K v` and `v <= K t`, which allow the same x
for every whole t. Now a nearly zero t leaves v no whole value but zero, and so on.
"""

from typing import Any

import numpy as np

from ...arrays import Floats
from ...problems.linear import LinearData
from .scaled import Scaled, bare
from .switches import Switches

#: The factor K of one step, and the largest M that is left in one piece.
STEP, ONE_PIECE = 2.0**10, 2.0**17


class Stepped(Scaled):
    """One instance with these values for its big Ms. New variables follow the problem's own."""

    def __init__(self, switches: Switches, M: Floats) -> None:
        from scipy import sparse

        region, rest, signs, row = switches.region, switches.rest, switches.signs, switches.row
        self._original, self.units, self.columns = (
            region.problem,
            region.units,
            region.units.columns,
        )
        self._switches, self._M = switches, M
        counts = np.where(M > ONE_PIECE, np.ceil(np.log2(M) / np.log2(STEP)) - 1, 0).astype(int)
        self._group, self._whole = np.arange(len(M)).repeat(counts), counts == 0
        count, ends, stepped = len(self._group), counts.cumsum(), counts.nonzero()[0]
        steps, first, self._last = np.arange(count), (ends - counts)[stepped], ends[stepped] - 1
        self._gain = STEP ** (ends[self._group] - steps)  # A step's variable is at most gain * t.
        inner, whole = np.setdiff1d(steps, self._last), self._whole.nonzero()[0]

        def block(entries: Any, rows: Any, columns: Any, *shape: int) -> Any:
            return sparse.csr_array((entries + np.zeros(len(rows)), (rows, columns)), shape)

        A = sparse.vstack(
            (
                switches.plain_rows,
                rest + block(M[whole], row[whole], whole, rest.shape[0], len(M)) @ signs,
            )
        )
        if count:
            opened = len(switches.plain) + row[stepped]
            opening = block(-M[stepped] / self._gain[first], opened, first, A.shape[0], count)
            chain = block(1.0, steps, steps, count, count)
            chain -= block(STEP, inner, inner + 1, count, count)
            closing = block(STEP, self._last, stepped, count, len(M)) @ signs
            A = sparse.bmat([[A, opening], [closing, chain]])
        self.problem = bare(A, np.concatenate((region.problem.integer, np.ones(count, bool))))

    def limits(self, data: LinearData) -> LinearData:
        switches, group = self._switches, self._group
        data, plain, k = switches.data, switches.plain, switches.k
        moved = np.bincount(switches.row, self._whole * self._M * k, len(switches.sides))
        tops = np.zeros(len(group))
        tops[self._last] = STEP * k[group[self._last]]
        sides = np.concatenate((switches.sides + moved, tops))
        return data._replace(
            row_lower=np.concatenate((data.row_lower[plain], np.full(len(sides), -np.inf))),
            row_upper=np.concatenate((data.row_upper[plain], sides)),
            lower=np.concatenate((data.lower, self._gain * switches.least_t[group])),
            upper=np.concatenate((data.upper, np.full(len(group), np.inf))),
        )

    def cost_with_size(self, cost: Floats) -> tuple[Floats, float, float]:
        cost, unit, ordinary = super().cost_with_size(cost)
        return np.concatenate((cost, np.zeros(len(self._group)))), unit, ordinary

    def point(self, x: Floats) -> Floats:
        switches, group, x = self._switches, self._group, super().point(x)
        needed = (switches.rest @ x - switches.sides).clip(0)[switches.row] / self._M
        t = switches.k - switches.signs @ x
        return np.concatenate((x, np.ceil(self._gain * np.minimum(t, needed)[group])))
