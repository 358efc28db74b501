"""What every MIP backend does around its solver's branch and bound, written once.

Costs are scaled, earlier solutions become starting points, answers are checked against the data,
and a status says `optimal` only of a closed gap. Importing this loads Numba.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import floor, inf, log2
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from ... import incumbents
from ...arrays import HUGE, Floats
from ...contracts.memory import Memory
from ...contracts.solution import Solution, Status
from ...problems.linear import LinearData, LinearProblem
from ...problems.parameters import Values
from ..kernels import cost_unit
from .penalties import capped
from .tactics import Race, Tactic

#: A gap is closed below this many cost units, plus this share of the objective.
CLOSED_GAP, CLOSED_SHARE = 1e-6, 1e-9
#: An answer may miss a side by this much, plus this share of the magnitudes in the row.
MISS, MISS_SHARE = 2e-6, 1e-9
#: The solver's feasibility tolerance once an answer has missed by more.
STRICT_TOLERANCE = 1e-9
#: The work of a node beyond its simplex iterations, in iterations.
NODE_WORK = 10
#: Costs of these units reach the solver as they are: it prunes harder if whole costs stay whole.
#: Larger ones are scaled down no further, or their differences would sink into its tolerances.
LEAST_UNIT, MOST_UNIT = 1e-2, 2.0**20
#: The largest offset, in cost units, that the solver is told of.
MAX_OFFSET = 1e9


class Outcome(NamedTuple):
    """How one run ended, in the units that the solver was given.

    `UNBOUNDED` stands for "unbounded or infeasible", and `OPTIMAL` for any gap that was met.
    """

    status: Status
    x: Floats | None = None
    bound: float = -inf
    gap: float = inf
    nodes: int = 0
    iterations: int = 0


def scaled(problem: LinearProblem, data: LinearData) -> tuple[LinearData, float]:
    """Return the instance as a minimisation for the `lifted` problem, and the unit of its costs."""
    unit = _unit(problem, data.cost)
    return _scaled_limits(problem, data)._replace(cost=data.cost / unit), unit


def _unit(problem: LinearProblem, cost: Floats) -> float:
    unit = cost_unit(cost)
    if unit >= LEAST_UNIT:
        unit = 2.0 ** max(floor(log2(unit / MOST_UNIT)), 0)
    return unit * problem.sign


def _scaled_limits(problem: LinearProblem, data: LinearData) -> LinearData:
    data = incumbents.whole_bounds(problem, data)
    sides = np.array((data.row_lower, data.row_upper))
    low, high = np.where(np.abs(sides) < HUGE, sides / incumbents.row_units(problem), sides)
    return LinearData(data.cost, np.zeros(()), low, high, data.lower, data.upper)


def lifted(problem: LinearProblem) -> LinearProblem:
    """Return the problem to build a model of: tolerances suit neither tiny nor huge rows."""
    units = incumbents.row_units(problem)
    if (units == 1).all():
        return problem
    A = problem.A.copy()
    A.data = A.data / units.repeat(np.diff(A.indptr))
    return LinearProblem(np.zeros(problem.size), A, row_upper=0, integer=problem.integer)


def crossed(data: LinearData) -> bool:
    """Whether some lower bound or side lies above its upper one."""
    return bool(
        (data.lower > data.upper + incumbents.TOLERANCE).any()
        or (data.row_lower > data.row_upper + incumbents.TOLERANCE).any()
    )


def _without_variables(problem: LinearProblem, data: LinearData) -> Solution:
    x, offset = np.zeros(0), float(data.offset)
    if not incumbents.feasible(problem, data, x[None])[0]:
        return Solution(Status.INFEASIBLE)
    return Solution(Status.OPTIMAL, offset, x, bound=offset)


class Search(ABC):
    """Full solves of one MIP on a kept model. A subclass drives the solver.

    With a good starting point a search is mostly proof, and much of what a solver does by default
    is wasted. So the tactics compete on the instances that have one.

    Args:
        problem: What to solve. Build the model from the attribute `lifted`.
        tactics: First the one that is safe on any instance, then ever leaner ones.
        timed: Whether they compete by the clock, or else by counted work.
    """

    def __init__(self, problem: LinearProblem, tactics: Sequence[Tactic], timed: bool) -> None:
        self.problem, self.lifted = problem, lifted(problem)
        self._tactics, self._adopted = tactics, -1
        self._race, self._timed = Race(len(tactics)), timed
        self._spent = 0.0
        self._strict = False
        self._pool = Memory()
        self._magnitudes = abs(self.lifted.A)
        self._own_limits = self._limits(problem.defaults)
        cost_unit(problem.defaults.cost)  # Compile it now, not within a time limit.

    @abstractmethod
    def load(self, data: LinearData) -> None:
        """Pass these numbers to the model, which minimises. An array seen before is unchanged."""

    @abstractmethod
    def adopt(self, settings: Any) -> None:
        """Switch to a tactic's settings."""

    @abstractmethod
    def tighten(self) -> bool:
        """Lower the feasibility tolerance for good. Return False if the user has chosen it."""

    @abstractmethod
    def run(self, start: Floats | None, nodes: int | None, seconds: float) -> Outcome:
        """Search from a feasible point, if given, within these limits."""

    def solve(self, values: Values, memory: Memory | None, time_limit: float) -> Solution:
        """The solve hook."""
        problem, deadline, spent = self.problem, perf_counter() + time_limit, self._spent
        data = problem.data(values)
        limits = self._own_limits if data.same_limits(problem.defaults) else self._limits(data)
        if limits is None:
            return Solution(Status.INFEASIBLE)
        if not problem.size:  # As for a route that no edge can serve.
            return _without_variables(problem, data)
        unit = _unit(problem, data.cost)
        given = limits._replace(cost=data.cost / unit)
        start = incumbents.best(problem, data, *filter(None, (memory, self._pool)))
        offset = float(data.offset)
        status, x, bound, gap, *_ = self._optimise(given, unit, offset / unit, start, deadline)
        if status is Status.UNBOUNDED:
            self.load(given._replace(cost=np.zeros(problem.size)))
            status = self._attempt(0, None, None, deadline).status
            status, x, bound = Status.UNBOUNDED if status is Status.OPTIMAL else status, None, -inf
        work, bound = round(self._spent - spent), bound * unit + offset
        if status not in (Status.OPTIMAL, Status.LIMIT):
            return Solution(status, work=work)
        if start is not None and (x is None or given.cost @ (start - x) < 0):
            x = start
        if x is None:
            return Solution(status, work=work, bound=bound)
        if status is Status.OPTIMAL and gap > 0:
            status = Status.APPROXIMATE
        incumbents.remember(self._pool, x, incumbents.pool_size(problem))
        if memory is not None:
            incumbents.remember(memory, x)
        return Solution(status, float(data.cost @ x) + offset, x, work, bound=bound)

    def _limits(self, data: LinearData) -> LinearData | None:
        """Return the instance with its bounds and sides as the model takes them, unless crossed."""
        limits = _scaled_limits(self.problem, data)
        return None if crossed(limits) else limits

    def _optimise(
        self, data: LinearData, unit: float, offset: float, start: Floats | None, deadline: float
    ) -> Outcome:
        """Search, with the penalties capped once a point is known that pays none.

        The bound leaves out `offset`, and a gap that is as good as none is zero.
        """

        def search(cost: Floats, constant: float = 0.0, divisor: float = 1.0) -> Outcome:
            shift, cost = (offset + constant) / divisor, cost / divisor
            # A relative gap counts the offset. One that dwarfs the costs would only drown them.
            shift = shift if abs(shift) < MAX_OFFSET else 0.0
            self.load(data._replace(cost=cost, offset=np.array(shift)))
            outcome = self._checked_search(data, start, deadline)
            bound = (outcome.bound - shift) * divisor if abs(outcome.bound) < HUGE else -inf
            size = 0.0 if outcome.x is None else abs(cost @ outcome.x)
            closed = outcome.gap <= CLOSED_GAP + CLOSED_SHARE * size
            return outcome._replace(bound=bound + constant, gap=0.0 if closed else outcome.gap)

        penalties = capped(data.cost, cost_unit(data.cost), data.lower, data.upper)
        if penalties is None:
            return search(data.cost)
        # What look like penalties may be ordinary costs, scaled up for the sake of a tiny one.
        divisor = max(min(np.abs(data.cost).max() / MOST_UNIT, 1 / abs(unit)), 1.0)
        whole = None
        if penalties.paid(start):
            whole = search(data.cost, divisor=divisor)
            if whole.status is not Status.OPTIMAL or penalties.paid(whole.x):
                return whole
            start = whole.x
        outcome = search(penalties.cost, penalties.constant)
        if outcome.status is Status.LIMIT:
            return outcome if outcome.x is not None else outcome._replace(x=start)
        if outcome.status is Status.OPTIMAL and not penalties.paid(outcome.x):
            return outcome
        return whole or search(data.cost, divisor=divisor)

    def _checked_search(self, data: LinearData, start: Floats | None, deadline: float) -> Outcome:
        """Search, and again more strictly if the answer leans on the solver's tolerances."""
        outcome = self._search(start, deadline)
        if outcome.status is Status.INFEASIBLE and start is not None:
            return Outcome(Status.FAILED)
        if outcome.x is None or outcome.status is Status.UNBOUNDED:
            return outcome
        known = start is not None and np.array_equal(outcome.x, start)
        if known or self._meets_rows(data, outcome.x):
            return outcome
        if self._strict:
            limited = outcome.status is Status.LIMIT
            return outcome._replace(x=None) if limited else Outcome(Status.FAILED)
        self._strict = self.tighten()
        return self._checked_search(data, start, deadline) if self._strict else outcome

    def _meets_rows(self, data: LinearData, x: Floats) -> bool:
        activity = self.lifted.A @ x
        miss = np.maximum(data.row_lower - activity, activity - data.row_upper) - MISS
        return bool((miss <= 0).all() or (miss <= MISS_SHARE * (self._magnitudes @ abs(x))).all())

    def _search(self, start: Floats | None, deadline: float) -> Outcome:
        race, began, spent = self._race, perf_counter(), self._spent
        choice, lean = 0 if start is None else race.choose(), Outcome(Status.LIMIT)
        if choice:
            nodes = None if self._timed else int(race.allowance / (NODE_WORK + 2)) + 1
            # Under a time limit, half of it is left for the tactic that has heuristics.
            seconds = min((deadline - began) / 2, race.allowance if self._timed else inf)
            lean = self._attempt(choice, start, nodes, began + seconds)
        outcome = lean
        if lean.status in (Status.LIMIT, Status.FAILED):
            start = start if lean.x is None else lean.x
            outcome = self._attempt(0, start, None, deadline)
            if outcome.status is Status.LIMIT and lean.status is Status.LIMIT:
                x = start if outcome.x is None else outcome.x
                outcome = outcome._replace(x=x, bound=max(outcome.bound, lean.bound))
        cost = perf_counter() - began if self._timed else self._spent - spent
        race.record(choice, cost, given_up=choice > 0 and outcome is not lean)
        return outcome

    def _attempt(
        self, choice: int, start: Floats | None, nodes: int | None, deadline: float
    ) -> Outcome:
        seconds, tactic = deadline - perf_counter(), self._tactics[choice]
        if seconds <= 0:
            return Outcome(Status.LIMIT)
        if choice != self._adopted:
            self._adopted = -1  # In case of Ctrl-C.
            self.adopt(tactic.settings)
            self._adopted = choice
        outcome = self.run(start, nodes, seconds)
        self._spent += tactic.per_run + tactic.per_iteration * outcome.iterations
        self._spent += NODE_WORK * outcome.nodes
        if outcome.x is None:
            return outcome
        x = np.where(self.problem.integer, outcome.x.round(), outcome.x) + 0.0
        return outcome._replace(x=x)
