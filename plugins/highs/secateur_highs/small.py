"""The small LP that is left once the variables that never change place are gone.

Variables that are not kept stay where they are in the latest basis: the nonbasic ones at their
bound, the basic ones without bounds. Eliminating the basic ones leaves an LP whose columns are
steps of the kept nonbasic variables and whose rows are the kept basic ones. In the tableau of
the slack basis nothing is eliminated, and this is plain dropping of rows and columns.
"""

from collections.abc import Callable
from functools import cached_property, partial
from time import perf_counter
from typing import Any

import numpy as np

from secateur import Memory, Status
from secateur.arrays import NO_ELEMENTS, Array, Floats, Indices
from secateur.toolkit.scaling import power_of_two

from . import elimination, instances, rays
from .accuracy import MAX_ZOOM, STRICTEST
from .bases import COSTS, LIMITS, Members
from .instances import Reference, Screened, Table, Whole
from .meter import size_of
from .model import AT_LOWER, BASIC, PRESOLVE_FROM, Model, basis_of, floats
from .recurring import Recurring
from .signs import Signs
from .sparse import Lines

#: Safeguards that cost time and are not needed, since every answer is checked afterwards.
OPTIONS = {
    "primal_feasibility_tolerance": STRICTEST,
    "dual_feasibility_tolerance": STRICTEST,
    "small_matrix_value": elimination.NEGLIGIBLE,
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
#: Nor do any go while known bases, which a rebuild loses, serve this share of the instances.
WELL_SERVED = 0.1
#: Those of the reference basis.
NO_MULTIPLIERS = np.zeros(0)


class TooDense(Exception):
    """The tableau has filled in so far that plain dropping is the better form."""


class SmallLp:
    """The small LP in the tableau of one basis. It grows as the kept set does.

    Args:
        whole: The whole LP.
        memory: Its kept set and latest basis define the LP.
        eliminate: Whether to use the tableau of that basis, rather than of the slack basis.
        always: Variables that plain dropping includes even if they are not kept.
        new_model: Makes an empty HiGHS model.
    """

    def __init__(
        self,
        whole: Whole,
        memory: Memory,
        eliminate: bool,
        always: Indices,
        new_model: Callable[[], Model],
    ) -> None:
        self.whole, self._new_model = whole, new_model
        self._rows, self._columns = rows, columns = whole.rows.lines, whole.columns.lines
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
        self.factors, size = factors, len(self.places)
        self.reference = Reference(
            factors, self.places, np.zeros(size), np.empty(len(factors.basic)), Signs.empty(size)
        )
        self._recurring = Recurring(self.places, partial(_dense, factors, rows, columns))
        self._model: Model | None = None
        self._ran: Model  # The same, as of the last run.
        self._member = np.zeros(size, dtype=bool)
        self.moving = self.bounded = NO_ELEMENTS
        self._entries = self._included = 0
        self._noise, self._zoom = np.zeros(2), (1.0, 1.0)
        self._limits: Any = None
        self._cost: Floats | None = None
        self._moved = self._unsent = COSTS | LIMITS
        self._cold = self._unserved = self._optimal = False
        self.members: Any = None
        self._enlist(always)

    def include(self, kept: Indices) -> None:
        """Take in the elements kept since the last call."""
        if len(kept) > self._included:
            new = kept[self._included :]
            self._included = len(kept)
            if len(new := new[~self._member[new]]):
                self._enlist(new)

    def overlook_forgetting(self, memory: Memory) -> None:
        """Carry on with the forgotten members, if they cost less than a rebuild would."""
        few = len(self._members) - len(memory.kept) < WORTH_REBUILDING
        if few or self._recurring.served > WELL_SERVED:
            self.epoch, self._included = memory.epoch, 0

    def _enlist(self, variables: Indices) -> None:
        self._member[variables] = True
        basic = self.places[variables] == BASIC
        self.moving = np.concatenate((self.moving, variables[~basic]))
        self.bounded = np.concatenate((self.bounded, variables[basic]))
        self._members = np.concatenate((self.moving, self.bounded))
        columns, rows = len(self.moving), len(self.bounded)
        room, varied = np.full((2, columns), np.nan), np.zeros(columns, bool)
        if old := self.members:
            room[:, : len(old.moving)], varied[: len(old.moving)] = old.room, old.varied
        self.members = Members(
            self.moving,
            self.bounded,
            room,
            sides=np.zeros((2, rows)),
            reduced=np.zeros(columns),
            steps=np.zeros(columns),
            multipliers=np.zeros(rows),
            noise=self._noise,
            varied=varied,
        )
        self._home_basis: Any = None
        self._grown = True
        self._recurring.fit(self.members)
        self._pack()

    def _pack(self) -> None:
        self.box = instances.packed(self.whole, self.reference, self.members, self._recurring.bases)

    def attempt(self, limits: Floats, cost: Floats, x: Floats) -> int:
        """Take an instance, whose arrays are the last one's if they have not moved.

        Return a known basis that is optimal, with `x` filled in; or else -1, and `run` is next.
        """
        unserved, (moved, grown) = self._unserved, self._take(limits, cost)
        if unserved and not moved and not grown:  # A screen has just tried it.
            return -1
        return instances.attempt(self.box, limits, cost, moved, grown, x)

    def _take(self, limits: Floats, cost: Floats) -> tuple[int, bool]:
        moved = COSTS * (cost is not self._cost) | LIMITS * (limits is not self._limits)
        self._limits, self._cost, grown = limits, cost, self._grown
        self._grown = self._unserved = False
        self._moved = moved or self._moved
        self._unsent |= moved
        return moved, grown

    def screen(
        self, table: Table, first: int, cost: Floats, out: Screened
    ) -> tuple[int, int, Floats, Floats]:
        """See `instances.screen`. `cost` is the scaled one that all share, or an unfilled row.

        Return the row at which it ends, how many the reference served, and that row's arrays.
        """
        # Numbers count as moved if they come in another array object, so a new view says so.
        limits = table.limits[:] if len(table.places) else table.limits
        moved, grown = self._take(limits, cost)
        row, basis, at_home = instances.screen(self.box, table, first, moved, grown, out)
        if len(table.given):
            self._cost = cost = out.costs[min(row, len(out.costs) - 1)]
        if row > first:
            self._moved = COSTS * bool(len(table.given)) | LIMITS * bool(len(table.places))
            self._unsent |= self._moved
        self._unserved = basis < 0
        return row, at_home, limits, cost

    def _lines(
        self, moving: Indices, bounded: Indices, by_row: bool
    ) -> tuple[Array, Array, Floats]:
        most = entries = len(self._rows.value)
        if self.eliminates:
            # What plain dropping would cost: the eliminated block, and its share of the entries.
            size = len(self.factors.basic)
            share = min((size + len(self.moving)) / max(self._n, 1), 1.0)
            most = int(2 * size * LINE_WEIGHT + FILL_IN * share * entries) - self._entries
        whole = self.factors, self._rows, self._columns
        part = elimination.tableau(*whole, moving, bounded, by_row, max(most, 0))
        if part is None:
            raise TooDense
        self._entries += len(part[2])
        return part

    @property
    def size(self) -> int:
        return size_of(len(self._members), self._entries)

    @property
    def model(self) -> Model:
        """The HiGHS model, brought up to date on use: while known bases serve, none is needed."""
        model, (_, _, room, sides, *_) = self._model, self.members
        if model is None:
            lines = self._lines(self.moving, self.bounded, by_row=True)
            model = self._model = self._new_model()
            # Magnified so that HiGHS's tolerance is the proof's: less would leave it chasing noise.
            self._zoom = tuple(power_of_two(STRICTEST / self._noise).clip(0, MAX_ZOOM).tolist())
            room, sides = room * self._zoom[0], sides * self._zoom[0]
            model.load(lines, (room[0], room[1]), (sides[0], sides[1]))
            self._unsent = COSTS
            # Growing from nothing starts with as good as a whole LP, on which presolve pays.
            self._cold = (
                min(model.rows, model.columns) >= PRESOLVE_FROM
                and (self.home[self._n :] == BASIC).all()
            )
            if not self._cold:
                self.go_home()
            return model
        columns, rows = model.columns, model.rows
        if columns < len(self.moving):
            lines = self._lines(self.moving[columns:], self.bounded[:rows], by_row=False)
            model.add_columns(lines, *room[:, columns:] * self._zoom[0])
            self._unsent |= COSTS
        if rows < len(self.bounded):
            lines = self._lines(self.moving, self.bounded[rows:], by_row=True)
            model.add_rows(lines, *sides[:, rows:] * self._zoom[0])
        return model

    def go_home(self) -> None:
        """Start the next run from the basis that this LP was built around."""
        model = self.model
        if self._home_basis is None:
            self._home_basis = basis_of(self.home[self.moving], self.home[self.bounded])
        model.start_from(self._home_basis)

    @cached_property
    def whole_home(self) -> Any:
        """That basis for the whole LP's model."""
        return basis_of(self.home[: self._n], self.home[self._n :])

    def take_basis(self, places: Array, x: Floats) -> Indices:
        """Copy the last run's basis into `places`; return the variables whose place changed."""
        (signs, _, owner), new = self.reference.signs, self._recurring.count
        changed = take_basis(self._ran, places, self._members, self._rows, x, self._limits, signs)
        if self._recurring.note(self.members, places, self._moved):
            owner[:] = -1
            self._pack()
        elif self._optimal and self._moved == LIMITS and self._recurring.count > new:
            instances.keep_signs(self.box, new)  # The last proof was of this very run.
        return changed

    def run(self, time_limit: float) -> tuple[Status, int]:
        """Solve, and return the status and the number of iterations."""
        started, model, members = perf_counter(), self.model, self.members
        self._ran = model
        if self._unsent & LIMITS:
            model.set_bounds(*members.room * self._zoom[0])
            model.set_sides(*members.sides * self._zoom[0])
        if self._unsent & COSTS:
            model.set_cost(members.reduced * self._zoom[1])
        self._unsent = 0
        status, work = self._presolved(time_limit) if self._cold else (Status.OPTIMAL, 0)
        if status is not Status.LIMIT:
            status, work = (
                model.run(time_limit - (perf_counter() - started)),
                work + model.iterations,
            )
        if again := status is Status.FAILED:  # An infeasible run can leave a near-singular basis.
            model.start_cold()
        elif status is Status.UNBOUNDED:
            steps = next(rays.versions(model.primal_ray(members.reduced, *members.room)))
            again = bool(len(rays.blocked(steps, members.room)))
        if again:
            status = model.run(time_limit - (perf_counter() - started))
            work += model.iterations
        self._optimal = status is Status.OPTIMAL
        return status, work

    def _presolved(self, time_limit: float) -> tuple[Status, int]:
        """Find a first basis with presolve. A plain run must follow, so that it is factorised."""
        model, self._cold = self.model, False
        model.set_option("presolve", "on")
        status = model.run(time_limit)
        model.set_option("presolve", "off")
        return status, model.iterations

    def expand(self, x: Floats) -> None:
        """Fill in the whole LP's columns where the last run ended."""
        model, members = self._ran, self.members
        if model.columns:
            found = model.highs.getSolution()
            members.steps[:], members.multipliers[:] = (
                floats(found.col_value),
                floats(found.row_dual),
            )
        instances.expand(self.box, self._limits, x, *self._zoom)

    def duals(self, cost: Floats, multipliers: Floats | None = None) -> Callable[[], Floats]:
        """Return what works out all rows' duals for these multipliers, or for the present ones."""
        own = self.members.multipliers.copy() if multipliers is None else multipliers
        return partial(all_duals, self.factors, self._rows, self.bounded, own, cost)

    def primal_ray(self) -> Floats:
        """Return a direction in x along which the last run was unbounded, or zero."""
        ray = np.zeros(self._n)
        steps = self.model.primal_ray(self.members.reduced, *self.members.room)
        elimination.move(self.factors, self.moving, steps, ray)
        return ray

    def dual_ray(self) -> Floats:
        """Return row multipliers that prove the last run infeasible, or zero."""
        return self.duals(np.zeros(self._n), self.model.dual_ray(*self.members.sides))()


def all_duals(
    factors: elimination.Factors, rows: Lines, bounded: Indices, multipliers: Floats, cost: Floats
) -> Floats:
    y = np.empty(len(factors.slot))
    elimination.duals(factors, rows, bounded, multipliers, cost, y)
    return y


def _dense(
    factors: elimination.Factors, rows: Lines, columns: Lines, moving: Indices, bounded: Indices
) -> Floats:
    """Return the tableau with a row for each moving variable."""
    dense = np.zeros((len(moving), len(bounded)))
    part = elimination.tableau(factors, rows, columns, moving, bounded, False, dense.size)
    assert part is not None
    start, position, value = part
    dense[np.arange(len(moving)).repeat(np.diff(start)), position] = value
    return dense


def take_basis(
    model: Model,
    places: Array,
    variables: Indices,
    rows: Lines,
    x: Floats,
    limits: Any,
    signs: Array,
) -> Indices:
    """Copy a model's basis into `places`; return those of its variables whose place changed."""
    basic = model.basic_variables()
    if basic is None:
        return NO_ELEMENTS
    return elimination.update_places(
        places, variables, model.columns, basic, rows, x, limits, signs
    )
