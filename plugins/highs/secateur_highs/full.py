"""Solves of a whole LP, on one warm HiGHS model."""

from functools import cached_property
from time import perf_counter
from typing import Any

import highspy
import numpy as np

import secateur as sc
from secateur import Status
from secateur.arrays import Floats
from secateur.problems.linear import LinearData
from secateur.problems.parameters import Values
from secateur.toolkit.kernels import cost_unit, inner

from . import rays, starts
from .conflict import conflict_details
from .heavy import HeavyRows
from .meter import ITERATION, RESTART, RUN, Meter, size_of
from .model import Model, floats, model_for
from .unbounded import KNOWN_RAY, KnownRays

#: With fewer rows or columns than this, presolve slows an LP's first solve. Later ones skip it.
PRESOLVE_FROM = 1000


class FullSolver:
    """Keeps one model, and passes it only the arrays that changed."""

    def __init__(self, problem: sc.LinearProblem, settings: sc.Settings) -> None:
        self.problem = problem
        self.options = dict(settings.options)
        presolve = "choose" if min(problem.A.shape) >= PRESOLVE_FROM else "off"
        self._model = model_for(problem, {"presolve": presolve}, self.options)
        self.meter, self.size = Meter(), size_of(sum(problem.A.shape), problem.A.nnz)
        self.rays = KnownRays(problem.size)  # Of the problem with its own limits.
        self._heavy = HeavyRows(problem, self.options)
        self._defaults = problem.defaults
        self._held: LinearData | None = None
        self._cost, self._unit = np.empty(0), 1.0
        cost_unit(self._defaults.cost)  # Compile both now, not within a time limit.
        inner(self._cost, self._cost)

    @cached_property
    def model(self) -> Model:
        """The model, loaded on first use: a pruner may never need it."""
        self._model.load_problem(self.problem, self._defaults)
        return self._model

    def solve(self, values: Values, memory: sc.Memory | None, time_limit: float) -> sc.Solution:
        started = perf_counter()
        data, model = self.problem.data(values), self.model
        self._update(data)
        if self.rays.unbounded(self._cost) and data.same_limits(self._defaults):
            return sc.Solution(Status.UNBOUNDED, evidence=KNOWN_RAY)
        if memory is not None and (basis := starts.remembered(memory, self.problem.A.shape)):
            model.start_from(basis)
            self.meter.charge(RESTART, self.size)
        status = model.run(time_limit)
        work = model.iterations
        if status is not Status.OPTIMAL:
            status, work = self._second_opinion(status, data, started + time_limit)
        if self._heavy.matter and status is Status.OPTIMAL and self._heavy.mislead(model, data):
            status = self._heavy.solve_strictly(model, data, started + time_limit - perf_counter())
            work += model.iterations
            if status is Status.INFEASIBLE or not self._stands(status, data):
                status = Status.FAILED
        self.meter.charge(RUN, self.size)
        self.meter.charge(ITERATION, self.size, work)
        if status is Status.INFEASIBLE:
            return sc.Solution(status, work=work, **conflict_details(self.problem, data))
        if status is not Status.OPTIMAL:
            return sc.Solution(status, work=work)
        if memory is not None and model.columns:
            memory.scratch = starts.Start(model.highs.getBasis())
        found = model.highs.getSolution()
        x = floats(found.col_value)
        objective = inner(self._cost, x) * self._unit + float(data.offset)
        details = dual_details(self.problem, self._cost, self._unit, lambda: self._duals(found))
        return sc.Solution(status, objective, x, work, **details)

    def _duals(self, found: Any) -> Floats:
        return floats(found.row_dual) if self.problem.size else np.zeros(self.problem.A.shape[0])

    def _update(self, data: LinearData) -> None:
        """Pass on the arrays that differ from those held. Only a default can be trusted to stay."""
        model, defaults, held = self.model, self._defaults, self._held
        self._held = None
        if not (held and data.cost is held.cost is defaults.cost):
            self._unit = cost_unit(data.cost) * self.problem.sign
            cost = data.cost / self._unit
            self._cost = cost
            model.set_cost(cost)
        if not (
            held
            and data.lower is held.lower is defaults.lower
            and data.upper is held.upper is defaults.upper
        ):
            model.set_bounds(data.lower, data.upper)
        if not (
            held
            and data.row_lower is held.row_lower is defaults.row_lower
            and data.row_upper is held.row_upper is defaults.row_upper
        ):
            model.set_sides(data.row_lower, data.row_upper)
        self._held = data

    def _second_opinion(
        self, status: Status, data: LinearData, deadline: float
    ) -> tuple[Status, int]:
        """Solve again, in ever safer ways, until the verdict stands. Return it and all the work."""
        model, highs = self.model, self.model.highs
        work = model.iterations
        if highs.getModelStatus() == highspy.HighsModelStatus.kUnboundedOrInfeasible:
            self._held = None
            model.set_cost(np.zeros(model.columns))
            status = model.run(deadline - perf_counter())
            return Status.UNBOUNDED if status is Status.OPTIMAL else status, work + model.iterations
        presolve = highs.getOptionValue("presolve")[1]
        stands = self._stands(status, data)
        for remedy in ("dual simplex", "cold start", "other presolve"):
            if stands:
                break
            if remedy == "dual simplex":
                model.shun_primal()
            else:
                highs.clearSolver()
            if remedy == "other presolve":
                model.set_option("presolve", "on" if presolve == "off" else "off")
            status = model.run(deadline - perf_counter())
            work += model.iterations
            stands = self._stands(status, data)
        model.set_option("presolve", presolve)
        return status if stands else Status.FAILED, work

    @cached_property
    def _row_sizes(self) -> Floats:
        return abs(self.problem.A).sum(axis=1)

    def _stands(self, status: Status, data: LinearData) -> bool:
        """Whether a verdict can be trusted. A ray that bears one out is remembered."""
        if status is not Status.UNBOUNDED:
            return status is not Status.FAILED
        A = self.problem.A
        ray = self.model.primal_ray(self._cost, data.lower, data.upper)
        stands = bool(
            self._cost @ ray < 0
            and not len(rays.blocked(ray, data.lower, data.upper))
            and not len(rays.blocked(A @ ray, data.row_lower, data.row_upper, self._row_sizes))
        )
        if stands and data.same_limits(self._defaults):
            self.rays.add(ray)
        return stands


def dual_details(problem: sc.LinearProblem, cost: Floats, unit: float, duals: Any) -> Any:
    """Return lazy `duals` and `reduced_costs`, from those of the problem with `cost * unit`."""
    return {
        "duals": lambda: duals() * unit + 0.0,
        "reduced_costs": lambda: (cost - problem.A.T @ duals()) * unit + 0.0,
    }
