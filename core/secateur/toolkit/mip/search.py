"""Full solves of a MIP, around a solver's branch and bound."""

from collections.abc import Sequence
from functools import partial
from math import inf
from time import perf_counter

import numpy as np

from ...arrays import Floats
from ...contracts.memory import Memory
from ...contracts.solution import Solution, Status
from ...problems.linear import LinearData, LinearProblem
from ...problems.parameters import Values
from .big_m import search_with_big_ms
from .engine import SOLVED, Engine, Goal
from .models import Models
from .pool import Pool, best_of
from .rays import Rays, finite_limits
from .region import BIG, Region
from .runs import STRICT, USUAL, OpenModel, Outcome
from .scaled import Scaled, convenient, will_do
from .tactics import Racer, Tactic

#: A strict search's model serves while the best units stay within this factor of its own.
STRICT_DRIFT = 4.0


class Search:
    """Turns a solver's branch and bound into a backend whose answers can be trusted.

    It scales rows, continuous variables and costs, starts each search from the best earlier
    solution, restates big Ms, and settles unboundedness by an LP. An answer is rounded and checked
    against the data. If it leaned on a tolerance, the search is repeated with more `Care`.

    Args:
        problem: What to solve.
        open_model: `open_model(problem, care)` returns a model: a function from a `Run` to its
            `Outcome`, which may keep the solver warm. Only `problem.A` and `problem.integer`
            count, and they are not always the user's: there may be further rows and variables,
            or no integers. One model is opened at once, so it is the place to refuse options.
        tactics: First the one that is safe on any instance, then ever leaner ones. A search with
            a good start is mostly proof, so they compete on the instances that have one.
        timed: Whether they compete by the clock, or else by counted work. Pass `Settings.timed`.
    """

    def __init__(
        self,
        problem: LinearProblem,
        open_model: OpenModel,
        tactics: Sequence[Tactic] = (Tactic(),),
        timed: bool = False,
    ) -> None:
        from ..kernels import cost_unit

        self.problem, self._models, self._racer = problem, Models(open_model), Racer(tactics, timed)
        self._pool = Pool.of_stream(problem, Memory())
        self._own_region = Region(problem, problem.defaults)
        self._own_rays = self._rays = Rays(problem, finite_limits(problem.defaults), self._models)
        self._new_engine = partial(Engine, models=self._models, racer=self._racer)
        self._care, self._engine = USUAL, self._new_engine(self._own_region, Scaled(problem), USUAL)
        cost_unit(problem.defaults.cost)  # Compile it now, not within a time limit.

    def solve(self, values: Values, memory: Memory | None, time_limit: float) -> Solution:
        """Solve one instance. The arguments and the answer are those of `secateur_solve`."""
        problem, end, spent = self.problem, perf_counter() + time_limit, self._racer.spent
        data = problem.data(values)
        region, rays = self._study(data)
        cost, offset = problem.sign * data.cost, float(data.offset)
        if region.crossed:
            return Solution(Status.INFEASIBLE)
        if not problem.size:  # As for a route that no edge can serve.
            if region.broken_rows(np.zeros(0)).any():
                return Solution(Status.INFEASIBLE)
            return Solution(Status.OPTIMAL, offset, np.zeros(0), bound=offset)
        pools = [self._pool] if memory is None else [Pool(memory), self._pool]
        start = best_of(region, cost, *pools)
        has_ray = rays.improving(cost, end - perf_counter())
        if has_ray:
            found = Outcome(Status.OPTIMAL)
            if start is None:
                found = self._search(region, Goal(None, 0.0, end), None)
            status = Status.UNBOUNDED if found.status in SOLVED else found.status
            outcome = Outcome(status, bound=-inf * problem.sign)
        else:
            outcome = self._search(region, Goal(data.cost, offset, end), start)
            if has_ray is None and outcome.status in SOLVED:
                outcome = Outcome(Status.FAILED)
        status, x, bound = outcome.status, outcome.x, outcome.bound + offset
        work = round(self._racer.spent - spent)
        if status not in (*SOLVED, Status.LIMIT):
            return Solution(status, work=work)
        if start is not None and (x is None or cost @ (start - x) < 0):
            x = start
        if x is None:
            return Solution(status, work=work, bound=bound)
        for pool in pools:
            pool.add(x)
        return Solution(status, float(data.cost @ x) + offset, x, work, bound=bound)

    def _study(self, data: LinearData) -> tuple[Region, Rays]:
        if data.same_limits(self.problem.defaults):
            return self._own_region, self._own_rays
        if not np.array_equal(finite := finite_limits(data), self._rays.finite):
            self._rays = Rays(self.problem, finite, self._models)
        return Region(self.problem, data), self._rays

    def _search(self, region: Region, goal: Goal, start: Floats | None) -> Outcome:
        """Search, and again strictly if the verdict does not stand."""
        if region.rows.largest > BIG:
            return search_with_big_ms(region, goal, start, self._new_engine)
        outcome = self._engine_for(region).solve(goal, start)
        if outcome.status is Status.FAILED and self._care is USUAL:
            self._care = STRICT  # Later instances are likely to need it too.
            outcome = self._engine_for(region).solve(goal, start)
        return outcome

    def _engine_for(self, region: Region) -> Engine:
        engine, care, units = self._engine, self._care, region.rows.for_model
        if engine.region is not region or engine.care is not care:
            form = engine.form
            if care is STRICT and not form.units.near(units, STRICT_DRIFT):
                form = Scaled(self.problem, units)
            elif region.rows is not engine.region.rows and not will_do(form.units, region):
                form = Scaled(self.problem, convenient(region))
            self._engine = self._new_engine(region, form, care)
        return self._engine
