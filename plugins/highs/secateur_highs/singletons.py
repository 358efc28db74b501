"""Rows with one entry, as modelling tools state bounds. They become bounds, and stay empty."""

from typing import Any

import numpy as np

from secateur.arrays import HUGE, Floats
from secateur.problems.linear import LinearData

#: Fewer such rows than this number, or than this share of all, are left as they are.
LEAST, LEAST_SHARE = 100, 0.2


def worth_folding(A: Any) -> bool:
    least = max(LEAST, LEAST_SHARE * A.shape[0])
    return bool(A.shape[0] >= least and np.count_nonzero(np.diff(A.indptr) == 1) >= least)


class Singletons:
    """The rows of a CSR matrix that have one entry. `rest` is the matrix without those entries."""

    def __init__(self, A: Any) -> None:
        lengths = np.diff(A.indptr)
        self._single = single = lengths == 1
        self._rows = single.nonzero()[0]
        first = A.indptr[self._rows]
        self._columns, self._entries = A.indices[first].astype(np.intp), A.data[first]
        self._rising = self._entries > 0
        stays, starts = ~single.repeat(lengths), np.r_[0, np.cumsum(lengths * ~single)]
        self.rest = type(A)((A.data[stays], A.indices[stays], starts), shape=A.shape)

    def _implied(self, data: LinearData) -> tuple[Floats, Floats]:
        low, high = data.row_lower[..., self._rows], data.row_upper[..., self._rows]
        low = np.where(low > -HUGE, low, -np.inf) / self._entries
        high = np.where(high < HUGE, high, np.inf) / self._entries
        return np.where(self._rising, low, high), np.where(self._rising, high, low)

    def fold(self, data: LinearData) -> LinearData:
        """Return one instance with these rows free, and bounds that do their work."""
        (low, high), lower, upper = self._implied(data), data.lower.copy(), data.upper.copy()
        np.maximum.at(lower, self._columns, low)
        np.minimum.at(upper, self._columns, high)
        return data._replace(
            lower=lower,
            upper=upper,
            row_lower=np.where(self._single, -np.inf, data.row_lower),
            row_upper=np.where(self._single, np.inf, data.row_upper),
        )

    def unfold(self, data: LinearData, reduced: Floats, duals: Floats, sign: float) -> Floats:
        """Return the duals, with each column's reduced cost moved to a row that holds it."""
        (low, high), folded, columns = self._implied(data), self.fold(data), self._columns
        price = reduced[columns]
        limit = np.where(sign * price > 0, low, high)
        bound = np.where(sign * price > 0, folded.lower[columns], folded.upper[columns])
        holds = ((limit == bound) & np.isfinite(limit)).nonzero()[0]
        holds = holds[np.unique(columns[holds], return_index=True)[1]]
        duals = duals.copy()
        duals[self._rows[holds]] = price[holds] / self._entries[holds]
        return duals
