"""Meeting a gap without a full search: guess most integers, and let the relaxation prove it.

Once sides have moved, an earlier solution is infeasible, but its integers are still a good guess.
So are those that the relaxation leaves whole. Ever wider guesses are tried until one comes within
the gap of the relaxation's bound. Failing that, the full search starts from one that came near.
"""

from collections.abc import Callable
from math import inf
from time import perf_counter
from typing import Any

import numpy as np

from ...arrays import Floats
from ...contracts.shared import Shared
from ...contracts.solution import Status
from ...problems.linear import LinearData
from .engine import Engine, Goal
from .ledger import Ledger
from .relaxed import Relaxed, WarmLp
from .runs import Outcome, Run
from .tactics import Racer

#: An integer of the relaxation is whole if it is this close.
WHOLE = 1e-6
#: How many remembered solutions, the nearest to the relaxation, are completed; and how many vote.
RECALLED, VOTERS = 2, 4
#: The widest guess frees this many more integers for each fractional one, the cheapest to move.
WIDER = 2
#: A guess is searched for at most this many nodes, or to this share of the gap.
NODES, GAP_SHARE = 200, 0.25
#: No wider guess is tried if the best point of one misses the bound by this many times the gap.
HOPELESS = 20
#: A point that misses it by more than this many is no start: a lean search would lack heuristics.
NEAR = 3


class Guesses:
    """The guesses at one instance. Costs are minimised, and leave out the offset.

    Attributes:
        best: The best feasible point so far.
        target: The most that a point within the gap may cost.
        hopeless: Whether the bound seems far too weak for that.
    """

    def __init__(self, guesser: "Guesser", engine: Engine, goal: Goal, relaxed: Relaxed) -> None:
        assert goal.cost is not None and relaxed.x is not None
        self._guesser, self._engine, self._goal = guesser, engine, goal
        self._region, self._dual, self._x = relaxed.region, relaxed.dual, relaxed.x
        self._integer, sign = self._region.problem.integer, self._region.problem.sign
        self._cost, offset = sign * goal.cost, sign * goal.offset
        # Within the gap both as a share of the bound, and of the objective.
        least, gap = self._dual.value - self._dual.margin + offset, guesser.gap
        self.target = (least * (1 + gap) if least > 0 else least / (1 + gap)) - offset
        self.best: Floats | None = None
        self.hopeless = False
        self._nearest = np.empty((0, len(self._x)))

    def begin(self, start: Floats | None, remembered: Floats) -> None:
        """Take what is known without any search."""
        self.consider(start)
        self._check(self._x)
        distances = np.abs(remembered - self._x)[:, self._integer].sum(axis=1)
        nearest = distances.argsort(kind="stable")[:VOTERS]
        self._nearest = self._region.rounded(remembered[nearest[np.isfinite(distances[nearest])]])

    def proves(self, x: Floats | None) -> bool:
        """Whether the relaxation's bound puts a feasible point within the gap."""
        cost = inf if x is None else float(self._cost @ x)
        return cost <= self.target or (cost < inf and self._dual.meets(cost))

    @property
    def near(self) -> bool:
        """Whether the best point makes a good start."""
        return self._within(NEAR, self.best)

    def _within(self, gaps: float, x: Floats | None) -> bool:
        """Whether a point is within so many times the gap of the relaxation's bound."""
        least = self._dual.value
        return x is not None and bool(self._cost @ x - least <= gaps * (self.target - least))

    def outcome(self) -> Outcome:
        """Return the best point as an answer, once it is proved."""
        assert self.best is not None
        cost, sign = float(self._cost @ self.best), self._region.problem.sign
        if self._dual.meets(cost):
            return Outcome(Status.OPTIMAL, self.best, sign * cost)
        return Outcome(Status.APPROXIMATE, self.best, sign * min(self._dual.value, cost))

    def recall(self) -> bool:
        """Keep all the integers of a remembered solution, and solve for the other variables."""
        integer, data = self._integer, self._region.data
        if integer.all() or not len(self._nearest):
            return False
        for x in np.unique(self._nearest[:RECALLED] * integer, axis=0):
            lower, upper = np.where(integer, x, data.lower), np.where(integer, x, data.upper)
            given = data._replace(lower=lower, upper=upper)
            self._check(self._guesser.complete(self._engine, given, self._goal.end))
            if self.proves(self.best):
                break
        return True

    def round(self) -> bool:
        """Keep the integers that the relaxation leaves whole."""
        self._search(*self._hull(self._nearest[:0]))
        return True

    def vote(self) -> bool:
        """Keep those of them on which the nearest remembered solutions agree."""
        if voters := len(self._nearest):
            self._search(*self._hull(self._nearest))
        return bool(voters)

    def widen(self) -> bool:
        """Also free those that cost least to move, and search with the solver's heuristics."""
        lower, upper = self._hull(self._nearest)
        data, x = self._region.data, self._x
        fixed = np.flatnonzero(self._integer & (lower == upper) & (data.lower < data.upper))
        count = WIDER * np.count_nonzero(self._integer & (np.abs(x - x.round()) > WHOLE))
        cheapest = fixed[np.abs(self._dual.rate[fixed]).argsort(kind="stable")[:count]]
        lower[cheapest] -= 1
        upper[cheapest] += 1
        self._search(lower, upper, lean=False)
        return True

    def _hull(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the least whole box around the relaxation's optimum and these points."""
        if len(points) and self.best is not None:
            points = np.vstack((points, self.best))
        lower = np.minimum(np.floor(self._x + WHOLE), points.min(axis=0, initial=inf))
        return lower, np.maximum(np.ceil(self._x - WHOLE), points.max(axis=0, initial=-inf))

    def _search(self, lower: Floats, upper: Floats, lean: bool = True) -> None:
        integer, data, start = self._integer, self._region.data, self.best
        lower = np.where(integer, lower.clip(data.lower, data.upper), data.lower)
        upper = np.where(integer, upper.clip(data.lower, data.upper), data.upper)
        if start is not None and ((start < lower) | (start > upper)).any():
            start = None
        given, gap = data._replace(lower=lower, upper=upper), GAP_SHARE * self._guesser.gap
        run = Run(given, 0.0, start, NODES, target=self.target, gap=gap)
        found = self._engine.find(self._goal, run, lean)
        if found is not None and (start is None or (found != start).any()):
            self.consider(found)
            self.hopeless = not self._within(HOPELESS, found)

    def _check(self, x: Floats | None) -> None:
        if x is not None and self._region.contains((x := self._region.rounded(x))[None])[0]:
            self.consider(x)

    def consider(self, x: Floats | None) -> None:
        """Keep a feasible point if it is the best so far."""
        if x is not None and (self.best is None or self._cost @ (x - self.best) < 0):
            self.best = x


#: Each returns whether there was anything to try.
STEPS = (Guesses.recall, Guesses.round, Guesses.vote, Guesses.widen)


class Guesser:
    """Takes those steps towards a gap that have paid on this stream, before the full search."""

    def __init__(self, gap: float, shared: Shared, plugins: Any, racer: Racer) -> None:
        self.gap, self._shared, self._plugins, self._racer = gap, shared, plugins, racer

    def solve(
        self,
        engine: Engine,
        goal: Goal,
        start: Floats | None,
        remembered: Floats,
        in_full: Callable[[Floats | None], Outcome],
    ) -> Outcome:
        """Return an answer within the gap, or else what `in_full` makes of the best start."""
        now, shared = self._racer.now, self._shared
        ledger = Ledger(shared, f"guesses/{self._racer.unit}", 1 + len(STEPS), now)
        hasty = goal._replace(end=self._racer.stop(ledger.allowance, goal.end))
        guesses = self._relax(engine, hasty, ledger) if ledger.due() else None
        if guesses is None:
            outcome = in_full(start)
            ledger.close(settled=False, provable=False)
            return outcome
        guesses.begin(start, remembered)
        for step in STEPS:
            if guesses.hopeless or guesses.proves(guesses.best):
                break
            ledger.note(ledger.due() and step(guesses), guesses.best is not start and guesses.near)
        settled = guesses.proves(guesses.best)
        start = guesses.best if guesses.near else start
        outcome = guesses.outcome() if settled else in_full(start)
        if outcome.status is Status.LIMIT:
            guesses.consider(outcome.x)
            outcome = outcome._replace(x=guesses.best)
        ledger.close(settled, guesses.proves(outcome.x))
        return outcome

    def _relax(self, engine: Engine, goal: Goal, ledger: Ledger) -> Guesses | None:
        began, lp = self._racer.now(), WarmLp.of(self._shared, self._plugins)
        cold = lp.cold
        assert goal.cost is not None
        relaxed = lp.relax(engine.region.priced(goal.cost), goal.end - perf_counter())
        self._charge(began, relaxed.work)
        ledger.note(tried=True, free=cold)  # Later ones start from its basis.
        usable = relaxed.x is not None and relaxed.dual.value > -inf
        return Guesses(self, engine, goal, relaxed) if usable else None

    def complete(self, engine: Engine, data: LinearData, end: float) -> Floats | None:
        """Return the optimum of an instance whose integers are all fixed, if it has one."""
        began, lp = self._racer.now(), WarmLp.of(self._shared, self._plugins, "completion")
        solution = lp.solve(engine.region.problem, data, end - perf_counter())
        self._charge(began, solution.work)
        return solution.x if solution.status is Status.OPTIMAL else None

    def _charge(self, began: float, work: int) -> None:
        self._racer.spent += work
        self._shared.common += self._racer.now() - began
