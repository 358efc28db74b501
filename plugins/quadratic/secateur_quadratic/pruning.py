"""Pruning by columns and rows: solve on those that have been active, and judge the whole problem.

The universe is the variables. A memory's `places` say where the columns that are not kept rest.
"""

from time import perf_counter
from typing import Any

import numpy as np

import secateur as sc
from secateur import Status
from secateur.arrays import NO_ELEMENTS, Array, Floats, Indices
from secateur.problems.linear import LinearData

from .conditions import FREE, GAINS, LOWER, UPPER
from .dense import CALL
from .elimination import Elimination
from .full import MAX_ENTRIES, POLISH_ROUNDS, FullSolver, suits_daqp
from .scaled import Judged, Scaled
from .small import SmallQp

#: With more kept columns than this, a sparse problem tries its last face instead of a small QP.
MAX_COLUMNS = 400
#: The faces that it tries, each a correction of the one before.
FACES = 5
#: A repair adds at most this many variables, or half as many as are kept; and these few in case.
BATCH, SPARES = 24, 6
#: How often more columns are added to a small QP that has no optimum.
WIDENINGS = 3
#: The effort of a sparse full solve, for each entry and variable.
FULL_SOLVE = 2000


class Pruning:
    """The pruning hooks. The verdict on a restricted answer is reached with it, as its evidence."""

    def __init__(self, full: FullSolver) -> None:
        self._full = full
        self._small: SmallQp | None = None
        self._built_for: Any = None
        self._elimination: Elimination | None = None
        self._searched: Any = None  # The matrix in which columns to eliminate were last sought.
        self._last: tuple[Scaled, Floats] | None = None
        self._widened = 0
        self._ceiling = np.inf  # With more columns, a small QP has proved dearer than the whole.

    def solve(self, data: LinearData, memory: sc.Memory, seconds: float) -> sc.Solution:
        full, deadline = self._full, perf_counter() + seconds
        if seconds <= 0:
            return sc.Solution(Status.LIMIT)
        if not len(memory.kept) and "places" not in memory.arrays and not _lopsided(full.problem):
            return sc.Solution(Status.FAILED)
        qp = full.scaled(data)
        numbers = qp.numbers(data)
        small = self._small_for(qp, data, memory)
        if small is None:
            start = (
                self._last[1] if self._last and self._last[0] is qp else np.zeros_like(numbers[1:])
            )
            places = np.where(numbers[1] == numbers[2], LOWER, _places(qp, memory))
            found = full.polisher.polish(qp, numbers, start, places, FACES, deadline)
            return self._answer(qp, data, found, NO_ELEMENTS, 1)
        point = small.solve(numbers, seconds)
        full.spent += small.engine.effort + 2 * CALL + 10 * (qp.A.nnz + numbers.size)
        if point is None and small.engine.effort > small.engine.budget:
            if not self._widened:  # Or else the instance itself may be infeasible.
                self._small, self._ceiling = None, len(small.columns) / 2
            return sc.Solution(Status.FAILED)
        if point is None:
            return sc.Solution(Status.FAILED, evidence=_Missing(self._wider(qp, numbers, memory)))
        found, missing = qp.judge(numbers, point), NO_ELEMENTS
        if found.faults and not len(missing := self._missing(qp, numbers, found, memory)):
            places = found.marks[0]
            found = full.polisher.polish(qp, numbers, point, places, POLISH_ROUNDS, deadline)
            if found.faults:
                self._small = None
        return self._answer(qp, data, found, missing, small.engine.iterations)

    def _answer(
        self, qp: Scaled, data: LinearData, found: Judged, missing: Indices, work: int
    ) -> sc.Solution:
        solution = qp.solution(found, data.offset, work)
        if found.faults:
            solution.evidence = _Missing(missing)
        else:
            self._last, self._full.places = (qp, found.point), found.marks[0]
        return solution

    def certify(self, solution: sc.Solution) -> sc.Solution | Indices:
        if isinstance(solution.evidence, _Missing):
            return solution.evidence.elements
        return NO_ELEMENTS if solution.evidence is None else solution

    def extract(self, data: LinearData, solution: sc.Solution, memory: sc.Memory) -> Indices:
        places, self._widened = solution.evidence, 0
        if not isinstance(places, np.ndarray):
            return NO_ELEMENTS
        qp = self._full.scaled(data)
        elimination = self._eliminated(qp, data, places, memory)
        needed = places != FREE
        np.logical_not(needed[: qp.n], needed[: qp.n])
        if elimination:
            needed[elimination.columns] ^= True
            needed[qp.n + elimination.rows] = False
        if len(memory.kept):  # A column may also have crossed from one bound to the other.
            needed |= places * _places(qp, memory) < 0
        memory.arrays["places"] = places
        return needed.nonzero()[0]

    def _eliminated(
        self, qp: Scaled, data: LinearData, places: Array, memory: sc.Memory
    ) -> Elimination | None:
        """Return the elimination for this matrix. Kept rows take no part in it."""
        old = self._elimination
        outdated = old and (memory.mask[qp.n :][old.rows].any() or qp.diagonal[old.columns].any())
        if self._searched is not qp.A or outdated:
            self._searched, self._elimination = qp.A, None
            equal = (data.row_lower == data.row_upper) & ~memory.mask[qp.n :]
            if not suits_daqp(qp.problem):
                unbounded = np.isinf(data.lower) & np.isinf(data.upper)
                self._elimination = Elimination.find(qp, places[: qp.n] == FREE, unbounded, equal)
        return self._elimination

    def _small_for(self, qp: Scaled, data: LinearData, memory: sc.Memory) -> SmallQp | None:
        key = qp, memory, memory.epoch, len(memory.kept)
        if self._small is not None and key == self._built_for:
            return self._small
        places = _places(qp, memory)
        elimination = self._eliminated(qp, data, places, memory)
        columns = int(np.count_nonzero(memory.kept < qp.n))
        if columns > MAX_COLUMNS * (2 if elimination else 1) and not suits_daqp(qp.problem):
            return None
        if columns > self._ceiling:
            return None
        width = max(columns, len(elimination.rows) if elimination else 0)
        if columns**2 + (len(memory.kept) - columns) * width > MAX_ENTRIES:
            return None
        self._small, self._built_for = SmallQp(qp, memory.kept, places, elimination), key
        if not suits_daqp(qp.problem):
            size = qp.problem.Q.nnz + qp.A.nnz + qp.n + qp.m
            self._small.engine.budget = FULL_SOLVE * max(size, 10_000)
        return self._small

    def _missing(self, qp: Scaled, numbers: Floats, found: Judged, memory: sc.Memory) -> Indices:
        """Return the worst of the faulty variables that are not kept."""
        (values, multipliers), faults = found.point, found.marks[1]
        faulty = np.flatnonzero((faults != 0) & ~memory.mask)
        if (
            self._elimination
        ):  # Its columns have no gain, and its equations no miss, but by rounding.
            rows = qp.n + self._elimination.rows
            loose = numbers[1, faulty] < numbers[2, faulty]
            passive = np.isin(faulty, self._elimination.columns) & (faults[faulty] == GAINS)
            faulty = faulty[~passive & (loose | ~np.isin(faulty, rows))]
        if not len(faulty):
            return faulty
        gains = faults[faulty] == GAINS
        outside = np.maximum(
            numbers[1, faulty] - values[faulty], values[faulty] - numbers[2, faulty]
        )
        most = max(BATCH, len(memory.kept) // 2)
        parts = [
            faulty[gains][np.argsort(-np.abs(multipliers[faulty[gains]]))[:most]],
            faulty[~gains][np.argsort(-outside[~gains])[:BATCH]],
        ]
        if gains.any():
            parts.append(self._cheapest(qp, numbers, multipliers, memory, len(parts[0]) + SPARES))
        return np.concatenate(parts)

    def _wider(self, qp: Scaled, numbers: Floats, memory: sc.Memory) -> Indices:
        """Return columns that may make an infeasible small QP feasible."""
        self._widened += 1
        if self._widened > WIDENINGS:
            return NO_ELEMENTS
        prices = self._last[1][1] if self._last else numbers[0]
        return self._cheapest(qp, numbers, prices, memory, BATCH << (self._widened - 1))

    def _cheapest(
        self, qp: Scaled, numbers: Floats, multipliers: Floats, memory: sc.Memory, count: int
    ) -> Indices:
        """Return the resting columns whose reduced costs are nearest to letting them move."""
        n = qp.n
        resting = ~memory.mask[:n] & (numbers[1, :n] < numbers[2, :n])
        if self._elimination:
            resting[self._elimination.columns] = False
        columns = resting.nonzero()[0]
        side = np.where(_places(qp, memory)[columns] == UPPER, -1, 1)
        price = side * multipliers[columns] * qp.units.variables[1, columns]
        return columns[np.argsort(price)[:count]]


class _Missing:
    """The evidence of a restricted answer that is not the optimum."""

    def __init__(self, elements: Indices) -> None:
        self.elements = elements


def remembered(memory: sc.Memory, name: str, variables: int, dimensions: int) -> Array | None:
    """Return a memory's array of places, unless it is missing or unusable."""
    places = memory.arrays.get(name)
    if places is None or places.dtype != np.int8 or places.ndim != dimensions:
        return None
    return np.sign(places) if places.shape[-1] == variables else None


def _lopsided(problem: sc.QuadraticProblem) -> bool:
    """Whether a small QP that is grown from nothing is likely to beat a first full solve."""
    m, n = problem.A.shape
    return suits_daqp(problem) and (
        m > 10 * n or (n > 10 * m and (problem.defaults.lower == 0).all())
    )


def _places(qp: Scaled, memory: sc.Memory) -> Array:
    places = remembered(memory, "places", qp.n + qp.m, 1)
    return np.zeros(qp.n + qp.m, np.int8) if places is None else places
