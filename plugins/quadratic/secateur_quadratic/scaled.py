"""A QP as the solvers and the proof see it: minimised, in units that the user's do not affect."""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import secateur as sc
from secateur.arrays import HUGE, Array, Floats
from secateur.problems.linear import LinearData
from secateur.toolkit.scaling import cost_unit, equilibrate, power_of_two

from .conditions import Lines, hot_fill, hot_judge

#: Units serve other matrices until a row or a column has grown or shrunk by this factor.
DRIFT = 256.0
BALANCING_STEPS = 4
#: From this many variables on, a solution keeps only the multipliers that are not zero, if few.
COMPACT_FROM = 500


class Judged(NamedTuple):
    """A completed point, and what `conditions.judge` found."""

    faults: int
    objective: float
    point: Floats
    marks: Array


class Units(NamedTuple):
    """What one of each scaled variable is to the user, over its inverse; and the objective's."""

    variables: Floats
    objective: float

    @classmethod
    def of(cls, problem: sc.QuadraticProblem, data: LinearData, rounded: bool = True) -> "Units":
        """Choose the units that suit an instance. If it is `rounded`, tiny limits stand for 0."""
        n, curvature = problem.size, np.abs(problem.Q.diagonal())
        limits = np.array([np.r_[data.lower, data.row_lower], np.r_[data.upper, data.row_upper]])
        limits[np.abs(limits) >= HUGE] = 0.0
        # One more row, of the roots of Q's diagonal, asks for equal curvature in all columns.
        both = sparse.vstack([problem.A, sparse.csr_array(np.sqrt(curvature)[None])], "csr")
        rows, columns = equilibrate(both, np.r_[np.abs(limits).max(axis=0), 0], data.cost)
        units = np.r_[columns, 1 / rows[:-1]]
        units = _balanced(problem.A, curvature, units)
        # x is about as large as the limits that exclude zero; or else as far as the cost pulls it.
        sizes, forced = np.abs(limits) / units, np.maximum(limits[0], -limits[1]) / units
        noise = rounded * 1e-13 * max(forced.max(), _typical(sizes, 0.0))
        size = _typical(forced - noise)
        if size == np.inf:
            pull = np.abs(data.cost)[curvature > 0] / (curvature * units[:n])[curvature > 0]
            size = min(_typical(sizes - noise), _typical(pull - 1e-13 * pull.max(initial=0.0)))
        return cls.weighed(units * (size if size < np.inf else 1.0), data.cost, curvature)

    @classmethod
    def weighed(cls, units: Floats, cost: Floats, curvature: Floats) -> "Units":
        """Complete the variables' units by one for the objective."""
        units = power_of_two(units)
        own = units[: len(cost)]
        slopes = np.maximum(np.abs(cost), np.abs(curvature) * own) * own
        return cls(np.array([units, 1 / units]), float(power_of_two(cost_unit(slopes))))

    def resemble(self, other: "Units") -> bool:
        ratios = np.r_[self.variables[0] / other.variables[0], self.objective / other.objective]
        return bool(np.abs(np.log2(ratios)).max() <= 4)


class Scaled:
    """Translates a problem's instances into scaled numbers, and answers back.

    Attributes:
        A: The scaled matrix.
        weight: What the user's objective is multiplied by.
    """

    def __init__(self, problem: sc.QuadraticProblem, units: Units, like: Any = None) -> None:
        self.problem, self.units = problem, units
        self.m, self.n = m, n = problem.A.shape
        self.weight = problem.sign / units.objective
        self.column_units = units.variables[0, :n]
        if like is not None and like.problem.A is problem.A:
            self.A, self._sizes = like.A, like._sizes
        else:
            self.A = A = problem.A.copy()
            rows = np.arange(n, n + m).repeat(np.diff(A.indptr))
            A.data *= self.column_units[A.indices] * units.variables[1, rows]
            places, sizes = np.concatenate((rows, A.indices)), np.abs(A.data)
            self._sizes = np.bincount(places, np.concatenate((sizes, sizes)), n + m)
        #: The arguments with which every kernel begins.
        self.lines = _lines(problem.Q), _lines(self.A), units.variables, self.weight
        self.stiffest = float((self.diagonal * self.column_units**2 * self.weight).max(initial=0))
        self.sums = np.empty((3, n + m))
        self._profile = np.concatenate((self._sizes, np.abs(self.diagonal)))
        self._first_profile = self._profile if like is None else like._first_profile

    def following(self, problem: sc.QuadraticProblem) -> "Scaled | None":
        """Return the same units on other matrices, unless they no longer suit."""
        other = Scaled(problem, self.units, self)
        now, first = other._profile, self._first_profile
        return other if ((now <= DRIFT * first) & (first <= DRIFT * now)).all() else None

    @cached_property
    def diagonal(self) -> Floats:
        """That of Q as the user gave it."""
        Q = self.problem.Q
        return Q.data[:: self.n + 1] if Q.nnz == self.n**2 else Q.diagonal()

    @cached_property
    def Q(self) -> Any:
        """The scaled Q: a dense array if much of it is filled."""
        Q, units = self.problem.Q, self.column_units
        if Q.nnz > self.n**2 / 4:
            return Q.toarray() * (self.weight * units) * units[:, None]
        Q = Q.copy()
        Q.data *= self.weight * units[Q.indices] * units.repeat(np.diff(Q.indptr))
        return Q

    def numbers(self, data: LinearData) -> Floats:
        numbers = np.empty((3, self.n + self.m))
        cost, _, row_lower, row_upper, lower, upper = data
        hot_fill(self.lines[2], self.weight, cost, row_lower, row_upper, lower, upper, numbers)
        return numbers

    def judge(self, numbers: Floats, point: Floats, leeway: float = 1.0) -> Judged:
        """Test a point, which this changes, against the conditions of the whole problem."""
        marks = np.empty(point.shape, np.int8)
        faults, objective = hot_judge(
            *self.lines, self.stiffest, numbers, point, marks, self.sums, leeway
        )
        return Judged(faults, objective, point, marks)

    def solution(self, found: Judged, offset: Floats, work: int) -> sc.Solution:
        """Return a point as the optimum, with the places of its variables as evidence."""
        x = found.point[0, : self.n] * self.column_units
        objective = found.objective / self.weight + float(offset)
        return self.optimum(objective, x, found.point[1], work, found.marks[0])

    def optimum(
        self, objective: float, x: Floats, multipliers: Floats, work: int = 0, evidence: Any = None
    ) -> sc.Solution:
        """The same from its parts, of which only the multipliers are still scaled."""
        known: Any = multipliers
        if len(known) >= COMPACT_FROM:
            at = (known != 0).nonzero()[0]
            known = (at, known[at]) if 3 * len(at) < len(known) else known.copy()
        unscaled = partial(_unscaled, known, self.lines[2][1], self.weight)
        return sc.Solution(
            sc.Status.OPTIMAL,
            objective,
            x,
            work,
            evidence,
            duals=partial(unscaled, self.n, None),
            reduced_costs=partial(unscaled, 0, self.n),
        )


def _unscaled(known: Any, factors: Floats, weight: float, start: int, end: int | None) -> Floats:
    whole = np.bincount(known[0], known[1], len(factors)) if isinstance(known, tuple) else known
    return whole[start:end] * factors[start:end] / weight + 0.0


def _lines(matrix: Any) -> Lines:
    starts, columns = (np.asarray(part, np.int32) for part in (matrix.indptr, matrix.indices))
    entries = matrix.data.view()
    entries.setflags(write=False)  # Numba would compile once more for each kind of array.
    return starts, columns, entries


def _balanced(A: Any, curvature: Floats, units: Floats) -> Floats:
    """Even out the largest entries of rows and columns (Ruiz), which tiny ones must not sway."""
    m, n = A.shape
    rows, sizes = np.arange(n, n + m).repeat(np.diff(A.indptr)), np.abs(A.data)
    usual = _typical(curvature * units[:n] ** 2, 1.0)
    for _ in range(BALANCING_STEPS):
        largest = np.concatenate((curvature * units[:n] ** 2 / usual, np.zeros(m)))
        entries = sizes * units[A.indices] / units[rows]
        np.maximum.at(largest, A.indices, entries)
        np.maximum.at(largest, rows, entries)
        roots = np.sqrt(np.where(largest > 0, largest, 1.0))
        units = np.concatenate((units[:n] / roots[:n], units[n:] * roots[n:]))
    return units


def _typical(sizes: Floats, default: float = np.inf) -> float:
    """Return the median of the positive sizes, if there are any."""
    sizes = sizes[sizes > 0]
    return float(np.sort(sizes)[(len(sizes) - 1) // 2]) if len(sizes) else default
