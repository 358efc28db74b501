"""Solves of a whole LP, on one warm HiGHS model. Nothing here needs Numba."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

import secateur as sc
from secateur import Status
from secateur.arrays import Floats
from secateur.problems.parameters import Values

from . import following, rays, starts
from .conflict import conflict_details
from .meter import ITERATION, RESTART, RUN, Meter, size_of
from .model import (
    DEVEX,
    KEEP_TINY,
    PRESOLVE_FROM,
    PRICING,
    USUAL_PRICING,
    Model,
    basis_of,
    model_for,
)
from .nearest import Nearest
from .options import in_model_units
from .scaled import ScaledLp
from .verdicts import Optimum, Verdicts

#: With this many rows for each column, a solution keeps only the duals that are not zero.
TALL = 4
#: For a pruner, solves that take this many iterations start from the most similar instance.
MANY_PIVOTS = 25
#: With this many rows for each of them, it prices by Devex; with the second, if each starts afresh.
ROWS_PER_PIVOT = 30, 7


class FullSolver:
    """Keeps one model, and passes it only the numbers that changed."""

    def __init__(self, problem: sc.LinearProblem, settings: sc.Settings) -> None:
        self.lp = lp = ScaledLp(problem)
        self.options = dict(settings.options)
        presolve = "choose" if min(lp.A.shape) >= PRESOLVE_FROM else "off"
        self._model = model_for(lp, {"presolve": presolve}, self.options, settings.timed)
        self._stops_early = bool(in_model_units(self.options, 1.0, 0.0))
        self.meter, self.size = Meter(), size_of(lp.m + lp.n, lp.A.nnz)
        self.rays = rays.KnownRays(lp.n)  # Of the problem with its own limits.
        self._verdicts = Verdicts(lp, self._model, self.options)
        #: A start for the next solve that pruning has found: places, or a `HighsBasis`.
        self.hint: Any = None
        self._loaded = self._idle = self._devex = self.followed = False
        self._chooses_pricing = (
            settings.pruning and lp.filled_rows >= PRESOLVE_FROM and PRICING not in self.options
        )
        self._learns, self._pivots, self._solves = settings.pruning, 0.0, 0
        self._settled = 0  # The solve from which the LP counts as staying.
        self._nearest: Nearest | None = None
        self._optimum: Optimum | None = None
        self._given_cost: Floats | None = None
        self._cost, self._unit, self._limits = np.empty(0), 1.0, lp.own_limits

    @property
    def model(self) -> Model:
        """The model, loaded on first use: a pruner may never need it."""
        if not self._loaded:
            self._model.load_limited(self.lp.A, self._limits)
            self._loaded = True
        return self._model

    def follow(self, problem: sc.LinearProblem, change: sc.Change) -> None:
        """Go on with another LP. A model that has been idle since the last change is let go."""
        old, model = self.lp, self._model
        self._loaded, self._idle = self._loaded and not self._idle, True
        self.hint = None if self._loaded else following.carried(self.hint, change)
        self._nearest, self._settled = None, self._solves + 2
        if not self.followed:  # Any later entry may be tiny.
            for option in (KEEP_TINY | self.options).items():
                model.set_option(*option)
            self.followed = True
        self.rays.clear(problem.size)
        changed = old.take_entries(problem) if change.rows is None else None
        if changed is not None and self._loaded and following.send_entries(model, old, changed):
            return
        self.lp = self._verdicts.lp = lp = (
            old if changed is not None else old.following(problem, change)
        )
        self.size, held = size_of(lp.m + lp.n, len(lp.entries)), self._limits
        self._given_cost, self._cost, self._limits = None, np.empty(0), lp.own_limits
        if not self._loaded:
            return
        if change.rows is None or not following.send_lines(model, old, lp, change):
            following.reload(model, lp, change)
            return
        sources = change.sources(("columns", "rows"))[0]
        if ((held.take(sources, axis=1) != lp.own_limits) & (sources >= 0)).any():
            model.set_limits(lp.own_limits)

    def solve(self, values: Values, memory: sc.Memory | None, time_limit: float) -> sc.Solution:
        deadline, lp = perf_counter() + time_limit, self.lp
        given, offset, limits = lp.read(values)
        model = self._update(given, offset, limits)
        cost, unit = self._cost, self._unit
        if limits is lp.own_limits and self.rays.unbounded(cost):
            return sc.Solution(Status.UNBOUNDED, evidence=rays.KNOWN_RAY)
        if self.rays.contradiction and self.rays.infeasible(limits):
            return sc.Solution(Status.INFEASIBLE, **conflict_details(lp.problem, values))
        nearest = self._start(memory) if self._learns or memory is not None else None
        status, found, work = self._verdicts.reach(cost, limits, deadline)
        self._optimum = found if status is Status.OPTIMAL else None
        if self._learns:
            self._pivots += (work - self._pivots) / min(self._solves, 8) if self._solves else 0.0
            self._solves += 1
            self.meter.charge(RUN, self.size)
            self.meter.charge(ITERATION, self.size, work)
        if status is Status.INFEASIBLE:
            self.rays.contradiction = found
            return sc.Solution(status, work=work, **conflict_details(lp.problem, values))
        if status is Status.UNBOUNDED and limits is lp.own_limits and found is not None:
            self.rays.add(found)
        if status is not Status.OPTIMAL:
            return sc.Solution(status, work=work)
        if memory is not None and model.columns:
            memory.scratch = starts.Start(model.highs.getBasis())
        elif nearest:
            nearest.add(model.highs.getBasis())
        objective, x, duals = found
        details = lp.dual_details(
            values, cost, unit, _compact(duals) if lp.m > TALL * lp.n else duals
        )
        return sc.Solution(status, objective * unit + offset, lp.decision(x), work, **details)

    def _start(self, memory: sc.Memory | None) -> Nearest | None:
        """Give the model the best basis known. Return what wants the basis that it ends on."""
        lp, model, basis, nearest = self.lp, self._model, None, None
        hint, self.hint = self.hint, None
        if self._chooses_pricing:
            self._choose_pricing(hint is not None)
        if memory is not None:
            basis = starts.remembered(memory, (lp.m, lp.n))
        elif hint is None and self._pivots >= MANY_PIVOTS and self._solves >= self._settled:
            nearest = self._nearest = self._nearest or Nearest(lp.n, lp.n + lp.m)
            basis = nearest.start_for(self._limits, self._cost, self._unit)
        if basis is None and hint is not None:
            basis = basis_of(hint[: lp.n], hint[lp.n :]) if isinstance(hint, np.ndarray) else hint
        if basis is not None:
            model.start_from(basis)
            self.meter.charge(RESTART, self.size)
        return nearest

    def _choose_pricing(self, hinted: bool) -> None:
        """Exact edge weights take a solve for each row to set up, which few pivots never repay."""
        enough = ROWS_PER_PIVOT[self._nearest is not None] * (1 if self._devex else 2)
        few = self._pivots * enough < self.lp.filled_rows
        if (self._solves or hinted) and few != self._devex:
            self._devex = few
            self._model.restart_with(PRICING, DEVEX if few else USUAL_PRICING)

    def ending(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the scaled cost and limits of the last solve, and the x and duals it ended on."""
        _, x, duals = self._optimum or self._verdicts.point()
        return self._cost, self._limits, x, duals()

    def _update(self, given: Floats, offset: float, limits: Floats) -> Model:
        """Pass on what differs from the numbers held. Only a default can be trusted to stay."""
        lp = self.lp
        held, self._limits = self._limits if self._loaded else limits, limits
        model, self._idle = self.model, False
        if given is not self._given_cost:
            cost, self._unit = lp.cost(given)
            self._given_cost = given if given is lp.defaults.cost else None
            if cost.tobytes() != self._cost.tobytes():
                self._cost = cost
                model.set_cost(cost)
        if limits is not held:
            model.set_limits(limits)
        if self._stops_early:
            for option in in_model_units(self.options, self._unit, offset).items():
                model.set_option(*option)
        return model


def _compact(duals: Callable[[], Floats]) -> Callable[[], Floats]:
    y = duals()
    rows = y.nonzero()[0]
    duals_there, count = y[rows], len(y)
    return lambda: np.bincount(rows, duals_there, count).astype(np.float64)
