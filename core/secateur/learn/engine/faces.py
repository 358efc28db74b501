"""Derivatives of exact optima of LPs and QPs, found from the limits that they touch.

The tight limits are held as equations with the normals C, and one sparse system
`Q @ move + C.T @ borne = force`, `C @ move = 0` serves the whole batch. It needs only decisions, so
any backend will do. Where limits depend on each other, the rows bear the least that they can, which
is right for every change that keeps the dependence.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from ...arrays import Floats, Indices, Mask
from ...problems.coefficients import refilled
from ...problems.parameters import Instances
from ...problems.polyhedron import Polyhedral

#: A limit is tight within this share of its own terms, plus that share of the largest variable.
_TIGHT, _NOISE = 1e-8, 1e-11
#: This shift makes the scaled system regular, and so many refinements take it back.
_SHIFT, _REFINEMENTS = 1e-10, 4
#: More than this share of a force, left unbalanced, pushes along a line of optima.
_UNBALANCED = 1e-5
#: Less than this share ends the refinement.
_EXACT = 1e-10

Entries = tuple[Indices, Indices, Floats]


class Responses(dict[bytes, Floats]):
    """How the faces of one LP have responded to forces. Both tend to come up again."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes

    def keep(self, key: bytes, response: Floats) -> None:
        if len(self) * (len(key) + response.nbytes + 200) > self._most_bytes:
            self.clear()
        self[key] = response.copy()


class Faces:
    """The optima `x` of a batch in the standard parameters.

    Arrays of limits have a row for each instance, and run over its columns and then its rows.
    """

    def __init__(
        self, problem: Polyhedral, instances: Instances, x: Floats, seen: Responses | None = None
    ) -> None:
        self._problem, self._instances, self._x = problem, instances, x
        values = instances.merged()
        data, self._curved = problem.data(values), hasattr(problem, "Q")
        self._seen = None if self._curved or "A" in values else seen
        noise = abs(x)
        noise = _TIGHT * noise + _NOISE * noise.max(axis=1, keepdims=True)
        if "A" in instances.varying:
            rows, columns, entries = _blocks(problem, instances, "A")
            shape = len(x), problem.A.shape[0]
            activity = _times((rows, columns, entries), x.ravel(), prod(shape)).reshape(shape)
            slack = _times((rows, columns, abs(entries)), noise.ravel(), prod(shape)).reshape(shape)
        else:
            A: Any = values.get("A", problem.A)
            activity, slack = (A @ x.T).T, (refilled(A, abs(A.data)) @ noise.T).T
        columns_on = _touched(x, noise, data.lower, data.upper)
        rows_on = _touched(activity, slack, data.row_lower, data.row_upper)
        self._on_lower, self._on_upper = map(np.hstack, zip(columns_on, rows_on, strict=True))
        self._tight = self._on_lower | self._on_upper
        self._system: _System | None = None

    @cached_property
    def multipliers(self) -> Floats:
        """The objective's rate of change with each limit: reduced costs, and then duals."""
        return self._respond(self._problem.objective_gradient(self._x, self._instances))[1]

    def gradients(self, cotangent: Floats, fields: Collection[str]) -> dict[str, Floats]:
        """Differentiate `cotangent @ x` by some fields, as `StandardForm.pull_back` takes that."""
        sign, n = self._problem.sign, self._problem.size
        move, borne = self._respond(cotangent)
        lower, both = self._on_lower, self._on_lower & self._on_upper & (borne != 0)
        of_bounds = both[:, :n].any() and not {"lower", "upper"}.isdisjoint(fields)
        if of_bounds or (both[:, n:].any() and not {"row_lower", "row_upper"}.isdisjoint(fields)):
            lower = lower & ~(both & (sign * self.multipliers < 0))  # The one that is pressed on.
        by_lower = borne * lower
        by_upper = borne - by_lower
        found = {"cost": -sign * move, "lower": by_lower[:, :n], "upper": by_upper[:, :n]}
        found |= {"row_lower": by_lower[:, n:], "row_upper": by_upper[:, n:]}
        return found | ({"duals": self.multipliers[:, n:]} if "duals" in fields else {})

    def _respond(self, force: Floats) -> tuple[Floats, Floats]:
        """Return how the columns give way to a force, and what each limit bears."""
        if self._seen is None:
            self._system = self._system or _System(self._problem, self._instances, self._tight)
            return self._system.respond(force)
        keys = [
            a.tobytes() + b.tobytes()
            for a, b in zip(np.packbits(self._tight, 1), force, strict=True)
        ]
        borne, new = np.empty(self._tight.shape), dict[bytes, list[int]]()
        for row, key in enumerate(keys):
            if (known := self._seen.get(key)) is None:
                new.setdefault(key, []).append(row)
            else:
                borne[row] = known
        firsts = np.array([rows[0] for rows in new.values()], dtype=np.int64)
        square = self._tight[firsts].sum(axis=1) == self._problem.size
        for some in filter(len, (firsts[square], firsts[~square])):
            system = _System(self._problem, self._instances.take(some), self._tight[some])
            for row, found in zip(some.tolist(), system.respond(force[some])[1], strict=True):
                borne[new[keys[row]]] = found
                self._seen.keep(keys[row], found)
        return np.zeros(force.shape), borne


def _touched(values: Floats, slack: Floats, lower: Floats, upper: Floats) -> tuple[Mask, Mask]:
    fixed = lower >= upper
    return (values - slack <= lower) | fixed, (values + slack >= upper) | fixed


class _System:
    """The equations of some faces, scaled. Their unknowns are the free columns and tight rows."""

    def __init__(self, problem: Polyhedral, instances: Instances, tight: Mask) -> None:
        self._sign, count = problem.sign, len(tight)
        self._free, self._tight = ~tight[:, : problem.size], tight[:, problem.size :]
        self._A = _blocks(problem, instances, "A")
        self._Q = _blocks(problem, instances, "Q") if hasattr(problem, "Q") else None
        self._square = not self._Q and bool((tight.sum(axis=1) == problem.size).all())
        free, tight = self._free.ravel(), self._tight.ravel()
        self._owner = owner = np.concatenate([self._free.nonzero()[0], self._tight.nonzero()[0]])
        self._columns = int(free.sum())
        of_column, of_row = free.cumsum() - 1, tight.cumsum() - 1 + self._columns
        rows, columns, entries = _among(self._A, tight, free)
        rows, columns = of_row[rows], of_column[columns]
        system = _sum((rows, columns, entries), (columns, rows, entries))
        scale, self._weight = _balanced(system, np.ones(len(owner))), np.ones(count)
        if self._Q:
            rows, columns, entries = _among(self._Q, free, free)
            rows, columns = of_column[rows], of_column[columns]
            curved = rows[rows == columns]
            logs = np.log(abs(entries[rows == columns]) * scale[curved] ** 2)
            counts = np.maximum(np.bincount(owner[curved], minlength=count), 1)
            self._weight = np.exp(-np.bincount(owner[curved], logs, count) / counts)
            entries = entries * self._sign * self._weight[owner[rows]]
            system = _sum(system, (rows, columns, entries))
            scale = _balanced(system, scale)
        rows, columns, entries = system
        self._scale, self._matrix = scale, (rows, columns, entries * scale[rows] * scale[columns])

    @cached_property
    def _solve_whole(self) -> Callable[[Floats], Floats]:
        size = len(self._owner)
        shift = np.where(np.arange(size) < self._columns, _SHIFT, -_SHIFT)
        return _factorised(
            _sum(self._matrix, (np.arange(size), np.arange(size), shift)), size
        ).solve

    @cached_property
    def _solve_square(self) -> Callable[[Floats], Floats]:
        """At vertices of an LP with no row to spare, the tight rows alone will do."""
        n, half = self._columns, len(self._matrix[0]) // 2
        rows, columns, entries = self._matrix
        factors = _factorised((columns[:half], rows[:half] - n, entries[:half]), n)
        return lambda side: np.concatenate([np.zeros(n), factors.solve(side[:n])])

    def _solved(self, side: Floats, floor: Floats) -> Floats:
        """Refine a solution until it is exact, or raise if some force cannot be balanced."""
        owner, n, count = self._owner, self._columns, len(floor)
        whole = np.bincount(owner, abs(side), count)
        for quick in (True, False) if self._square else (False,):
            found, left = np.zeros(len(side)), side
            with suppress(*[RuntimeError] * quick):  # The rows depend on each other after all.
                for _ in range(_REFINEMENTS):
                    found += (self._solve_square if quick else self._solve_whole)(left)
                    left = side - _times(self._matrix, found, len(side))
                    if (np.bincount(owner, abs(left), count) <= _EXACT * whole).all():
                        return found
        if (np.bincount(owner[:n], abs(left[:n]), count) > _UNBALANCED * whole + floor).any():
            raise FloatingPointError(
                "the decision has no gradient, as the optimum is not unique: pass gradient='score'"
            )
        return found

    def respond(self, force: Floats) -> tuple[Floats, Floats]:
        """Return how the columns give way to a force, and what each limit bears."""
        n, side = self._columns, np.zeros(len(self._owner))
        side[:n] = force[self._free] * self._scale[:n]
        floor = _TIGHT * np.bincount(self._owner[:n], self._scale[:n], len(force))
        found = self._solved(side, floor * abs(force).max(axis=1)) if side.any() else side
        found *= self._scale
        move, by_rows = np.zeros(force.shape), np.zeros(self._tight.shape)
        by_rows[self._tight], (rows, columns, entries) = found[n:], self._A
        rest = force.ravel() - _times((columns, rows, entries), by_rows.ravel(), force.size)
        if self._Q:
            move[self._free] = found[:n]
            move *= self._weight[:, None]
            rest -= self._sign * _times(self._Q, move.ravel(), force.size)
        return move, np.hstack([rest.reshape(force.shape) * ~self._free, by_rows])


def side_by_side(count: int, *arrays: Floats) -> Floats:
    """Join arrays that each have a leading axis of `count` instances, or are shared by those."""
    return np.hstack([np.broadcast_to(array, (count, array.shape[-1])) for array in arrays])


def _blocks(problem: Polyhedral, instances: Instances, name: str) -> Entries:
    """Return the entries of the matrix that has each instance's own along its diagonal."""
    (m, n), count = getattr(problem, name).shape, len(instances)
    if name in instances.varying:
        each: list[Any] = [instances.varying[name][index] for index in range(count)]
        lengths = np.concatenate([np.diff(matrix.indptr) for matrix in each])
        columns = np.concatenate([matrix.indices + n * at for at, matrix in enumerate(each)])
        entries = np.concatenate([matrix.data for matrix in each])
    else:
        one: Any = instances.shared.get(name, getattr(problem, name))
        lengths, entries = np.tile(np.diff(one.indptr), count), np.tile(one.data, count)
        columns = np.add.outer(n * np.arange(count), one.indices).ravel()
    return np.arange(count * m).repeat(lengths), columns, entries


def _among(matrix: Entries, rows: Mask, columns: Mask) -> Entries:
    kept = np.flatnonzero(rows[matrix[0]] & columns[matrix[1]])
    return matrix[0][kept], matrix[1][kept], matrix[2][kept]


def _times(matrix: Entries, vector: Floats, size: int) -> Floats:
    sums = np.bincount(matrix[0], matrix[2] * vector[matrix[1]], size)
    return sums.astype(np.float64, copy=False)  # Those of no entries are integers.


def _balanced(matrix: Entries, scale: Floats) -> Floats:
    """Improve a scale for both sides of a symmetric matrix, so that its rows have like sums."""
    sizes = matrix[0], matrix[1], abs(matrix[2])
    for _ in range(5):
        sums = scale * _times(sizes, scale, len(scale))
        scale = scale / np.sqrt(np.where(sums > 0, sums, 1.0))
    return scale


def _sum(one: Entries, other: Entries) -> Entries:
    return tuple(map(np.concatenate, zip(one, other, strict=True)))  # type: ignore[return-value]


def _factorised(matrix: Entries, size: int) -> Any:
    from scipy import sparse
    from scipy.sparse.linalg import splu

    return splu(sparse.csc_array((matrix[2], matrix[:2]), (size, size)), relax=1, panel_size=1)
