"""Proofs that an LP is unbounded or infeasible. No such claim of HiGHS's is taken on trust.

Its primal simplex sometimes reports a ray that runs into a finite bound (it does on Netlib's
80bau3b once the costs move). Each sum is judged against its own terms, so units do not matter.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from secateur.arrays import HUGE, Floats, Indices

from .accuracy import NOISE, SHARE, TOLERANCE
from .scaled import ScaledLp

#: Entries of a ray below one of these shares of the largest may be rounding errors.
DROPPED = 1e-11, 1e-14, 0.0
#: A cost falls along a ray if it does by this share of its terms.
SLOPE = 1e-9
#: The most rays that are remembered, and the most numbers in them.
MAX_RAYS, MAX_NUMBERS = 32, 2**21
#: The evidence of a solution that one of them settled.
KNOWN_RAY = object()


def versions(ray: Floats) -> Iterator[Floats]:
    """Yield a ray with ever fewer of its tiny entries dropped. Any that passes is a proof."""
    sizes, count = np.abs(ray), -1
    for share in DROPPED:
        kept = sizes > share * sizes.max(initial=0.0)
        if count < (count := int(np.count_nonzero(kept))):
            yield ray * kept


def rates(lp: ScaledLp, ray: Floats) -> Floats:
    """Return how fast the columns, then the rows, move along a ray."""
    moved = lp.A @ ray
    return np.concatenate((ray, moved * (np.abs(moved) > SHARE * (lp.magnitudes @ np.abs(ray)))))


def blocked(rate: Floats, limits: Floats) -> Indices:
    """Return the variables that, moving at these rates, meet a limit."""
    return ((rate != 0) & (np.abs(np.where(rate > 0, limits[1], limits[0])) < HUGE)).nonzero()[0]


def unbounded_along(lp: ScaledLp, ray: Floats, cost: Floats, limits: Floats) -> Floats | None:
    """Return a version of the ray along which the cost falls without end, if there is one."""
    for version in versions(ray):
        terms = cost * version
        falls = terms.sum() < -SLOPE * np.abs(terms).sum()
        if falls and not len(blocked(rates(lp, version), limits)):
            return version
    return None


class Contradiction(NamedTuple):
    """Weights of variables whose weighted sum is zero at every x, and the limits that hold it up.

    `places` are positions in the flattened limits.
    """

    weights: Floats
    places: Indices

    def holds(self, limits: Floats, clearly: bool = True) -> bool:
        """Whether these limits keep the sum above zero: `clearly`, or by more than rounding.

        What is not clear is for a full solve to judge, as the data may be rounded themselves.
        """
        least = limits.take(self.places)
        terms = self.weights * least
        size = np.abs(terms).sum()
        margin = (
            TOLERANCE * (size + np.abs(self.weights).max(initial=0)) if clearly else NOISE * size
        )
        return bool(terms.sum() > margin and np.abs(least).max() < HUGE)


def infeasible_by(lp: ScaledLp, multipliers: Floats, limits: Floats) -> Contradiction | None:
    """Return the contradiction that these multipliers of the rows show, if they show one."""
    for version in versions(multipliers):
        paid = lp.A.T @ version
        paid *= np.abs(paid) > SHARE * (lp.magnitudes.T @ np.abs(version))
        weights = np.concatenate((-paid, version))
        variables = weights.nonzero()[0]
        found = Contradiction(
            weights[variables], variables + len(weights) * (weights < 0)[variables]
        )
        if found.holds(limits, clearly=False):
            return found
    return None


class KnownRays:
    """The latest rays of an LP under its own limits, and its last contradiction under any."""

    def __init__(self, columns: int) -> None:
        self.clear(columns)

    def clear(self, columns: int) -> None:
        self._rays = self._sizes = np.empty((0, columns))
        self._most = min(MAX_RAYS, MAX_NUMBERS // (columns + 1))
        self.contradiction: Contradiction | None = None

    def infeasible(self, limits: Floats) -> bool:
        """Whether the last contradiction holds again. If not, it is forgotten."""
        if self.contradiction and not self.contradiction.holds(limits):
            self.contradiction = None
        return self.contradiction is not None

    def add(self, ray: Floats) -> None:
        self._rays = np.concatenate(([ray], self._rays))[: self._most]
        self._sizes = np.abs(self._rays)

    def unbounded(self, cost: Floats) -> bool:
        """Whether a cost, to be minimised, falls along one of the rays."""
        if not len(self._rays):
            return False
        doubt = SLOPE * np.einsum("ij,j", self._sizes, np.abs(cost))
        return bool((np.einsum("ij,j", self._rays, cost) < -doubt).any())
