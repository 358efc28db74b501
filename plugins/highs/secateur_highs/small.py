"""The small LP that is left once the variables that never change place are gone.

Variables that are not kept stay where they are in the latest basis: the nonbasic ones at their
bound, the basic ones without bounds. Eliminating the basic ones leaves an LP whose columns are
steps of the kept nonbasic variables and whose rows are the kept basic ones. In the tableau of
the slack basis nothing is eliminated, and this is plain dropping of rows and columns.
"""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

from secateur import Memory, Status
from secateur.arrays import NO_ELEMENTS, Array, Floats, Indices
from secateur.toolkit.kernels import hot_kernel

from . import bases, elimination, rays
from .meter import size_of
from .model import AT_LOWER, BASIC, Model, basis_of, floats
from .optimality import TOLERANCE
from .sparse import Lines

#: Safeguards that cost time and are not needed, since every answer is checked afterwards.
OPTIONS = {
    "primal_feasibility_tolerance": TOLERANCE / 2,
    "dual_feasibility_tolerance": TOLERANCE / 2,
    "simplex_scale_strategy": 0,
    "primal_simplex_bound_perturbation_multiplier": 0.0,
    "rebuild_refactor_solution_error_tolerance": -1.0,
}
#: Whatever the user asks of full solves, the small LP must keep its basis.
SIMPLEX_ONLY = {"presolve": "off", "solver": "simplex"}
#: A row or a column slows a simplex solve about as much as this many entries.
LINE_WEIGHT = 12
#: An entry of the tableau is this much cheaper than one that HiGHS has to factorise.
FILL_IN = 4
#: Fewer forgotten members than this may as well stay.
WORTH_REBUILDING = 40
#: The most bases that wait to be seen a second time.
MAX_SEEN = 4096

_price, _expand, _recall = map(hot_kernel, (elimination.price, elimination.expand, bases.recall))


class TooDense(Exception):
    """The tableau has filled in so far that plain dropping is the better form."""


class SmallLp:
    """The small LP in the tableau of one basis. It grows as the kept set does.

    Args:
        rows, columns: The whole matrix, both ways.
        memory: Its kept set and latest basis define the LP.
        eliminate: Whether to use the tableau of that basis, rather than of the slack basis.
        always: Variables that plain dropping includes even if they are not kept.
        new_model: Makes an empty HiGHS model.
    """

    def __init__(
        self,
        rows: Lines,
        columns: Lines,
        memory: Memory,
        eliminate: bool,
        always: Indices,
        new_model: Callable[[], Model],
    ) -> None:
        self._rows, self._columns, self._new_model = rows, columns, new_model
        self._n, self._m = len(columns.start) - 1, len(rows.start) - 1
        self.home = memory.arrays["basis"].copy()
        self.epoch, self.eliminates = memory.epoch, eliminate
        self.places = self.home.copy()
        if not eliminate:
            self.places[: self._n][self.places[: self._n] == BASIC] = AT_LOWER
            self.places[self._n :] = BASIC
            always = np.union1d(always, (self.places != self.home).nonzero()[0])
        else:
            always = NO_ELEMENTS
        factors = elimination.factorise(columns, self.places)
        if factors is None:
            raise TooDense
        self.factors = factors
        self._model: Model | None = None
        self._member = np.zeros(len(self.places), dtype=bool)
        self.moving = self.bounded = NO_ELEMENTS
        self._home_basis: Any = None
        self._entries = self._included = 0
        self._limits: Floats | None = None
        self._limits_passed = False
        self._enlist(always)

    def update(self, kept: Indices, limits: Floats) -> None:
        """Take in the elements kept since the last call, and this instance's limits."""
        if limits is not self._limits:
            self._limits = limits
            self.vertex = elimination.vertex(self.factors, self._columns, self.places, limits)
            self.x = self.vertex[: self._n]
            self._shift_limits()
            self._limits_passed = False
        if len(kept) > self._included:
            new = kept[self._included :]
            self._included = len(kept)
            if len(new := new[~self._member[new]]):
                self._add(new)

    def overlook_forgetting(self, memory: Memory) -> None:
        """Carry on with the forgotten members, if they cost less than a rebuild would."""
        if len(self._members) - len(memory.kept) < WORTH_REBUILDING:
            self.epoch, self._included = memory.epoch, 0

    def _shift_limits(self) -> None:
        self.room, rests = elimination.shift_limits(self._limits, self.vertex, self.moving)
        self._sides, fits = elimination.shift_limits(self._limits, self.vertex, self.bounded)
        self.vertex_feasible = rests and fits

    def _add(self, variables: Indices) -> None:
        old_bounded = self.bounded
        moving, bounded = self._enlist(variables)
        self._shift_limits()
        if self._model is not None and len(moving):
            lines = self._lines(moving, old_bounded, by_row=False)
            self._model.add_columns(lines, *self.room[:, -len(moving) :])
        if self._model is not None and len(bounded):
            lines = self._lines(bounded, self.moving, by_row=True)
            self._model.add_rows(lines, *self._sides[:, -len(bounded) :])

    def _enlist(self, variables: Indices) -> tuple[Indices, Indices]:
        """Make these variables members. Return those that become columns, and those rows."""
        self._member[variables] = True
        basic = self.places[variables] == BASIC
        moving, bounded = variables[~basic], variables[basic]
        self.moving = np.concatenate((self.moving, moving))
        self.bounded = np.concatenate((self.bounded, bounded))
        self._members = np.concatenate((self.moving, self.bounded))
        self.cost = np.empty(len(self.moving))
        self._home_basis = None
        self.bases = bases.NO_BASES
        self._seen: set[bytes] = set()
        return moving, bounded

    def _lines(self, of: Indices, across: Indices, by_row: bool) -> tuple[Array, Array, Floats]:
        most = entries = len(self._rows.value)
        if self.eliminates:
            # What plain dropping would cost: the eliminated block, and its share of the entries.
            size = len(self.factors.basic)
            share = min((size + len(self.moving)) / max(self._n, 1), 1.0)
            most = int(2 * size * LINE_WEIGHT + FILL_IN * share * entries) - self._entries
        lines = elimination.tableau_lines(
            self.factors, self._rows, self._columns, of, across, by_row, max(most, 0)
        )
        if len(lines[0]) <= len(of):
            raise TooDense
        self._entries += len(lines[2])
        return lines

    @property
    def size(self) -> int:
        return size_of(len(self._members), self._entries)

    @property
    def model(self) -> Model:
        """The HiGHS model, built on first use: while the vertex stays optimal none is needed."""
        if self._model is None:
            lines = self._lines(self.bounded, self.moving, by_row=True)
            self._model = self._new_model()
            self._model.load(lines, (self.room[0], self.room[1]), (self._sides[0], self._sides[1]))
            self._limits_passed = True
            self.go_home()
        return self._model

    def go_home(self) -> None:
        """Start the next run from the basis that this LP was built around."""
        model = self.model
        if self._home_basis is None:
            self._home_basis = basis_of(self.home[self.moving], self.home[self.bounded])
        model.start_from(self._home_basis)

    def take_basis(self, places: Array, x: Floats) -> Indices:
        """Copy the last run's basis into `places`; return the variables whose place changed."""
        changed = take_basis(self.model, places, self._members, self._rows, x, self._limits)
        if bases.worth_keeping(len(self.bounded), len(self.moving)):
            self._note(places[self._members])
        return changed

    def _note(self, places: Array) -> None:
        """Keep a basis of the members once it has turned up twice."""
        if len(self._seen) >= MAX_SEEN:
            self._seen.clear()
        if (key := places.tobytes()) not in self._seen:
            self._seen.add(key)
            return
        if self.bases is bases.NO_BASES:
            tableau = np.zeros((len(self.bounded), len(self.moving)))
            start, position, value = elimination.tableau_lines(
                self.factors,
                self._rows,
                self._columns,
                self.bounded,
                self.moving,
                True,
                tableau.size,
            )
            tableau[np.arange(len(tableau)).repeat(np.diff(start)), position] = value
            self.bases = bases.Bases.none(tableau)
        self.bases = self.bases.including(places)

    def recall(self, cost: Floats, y: Floats) -> Floats | None:
        """Like `run` and `expand`, if a kept basis is optimal; else return None."""
        if self.bases is bases.NO_BASES:
            return None
        steps, multipliers = np.empty(len(self.moving)), np.empty(len(self.bounded))
        if not _recall(self.bases, self.cost, self.room, self._sides, steps, multipliers):
            return None
        x = self.x.copy()
        self._expand(steps, multipliers, cost, x, y)
        return x

    def price(self, raw_cost: Floats, sign: float, cost: Floats, y: Floats) -> tuple[float, bool]:
        """Take this cost for the next run. See `elimination.price` for the rest."""
        return _price(self.factors, raw_cost, sign, self.moving, self.room, cost, self.cost, y)

    def run(self, time_limit: float) -> tuple[Status, int]:
        """Solve, and return the status and the number of iterations."""
        started, model = perf_counter(), self.model
        if not self._limits_passed:
            model.set_bounds(*self.room)
            model.set_sides(*self._sides)
            self._limits_passed = True
        model.set_cost(self.cost)
        status, work = model.run(time_limit), model.iterations
        if status is Status.UNBOUNDED:
            steps = model.primal_ray(self.cost, *self.room)
            if len(rays.blocked(steps, *self.room)):
                status = model.run(time_limit - (perf_counter() - started))
                work += model.iterations
        return status, work

    def expand(self, cost: Floats, y: Floats) -> Floats:
        """Return the whole problem's x for the last run, and put its duals in `y`."""
        x = self.x.copy()
        if self.model.columns:
            found = self.model.highs.getSolution()
            self._expand(floats(found.col_value), floats(found.row_dual), cost, x, y)
        return x

    def _expand(self, steps: Floats, duals: Floats, cost: Floats, x: Floats, y: Floats) -> None:
        _expand(self.factors, self._rows, self.moving, steps, self.bounded, duals, cost, x, y)

    def primal_ray(self) -> Floats:
        """Return a direction in x along which the last run was unbounded, or zero."""
        ray = np.zeros(self._n)
        steps = self.model.primal_ray(self.cost, *self.room)
        elimination.move(self.factors, self.moving, steps, ray)
        return rays.normalised(ray)

    def dual_ray(self) -> Floats:
        """Return row multipliers that prove the last run infeasible, or zero."""
        if self._entries:
            _, exists, multipliers = self.model.highs.getDualRay()
        else:
            lower, upper = self._sides
            exists, multipliers = True, (lower > TOLERANCE) * 1.0 - (upper < -TOLERANCE)
        ray = np.zeros(self._m)
        if exists:
            zero = np.zeros(self._n)
            self._expand(np.zeros(len(self.moving)), multipliers, zero, zero, ray)
        return rays.normalised(ray)


def take_basis(
    model: Model, places: Array, variables: Indices, rows: Lines, x: Floats, limits: Any
) -> Indices:
    """Copy a model's basis into `places`; return those of its variables whose place changed."""
    basic = model.basic_variables()
    if basic is None:
        return NO_ELEMENTS
    return elimination.update_places(places, variables, model.columns, basic, rows, x, limits)
