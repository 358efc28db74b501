"""Which shortcuts are worth trying before a full search, by what each has cost and saved."""

from collections.abc import Callable
from dataclasses import astuple, dataclass

from ...contracts.shared import Shared

#: The share of the cost of doing without a step that may go on trying it again.
CURIOSITY = 0.01
#: Each try leaves the earlier ones this much of their weight.
FADING = 0.9
#: The weight of the latest instance in the cost of doing without.
RECENCY = 0.25


@dataclass
class Account:
    """One step's record.

    Attributes:
        wins: The instances that it settled.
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

    def tried(self, cost: float, won: bool) -> None:
        self.wins, self.spent = FADING * self.wins + won, FADING * self.spent + cost
        self.idle *= FADING

    def did_without(self, cost: float) -> None:
        self.without += (RECENCY if self.without else 1) * (cost - self.without)


class Ledger:
    """Books one instance's steps, in their order. Each of the others needs the first."""

    def __init__(self, shared: Shared, name: str, steps: int, now: Callable[[], float]) -> None:
        self._shared, self._name, self._now = shared, name, now
        numbers = shared.read(name, 4 * steps)
        self._accounts = [Account(*numbers[at : at + 4]) for at in range(0, 4 * steps, 4)]
        self._began = self._last = now()
        self._steps: list[tuple[float | None, float]] = []  # The cost if tried, and the end.

    def due(self) -> bool:
        """Whether to try the next step."""
        return self._accounts[len(self._steps)].pays()

    def note(self, tried: bool, free: bool = False) -> None:
        """Pass on to the next step."""
        began, self._last = self._last, self._now()
        self._steps.append(((0.0 if free else self._last - began) if tried else None, self._last))

    def blame_first(self) -> None:
        """Charge all the steps so far to the first, which left the others no chance."""
        self._steps = [(sum(cost or 0.0 for cost, _ in self._steps), self._last)]

    def close(self, settled: bool, provable: bool) -> None:
        """Book the instance, which the last step settled or else the full search.

        If it was `provable`, a better guess would have settled it, so first tries are forgiven.
        """
        end, accounts = self._now(), self._accounts
        steps = self._steps + [(None, self._last)] * (0 if settled else len(accounts))
        if settled and accounts[0].without:
            self._shared.saved += accounts[0].without - (end - self._began)
        for place, (account, (cost, ended)) in enumerate(zip(accounts, steps, strict=False)):
            won = settled and place in (0, len(steps) - 1)
            if cost is not None:
                forgiven = provable and not won and not (account.spent or account.wins)
                account.tried(CURIOSITY * min(cost, end - ended) if forgiven else cost, won)
                account.idle += (end - ended) * forgiven
            else:
                account.idle += end - ended
            if not won:
                account.did_without(end - (ended if place else self._last))
        self._shared.write(self._name, [n for account in accounts for n in astuple(account)])
