"""Bases of the small LP that keep coming back. Testing one is far cheaper than a call to HiGHS.

The small LP's variables are its columns, then its rows. A basis holds as many of them at a limit
as there are columns, and has an edge for each: the step that moves it, and none of the others.
"""

from typing import NamedTuple

import numpy as np

from secateur.arrays import Array, Floats, Indices, Mask
from secateur.toolkit.kernels import inner, kernel

from .elimination import FAR
from .model import AT_UPPER, BASIC
from .optimality import TOLERANCE

#: The most numbers in the dense tableau, and in all the edges together.
MAX_NUMBERS = 2**16
MAX_COLUMNS = 48
MAX_BASES = 256
#: A basis with a longer edge than this is too close to singular to rely on.
MAX_EDGE = 1e6


class Bases(NamedTuple):
    """The dense tableau, and for each basis its tight variables, their sides and their edges."""

    tableau: Floats
    tight: Indices
    at_upper: Mask
    edges: Floats

    @classmethod
    def none(cls, tableau: Floats) -> "Bases":
        shape = 0, tableau.shape[1]
        return cls(
            tableau, np.empty(shape, np.int64), np.empty(shape, bool), np.empty((*shape, shape[1]))
        )

    def including(self, places: Array) -> "Bases":
        """Add the basis in which the variables have these places; the oldest may have to go."""
        tight, columns = (places != BASIC).nonzero()[0], self.tableau.shape[1]
        try:
            edges = np.linalg.inv(np.concatenate((np.eye(columns), self.tableau))[tight]).T
        except np.linalg.LinAlgError:
            return self
        if not np.abs(edges).max() < MAX_EDGE:
            return self
        most = min(MAX_BASES, MAX_NUMBERS // edges.size)
        pairs = zip(self[1:], (tight, places[tight] == AT_UPPER, edges), strict=True)
        parts = (np.concatenate((old[1 - most :], [new])) for old, new in pairs)
        return Bases(self.tableau, *map(np.ascontiguousarray, parts))


NO_BASES = Bases.none(np.empty((0, 0)))


def worth_keeping(rows: int, columns: int) -> bool:
    """Whether a small LP of this shape is small enough for dense bases."""
    return 0 < columns <= MAX_COLUMNS and rows * columns <= MAX_NUMBERS


@kernel
def recall(
    bases: Bases, cost: Floats, room: Floats, sides: Floats, steps: Floats, multipliers: Floats
) -> bool:
    """Look for a basis that is optimal. If there is one, fill in its steps and row multipliers."""
    tableau, tight, at_upper, edges = bases
    columns, tolerance = len(cost), TOLERANCE / 2
    prices, rests = np.empty(columns), np.empty(columns)
    for k in range(len(tight)):
        fits = True
        for j in range(columns):
            v, price = tight[k, j], 0.0
            for q in range(columns):
                price += edges[k, j, q] * cost[q]
            lower = room[0, v] if v < columns else sides[0, v - columns]
            upper = room[1, v] if v < columns else sides[1, v - columns]
            rest = upper if at_upper[k, j] else lower
            rest = rest if abs(rest) < FAR else 0.0
            gains = (price > tolerance and rest > lower) or (price < -tolerance and rest < upper)
            if gains or not lower <= rest <= upper:
                fits = False
                break
            prices[j], rests[j] = price, rest
        if not fits:
            continue
        steps[:] = 0.0
        for j in range(columns):
            for q in range(columns):
                steps[q] += rests[j] * edges[k, j, q]
        for j in range(columns):
            if tight[k, j] < columns:  # Exactly at the bound, as HiGHS leaves it.
                steps[tight[k, j]] = rests[j]
        if _feasible(tableau, steps, room, sides):
            multipliers[:] = 0.0
            for j in range(columns):
                if tight[k, j] >= columns:
                    multipliers[tight[k, j] - columns] = prices[j]
            return True
    return False


@kernel
def _feasible(tableau: Floats, steps: Floats, room: Floats, sides: Floats) -> bool:
    tolerance = TOLERANCE / 2
    for q in range(len(steps)):
        if not room[0, q] - tolerance <= steps[q] <= room[1, q] + tolerance:
            return False
    for i in range(len(tableau)):
        if not sides[0, i] - tolerance <= inner(tableau[i], steps) <= sides[1, i] + tolerance:
            return False
    return True
