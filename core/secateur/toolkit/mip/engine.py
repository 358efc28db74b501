"""One model in a solver, and the runs on it that come to an answer which has been checked."""

from math import inf
from time import perf_counter
from typing import NamedTuple

import numpy as np

from ...arrays import HUGE, Floats
from ...contracts.solution import Status
from .models import Models
from .penalties import capped
from .region import Region
from .runs import Care, Outcome, Run
from .scaled import MOST_UNIT, Scaled, bare, limits_in, scaled_matrix
from .tactics import Racer
from .units import Units

#: A gap is closed below this many cost units, plus this share of the objective.
CLOSED_GAP, CLOSED_SHARE = 1e-6, 1e-9
#: An open gap, or penalties paid, above this share of the largest cost dwarf whatever that cost
#: could have drowned.
COARSE = 1e-4
#: An answer that uses this share of a row's tolerance is made exact, unless that opens the gap.
LEANING = 0.05
#: The largest offset, in cost units, that the solver is told of.
MAX_OFFSET = 1e9
#: The seconds allowed, even after the time limit, for making a point that was found feasible.
GRACE = 0.1

SOLVED = (Status.OPTIMAL, Status.APPROXIMATE)
_FAILED = Outcome(Status.FAILED)


class Goal(NamedTuple):
    """The user's objective, without costs if any point will do, and when by the clock to stop."""

    cost: Floats | None
    offset: float
    end: float


class Engine:
    """Searches one region for any costs, in one form and with one degree of care.

    Its outcomes are in the user's units. `x` is feasible, the bound is that of `cost @ x`, and
    the status is `FAILED` wherever the solver's verdict does not stand.
    """

    def __init__(
        self, region: Region, form: Scaled, care: Care, models: Models, racer: Racer
    ) -> None:
        self.region, self.form, self.care = region, form, care
        self._models, self._racer = models, racer
        self._model, self._limits = models(form.problem, care), form.limits(region.data)

    def solve(self, goal: Goal, start: Floats | None) -> Outcome:
        """Search from a feasible point, if one is known. No ray may improve the goal's costs."""
        outcome = self._optimise(goal, start)
        if outcome.status is not Status.UNBOUNDED:
            return outcome
        status: Status = outcome.status  # It also stands for "or infeasible", which must be true.
        if goal.cost is not None:
            status = self._optimise(goal._replace(cost=None), None).status
        if status is Status.LIMIT:
            return Outcome(status, bound=-inf * self.region.problem.sign)
        stands = start is None and status in (Status.INFEASIBLE, Status.UNBOUNDED)
        return Outcome(Status.INFEASIBLE) if stands else _FAILED

    def find(self, goal: Goal, run: Run, lean: bool) -> Floats | None:
        """Return the best feasible point that one run finds within narrower bounds, if any.

        The run is in the user's units, but its target is minimised and leaves out the offset.
        """
        assert goal.cost is not None
        form, region = self.form, self.region
        cost, unit = form.cost(goal.cost)
        shift = goal.offset / unit if abs(goal.offset / unit) < MAX_OFFSET else 0.0
        run = run._replace(
            data=form.limits(run.data)._replace(cost=cost, offset=np.array(shift)),
            start=None if run.start is None else form.point(run.start),
            target=run.target / abs(unit) + shift,
        )
        found = self._racer.attempt(self._model, -1 if lean else 0, run, goal.end).x
        if found is None or not np.isfinite(found).all():
            return None
        x = region.rounded(found * form.columns)
        return self._completed(x, cost, goal.end) if region.broken_rows(x).any() else x

    def _optimise(self, goal: Goal, start: Floats | None) -> Outcome:
        """Search, with the penalties capped once a point is known that pays none."""
        form, limits, (given, offset, end) = self.form, self._limits, goal
        if given is None:
            data = limits._replace(cost=np.zeros(form.problem.size))
            return self._checked(Run(data, 0.0), end)._replace(
                bound=-inf * self.region.problem.sign
            )
        cost, unit, ordinary = form.cost_with_size(given)

        def search(cost: Floats, constant: float = 0.0, divisor: float = 1.0) -> Outcome:
            # A relative gap counts the offset. One that dwarfs the costs would only drown them.
            shift = (offset / unit + constant) / divisor
            shift = shift if abs(shift) < MAX_OFFSET else 0.0
            data = limits._replace(cost=cost / divisor, offset=np.array(shift))
            rest = (constant - shift * divisor) * unit
            run = Run(data, 0.0, start, unit=unit * divisor, offset=offset + rest)
            outcome = self._checked(run, end)
            return outcome._replace(bound=outcome.bound * run.unit + rest)

        penalties = capped(cost, ordinary, limits.lower, limits.upper)
        if penalties is None:
            return search(cost)

        def paid(x: Floats | None) -> bool:
            return x is None or penalties.paid(form.point(x))

        # What look like penalties may be ordinary costs, scaled up for the sake of a tiny one.
        divisor = max(min(np.abs(cost).max() / MOST_UNIT, 1 / abs(unit)), 1.0)
        whole = None
        if paid(start):
            whole = search(cost, divisor=divisor)
            if whole.status in SOLVED and whole.x is not None:
                gap = abs((given @ whole.x - whole.bound) / unit)
                left = form.point(whole.x)[penalties.columns] - penalties.bounds
                if max(gap, cost[penalties.columns] @ left) >= COARSE * np.abs(cost).max():
                    return whole
            if whole.status in SOLVED and not paid(whole.x):
                start = whole.x
            elif whole.status is not Status.FAILED:
                return whole
        outcome = search(penalties.cost, penalties.constant)
        if outcome.status is Status.LIMIT:
            return outcome if outcome.x is not None else outcome._replace(x=start)
        if outcome.status in SOLVED and not paid(outcome.x):
            return outcome
        return whole or search(cost, divisor=divisor)

    def _checked(self, run: Run, end: float) -> Outcome:
        """Search from a start in the user's units. Return a feasible `x` in those units too."""
        form, region, cost, start = self.form, self.region, run.data.cost, run.start
        if start is not None:
            run = run._replace(start=form.point(start))
        outcome = self._racer.search(self._model, run, end)
        status, found = outcome.status, outcome.x
        outcome = outcome._replace(x=None, bound=outcome.bound if outcome.bound > -HUGE else -inf)
        if status is Status.INFEASIBLE and start is not None:
            return _FAILED
        if status not in (Status.OPTIMAL, Status.LIMIT) or found is None:
            return _FAILED if status is Status.OPTIMAL else outcome
        size = region.problem.size
        cost, found = cost[:size], found[:size]
        x: Floats | None = start
        if start is None or (found * form.columns != start).any():
            x = region.rounded(found * form.columns)
            if not region.holds(x):
                x = self._completed(x, cost, end)
        if status is Status.LIMIT:
            return outcome._replace(x=x)
        if x is None:
            return _FAILED
        own, offset = x / form.columns, float(run.data.offset)
        closed = CLOSED_GAP + CLOSED_SHARE * (np.abs(cost) @ np.abs(own)) + 1e-15 * abs(offset)
        if cost @ (own - found) > closed:  # The solver's proof is of a point that is not feasible.
            x = self._completed(x, cost, end)
            if x is None or cost @ ((own := x / form.columns) - found) > closed:
                return _FAILED
        least = outcome.bound - offset
        known = [own] if run.start is None else [own, run.start[:size]]
        if min(cost @ point for point in known) < least - 100 * closed:
            return _FAILED  # A point that we know beats its bound.
        gap = cost @ own - least
        if x is not start and region.rows.mixed.any() and region.excess(x).max() > LEANING:
            exact = self._completed(x, cost, end)
            if exact is not None and cost @ (exact / form.columns) - least <= max(gap, closed):
                x = exact
        return outcome._replace(status=Status.APPROXIMATE if gap > closed else status, x=x)

    def _completed(self, x: Floats, cost: Floats, end: float) -> Floats | None:
        """Return the best feasible point that has the integers of `x`, if there is one."""
        region = self.region
        data, free = region.data, ~region.problem.integer
        if not free.any():
            return None
        A = region.problem.A[:, free]
        rows, x = np.diff(A.indptr) > 0, np.where(free, 0.0, x)
        units = Units(region.units.rows[rows], region.units.columns[free])
        model = self._models(
            bare(scaled_matrix(A[rows], units), False), self.care._replace(presolve=True)
        )
        low, high = (side[rows, 0] for side in region.rows.remainders(data, x[:, None]))
        cost = (cost / self.form.columns)[free] * units.columns
        given = limits_in(
            units,
            data.on_columns(free.nonzero()[0])._replace(cost=cost, row_lower=low, row_upper=high),
        )
        outcome = model(Run(given, max(end - perf_counter(), GRACE)))
        if outcome.status is not Status.OPTIMAL or outcome.x is None:
            return None
        x[free] = outcome.x * units.columns
        x = region.rounded(x)
        return None if region.broken_rows(x).any() else x
