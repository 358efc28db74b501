"""Solves of a whole LP, on one warm HiGHS model. Nothing here needs Numba."""

from collections.abc import Callable
from functools import cached_property, partial
from time import perf_counter

import numpy as np

import secateur as sc
from secateur import Status
from secateur.arrays import Array, Floats
from secateur.problems.linear import LinearData
from secateur.problems.parameters import Values

from . import rays, starts
from .conflict import conflict_details
from .meter import ITERATION, RESTART, RUN, Meter, size_of
from .model import Model, basis_of, model_for
from .options import in_model_units
from .scaled import ScaledLp
from .verdicts import Optimum, Verdicts

#: With fewer rows or columns than this, presolve slows an LP's first solve. Later ones skip it.
PRESOLVE_FROM = 1000
#: With this many rows for each column, a solution keeps only the duals that are not zero.
TALL = 4


class FullSolver:
    """Keeps one model, and passes it only the numbers that changed."""

    def __init__(self, problem: sc.LinearProblem, settings: sc.Settings) -> None:
        self.lp = lp = ScaledLp(problem)
        self.options = dict(settings.options)
        presolve = "choose" if min(lp.A.shape) >= PRESOLVE_FROM else "off"
        self._model = model_for(lp, {"presolve": presolve}, self.options)
        self._stops_early = bool(in_model_units(self.options, 1.0, 0.0))
        self.meter, self.size = Meter(), size_of(lp.m + lp.n, lp.A.nnz)
        self.rays = rays.KnownRays(lp.n)  # Of the problem with its own limits.
        self._verdicts = Verdicts(lp, self._model, self.options)
        #: The places of a basis to start the next solve from, if pruning has found a later one.
        self.hint: Array | None = None
        self._optimum: Optimum | None = None
        self._given_cost: Floats | None = None
        self._cost, self._unit, self._limits = np.empty(0), 1.0, lp.own_limits

    @cached_property
    def model(self) -> Model:
        """The model, loaded on first use: a pruner may never need it."""
        self._model.load_limited(self.lp.A, self._limits)
        return self._model

    def solve(self, values: Values, memory: sc.Memory | None, time_limit: float) -> sc.Solution:
        deadline, lp = perf_counter() + time_limit, self.lp
        data = lp.problem.data(values)
        model = self._update(data)
        cost, unit, limits = self._cost, self._unit, self._limits
        if limits is lp.own_limits and self.rays.unbounded(cost):
            return sc.Solution(Status.UNBOUNDED, evidence=rays.KNOWN_RAY)
        if self.rays.infeasible(limits):
            return sc.Solution(Status.INFEASIBLE, **conflict_details(lp.problem, data))
        if memory is not None and (basis := starts.remembered(memory, lp.A.shape)):
            model.start_from(basis)
            self.meter.charge(RESTART, self.size)
        elif self.hint is not None:
            model.start_from(basis_of(self.hint[: lp.n], self.hint[lp.n :]))
        self.hint = None
        status, found, work = self._verdicts.reach(cost, limits, deadline)
        self._optimum = found if status is Status.OPTIMAL else None
        self.meter.charge(RUN, self.size)
        self.meter.charge(ITERATION, self.size, work)
        if status is Status.INFEASIBLE:
            self.rays.contradiction = found
            return sc.Solution(status, work=work, **conflict_details(lp.problem, data))
        if status is Status.UNBOUNDED and limits is lp.own_limits and found is not None:
            self.rays.add(found)
        if status is not Status.OPTIMAL:
            return sc.Solution(status, work=work)
        if memory is not None and model.columns:
            memory.scratch = starts.Start(model.highs.getBasis())
        objective, x, duals = found
        details = lp.dual_details(
            data, cost, unit, _compact(duals) if lp.m > TALL * lp.n else duals
        )
        return sc.Solution(
            status, objective * unit + float(data.offset), lp.decision(x), work, **details
        )

    def ending(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the scaled cost and limits of the last solve, and the x and duals it ended on."""
        _, x, duals = self._optimum or self._verdicts.point()
        return self._cost, self._limits, x, duals()

    def _update(self, data: LinearData) -> Model:
        """Pass on what differs from the numbers held. Only a default can be trusted to stay."""
        lp, limits = self.lp, self.lp.limits(data)
        held, self._limits = self._limits if "model" in vars(self) else limits, limits
        model = self.model
        if data.cost is not self._given_cost:
            cost, self._unit = lp.cost(data.cost)
            self._given_cost = data.cost if data.cost is lp.defaults.cost else None
            if cost.tobytes() != self._cost.tobytes():
                self._cost = cost
                model.set_cost(cost)
        if limits is not held:
            model.set_limits(limits)
        if self._stops_early:
            for option in in_model_units(self.options, self._unit, float(data.offset)).items():
                model.set_option(*option)
        return model


def _compact(duals: Callable[[], Floats]) -> Callable[[], Floats]:
    y = duals()
    rows = y.nonzero()[0]
    return partial(np.bincount, rows, y[rows], len(y))
