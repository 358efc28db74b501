"""Choosing among a MIP solver's settings, by what each has cost on this stream of instances."""

from collections.abc import Sequence
from math import inf
from time import perf_counter
from typing import Any, NamedTuple

from ...contracts.solution import Status
from .runs import Model, Outcome, Run

#: A lean tactic is given up at this multiple of the cost expected of the best one.
PATIENCE = 2.5
#: The share of all cost that may go on trying again the tactics that lost.
CURIOSITY = 0.03
#: The weight of the latest run in a tactic's expected cost.
RECENCY = 0.25
#: The work of a node beyond its simplex iterations, in iterations.
NODE_WORK = 10


class Tactic(NamedTuple):
    """One way to set a solver up, which competes with others on a stream of instances.

    Attributes:
        settings: Anything that the model understands. It comes back as `Run.settings`.
        per_run: The work of starting a search, in simplex iterations.
        per_iteration: The work of one iteration, with the cuts and heuristics that go with it.
    """

    settings: Any = None
    per_run: float = 100.0
    per_iteration: float = 1.0


class Race:
    """Tries tactics in turn, from the solver's usual one to the leanest, and keeps the cheapest."""

    def __init__(self, count: int) -> None:
        self._expected = [0.0] * count  # Zero until tried.
        self._tried_at = [0.0] * count
        self._spent = 0.0

    @property
    def allowance(self) -> float:
        """What a lean tactic may cost before it is given up."""
        return PATIENCE * min(cost for cost in self._expected if cost)

    def choose(self) -> int:
        """Return a tactic that is untried, or due another try, or else the cheapest."""
        expected = self._expected
        least = min(expected)
        for choice, cost in enumerate(expected):
            idle = self._spent - self._tried_at[choice]
            # However close the race, a try is charged a fifth of a run.
            if cost > least > 0 and CURIOSITY * idle > cost - 0.8 * least:
                return choice
        return expected.index(least)

    def record(self, choice: int, cost: float, given_up: bool = False) -> None:
        """Note what a run cost. One that was given up also counts against untried leaner ones."""
        expected = self._expected
        self._spent += cost
        leaner = range(choice + 1, len(expected)) if given_up else ()
        for tactic in (choice, *(other for other in leaner if not expected[other])):
            expected[tactic] += (RECENCY if expected[tactic] else 1) * (cost - expected[tactic])
            self._tried_at[tactic] = self._spent


class Racer:
    """Runs searches under the tactic that leads the race, and counts their work in `spent`."""

    def __init__(self, tactics: Sequence[Tactic], timed: bool) -> None:
        self._tactics, self._race, self._timed = tactics, Race(len(tactics)), timed
        self.spent = 0.0

    def search(self, model: Model, run: Run, end: float) -> Outcome:
        """Search until the clock shows `end`. A lean search that is given up is finished."""
        race, began, spent = self._race, perf_counter(), self.spent
        choice, lean = 0 if run.start is None else race.choose(), Outcome(Status.LIMIT)
        if choice:
            nodes = None if self._timed else int(race.allowance / (NODE_WORK + 2)) + 1
            # Under a time limit, half of it is left for the tactic that has heuristics.
            seconds = min((end - began) / 2, race.allowance if self._timed else inf)
            lean = self._attempt(model, choice, run._replace(nodes=nodes), began + seconds)
        outcome = lean
        if lean.status in (Status.LIMIT, Status.FAILED):
            run = run if lean.x is None else run._replace(start=lean.x)
            outcome = self._attempt(model, 0, run, end)
            if outcome.status is Status.LIMIT and lean.status is Status.LIMIT:
                x = run.start if outcome.x is None else outcome.x
                outcome = outcome._replace(x=x, bound=max(outcome.bound, lean.bound))
        cost = perf_counter() - began if self._timed else self.spent - spent
        race.record(choice, cost, given_up=choice > 0 and outcome is not lean)
        return outcome

    def _attempt(self, model: Model, choice: int, run: Run, end: float) -> Outcome:
        seconds, tactic = end - perf_counter(), self._tactics[choice]
        if seconds <= 0:
            return Outcome(Status.LIMIT)
        outcome = model(run._replace(seconds=seconds, settings=tactic.settings))
        self.spent += tactic.per_run + tactic.per_iteration * outcome.iterations
        self.spent += NODE_WORK * outcome.nodes
        return outcome
