"""Running HiGHS on a whole LP until its verdict stands."""

from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from secateur import Status
from secateur.arrays import Floats
from secateur.toolkit.scaling import power_of_two

from . import rays
from .accuracy import MAX_ZOOM, NOISE, SHARE, STRICTEST, TOLERANCE, noise_beside
from .model import PRICING, USUAL_PRICING, Model, floats
from .scaled import ScaledLp
from .units import small_limit

_TOLERANCES = "primal_feasibility_tolerance", "dual_feasibility_tolerance"
#: With one of these options the user has chosen how accurate HiGHS is.
_ACCURACY = (*_TOLERANCES, "kkt_tolerance", "solver", "run_crossover")
#: HiGHS itself drops numbers below this.
NEGLIGIBLE = 1e-14
#: An instance whose scaled numbers are below this is magnified in any case.
TINY = 1e-4
#: With a scaled objective above this, the rows are checked too, and not only HiGHS's word.
VAST = 1e8
#: Dual simplex can give up on large costs, unless it starts from their optimum at this size.
MODEST_COST = 1e4


class Optimum(NamedTuple):
    """An answer in scaled units. Its duals are read on demand."""

    objective: float
    x: Floats
    duals: Callable[[], Floats]


class Verdict(NamedTuple):
    """A status, with its `Optimum` or its ray, and the iterations that it took."""

    status: Status
    found: Any
    work: int


class Verdicts:
    """Checks each claim of one model, and solves again in ever safer ways where it fails."""

    def __init__(self, lp: ScaledLp, model: Model, options: Mapping[str, Any]) -> None:
        self.lp, self._model = lp, model
        self._strict = options.keys().isdisjoint(_ACCURACY)
        self._cold_pricing = options.get(PRICING, USUAL_PRICING)
        self._work = 0
        self._altered = False  # Whether the model was left with other numbers, for its basis' sake.

    def reach(self, cost: Floats, limits: Floats, deadline: float) -> Verdict:
        """Solve the model, which holds this cost and these limits."""
        self._work = 0
        if self._altered:
            self._model.set_limits(limits, rescaled=True)
            self._model.set_cost(cost)
            self._altered = False
        status = self._run(deadline)
        if status is not Status.OPTIMAL:
            return Verdict(*self._confirm(status, cost, limits, deadline), self._work)
        optimum = self.point()
        vast = abs(optimum.objective) > VAST and self._model.iterations and self._strict
        if vast and not self._feasible(optimum.x, limits, SHARE, 1):
            self._model.refactorise()  # Rounding errors of large values spread through updates.
            if (status := self._run(deadline)) is not Status.OPTIMAL:
                return Verdict(*self._confirm(status, cost, limits, deadline), self._work)
            optimum = self.point()
        zoom = self._zoom(optimum) if self._strict else (0.0, 0.0)
        # HiGHS drops numbers below 1e-14, so it cannot tell what it misses on a tiny instance.
        tiny = abs(optimum.objective) < TINY and limits is not self.lp.own_limits
        if tiny and self._strict and np.abs(optimum.x).max(initial=0.0) < TINY:
            size = small_limit(limits)
            zoom = max(zoom[0], 1 / power_of_two(size) if size < TINY else 0.0), zoom[1]
        if zoom[0] or zoom[1]:
            return Verdict(*self._refine(optimum, zoom, cost, limits, deadline), self._work)
        return Verdict(status, optimum, self._work)

    def _run(self, deadline: float) -> Status:
        status = self._model.run(deadline - perf_counter())
        self._work += self._model.iterations
        return status

    def _approach(self, cost: Floats, deadline: float) -> None:
        """Find a start for large costs, by solving with them shrunk."""
        if (largest := np.abs(cost).max(initial=0.0)) > MODEST_COST:
            self._model.set_cost(cost * (MODEST_COST / largest))
            self._run(deadline)
            self._model.set_cost(cost)

    def point(self, primal: float = 1.0, dual: float = 1.0) -> Optimum:
        """Read where the last run ended, whose limits and costs were magnified by these."""
        highs, m = self._model.highs, self.lp.m
        if not self.lp.n:
            return Optimum(0.0, np.zeros(0), lambda: np.zeros(m))
        found, objective = highs.getSolution(), highs.getObjectiveValue() / (primal * dual)
        x = floats(found.col_value)
        return Optimum(
            objective, x if primal == 1 else x / primal, lambda: floats(found.row_dual) / dual
        )

    def _zoom(
        self, optimum: Optimum, primal: float = 1.0, dual: float = 1.0
    ) -> tuple[float, float]:
        """Return by how much to magnify the limits and the costs; zero where nothing is missed."""
        if not self.lp.n:  # HiGHS has not run.
            return 0.0, 0.0
        miss = self._model.info("max_primal_infeasibility") / primal
        gain = self._model.info("max_dual_infeasibility") / dual
        return (
            _zoom_for(miss, optimum.x) if NEGLIGIBLE < miss * primal < np.inf else 0.0,
            _zoom_for(gain, optimum.duals()) if NEGLIGIBLE < gain * dual < np.inf else 0.0,
        )

    def _refine(
        self,
        optimum: Optimum,
        zoom: tuple[float, float],
        cost: Floats,
        limits: Floats,
        deadline: float,
    ) -> tuple[Status, Any]:
        """Go on from an optimum that misses by more than rounding would, with no tolerance."""
        model, primal, dual = self._model, 1.0, 1.0
        for name in _TOLERANCES:
            model.set_option(name, STRICTEST)
        status, found, self._altered = Status.OPTIMAL, optimum, True
        for _ in range(3):
            primal, dual = max(primal, zoom[0]), max(dual, zoom[1])
            model.set_limits(limits * primal)
            model.set_cost(cost * dual)
            status = self._run(deadline)
            if status is not Status.OPTIMAL:
                status, found = self._stands(status, cost, limits)
                break
            found = self.point(primal, dual)
            zoom = self._zoom(found, primal, dual)
            if zoom[0] <= primal and zoom[1] <= dual:
                break
        for name in _TOLERANCES:
            model.set_option(name, TOLERANCE)
        # Data that are themselves rounded can leave no exact answer, only a near one.
        unsolved = status is Status.INFEASIBLE or status is Status.FAILED
        if unsolved and self._feasible(optimum.x, limits, TOLERANCE, 100):
            return Status.OPTIMAL, optimum
        return status, found

    def _feasible(self, x: Floats, limits: Floats, share: float, noises: float) -> bool:
        """Whether x misses no limit by more than a share of its terms, plus some noise."""
        lp, (lower, upper) = self.lp, limits
        values, sizes = np.concatenate((x, lp.A @ x)), np.abs(x)
        terms = np.concatenate((sizes, lp.magnitudes @ sizes))
        allowed = share * terms + noises * noise_beside(max(terms.max(), small_limit(limits)))
        return bool((np.maximum(lower - values, values - upper) <= allowed).all())

    def _stands(self, status: Status, cost: Floats, limits: Floats) -> tuple[Status, Any]:
        """Return a claim other than an optimum, with its ray; `FAILED` if that is no proof."""
        lp, model, n = self.lp, self._model, self.lp.n
        if status is Status.UNBOUNDED:
            ray = rays.unbounded_along(lp, model.primal_ray(cost, *limits[:, :n]), cost, limits)
            return (Status.FAILED if ray is None else status), ray
        if status is Status.INFEASIBLE and not (limits[0] > limits[1]).any():
            proof = rays.infeasible_by(lp, model.dual_ray(*limits[:, n:]), limits)
            return (Status.FAILED if proof is None else status), proof
        return status, None

    def _confirm(
        self, claim: Status, cost: Floats, limits: Floats, deadline: float
    ) -> tuple[Status, Any]:
        """Return the claim if it stands, or else what safer ways of solving find."""
        model, highs = self._model, self._model.highs
        presolve, zoom, claims = highs.getOptionValue("presolve")[1], 1.0, set()
        pricing = highs.getOptionValue(PRICING)[1]
        for remedy in ("dual simplex", "cold start", "other presolve", "instance's units", None):
            status: Status = claim
            found: Any = None
            if claim is Status.OPTIMAL:
                found = self.point(zoom)
                break
            claims.add(claim)
            status, found = self._stands(claim, cost, limits)
            if status is not Status.FAILED or remedy is None:
                break
            if remedy == "dual simplex":
                model.shun_primal()
            else:
                model.set_option(PRICING, self._cold_pricing)  # Devex suits only a few pivots.
                model.start_cold()
            if remedy == "other presolve":
                model.set_option("presolve", "on" if presolve == "off" else "off")
            if remedy == "instance's units":
                model.set_option("presolve", "off")
                zoom, self._altered = 1 / power_of_two(small_limit(limits)), True
                model.set_limits(limits * zoom)
            if claim is Status.FAILED and remedy != "dual simplex":
                self._approach(cost, deadline)
            claim = self._run(deadline)
        model.set_option("presolve", presolve)
        model.set_option(PRICING, pricing)
        more = self._zoom(found, zoom) if self._strict and status is Status.OPTIMAL else (0, 0)
        if any(more):
            return self._refine(found, more, cost, limits, deadline)
        if status is Status.FAILED and claims == {Status.INFEASIBLE}:
            status = Status.INFEASIBLE  # Every way of solving agrees, though none left a clean ray.
        if status is Status.UNBOUNDED and self._model.info("max_primal_infeasibility") > NOISE:
            # The ray starts from a point that may be only nearly feasible.
            work, nothing = self._work, np.zeros(len(cost))
            self._altered = True
            feasibility = self.reach(nothing, limits, deadline).status
            self._work, self._altered = self._work + work, True
            if feasibility is not Status.OPTIMAL:
                return feasibility, None
        return status, found


def _zoom_for(miss: float, vector: Floats) -> float:
    """Return the factor at which HiGHS's least tolerance hides only noise; 0 if `miss` is noise."""
    noise = noise_beside(
        max(vector[vector.argmax()], -vector[vector.argmin()]) if len(vector) else 0.0
    )
    if miss <= noise:
        return 0.0
    return min(max(2 * power_of_two(STRICTEST / max(noise, SHARE * miss)), 1.0), MAX_ZOOM)
