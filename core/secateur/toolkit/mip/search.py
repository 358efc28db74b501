"""Full solves of a MIP, around a solver's branch and bound."""

from collections.abc import Callable, Sequence
from math import inf
from time import perf_counter

import numpy as np

from ...arrays import Floats
from ...contracts.memory import Memory
from ...contracts.solution import Solution, Status
from ...problems.linear import LinearData, LinearProblem
from ...problems.parameters import Values
from .engine import SOLVED, Engine, Models
from .pool import Pool, best_of
from .rays import Rays, finite_limits
from .region import BIG, Region
from .runs import CAREFUL, STRICT, USUAL, OpenModel, Outcome
from .scaled import ORDINARY, Scaled, convenient
from .steps import ONE_PIECE, Stepped
from .switches import Switches
from .tactics import Racer, Tactic

#: Big Ms are first lowered to this many of their rows' units, which solvers handle well.
TRIAL_M = BIG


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
        self._care, self._form = USUAL, Scaled(problem)
        self._engine = Engine(self._own_region, self._form, USUAL, self._models, self._racer)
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
            if region.broken_rows(x := np.zeros(0)).any():
                return Solution(Status.INFEASIBLE)
            return Solution(Status.OPTIMAL, offset, x, bound=offset)
        pools = [self._pool] if memory is None else [Pool(memory), self._pool]
        start = best_of(region, cost, *pools)
        has_ray = rays.improving(cost, end - perf_counter())
        if has_ray:
            found = Outcome(Status.OPTIMAL)
            if start is None:
                found = self._search(region, None, 0.0, None, end)
            status = Status.UNBOUNDED if found.status in SOLVED else found.status
            outcome = Outcome(status, bound=-inf * problem.sign)
        else:
            outcome = self._search(region, data.cost, offset, start, end)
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

    def _search(
        self, region: Region, cost: Floats | None, offset: float, start: Floats | None, end: float
    ) -> Outcome:
        """Search, and again strictly if the verdict does not stand. No ray improves `cost`."""

        def verdict(engine: Engine, start: Floats | None) -> Outcome:
            outcome = engine.solve(cost, offset, start, end)
            if outcome.status is not Status.UNBOUNDED:
                return outcome
            # It may mean "or infeasible", which is all that can be true.
            status = (
                Status.INFEASIBLE if cost is None else engine.solve(None, 0.0, None, end).status
            )
            if status is Status.LIMIT:
                return Outcome(status, bound=-inf * self.problem.sign)
            stands = start is None and status in (Status.INFEASIBLE, Status.UNBOUNDED)
            return Outcome(Status.INFEASIBLE if stands else Status.FAILED)

        if region.rows.largest > BIG:
            return self._search_switched(Switches(region), verdict, cost, start)
        outcome = verdict(self._engine_for(region), start)
        if outcome.status is Status.FAILED and self._care is USUAL:
            self._care = STRICT  # Later instances are likely to need it too.
            outcome = verdict(self._engine_for(region), start)
        return outcome

    def _engine_for(self, region: Region) -> Engine:
        engine, care = self._engine, self._care
        if engine.region is not region or engine.care is not care:
            if not self._form.units.near(region.units, ORDINARY if care is USUAL else 4.0):
                units = convenient(region.units) if care is USUAL else region.units
                self._form = Scaled(self.problem, units)
            self._engine = Engine(region, self._form, care, self._models, self._racer)
        return self._engine

    def _search_switched(
        self,
        switches: Switches,
        verdict: Callable[[Engine, Floats | None], Outcome],
        cost: Floats | None,
        start: Floats | None,
    ) -> Outcome:
        """Search with modest Ms; then, unless the best point shows that they suffice, with enough."""
        sign = self.problem.sign
        cost = None if cost is None else sign * cost

        def search(M: Floats, start: Floats | None) -> Outcome:
            form, largest = Stepped(switches, M), M.max(initial=0.0)
            for care in (STRICT, CAREFUL) if TRIAL_M < largest <= ONE_PIECE else (CAREFUL, STRICT):
                care = care._replace(presolve=bool(largest <= ONE_PIECE))
                outcome = verdict(
                    Engine(switches.region, form, care, self._models, self._racer), start
                )
                if outcome.status is not Status.FAILED:
                    break
            return outcome

        enough = switches.sufficient(cost, start)
        modest = np.minimum(enough, switches.capped(TRIAL_M))
        if (modest < enough).any():
            trial = search(
                modest, start if start is not None and switches.admit(start, modest) else None
            )
            if trial.x is not None:
                if cost is None:
                    return trial
                if start is None or cost @ (trial.x - start) < 0:
                    start, enough = trial.x, switches.sufficient(cost, trial.x)
                    if (enough <= modest).all():
                        return trial
        outcome = search(enough, start)
        if outcome.status is Status.FAILED and (enough < switches.M).any():
            outcome = search(switches.M, start)
        if cost is None or start is None or outcome.status not in (*SOLVED, Status.LIMIT):
            return outcome
        better = outcome.x is not None and cost @ (outcome.x - start) < 0
        return outcome if better else outcome._replace(x=start)
