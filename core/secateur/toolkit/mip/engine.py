"""One model in a solver, and the runs on it that come to an answer which has been checked."""

from math import inf
from time import perf_counter
from typing import Any

import numpy as np

from ...arrays import HUGE, Floats
from ...contracts.solution import Status
from ...problems.linear import LinearData, LinearProblem
from .penalties import capped
from .region import Region
from .runs import Care, Model, OpenModel, Outcome, Run
from .scaled import MOST_UNIT, Scaled, bare, limits_in, scaled_matrix
from .tactics import Racer
from .units import Units

#: A gap is closed below this many cost units, plus this share of the objective.
CLOSED_GAP, CLOSED_SHARE = 1e-6, 1e-9
#: The largest offset, in cost units, that the solver is told of.
MAX_OFFSET = 1e9
#: The models that stay open.
KEPT_MODELS = 4
#: The seconds allowed, even after the time limit, for making a point that was found feasible.
GRACE = 0.1

SOLVED = (Status.OPTIMAL, Status.APPROXIMATE)
_FAILED = Outcome(Status.FAILED)


class Models:
    """Opens models, and keeps those used last for whoever asks for the same matrix again."""

    def __init__(self, open_model: OpenModel) -> None:
        self._open_model = open_model
        self._kept: list[tuple[LinearProblem, Care, Model]] = []

    def __call__(self, problem: LinearProblem, care: Care) -> Model:
        same = (kept for kept in self._kept if kept[1] == care and _alike(kept[0], problem))
        found = next(same, None) or (problem, care, self._open_model(problem, care))
        self._kept = [found, *(kept for kept in self._kept if kept is not found)][:KEPT_MODELS]
        return found[2]


def _alike(a: LinearProblem, b: LinearProblem) -> bool:
    def arrays(problem: LinearProblem) -> tuple[Any, ...]:
        return problem.integer, problem.A.indptr, problem.A.indices, problem.A.data

    return a is b or all(map(np.array_equal, arrays(a), arrays(b)))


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

    def solve(
        self, cost: Floats | None, offset: float, start: Floats | None, end: float
    ) -> Outcome:
        """Optimise by `end`, or just find a point if `cost` is None.

        Penalties are capped once a point is known that pays none.
        """
        from ..kernels import cost_unit

        form, limits = self.form, self._limits
        if cost is None:
            return self._checked(Run(limits._replace(cost=np.zeros(form.problem.size)), 0), end)
        cost, unit = form.cost(cost)

        def search(cost: Floats, constant: float = 0.0, divisor: float = 1.0) -> Outcome:
            # A relative gap counts the offset. One that dwarfs the costs would only drown them.
            shift = (offset / unit + constant) / divisor
            shift = shift if abs(shift) < MAX_OFFSET else 0.0
            data = limits._replace(cost=cost / divisor, offset=np.array(shift))
            rest = (constant - shift * divisor) * unit
            run = Run(data, 0.0, start, unit=unit * divisor, offset=offset + rest)
            outcome = self._checked(run, end)
            return outcome._replace(bound=outcome.bound * run.unit + rest)

        penalties = capped(cost, cost_unit(cost), limits.lower, limits.upper)
        if penalties is None:
            return search(cost)

        def paid(x: Floats | None) -> bool:
            return x is None or penalties.paid(form.point(x))

        # What look like penalties may be ordinary costs, scaled up for the sake of a tiny one.
        divisor = max(min(np.abs(cost).max() / MOST_UNIT, 1 / abs(unit)), 1.0)
        whole = None
        if paid(start):
            whole = search(cost, divisor=divisor)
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
        x: Floats | None = region.rounded(found * form.columns)
        assert x is not None
        known = start is not None and np.array_equal(x, start)
        if not known and region.broken_rows(x).any():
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
        if run.start is not None and cost @ run.start[:size] < least - 100 * closed:
            return _FAILED  # A point that we know beats its bound.
        gap = cost @ own - least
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
        given = LinearData(cost, data.offset, low, high, data.lower[free], data.upper[free])
        given = limits_in(units, given)
        outcome = model(Run(given, max(end - perf_counter(), GRACE)))
        if outcome.status is not Status.OPTIMAL or outcome.x is None:
            return None
        x[free] = outcome.x * units.columns
        x = region.rounded(x)
        return None if region.broken_rows(x).any() else x
