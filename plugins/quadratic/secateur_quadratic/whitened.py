"""A dense, strictly convex QP in the variables `z = L.T @ x`, where `Q = L @ L.T`.

There the objective is `|z|^2 / 2` plus a linear term. LAPACK makes that change of variables many
times faster than DAQP would, and the backward pass is a projection that reuses it. Every result is
checked in the user's own variables, and None stands for one that fails.
"""

from functools import cached_property, lru_cache
from math import inf
from typing import Any

import numpy as np
from scipy.linalg.blas import dsyrk, dtrsm, dtrsv
from scipy.linalg.lapack import dpocon, dpotrf, dpotrs, dtrtri

import secateur as sc
from secateur.arrays import HUGE, Array, Floats
from secateur.problems.linear import LinearData
from secateur.toolkit.kernels import kernel

from .conditions import FREE, LOWER, UPPER
from .dense import ActiveSet

#: The least share of its curvature that a variable must keep when those before it are free.
LEAST_PIVOT = 1e-9
#: Tight rows count as independent down to this reciprocal condition of their Gram matrix.
LEAST_CONDITION = 1e-11
#: A sum may miss by this share of its terms, and an entry of z by the next of z's length.
SHARE, NOISE = 1e-10, 1e-12


class Whitened:
    """The factor of Q, and the normals of all limits in z, of length 1."""

    def __init__(self, Q: Floats, A: Floats, factor: Floats, sign: float, diagonal: bool) -> None:
        self._Q, self._A, self._factor, self._sign = Q, A, factor, sign
        self._diagonal = diagonal
        self._normals, self._lengths = np.empty((sum(A.shape), len(Q))), np.ones(sum(A.shape))
        rows = self._normals[len(Q) :]
        if diagonal:
            np.divide(A, factor.diagonal(), rows)
        elif len(A):
            rows[:] = A
            dtrsm(1.0, factor, rows.T, lower=True, overwrite_b=True)
        _normalise(rows, self._lengths[len(Q) :])
        self._engine: ActiveSet | None = None
        self._last: Array | None = None

    @classmethod
    def of(cls, problem: sc.QuadraticProblem, gamma: Floats | float) -> "Whitened | None":
        Q, n = _dense(problem.Q), problem.size
        if problem.sign < 0 or type(gamma) is not float or gamma:
            Q = problem.sign * Q
            Q.flat[:: n + 1] += 2 * gamma
        curvature = Q.diagonal()
        diagonal = problem.Q.nnz <= n and np.count_nonzero(Q) == n
        factor, failed = dpotrf(Q.T, lower=True)
        if failed or not (factor.diagonal() ** 2 >= LEAST_PIVOT * curvature).all():
            return None
        Q.setflags(write=False)
        return cls(Q, _dense(problem.A), factor, problem.sign, diagonal)

    @cached_property
    def _with_bounds(self) -> Floats:
        """The normals, once those of the bounds have been filled in too."""
        n = len(self._Q)
        inverse = np.diag(1 / self._factor.diagonal()) if self._diagonal else None
        self._normals[:n] = dtrtri(self._factor, lower=True)[0].T if inverse is None else inverse
        _normalise(self._normals[:n], self._lengths[:n])
        return self._normals

    def solve(
        self, data: LinearData, start: Array | None
    ) -> tuple[float, Floats, Array, Floats, int] | None:
        """Return the objective, x, the places and multipliers of all variables, and the work."""
        n, cost = len(self._Q), self._sign * data.cost
        limits, bounded = _stacked(*data.limits)
        normals = self._with_bounds if bounded else self._normals
        # To DAQP, bounds on x are rows over a free z, unless Q is diagonal.
        skipped = n if bounded and not self._diagonal else 0
        numbers, unit = _numbers(dtrsv(self._factor, cost, lower=1), limits, self._lengths, skipped)
        engine, self._engine = self._engine, None
        if engine is None or start is not None or engine.A.shape[0] != len(self._A) + skipped:
            start = None if start is None else np.concatenate((np.zeros(skipped, np.int8), start))
            engine = ActiveSet(_identity(n), normals[n - skipped :], start)
        if (point := engine.solve(numbers, inf)) is None:
            return None
        z, multipliers = unit * point[0, :n], point[1, skipped:] * (unit / self._lengths)
        x, places = dtrsv(self._factor, z, lower=1, trans=1), np.empty(len(multipliers), np.int8)
        objective = _checked(self._Q, self._A, cost, limits, z, x, multipliers, places)
        if objective != objective:
            return None
        # Starting from the last face pays only while faces differ by less than they hold.
        last, self._last = self._last, places
        if last is not None and np.count_nonzero(last != places) < np.count_nonzero(places):
            self._engine = engine
        objective = self._sign * objective + float(data.offset)
        return objective, x, places, multipliers, engine.iterations

    def respond(self, places: Array, force: Floats) -> tuple[Floats, Floats] | None:
        """Return how x moves on a face under a force, and what each limit then bears."""
        n, tight = len(self._Q), places.nonzero()[0]
        if len(tight) > n:
            return None
        along = pulled = dtrsv(self._factor, force, lower=1)
        borne = np.zeros(len(places))
        if len(tight):
            normals = (self._with_bounds if tight[0] < n else self._normals).take(tight, 0)
            gram, failed = dpotrf(dsyrk(1.0, normals.T, trans=1), overwrite_a=True, clean=False)
            if failed or dpocon(gram, 1.0)[0] < LEAST_CONDITION:
                return None
            shares = dpotrs(gram, normals @ pulled)[0]
            along = pulled - shares @ normals
            rest = dpotrs(gram, normals @ along)[0]
            along -= rest @ normals
            borne[tight] = (shares + rest) / self._lengths[tight]
            if along @ along <= NOISE**2 * (pulled @ pulled):
                along[:] = 0.0
        move, multipliers = dtrsv(self._factor, along, lower=1, trans=1), -borne
        limits = _held(places)
        balance = _checked(
            self._Q, self._A, -force, limits, pulled, move, multipliers, places.copy()
        )
        return (move, -multipliers) if balance == balance else None


def _dense(matrix: Any) -> Floats:
    rows, columns = matrix.shape
    dense = matrix.data.reshape(rows, columns) if matrix.nnz == rows * columns else matrix.toarray()
    dense.setflags(write=False)  # Numba would compile once more for each kind of array.
    return dense


@lru_cache(2)
def _identity(size: int) -> Floats:
    return np.eye(size)


@kernel
def _normalise(rows: Floats, lengths: Floats) -> None:
    for i in range(len(rows)):
        row, total = rows[i], 0.0
        for j in range(len(row)):
            total += row[j] * row[j]
        lengths[i] = np.sqrt(total) if total > 0 else 1.0
        inverse = 1 / lengths[i]
        for j in range(len(row)):
            row[j] *= inverse


@kernel
def _stacked(
    row_lower: Floats, row_upper: Floats, lower: Floats, upper: Floats
) -> tuple[Floats, bool]:
    """Return the lower and the upper limits of columns and rows, and whether a column has any."""
    n, bounded = len(lower), False
    limits = np.empty((2, n + len(row_lower)))
    for v in range(limits.shape[1]):
        low, high = (lower[v], upper[v]) if v < n else (row_lower[v - n], row_upper[v - n])
        limits[0, v] = low if low > -HUGE else -np.inf
        limits[1, v] = high if high < HUGE else np.inf
        bounded |= v < n and (low > -HUGE or high < HUGE)
    return limits, bounded


@kernel
def _held(places: Array) -> Floats:
    """Return the limits of the moves that stay on a face."""
    limits = np.zeros((2, len(places)))
    for v in range(len(places)):
        if places[v] == FREE:
            limits[0, v], limits[1, v] = -np.inf, np.inf
    return limits


@kernel
def _numbers(cost: Floats, limits: Floats, lengths: Floats, skipped: int) -> tuple[Floats, float]:
    """Return DAQP's numbers, and their unit: how far the cost or a limit pushes z from zero."""
    unit = 0.0
    for j in range(len(cost)):
        unit = max(unit, abs(cost[j]))
    for v in range(len(lengths)):
        unit = max(unit, limits[0, v] / lengths[v], -limits[1, v] / lengths[v])
    unit = unit if unit > 0 else 1.0
    numbers = np.zeros((3, skipped + len(lengths)))
    for j in range(len(cost)):
        numbers[0, j], numbers[1, j], numbers[2, j] = cost[j] / unit, -np.inf, np.inf
    for v in range(len(lengths)):
        numbers[1, skipped + v] = limits[0, v] / (lengths[v] * unit)
        numbers[2, skipped + v] = limits[1, v] / (lengths[v] * unit)
    return numbers, unit


@kernel
def _checked(
    Q: Floats,
    A: Floats,
    cost: Floats,
    limits: Floats,
    z: Floats,
    x: Floats,
    multipliers: Floats,
    places: Array,
) -> float:
    """Return the objective if x meets the KKT conditions, and otherwise NaN.

    It puts x on the bounds that it touches, and fills in `places` and the bounds' multipliers.
    """
    n, length = len(x), 0.0
    for j in range(n):
        length += z[j] * z[j]
    noise = NOISE * np.sqrt(length)
    allowed = np.zeros(n)  # How far each column may put a row out, for an entry of 1.
    for j in range(n):
        low, high, slack = limits[0, j], limits[1, j], noise / np.sqrt(Q[j, j])
        places[j] = _place(x[j], low, high, multipliers[j], slack)
        if places[j] != FREE:
            x[j] = low if places[j] == LOWER else high
        if not (low <= x[j] <= high and np.isfinite(x[j])):
            return np.nan
        allowed[j] = SHARE * abs(x[j]) + slack if places[j] == FREE else NOISE * abs(x[j])
    slopes, terms, objective = np.empty(n), np.empty(n), 0.0
    for i in range(n):
        total = size = 0.0
        for j in range(n):
            total += Q[i, j] * x[j]
            size += abs(Q[i, j] * x[j])
        slopes[i], terms[i] = total + cost[i], size + abs(cost[i])
        objective += (total / 2 + cost[i]) * x[i]
    for i in range(len(A)):
        value = slack = 0.0
        for j in range(n):
            value += A[i, j] * x[j]
            slack += abs(A[i, j]) * allowed[j]
        low, high, y = limits[0, n + i], limits[1, n + i], multipliers[n + i]
        place = places[n + i] = _place(value, low, high, y, slack)
        if not low - slack <= value <= high + slack:
            return np.nan
        if y != 0:
            if not abs(value - (low if place == LOWER else high)) <= slack:
                return np.nan
            for j in range(n):
                slopes[j] -= y * A[i, j]
                terms[j] += abs(y * A[i, j])
    for j in range(n):
        if abs(slopes[j]) <= SHARE * terms[j] + noise * np.sqrt(Q[j, j]):
            multipliers[j] = 0.0
        elif x[j] == limits[0 if slopes[j] > 0 else 1, j] and np.isfinite(slopes[j]):
            multipliers[j], places[j] = slopes[j], LOWER if slopes[j] > 0 else UPPER
        else:
            return np.nan
    return objective


@kernel
def _place(value: float, low: float, high: float, multiplier: float, slack: float) -> int:
    if multiplier != 0:
        return LOWER if multiplier > 0 else UPPER
    return LOWER if value <= low + slack else UPPER if value >= high - slack else FREE
