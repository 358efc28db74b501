"""Which shortcuts are worth trying before a full search, by what each has cost and saved."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from math import inf

from ...contracts.shared import Shared

#: The share of the cost of doing without a step that may go on trying it again.
CURIOSITY = 0.01
#: Each try leaves the earlier ones this much of their weight.
FADING = 0.9
#: The weight of the latest instance in the cost of doing without.
RECENCY = 0.25
#: Beyond what they have lately saved, an instance's steps may cost this share of a full search.
ADVANCE = 0.25


@dataclass
class Account:
    """One step's record.

    Attributes:
        wins: The instances that it settled, and the share of a search that its starts saved.
        spent: The cost of its tries.
        without: The recent cost of all that follows where it does not settle; zero if unknown.
        idle: That cost, summed over the instances on which it was not tried.
    """

    wins: float
    spent: float
    without: float
    idle: float

    def pays(self) -> bool:
        return not self.without or self.wins * self.without + CURIOSITY * self.idle >= self.spent

    def tried(self, cost: float, won: float) -> None:
        self.wins, self.spent = max(FADING * self.wins + won, 0.0), FADING * self.spent + cost
        self.idle *= FADING

    def did_without(self, cost: float) -> None:
        self.without += (RECENCY if self.without else 1) * (cost - self.without)


class Ledger:
    """Books one instance's steps, in their order. The first, which all need, answers for all."""

    def __init__(self, shared: Shared, name: str, steps: int, now: Callable[[], float]) -> None:
        self._shared, self._name, self._now = shared, name, now
        numbers = shared.read(name, 4 * steps)
        self._accounts = [Account(*numbers[at : at + 4]) for at in range(0, 4 * steps, 4)]
        self._began = self._last = now()
        self._steps: list[tuple[float | None, float]] = []  # The cost if tried, and the end.
        self._helper = 0  # The step that first found a good start, unless that came without one.

    @property
    def allowance(self) -> float:
        """What all the steps may cost. There is no limit until some full search has been needed."""
        first = self._accounts[0]
        return (ADVANCE + first.wins) * first.without or inf

    def due(self) -> bool:
        """Whether to try the next step."""
        return self._accounts[len(self._steps)].pays()

    def note(self, tried: bool, near: bool = False, free: bool = False) -> None:
        """Pass on to the next step. `near` tells whether a good start is known by now."""
        began, self._last = self._last, self._now()
        self._helper = self._helper or len(self._steps) * near
        self._steps.append(((0.0 if free else self._last - began) if tried else None, self._last))

    def close(self, settled: bool, provable: bool) -> None:
        """Book the instance, which the last step settled or else the full search.

        If it was `provable`, a better guess would have settled it, so first tries are forgiven.
        """
        end, accounts, usual = self._now(), self._accounts, self._accounts[0].without
        winner, won = len(self._steps) - 1 if settled else self._helper, float(settled)
        if winner and usual and not settled:
            won = max(1 - (end - self._last) / usual, -1.0)
        if self._steps:
            self._steps[0] = sum(cost or 0.0 for cost, _ in self._steps), self._last
            self._shared.saved += usual - (end - self._began) if usual and won else 0.0
        steps = self._steps + [(None, self._last)] * (0 if settled else len(accounts))
        for place, (account, (cost, ended)) in enumerate(zip(accounts, steps, strict=False)):
            credited = place in (0, winner)
            if cost is None:
                account.idle += end - ended
            elif (provable or winner) and not (account.spent or account.wins):
                account.tried(CURIOSITY * min(cost, end - ended), won * credited)
                account.idle += end - ended
            else:
                account.tried(cost, won * credited)
            if not (settled and credited):
                account.did_without(end - (ended if place or usual else self._began))
        self._shared.write(self._name, [n for account in accounts for n in astuple(account)])
