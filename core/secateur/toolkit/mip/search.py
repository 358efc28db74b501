"""Full solves of a MIP, around a solver's branch and bound."""

from collections.abc import Sequence
from functools import partial
from math import inf
from time import perf_counter

import numpy as np

from ...arrays import Floats
from ...contracts.memory import Memory
from ...contracts.offer import Settings
from ...contracts.shared import Shared
from ...contracts.solution import Solution, Status
from ...problems.linear import LinearData, LinearProblem
from ...problems.parameters import Values
from .big_m import search_with_big_ms
from .engine import SOLVED, Engine, Goal
from .guessing import Guesser
from .models import Models
from .pool import Pool, best_of, points_of
from .rays import Rays, finite_limits
from .region import BIG, Region
from .runs import CAREFUL, STRICT, USUAL, Care, OpenModel, Outcome, Run
from .scaled import Scaled, convenient, ordinary, will_do
from .tactics import Racer, Tactic

#: A strict search's model serves while the best units stay within this factor of its own.
STRICT_DRIFT = 4.0
#: With awkward numbers, presolve or a tight tolerance may rule out every point by mistake. So one
#: is then sought with this care, for at most this many nodes.
WARY, SECOND_LOOK = Care(1e-8, presolve=False), 200


class Search:
    """Turns a solver's branch and bound into a backend whose answers can be trusted.

    It scales rows, continuous variables and costs, starts each search from the best earlier
    solution, restates big Ms, and settles unboundedness by an LP. An answer is rounded and checked
    against the data. If it leaned on a tolerance, the search is repeated with more `Care`.
    Where a gap is allowed, it first tries to meet it by fixing most of the integers.

    Args:
        problem: What to solve.
        open_model: `open_model(problem, care)` returns a model: a function from a `Run` to its
            `Outcome`, which may keep the solver warm. Only `problem.A` and `problem.integer`
            count, and they are not always the user's: there may be further rows and variables,
            or no integers. One model is opened at once, so it is the place to refuse options.
        tactics: First the one that is safe on any instance, then ever leaner ones. A search with
            a good start is mostly proof, so they compete on the instances that have one.
        settings: The backend's. With a gap, a guess may settle an instance before any run to
            which the user's limits apply, so take the gap out if there are such limits.
        name: Tells its record of the tactics from that of another backend on the same stream.
    """

    def __init__(
        self,
        problem: LinearProblem,
        open_model: OpenModel,
        tactics: Sequence[Tactic] = (Tactic(),),
        settings: Settings | None = None,
        name: str = "",
    ) -> None:
        settings, is_mip = settings or Settings(), problem.integer.any()
        self._shared = shared = (is_mip and settings.shared) or Shared()
        self.problem, self._models = problem, Models(open_model)
        self._racer = Racer(tactics, settings.timed, shared, name)
        self._guesser = None
        if is_mip and settings.gap:
            self._guesser = Guesser(settings.gap, shared, settings.plugins, self._racer)
        self._own_region = Region(problem, problem.defaults)
        self._own_rays = self._rays = Rays(problem, finite_limits(problem.defaults), self._models)
        self._new_engine = partial(Engine, models=self._models, racer=self._racer)
        self._care, self._engine = USUAL, self._new_engine(self._own_region, Scaled(problem), USUAL)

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
        self._racer.most = spent + self._shared.work_limit
        pools = [Pool.of_stream(problem, self._shared.memory)]
        if memory is not None:
            pools.insert(0, Pool(memory))
        start = best_of(region, cost, *pools)
        self._racer.advance = start is not None
        has_ray = rays.improving(cost, end - perf_counter())
        if has_ray:
            found = Outcome(Status.OPTIMAL)
            if start is None:
                found = self._search(region, Goal(None, 0.0, end), None)
            status = Status.UNBOUNDED if found.status in SOLVED else found.status
            outcome = Outcome(status, bound=-inf * problem.sign)
        else:
            goal = Goal(data.cost, offset, end)
            if self._guesser is None or region.rows.largest > BIG:
                outcome = self._search(region, goal, start)
            else:
                engine, in_full = self._engine_for(region), partial(self._search, region, goal)
                outcome = self._guesser.solve(
                    engine, goal, start, points_of(problem.size, *pools), in_full
                )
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
        objective = float(data.cost @ x) + offset
        beyond = problem.sign * (bound - objective) > 0  # By the solver's rounding.
        return Solution(status, objective, x, work, bound=objective if beyond else bound)

    def _study(self, data: LinearData) -> tuple[Region, Rays]:
        if data.same_limits(self.problem.defaults):
            return self._own_region, self._own_rays
        if not np.array_equal(finite := finite_limits(data), self._rays.finite):
            self._rays = Rays(self.problem, finite, self._models)
        return Region(self.problem, data), self._rays

    def _search(self, region: Region, goal: Goal, start: Floats | None) -> Outcome:
        """Search, and again with more care if the verdict does not stand."""
        if region.rows.largest > BIG:
            outcome = search_with_big_ms(region, goal, start, self._new_engine)
            if outcome.status is Status.INFEASIBLE:
                x = _any_point(self._wary(region), goal.end)
                return outcome if x is None else self._search(region, goal, x)
            return outcome
        outcome = self._engine_for(region).solve(goal, start)
        while outcome.status is Status.FAILED and self._care is not STRICT:
            # Awkward numbers may not bear the tightest tolerance. Later instances keep this care.
            self._care = CAREFUL if self._care is USUAL and not ordinary(region) else STRICT
            outcome = self._engine_for(region).solve(goal, start)
        if outcome.status is Status.FAILED:
            return self._wary(region).solve(goal, start)
        if outcome.status is Status.INFEASIBLE and (self._care is STRICT or not ordinary(region)):
            wary = self._wary(region)
            return outcome if (x := _any_point(wary, goal.end)) is None else wary.solve(goal, x)
        return outcome

    def _wary(self, region: Region) -> Engine:
        return self._new_engine(region, Scaled(self.problem, convenient(region)), WARY)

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


def _any_point(engine: Engine, end: float) -> Floats | None:
    run = Run(engine.region.data, 0.0, nodes=SECOND_LOOK, gap=0.0)
    return engine.find(Goal(np.zeros(engine.region.problem.size), 0.0, end), run, lean=False)
