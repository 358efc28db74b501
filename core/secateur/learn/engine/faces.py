"""Derivatives of exact optima of LPs and QPs, found from the limits that they touch.

The tight limits are held as equations with the normals C, and one sparse system
`Q @ move + C.T @ borne = force`, `C @ move = 0` serves the whole batch. It needs only decisions, so
any backend will do. Where limits depend on each other, the rows bear the least that they can, which
is right for every change that keeps the dependence.
"""

from functools import cached_property
from typing import Any

import numpy as np

from ...arrays import HUGE, Floats, Indices, Mask
from ...problems.parameters import Instances
from ...problems.polyhedron import Polyhedral

#: A limit is tight within this share of its own terms, plus that share of the largest variable.
_TIGHT, _NOISE = 1e-8, 1e-11
#: This shift makes the scaled system regular, and so many refinements take it back.
_SHIFT, _REFINEMENTS = 1e-10, 3
#: More than this share of a force, left unbalanced, pushes along a line of optima.
_UNBALANCED = 1e-5

Entries = tuple[Indices, Indices, Floats]


class Faces:
    """The optima `x` of a batch in the standard parameters.

    Arrays of limits have a row for each instance, and run over its columns and then its rows.
    """

    def __init__(self, problem: Polyhedral, instances: Instances, x: Floats) -> None:
        self._problem, self._instances, self._x = problem, instances, x
        self._A = rows, columns, entries = _blocks(problem, instances, "A")
        data, count, m = problem.data(instances.merged()), len(x), problem.A.shape[0]

        def with_rows(vector: Floats, entries: Floats) -> Floats:
            sums = np.bincount(rows, entries * vector.ravel()[columns], count * m)
            return np.hstack([vector, sums.reshape(count, m)])

        noise = _TIGHT * abs(x) + _NOISE * abs(x).max(axis=1, keepdims=True)
        values, noise = with_rows(x, entries), with_rows(noise, abs(entries))
        lower = side_by_side(count, data.lower, data.row_lower)
        upper = side_by_side(count, data.upper, data.row_upper)
        self._on_lower = (lower > -HUGE) & (values <= lower + noise) | (lower >= upper)
        self._on_upper = (upper < HUGE) & (values >= upper - noise) | (lower >= upper)
        tight = self._on_lower | self._on_upper
        self._free, self._tight = ~tight[:, : problem.size], tight[:, problem.size :]
        self._Q = _blocks(problem, instances, "Q") if hasattr(problem, "Q") else None
        self._factorise()

    @cached_property
    def multipliers(self) -> Floats:
        """The objective's rate of change with each limit: reduced costs, and then duals."""
        return self._respond(self._problem.objective_gradient(self._x, self._instances))[1]

    def gradients(self, cotangent: Floats) -> dict[str, Floats]:
        """Differentiate `cotangent @ x` by each field, as `StandardForm.pull_back` takes that."""
        sign, n = self._problem.sign, self._problem.size
        move, borne = self._respond(cotangent)
        lower = self._on_lower & ~(self._on_upper & (sign * self.multipliers < 0))
        by_lower, by_upper = borne * lower, borne * ~lower
        return {
            "cost": -sign * move if self._Q else np.zeros_like(move),
            "lower": by_lower[:, :n],
            "upper": by_upper[:, :n],
            "row_lower": by_lower[:, n:],
            "row_upper": by_upper[:, n:],
            "duals": self.multipliers[:, n:],
        }

    def _factorise(self) -> None:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        free, tight = self._free.ravel(), self._tight.ravel()
        self._owner = owner = np.r_[self._free.nonzero()[0], self._tight.nonzero()[0]]
        size, first_row = len(owner), np.count_nonzero(free)
        of_column, of_row = free.cumsum() - 1, tight.cumsum() - 1 + first_row
        rows, columns, entries = _among(self._A, tight, free)
        rows, columns = of_row[rows], of_column[columns]
        system = np.r_[rows, columns], np.r_[columns, rows], np.r_[entries, entries]
        scale, self._weight = _balanced(system, np.ones(size)), np.ones(len(self._x))
        if self._Q:
            rows, columns, entries = _among(self._Q, free, free)
            rows, columns = of_column[rows], of_column[columns]
            curved = rows[rows == columns]
            logs = np.log(abs(entries[rows == columns]) * scale[curved] ** 2)
            counts = np.maximum(np.bincount(owner[curved], minlength=len(self._x)), 1)
            self._weight = np.exp(-np.bincount(owner[curved], logs, len(self._x)) / counts)
            entries = entries * self._problem.sign * self._weight[owner[rows]]
            system = np.r_[system[0], rows], np.r_[system[1], columns], np.r_[system[2], entries]
            scale = _balanced(system, scale)
        rows, columns, entries = system
        self._scale, diagonal = scale, np.arange(size)
        self._system = rows, columns, entries * scale[rows] * scale[columns]
        shift = np.where(diagonal < first_row, _SHIFT, -_SHIFT)
        places = np.r_[rows, diagonal], np.r_[columns, diagonal]
        shifted = sparse.csc_array((np.r_[self._system[2], shift], places), (size, size))
        self._factors: Any = splu(shifted, relax=1, panel_size=1) if size else None

    def _respond(self, force: Floats) -> tuple[Floats, Floats]:
        """Return how the free columns give way to a force, and what each limit bears."""
        first_row, count = np.count_nonzero(self._free), len(force)
        side, found = np.zeros((2, len(self._owner)))
        side[:first_row] = force[self._free] * self._scale[:first_row]
        left = side
        for _ in range(_REFINEMENTS if side.any() else 0):
            found += self._factors.solve(left)
            left = side - _times(self._system, found, len(side))
        missed, whole = (
            np.bincount(self._owner[:first_row], abs(part[:first_row]), count)
            for part in (left, side)
        )
        unit = np.bincount(self._owner[:first_row], self._scale[:first_row], count)
        if (missed > _UNBALANCED * whole + _TIGHT * unit * abs(force).max(axis=1)).any():
            raise FloatingPointError(
                "the decision has no gradient, as the optimum is not unique: pass gradient='score'"
            )
        found *= self._scale
        move, by_rows = np.zeros(force.shape), np.zeros(self._tight.shape)
        move[self._free], by_rows[self._tight] = found[:first_row], found[first_row:]
        move *= self._weight[:, None]
        rows, columns, entries = self._A
        rest = force.ravel() - _times((columns, rows, entries), by_rows.ravel(), force.size)
        if self._Q:
            rest -= self._problem.sign * _times(self._Q, move.ravel(), force.size)
        return move, np.hstack([rest.reshape(force.shape) * ~self._free, by_rows])


def side_by_side(count: int, *arrays: Floats) -> Floats:
    """Join arrays that each have a leading axis of `count` instances, or are shared by those."""
    return np.hstack([np.broadcast_to(array, (count, array.shape[-1])) for array in arrays])


def _blocks(problem: Polyhedral, instances: Instances, name: str) -> Entries:
    """Return the entries of the matrix that has each instance's own along its diagonal."""
    (m, n), count = getattr(problem, name).shape, len(instances)
    if name in instances.varying:
        each = [instances.varying[name][index] for index in range(count)]
        lengths = np.concatenate([np.diff(matrix.indptr) for matrix in each])
        columns = np.concatenate([matrix.indices + n * at for at, matrix in enumerate(each)])
        entries = np.concatenate([matrix.data for matrix in each])
    else:
        matrix = instances.shared.get(name, getattr(problem, name))
        lengths, entries = np.tile(np.diff(matrix.indptr), count), np.tile(matrix.data, count)
        columns = np.add.outer(n * np.arange(count), matrix.indices).ravel()
    return np.arange(count * m).repeat(lengths), columns, entries


def _among(matrix: Entries, rows: Mask, columns: Mask) -> Entries:
    kept = np.flatnonzero(rows[matrix[0]] & columns[matrix[1]])
    return matrix[0][kept], matrix[1][kept], matrix[2][kept]


def _times(matrix: Entries, vector: Floats, size: int) -> Floats:
    return np.bincount(matrix[0], matrix[2] * vector[matrix[1]], size)


def _balanced(matrix: Entries, scale: Floats) -> Floats:
    """Improve a scale for both sides of a symmetric matrix, so that its rows have like sums."""
    sizes = matrix[0], matrix[1], abs(matrix[2])
    for _ in range(5):
        sums = scale * _times(sizes, scale, len(scale))
        scale = scale / np.sqrt(np.where(sums > 0, sums, 1.0))
    return scale
