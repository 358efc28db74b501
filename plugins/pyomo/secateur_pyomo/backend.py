"""`backend="pyomo:glpk"`: any solver that Pyomo knows, on one kept model."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import ceil, inf, isfinite
from time import perf_counter
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import LinearExpression, MonomialTermExpression
from pyomo.opt import TerminationCondition as Ended
from pyomo.solvers.plugins.solvers.persistent_solver import PersistentSolver

import secateur as sc
from secateur import Status
from secateur.arrays import Floats
from secateur.problems.parameters import Values
from secateur.toolkit.duals import borrowed_duals, snapshot
from secateur.toolkit.interrupts import may_catch_interrupt
from secateur.toolkit.mip import Care, Outcome, Run, Search

#: Each solver's option for the relative gap, by a word in its name. Most stop early by default.
GAP_OPTIONS = {
    "glpk": "mipgap",
    "cbc": "ratio",
    "highs": "mip_rel_gap",
    "gurobi": "MIPGap",
    "cplex": "mip_tolerances_mipgap",
    "scip": "limits/gap",
    "xpress": "miprelstop",
}
#: Likewise for the tolerances of rows and integrality. GLPK's command has none.
TOLERANCE_OPTIONS = {
    "highs": ("primal_feasibility_tolerance", "mip_feasibility_tolerance"),
    "gurobi": ("FeasibilityTol", "IntFeasTol"),
}
_OPTIMAL = (Ended.optimal, Ended.globallyOptimal, Ended.locallyOptimal)
_LIMITS = (Ended.maxTimeLimit, Ended.maxIterations, Ended.maxEvaluations, Ended.userInterrupt)


class PyomoBackend:
    """Solves through a `Search`, which picks the units and checks every verdict."""

    def __init__(self, problem: sc.LinearProblem, settings: sc.Settings) -> None:
        self._search, self._plugins = Search(problem, partial(Model, settings)), settings.plugins

    def solve(self, values: Values, time_limit: float) -> sc.Solution:
        problem, solution = self._search.problem, self._search.solve(values, None, time_limit)
        solution.work = problem.A.nnz + problem.size
        if solution.status is Status.OPTIMAL and not problem.integer.any():
            data = snapshot(problem, problem.data(values))
            solution.details |= borrowed_duals(problem, data, self._plugins)
        return solution


class Model:
    """Restates a matrix as a Pyomo model that minimises, and passes it what has changed."""

    def __init__(self, settings: sc.Settings, problem: sc.LinearProblem, care: Care) -> None:
        self._A, self._integer, self._gap = problem.A, bool(problem.integer.any()), settings.gap
        self._solver = pyo.SolverFactory(settings.variant)
        if not self._solver.available(exception_flag=False):
            raise sc.PluginError(f"Pyomo finds no solver {settings.variant!r}: is it installed?")
        self._options = _options(settings, self._integer, care) | dict(settings.options)

        self._model = model = pyo.ConcreteModel()
        domains = [pyo.Integers if flag else pyo.Reals for flag in problem.integer]
        model.x = pyo.Var(range(problem.size), domain=lambda _, column: domains[column])
        model.cost = pyo.Param(range(problem.size), initialize=0.0, mutable=True)
        model.offset = pyo.Param(initialize=0.0, mutable=True)
        self._x = list(model.x.values())
        terms = list(map(MonomialTermExpression, zip(model.cost.values(), self._x, strict=True)))
        model.objective = pyo.Objective(expr=LinearExpression([*terms, model.offset]))
        model.rows = pyo.Constraint(range(problem.A.shape[0]))
        self._empty = np.diff(problem.A.indptr) == 0
        self._bounds = np.full((problem.size, 2), np.nan)
        self._sides = np.full((problem.A.shape[0], 2), np.nan)

    def __call__(self, run: Run) -> Outcome:
        data, deadline = run.data, perf_counter() + run.seconds
        sides = np.c_[data.row_lower, data.row_upper]
        # Solvers report constant rows as errors, each in its own way, and some refuse to have none.
        if (sides[self._empty] * [1, -1] > 1e-9).any():
            return Outcome(Status.INFEASIBLE)
        self._update(np.c_[data.lower, data.upper], sides)
        if not len(self._model.rows):
            x = np.clip(np.where(data.cost, np.copysign(inf, -data.cost), 0), *self._bounds.T)
            if not np.isfinite(x).all():
                return Outcome(Status.UNBOUNDED)
            return Outcome(Status.OPTIMAL, x, float(data.cost @ x + data.offset))

        results = self._run(run)
        ended, late = results.solver.termination_condition, perf_counter() >= deadline
        # GLPK says "feasible" both when it has met the gap and when time is up.
        if ended in _OPTIMAL or (ended is Ended.feasible and self._gap and not late):
            x = self._read(results)
            bound = _lower_bound(results) if self._integer else float(data.cost @ x + data.offset)
            return Outcome(Status.OPTIMAL, x, bound)
        if late or ended in _LIMITS or ended is Ended.feasible:
            if self._integer and len(results.solution):
                return Outcome(Status.LIMIT, self._read(results), _lower_bound(results))
            return Outcome(Status.LIMIT)
        if ended is Ended.infeasible:
            return Outcome(Status.INFEASIBLE)
        vague = ended is Ended.other and data.cost.any()  # The search tries again without costs.
        unbounded = vague or ended in (Ended.unbounded, Ended.infeasibleOrUnbounded)
        return Outcome(Status.UNBOUNDED if unbounded else Status.FAILED)

    def _update(self, bounds: Floats, sides: Floats) -> None:
        A, rows = self._A, self._model.rows
        for column in np.flatnonzero((bounds != self._bounds).any(axis=1)).tolist():
            self._x[column].bounds = _or_none(bounds[column])
            self._bounds[column] = bounds[column]
        for row in np.flatnonzero((sides != self._sides).any(axis=1) & ~self._empty).tolist():
            if row in rows:
                del rows[row]
            lower, upper = _or_none(sides[row])
            if lower is not None or upper is not None:
                entries = slice(A.indptr[row], A.indptr[row + 1])
                variables = [self._x[column] for column in A.indices[entries]]
                body = LinearExpression(
                    linear_coefs=A.data[entries].tolist(), linear_vars=variables
                )
                rows[row] = body == lower if lower == upper else (lower, body, upper)
            self._sides[row] = sides[row]

    def _run(self, run: Run) -> Any:
        model = self._model
        model.cost.store_values(dict(enumerate(run.data.cost.tolist())), check=False)
        model.offset.value = float(run.data.offset)
        if isinstance(self._solver, PersistentSolver):  # These look for no edits.
            self._solver.set_instance(model)
        # GLPK takes whole seconds.
        limit = {"timelimit": ceil(run.seconds)} if run.seconds < 2**31 else {}
        with _passing_on_interrupts():
            return self._solver.solve(model, load_solutions=False, options=self._options, **limit)

    def _read(self, results: Any) -> Floats:
        """Return x. Variables that the solver never saw go as near to zero as they may."""
        for variable in self._x:
            variable.set_value(None)
        results.solver.status = pyo.SolverStatus.ok  # Or Pyomo logs a warning, or refuses.
        self._model.solutions.load_from(results)
        x = np.array([variable.value for variable in self._x], dtype=np.float64)
        return np.where(np.isnan(x), np.clip(0.0, *self._bounds.T), x)


def _options(settings: sc.Settings, integer: bool, care: Care) -> dict[str, Any]:
    """Return the gap and the tolerance under the solver's own names for them."""
    name = settings.variant
    options: dict[str, Any] = {}
    if integer:
        options = {option: settings.gap for word, option in GAP_OPTIONS.items() if word in name}
        if settings.gap and not options:
            raise ValueError(f"give {name!r} its gap by its own name for it, in options=")
    elif "glpk" in name:
        options["nopresol"] = ""  # Or it does not say why it found no optimum.
    for word, tolerances in TOLERANCE_OPTIONS.items():
        if care.tolerance and word in name:
            options |= dict.fromkeys(tolerances, care.tolerance)
    return options


@contextmanager
def _passing_on_interrupts() -> Iterator[None]:
    """Raise Ctrl-C's exception again if the solver swallows it, as Pyomo's HiGHS interfaces do."""
    if not may_catch_interrupt():
        yield
        return
    raised: list[BaseException] = []

    def note(number: int, frame: Any) -> None:
        try:
            handler(number, frame)
        except BaseException as error:
            raised.append(error)
            raise

    handler: Any = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if raised:
        raise raised[0]


def _or_none(limits: Floats) -> tuple[float | None, ...]:
    """Limits that cross, as they may within a tolerance, are made to meet."""
    lower, upper = limits.tolist()
    return tuple(limit if isfinite(limit) else None for limit in (min(lower, upper), upper))


def _lower_bound(results: Any) -> float:
    bound = results.problem.lower_bound
    return float(bound) if isinstance(bound, int | float) and bound < inf else -inf
