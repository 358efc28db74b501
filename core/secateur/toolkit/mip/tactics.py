"""Choosing among a MIP solver's settings, by what each has cost on this stream of instances."""

from typing import Any, NamedTuple

#: A lean tactic is given up at this multiple of the cost expected of the best one.
PATIENCE = 2.5
#: The share of all cost that may go on trying again the tactics that lost.
CURIOSITY = 0.03
#: The weight of the latest run in a tactic's expected cost.
RECENCY = 0.25


class Tactic(NamedTuple):
    """Solver settings, with the work of a run and of an iteration under them, in iterations."""

    settings: Any
    per_run: float
    per_iteration: float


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
