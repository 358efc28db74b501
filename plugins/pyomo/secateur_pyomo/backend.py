"""`backend="pyomo:glpk"`: any solver that Pyomo knows, on one kept model."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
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
from secateur.arrays import HUGE, Floats
from secateur.problems.parameters import Values
from secateur.toolkit.interrupts import may_catch_interrupt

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
TOLERANCE = 1e-6
_OPTIMAL = (Ended.optimal, Ended.globallyOptimal, Ended.locallyOptimal)
_LIMITS = (Ended.maxTimeLimit, Ended.maxIterations, Ended.maxEvaluations, Ended.userInterrupt)
_NO_OPTIMUM = (Ended.infeasible, Ended.unbounded, Ended.infeasibleOrUnbounded, Ended.other)


class PyomoBackend:
    """Restates a problem as a Pyomo model that minimises, and passes it what has changed."""

    def __init__(self, problem: sc.LinearProblem, settings: sc.Settings) -> None:
        self._problem, self._settings, name = problem, settings, settings.variant
        self._solver = pyo.SolverFactory(name)
        if not self._solver.available(exception_flag=False):
            raise sc.PluginError(f"Pyomo finds no solver {name!r}: is it installed?")
        self._integer = bool(problem.integer.any())
        self._options = dict(settings.options)
        gap_options = [option for word, option in GAP_OPTIONS.items() if word in name]
        if self._integer and gap_options:
            self._options.setdefault(gap_options[0], settings.gap)
        elif self._integer and settings.gap:
            raise ValueError(f"give {name!r} its gap by its own name for it, in options=")
        elif "glpk" in name:
            self._options.setdefault("nopresol", "")  # Or it does not say why it found no optimum.

        A, model = problem.A, pyo.ConcreteModel()
        domains = [pyo.Integers if flag else pyo.Reals for flag in problem.integer]
        model.x = pyo.Var(range(problem.size), domain=lambda _, column: domains[column])
        model.cost = pyo.Param(range(problem.size), initialize=0.0, mutable=True)
        model.offset = pyo.Param(initialize=0.0, mutable=True)
        self._x = list(model.x.values())
        terms = list(map(MonomialTermExpression, zip(model.cost.values(), self._x, strict=True)))
        model.objective = pyo.Objective(expr=LinearExpression([*terms, model.offset]))
        model.rows = pyo.Constraint(range(A.shape[0]))
        model.dual = pyo.Suffix(direction=pyo.Suffix.LOCAL if self._integer else pyo.Suffix.IMPORT)
        self._model = model
        self._empty = np.diff(A.indptr) == 0
        self._bounds = np.full((problem.size, 2), np.nan)
        self._sides = np.full((A.shape[0], 2), np.nan)

    def solve(self, values: Values, time_limit: float) -> sc.Solution:
        deadline = perf_counter() + time_limit
        problem, data = self._problem, self._problem.data(values)
        bounds, sides = _limits(data.lower, data.upper), _limits(data.row_lower, data.row_upper)
        whole = bounds[problem.integer]
        bounds[problem.integer] = np.c_[np.ceil(whole[:, 0] - 1e-9), np.floor(whole[:, 1] + 1e-9)]
        # Solvers report crossed limits and constant rows as errors, each in its own way.
        crossed = any((pairs[:, 0] > pairs[:, 1]).any() for pairs in (bounds, sides))
        if crossed or (sides[self._empty] * [1, -1] > 1e-9).any():
            return sc.Solution(Status.INFEASIBLE)
        self._update(bounds, sides)

        largest = np.abs(data.cost).max(initial=0.0)
        unit = problem.sign * (1.0 if not largest or 1 <= largest <= 1e6 else largest)
        work = problem.A.nnz + problem.size
        ended, results = self._run(data.cost / unit, float(data.offset) / unit, deadline)
        if ended in _NO_OPTIMUM:
            return sc.Solution(self._diagnose(data.cost / unit, deadline), work=work)
        if ended not in _OPTIMAL and not (self._integer and results and len(results.solution)):
            return sc.Solution(Status.LIMIT if ended in _LIMITS else Status.FAILED, work=work)
        x = self._read(results, bounds)
        if not self._is_feasible(x, bounds, sides):
            return sc.Solution(Status.LIMIT if ended in _LIMITS else Status.FAILED, work=work)
        objective = float(data.cost @ x + data.offset)
        if not self._integer:
            return sc.Solution(Status.OPTIMAL, objective, x, work, **self._duals(data.cost, unit))
        bound = objective / unit if results is None else _lower_bound(results)
        closed = objective / unit - bound <= TOLERANCE + 1e-9 * abs(objective / unit)
        if ended in _OPTIMAL:
            status = Status.OPTIMAL if closed else Status.APPROXIMATE
        else:  # GLPK says "feasible" both when it has met the gap and when time is up.
            met = ended is Ended.feasible and self._settings.gap and perf_counter() < deadline
            status = Status.APPROXIMATE if met else Status.LIMIT
        return sc.Solution(status, objective, x, work, bound=bound * unit)

    def _update(self, bounds: Floats, sides: Floats) -> None:
        A, rows = self._problem.A, self._model.rows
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

    def _run(self, cost: Floats, offset: float, deadline: float) -> tuple[Any, Any]:
        """Return how the solver ended, and its results unless it was not needed."""
        model, left = self._model, deadline - perf_counter()
        if left <= 0:
            return Ended.maxTimeLimit, None
        model.cost.store_values(dict(enumerate(cost.tolist())), check=False)
        model.offset.value = offset
        if not len(model.rows):  # Some solvers refuse a model without rows.
            best = np.where(cost > 0, *self._bounds.T)[cost != 0]
            return Ended.optimal if np.isfinite(best).all() else Ended.unbounded, None
        limit = {"timelimit": ceil(left)} if left < 2**31 else {}  # GLPK takes whole seconds.
        with _passing_on_interrupts():
            results = self._call(load_solutions=False, options=self._options, **limit)
        ended = results.solver.termination_condition
        if ended not in _OPTIMAL and perf_counter() >= deadline:
            ended = Ended.maxTimeLimit
        return ended, results

    def _call(self, **arguments: Any) -> Any:
        if isinstance(self._solver, PersistentSolver):  # These look for no edits.
            self._solver.set_instance(self._model)
        try:
            return self._solver.solve(self._model, **arguments)
        except NotImplementedError:  # Some interfaces fail if they are asked for duals.
            if not self._model.dual.import_enabled():
                raise
            self._model.dual.direction = pyo.Suffix.LOCAL
            return self._solver.solve(self._model, **arguments)

    def _diagnose(self, cost: Floats, deadline: float) -> Status:
        """Tell infeasible from unbounded, which solvers confuse, by a solve without costs."""
        second = self._run(np.zeros(self._problem.size), 0.0, deadline)[0]
        if second in _OPTIMAL:
            return Status.UNBOUNDED if self._has_ray(cost, deadline) else Status.FAILED
        if second in _NO_OPTIMUM and second is not Ended.other:
            return Status.INFEASIBLE
        return Status.LIMIT if second in _LIMITS else Status.FAILED

    def _has_ray(self, cost: Floats, deadline: float) -> bool:
        """Whether the cost falls along some direction that no limit blocks."""
        if np.isfinite(self._bounds).all():
            return False
        sides = np.where(np.isinf(self._sides), self._sides, 0.0)
        bounds = np.where(np.isinf(self._bounds), np.sign(self._bounds), 0.0)
        cone = sc.LinearProblem(cost, self._problem.A, *sides.T, *bounds.T)
        best = PyomoBackend(cone, self._settings).solve(
            cone.instance({}), deadline - perf_counter()
        )
        return best.objective < -1e-9

    def _read(self, results: Any, bounds: Floats) -> Floats:
        """Return x. Variables that the solver never saw go to their best bound, or nearest zero."""
        for variable in self._x:
            variable.set_value(None)
        self._model.dual.clear_all_values()
        if results is not None:
            results.solver.status = pyo.SolverStatus.ok  # Or Pyomo logs a warning, or refuses.
            self._model.solutions.load_from(results)
        x = np.array([variable.value for variable in self._x], dtype=np.float64)
        cost = np.array([entry.value for entry in self._model.cost.values()])
        wanted = np.where((cost == 0) | (results is not None), 0.0, np.copysign(inf, -cost))
        x = np.where(np.isnan(x), np.clip(wanted, *bounds.T), x)
        return np.where(self._problem.integer & (abs(x - x.round()) < 1e-4), x.round(), x) + 0.0

    def _is_feasible(self, x: Floats, bounds: Floats, sides: Floats) -> bool:
        """Catch a relaxed or unfinished point, allowing for the digits that files lose."""
        A, whole = self._problem.A, x[self._problem.integer]
        return bool((whole == whole.round()).all()) and all(
            (abs(value - np.clip(value, *limits.T)) <= 10 * TOLERANCE * (1 + size)).all()
            for value, size, limits in ((x, abs(x), bounds), (A @ x, abs(A) @ abs(x), sides))
        )

    def _duals(self, cost: Floats, unit: float) -> dict[str, Any]:
        model = self._model
        if len(model.rows) and not len(model.dual):
            return {}
        duals = np.zeros(len(self._sides))
        for row, constraint in model.rows.items():
            duals[row] = model.dual.get(constraint, 0.0) * unit + 0.0
        return {"duals": duals, "reduced_costs": cost - self._problem.A.T @ duals}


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


def _limits(lower: Floats, upper: Floats) -> Floats:
    return np.c_[np.where(lower <= -HUGE, -inf, lower), np.where(upper >= HUGE, inf, upper)]


def _or_none(limits: Floats) -> tuple[float | None, ...]:
    return tuple(limit if isfinite(limit) else None for limit in limits.tolist())


def _lower_bound(results: Any) -> float:
    bound = results.problem.lower_bound
    return float(bound) if isinstance(bound, int | float) and bound < inf else -inf
