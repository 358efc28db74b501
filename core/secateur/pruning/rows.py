"""Pruning a linear problem by rows, derived from a backend's full solve alone.

Dropping rows relaxes, so a restricted optimum that satisfies every row is optimal, with or
without integer variables. On an LP this universe is also that of the published algorithm.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arrays import NO_ELEMENTS, Floats, Indices
from ..backend import Backend, choose
from ..hookspecs import Outlook, hookimpl
from ..plugins import checked
from ..problems.linear import LinearData, LinearProblem
from ..problems.parameters import Values
from ..solution import Solution, Status
from .memory import Memory

#: A row may be off by this much, plus rounding in proportion to its activity.
TOLERANCE = 1e-7
ROUNDING = 1e-11
#: Adding only the worst few rows keeps the restricted problem small.
ROWS_PER_REPAIR = 10


def derive(backend: Backend) -> Backend:
    """Return the three pruning hooks for the linear problem that `backend` solves."""
    problem = backend.problem
    assert isinstance(problem, LinearProblem)

    def open_smaller(smaller: LinearProblem) -> Backend:
        settings = replace(backend.settings, pruning=False)
        return choose(smaller, backend.plugin.implementation, settings, backend.plugins)

    rows, columns = problem.A.shape
    hopeless = backend.offer.outlook is Outlook.NO_GAIN or rows <= columns
    offer = replace(
        backend.offer,
        start=lambda: None,
        universe=rows,
        elements="rows",
        outlook=Outlook.NO_GAIN if hopeless else Outlook.MAY_PAY,
    )
    plugin = checked("rows", RowPruning(problem, open_smaller))
    return Backend(backend.plugins, plugin, problem, offer, backend.settings)


class RowPruning:
    """The restricted solve, extract and certify hooks, with rows as the universe."""

    def __init__(
        self, problem: LinearProblem, open_smaller: Callable[[LinearProblem], Backend]
    ) -> None:
        self._problem = problem
        self._open_smaller = open_smaller

    @hookimpl
    def secateur_solve_restricted(
        self, values: Values, memory: Memory, time_limit: float
    ) -> Solution:
        problem, kept = self._problem, memory.kept
        data = problem.data(values)
        given = data._replace(row_lower=data.row_lower[kept], row_upper=data.row_upper[kept])
        if memory.scratch is None or memory.scratch[0] is not kept:
            smaller = LinearProblem(
                A=problem.A[kept], integer=problem.integer, sense=problem.sense, **given._asdict()
            )
            memory.scratch = kept, self._open_smaller(smaller)
        backend = memory.scratch[1]
        solution = backend.solve(backend.problem.instance(given._asdict()), None, time_limit)
        solution.evidence = None
        if "duals" in solution.details:
            duals = np.zeros(problem.A.shape[0])
            duals[kept] = solution.duals
            solution.details["duals"] = duals
        return solution

    @hookimpl
    def secateur_extract(self, values: Values, solution: Solution) -> Indices:
        if not solution.has_x:
            return NO_ELEMENTS
        return np.flatnonzero(self._excess(self._problem.data(values), solution.x) >= -10)

    @hookimpl
    def secateur_certify(self, values: Values, solution: Solution) -> Solution | Indices:
        if solution.status is Status.INFEASIBLE:  # More rows cannot make it feasible.
            return solution
        if not solution.has_x:
            return NO_ELEMENTS
        excess = self._excess(self._problem.data(values), solution.x)
        violated = np.flatnonzero(excess > 1)
        if not len(violated):
            return solution
        most = max(ROWS_PER_REPAIR, self._problem.size // 4)
        return violated[np.argsort(-excess[violated])[:most]]

    def _excess(self, data: LinearData, x: Floats) -> Floats:
        """Return how far each row lies outside its sides, in tolerances; negative inside."""
        activity = self._problem.A @ x
        excess = np.maximum(data.row_lower - activity, activity - data.row_upper)
        return excess / (TOLERANCE + ROUNDING * np.abs(activity))
