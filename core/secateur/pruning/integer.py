"""Certified pruning of a MIP, derived from any backend's full solve.

The universe is the columns, then the rows. Before each restricted solve, the best remembered
solution and the duals of the LP relaxation fix every integer variable that provably cannot move.
Columns that are not kept are held at their bound as well, and rows that are not kept are left out.
The proof is that the answer meets every row, and that the duals fix those columns against it.
"""

import sys
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from math import inf
from time import perf_counter

import numpy as np

from ..arrays import NO_ELEMENTS, Floats, Indices, Mask
from ..contracts.memory import Memory
from ..contracts.offer import Outlook
from ..contracts.shared import Shared
from ..contracts.solution import Solution, Status
from ..dispatch.backend import Backend
from ..dispatch.registry import Plugin, checked
from ..hookspecs import hookimpl
from ..problems.linear import LinearData, LinearProblem
from ..problems.parameters import Values
from ..toolkit.mip.fixing import DualBound
from ..toolkit.mip.pool import Pool, best_of
from ..toolkit.mip.region import Region
from ..toolkit.mip.relaxed import WarmLp
from . import rows

#: Rows are left out only with this many in all, and for each column. A repair is a whole search.
LAZY_ROWS, LAZY_ROWS_PER_COLUMN = 200, 5
#: Columns are held without proof only if at most this share of the unproved ones stays free.
FREE_SHARE = 0.33
#: If the duals leave more than this share of the integers free, the whole problem counts as needed.
UNFIXED_SHARE = 0.5
#: The relaxation is then skipped for ever more instances, up to this many.
MOST_SKIPPED = 63
#: A row is kept while its slack is below this multiple of its largest entry.
NEAR = 1.0
#: With less time left than this, the incumbent is returned instead of a repair.
REPAIR_SECONDS = 1e-3


def derive(backend: Backend) -> Backend:
    """Return the three pruning hooks for the MIP that `backend` solves."""
    problem = backend.problem
    assert isinstance(problem, LinearProblem)
    hopeless = backend.offer.outlook is Outlook.NO_GAIN
    offer = replace(
        backend.offer,
        start=lambda: IntegerPruning(backend),
        universe=sum(problem.A.shape),
        elements="columns and rows",
        axes=("columns", "rows"),
        outlook=Outlook.NO_GAIN if hopeless else Outlook.MAY_PAY,
    )
    return Backend(backend.plugins, _plugin(), problem, offer, backend.settings)


@dataclass
class Attempt:
    """What is known of one instance, from one repair to the next. Costs are minimised."""

    values: Values
    round: int
    region: Region
    cost: Floats
    dual: DualBound
    relaxed: Floats | None
    """The optimum of the LP relaxation."""
    best: Floats | None = None
    """The best point known that is feasible for the whole problem."""
    held: Indices = field(default_factory=lambda: NO_ELEMENTS)
    """The columns that the last restricted solve held at their bound without proof."""

    @property
    def data(self) -> LinearData:
        return self.region.data

    def consider(self, x: Floats) -> None:
        if self.best is None or self.cost @ (x - self.best) < 0:  # Shared penalties cancel.
            self.best = x.copy()

    @property
    def cutoff(self) -> float:
        return inf if self.best is None else float(self.cost @ self.best)


class IntegerPruning:
    """The restricted solve, extract and certify hooks for a MIP."""

    def __init__(self, backend: Backend) -> None:
        problem = backend.problem
        assert isinstance(problem, LinearProblem)
        self._problem, self._backend = problem, backend
        m, n = problem.A.shape
        self._lazy = m >= max(LAZY_ROWS, LAZY_ROWS_PER_COLUMN * n)
        self._all_rows, self._everything = np.arange(m), np.arange(m + n)
        self._attempt: Attempt | None = None
        self._pause = self._to_skip = 0
        self._lp = WarmLp.of(backend.settings.shared or Shared(), backend.plugins)

    @cached_property
    def _near(self) -> Floats:
        return NEAR * abs(self._problem.A).max(axis=1).toarray().ravel()

    def _study(self, values: Values, memory: Memory, time_limit: float) -> tuple[Attempt, int]:
        """Solve the relaxation and find an incumbent, once per instance. Return the work too."""
        attempt, problem = self._attempt, self._problem
        if attempt and attempt.values is values and attempt.round == memory.round:
            return attempt, 0
        region = Region(problem, problem.data(values))
        data = region.data
        _, dual, relaxed, work = self._lp.relax(region, time_limit)
        attempt = Attempt(values, memory.round, region, problem.sign * data.cost, dual, relaxed)
        attempt.best = best_of(region, attempt.cost, Pool(memory))
        if relaxed is not None:
            rounded = region.rounded(relaxed)
            if region.contains(rounded[None])[0]:
                attempt.consider(rounded)
        self._attempt = attempt
        return attempt, work

    def solve_restricted(self, values: Values, memory: Memory, time_limit: float) -> Solution:
        if self._to_skip:
            return self._backend.solve(values, None, time_limit)
        problem, deadline = self._problem, perf_counter() + time_limit
        attempt, work = self._study(values, memory, time_limit)
        attempt.held = NO_ELEMENTS
        if attempt.best is not None and attempt.dual.meets(attempt.cutoff):
            return self._incumbent(attempt, Status.OPTIMAL, attempt.cutoff, work)
        reach = attempt.dual.reach(attempt.cutoff, problem.integer)
        attempt.held = self._worth_holding(attempt, reach > 0, memory)
        reach[attempt.held] = 0.0
        backend, kept = self._smaller(values, memory)
        if backend is None:
            return Solution(Status.FAILED, work=work)
        given = attempt.dual.within(reach, attempt.data).on_rows(kept)
        start = Memory()
        if attempt.best is not None:
            Pool(start).add(attempt.best)
        solution = backend.solve(given._asdict(), start, deadline - perf_counter())
        solution.work += work
        return solution

    def _worth_holding(self, attempt: Attempt, unproved: Mask, memory: Memory) -> Indices:
        """Return the columns to hold without proof: none, unless that leaves far less to search."""
        problem, dual = self._problem, attempt.dual
        unproved = unproved & problem.integer
        held = unproved & ~memory.mask[: problem.size] & (dual.rate != 0)
        if attempt.best is not None:
            held &= attempt.best == dual.anchor
        worthwhile = unproved.sum() - held.sum() <= FREE_SHARE * unproved.sum()
        return held.nonzero()[0] if worthwhile else NO_ELEMENTS

    def _smaller(self, values: Values, memory: Memory) -> tuple[Backend | None, Indices]:
        """Return the backend for the kept rows, and those rows. Columns are fixed by bounds."""
        problem = self._problem
        fields = problem.data(values)._asdict().items()
        if not self._lazy and all(values.get(name) is numbers for name, numbers in fields):
            return self._backend, self._all_rows  # It takes bounds as parameters, so it will do.
        kept = memory.mask[problem.size :].nonzero()[0] if self._lazy else self._all_rows
        if memory.scratch is None or not np.array_equal(memory.scratch[1], kept):
            smaller = problem.altered(rows=kept)
            memory.scratch = rows.open_smaller(self._backend, smaller), kept
        return memory.scratch

    def certify(self, solution: Solution, memory: Memory, time_limit: float) -> Solution | Indices:
        if self._to_skip:
            return solution
        attempt, problem = self._attempt, self._problem
        assert attempt is not None
        if solution.status is Status.INFEASIBLE and attempt.best is None:
            return attempt.held if len(attempt.held) else solution
        if not (solution.has_x or solution.status is Status.LIMIT):
            return NO_ELEMENTS
        broken = NO_ELEMENTS
        if self._lazy and solution.has_x:
            broken = attempt.region.broken_rows(solution.x).nonzero()[0]
        if solution.has_x and not len(broken):
            attempt.consider(solution.x)
        reach = attempt.dual.reach(attempt.cutoff, problem.integer)
        unproved = attempt.held[reach[attempt.held] > 0]
        missing = problem.size + broken if len(broken) else unproved
        if not len(missing) and solution.status is not Status.LIMIT:
            return solution
        # A cutoff or a target among the options may have stopped it on account of what is missing.
        if len(missing) and time_limit > REPAIR_SECONDS:
            return missing
        bound = attempt.dual.value
        if not len(unproved) and "bound" in solution.details:
            bound = max(bound, problem.sign * (solution.bound - float(attempt.data.offset)))
        return self._incumbent(attempt, Status.LIMIT, min(bound, attempt.cutoff), 0)

    def _incumbent(self, attempt: Attempt, status: Status, bound: float, work: int) -> Solution:
        sign, offset = self._problem.sign, float(attempt.data.offset)
        bound = sign * bound + offset
        if attempt.best is None:
            return Solution(status, work=work, bound=bound)
        objective = sign * attempt.cutoff + offset
        return Solution(status, objective, attempt.best.copy(), work, bound=bound)

    def extract(self, values: Values, solution: Solution, memory: Memory) -> Indices:
        """Name the columns that the duals cannot fix, and the rows that are nearly tight.

        Where no row is left out, only the integers count.
        """
        problem = self._problem
        if self._to_skip:
            self._to_skip -= 1
            return self._everything
        if not solution.has_x:
            return NO_ELEMENTS
        Pool.of_stream(problem, memory).add(solution.x)
        if solution.status is Status.LIMIT:  # No time is left for the relaxation.
            return NO_ELEMENTS
        attempt, self._attempt = self._study(values, memory, inf)[0], None
        cost = float(attempt.cost @ solution.x)
        columns = attempt.dual.reach(cost, problem.integer) > 0
        near = np.zeros(problem.A.shape[0], dtype=bool)
        if not self._lazy:
            unfixed = np.flatnonzero(columns & problem.integer)
            worthwhile = len(unfixed) <= UNFIXED_SHARE * problem.integer.sum()
            self._to_skip = 0 if worthwhile or attempt.dual.meets(cost) else self._pause
            self._pause = min(2 * self._to_skip + 1, MOST_SKIPPED)
            return unfixed if worthwhile else self._everything
        for x in (solution.x, attempt.relaxed):
            if x is not None:
                activity, data = problem.A @ x, attempt.data
                near |= (
                    np.minimum(activity - data.row_lower, data.row_upper - activity) < self._near
                )
        return np.concatenate((columns, near)).nonzero()[0]


@cache
def _plugin() -> Plugin:
    return checked("integer", sys.modules[__name__])


@hookimpl
def secateur_solve_restricted(
    state: IntegerPruning, values: Values, memory: Memory, time_limit: float
) -> Solution:
    return state.solve_restricted(values, memory, time_limit)


@hookimpl
def secateur_certify(
    state: IntegerPruning, solution: Solution, memory: Memory, time_limit: float
) -> Solution | Indices:
    return state.certify(solution, memory, time_limit)


@hookimpl
def secateur_extract(
    state: IntegerPruning, values: Values, solution: Solution, memory: Memory
) -> Indices:
    return state.extract(values, solution, memory)
