"""Choosing among a MIP solver's settings, by what each has cost on this stream of instances."""

from collections.abc import Sequence
from math import inf
from time import perf_counter
from typing import Any, NamedTuple

from ...contracts.shared import Shared
from ...contracts.solution import Status
from .runs import Model, Outcome, Run

#: A lean tactic is given up at this multiple of the cost expected of the best one. If it is the
#: best one, of the usual one, which would have to start again.
PATIENCE = 2.0
#: The share of all cost that may go on trying again each tactic that lost. It grows with the gain
#: over the usual tactic, up to this many times.
CURIOSITY, MOST_CURIOUS = 0.01, 3.0
#: A tactic's expected cost is the mean of about this many runs.
WINDOW = 8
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

    def __init__(
        self, count: int, numbers: Sequence[float] = (), runs: Sequence[float] = ()
    ) -> None:
        numbers = list(numbers) or [0.0] * (2 * count + 1)
        self.expected = numbers[:count]  # Zero until tried.
        self._tried_at, self._spent = numbers[count:-1], numbers[-1]
        self.runs = list(runs) or [0.0] * count
        if not any(self.runs) and any(self.expected[1:]):  # A saved record may lack the runs.
            self.runs = [WINDOW / 2 if cost else 0.0 for cost in self.expected]

    def numbers(self) -> list[float]:
        """Return what another race needs, beside `runs`, to go on from here."""
        return [*self.expected, *self._tried_at, self._spent]

    def allowance(self, choice: int) -> float:
        """Return what a lean tactic may cost before it is given up."""
        least = min(cost for cost in self.expected if cost)
        return PATIENCE * (self.expected[0] if self.expected[choice] == least else least)

    def choose(self, savings: float) -> int:
        """Return an untried tactic if a trial is paid for, or one due another, or the cheapest."""
        expected = self.expected
        if not expected[0]:
            return 0
        least = min(cost for cost in expected if cost)
        if not all(expected):
            paid = savings + len(expected) * CURIOSITY * self._spent >= PATIENCE * least
            return expected.index(0.0 if paid else least)
        curiosity = CURIOSITY * min(expected[0] / least, MOST_CURIOUS)
        for choice, cost in enumerate(expected):
            idle = self._spent - self._tried_at[choice]
            # However close the race, a try is charged a fifth of a run. Later ones count more.
            if cost > least and curiosity * idle > (cost - 0.8 * least) * self.runs[choice]:
                return choice
        return expected.index(least)

    def record_cold(self, cost: float) -> None:
        """Note what a run without a start cost. It stands in for the usual tactic's first."""
        self._spent += cost
        if not self.runs[0]:
            self.expected[0], self._tried_at[0] = cost, self._spent

    def record(self, choice: int, cost: float, given_up: bool = False) -> None:
        """Note what a run cost. One that was given up also counts against untried leaner ones."""
        expected = self.expected
        self._spent += cost
        leaner = range(choice + 1, len(expected)) if given_up else ()
        for tactic in (choice, *(other for other in leaner if not expected[other])):
            self.runs[tactic] = min(self.runs[tactic] + 1, WINDOW)
            expected[tactic] += (cost - expected[tactic]) / self.runs[tactic]
            self._tried_at[tactic] = self._spent


class Racer:
    """Runs searches under the tactic that leads the race, and counts their work.

    Attributes:
        spent, most: The work so far, and that at which searches stop.
        advance: Whether an earlier solution is still feasible. Lean tactics nearly always pay
            then, so their first trials need not wait for savings.
    """

    def __init__(self, tactics: Sequence[Tactic], timed: bool, shared: Shared, name: str) -> None:
        self._tactics, self._timed, self._shared = tactics, timed, shared
        self.unit = "seconds" if timed else "work"
        self._name = f"tactics/{name}/{self.unit}"
        self.spent, self.most, self.advance = 0.0, inf, False

    def now(self) -> float:
        """Read the clock by which costs are compared."""
        return perf_counter() if self._timed else self.spent

    def stop(self, allowance: float, end: float) -> float:
        """Return when a shortcut must stop. It leaves half the time for the usual search."""
        now = perf_counter()
        halfway = end if self._shared.on_trial else (now + end) / 2
        return min(halfway, now + allowance) if self._timed else halfway

    def search(self, model: Model, run: Run, end: float) -> Outcome:
        """Search until the clock shows `end`. A lean search that is given up is finished."""
        count, since = len(self._tactics), self.now()
        read, runs = self._shared.read, f"{self._name}/runs"
        race = Race(count, read(self._name, 2 * count + 1), read(runs, count))
        cold, savings = run.start is None, inf if self.advance else self._shared.saved
        choice, lean = 0 if cold else race.choose(savings), Outcome(Status.LIMIT)
        if choice:
            allowance = race.allowance(choice)
            nodes = None if self._timed else int(allowance / (NODE_WORK + 2)) + 1
            lean = self.attempt(model, choice, run._replace(nodes=nodes), self.stop(allowance, end))
        outcome = lean
        if lean.status in (Status.LIMIT, Status.FAILED):
            run = run if lean.x is None else run._replace(start=lean.x)
            outcome = self.attempt(model, 0, run, end)
            if outcome.status is Status.LIMIT and lean.status is Status.LIMIT:
                x = run.start if outcome.x is None else outcome.x
                outcome = outcome._replace(x=x, bound=max(outcome.bound, lean.bound))
        cost = self.now() - since
        self._shared.saved += race.expected[0] - cost if choice else 0.0
        if cold:
            race.record_cold(cost)
        else:
            race.record(choice, cost, given_up=choice > 0 and outcome is not lean)
        self._shared.write(self._name, race.numbers())
        self._shared.write(runs, race.runs)
        return outcome

    def attempt(self, model: Model, choice: int, run: Run, end: float) -> Outcome:
        """Make one run under a given tactic, outside the race."""
        seconds, tactic = end - perf_counter(), self._tactics[choice]
        if seconds <= 0 or self.spent >= self.most:
            return Outcome(Status.LIMIT)
        if self.most < inf:
            nodes = int((self.most - self.spent) / (NODE_WORK + 2)) + 1
            run = run._replace(nodes=min(run.nodes or nodes, nodes))
        outcome = model(run._replace(seconds=seconds, settings=tactic.settings))
        self.spent += tactic.per_run + tactic.per_iteration * outcome.iterations
        self.spent += NODE_WORK * outcome.nodes
        return outcome
