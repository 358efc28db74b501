"""Pruning a linear problem by rows, derived from a backend's full solve alone.

Dropping rows relaxes, so a restricted optimum that satisfies every row is optimal, with or
without integer variables. On an LP this universe is also that of the published algorithm.
"""

import sys
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..arrays import NO_ELEMENTS, Floats, Indices
from ..contracts.change import Change
from ..contracts.memory import Memory
from ..contracts.offer import Outlook
from ..contracts.solution import Solution, Status
from ..dispatch.backend import Backend
from ..dispatch.binding import Move
from ..dispatch.registry import Plugin, checked
from ..hookspecs import hookimpl
from ..problems.linear import LinearData, LinearProblem
from ..problems.parameters import Values
from ..toolkit.mip.region import Region

#: Adding only the worst few rows keeps the restricted problem small.
ROWS_PER_REPAIR = 10


def derive(backend: Backend) -> Backend:
    """Return the three pruning hooks for the linear problem that `backend` solves."""
    problem = backend.problem
    assert isinstance(problem, LinearProblem)

    rows, columns = problem.A.shape
    hopeless = backend.offer.outlook is Outlook.NO_GAIN or rows <= columns
    offer = replace(
        backend.offer,
        start=lambda: Whole(backend, (rows, columns)),
        universe=rows,
        elements="rows",
        axes=("rows",),
        outlook=Outlook.NO_GAIN if hopeless else Outlook.MAY_PAY,
    )
    return Backend(backend.plugins, _plugin(), problem, offer, backend.settings)


def open_smaller(backend: Backend, smaller: LinearProblem) -> Backend | None:
    """Open the same plugin, with the same settings, for a smaller problem. It may decline."""
    whole = (
        isinstance(backend.problem, LinearProblem) and backend.problem.A.shape == smaller.A.shape
    )
    shared = backend.settings.shared if whole else None  # Or its answers would pass for solutions.
    return backend.opened_for(smaller, replace(backend.settings, pruning=False, shared=shared))


def excess(problem: LinearProblem, data: LinearData, x: Floats) -> Floats:
    """Return how far each row lies outside its sides, in tolerances; negative inside."""
    return Region(problem, data).excess(x)


def _spread(duals: Any, kept: Indices, rows: int) -> Floats:
    """Return the kept rows' duals, which may be lazy, among zeros for the others."""
    whole = np.zeros(rows)
    whole[kept] = duals() if callable(duals) else duals
    return whole


class Whole:
    """The state of the hooks below: the backend that has every row, and its last warm start."""

    def __init__(self, backend: Backend, shape: tuple[int, int]) -> None:
        self.backend, self._shape = backend, shape
        self.start: Memory | None = None

    def take_start(self, kept: Indices) -> Memory | None:
        """Return the warm start, once, without the dropped rows' entries."""
        start, self.start = self.start, None
        if start is not None:
            change = Change(kept, np.arange(self._shape[1]), self._shape)
            Move(change, updated=False).carry(start, self.backend.offer)
        return start


class Kept(NamedTuple):
    """A memory's scratch: the backend that has these rows alone."""

    rows: Indices
    backend: Backend


@cache
def _plugin() -> Plugin:
    return checked("rows", sys.modules[__name__])


@hookimpl
def secateur_solve(state: Whole, values: Values, time_limit: float) -> Solution:
    state.start = Memory()
    return state.backend.solve(values, state.start, time_limit)


@hookimpl
def secateur_solve_restricted(
    problem: LinearProblem, state: Whole, values: Values, memory: Memory, time_limit: float
) -> Solution:
    data, kept = problem.data(values), memory.kept
    given = data.on_rows(kept)
    smaller = memory.scratch_of(Kept)
    if smaller is None or smaller.rows is not kept:
        opened = open_smaller(state.backend, problem.altered(data, rows=kept))
        if opened is None:
            return Solution(Status.FAILED)
        smaller = memory.scratch = Kept(kept, opened)
    backend, start = smaller.backend, state.take_start(kept)
    solution = backend.solve(backend.problem.instance(given._asdict()), start, time_limit)
    solution.evidence = None
    if "duals" in solution.details:
        duals = solution.details["duals"]
        solution.details["duals"] = partial(_spread, duals, kept, problem.A.shape[0])
    return solution


@hookimpl
def secateur_extract(problem: LinearProblem, values: Values, solution: Solution) -> Indices:
    if not solution.has_x:
        return NO_ELEMENTS
    return np.flatnonzero(excess(problem, problem.data(values), solution.x) >= -10)


@hookimpl
def secateur_certify(
    problem: LinearProblem, values: Values, solution: Solution
) -> Solution | Indices:
    if solution.status is Status.INFEASIBLE:  # More rows cannot make it feasible.
        return solution
    if not solution.has_x:
        return NO_ELEMENTS
    outside = excess(problem, problem.data(values), solution.x)
    violated = np.flatnonzero(outside > 1)
    if not len(violated):
        return solution
    most = max(ROWS_PER_REPAIR, problem.size // 4)
    return violated[np.argsort(-outside[violated])[:most]]
