"""The books of a contest between backends: when a trial can be afforded, and who leads."""

from dataclasses import dataclass
from math import inf, log

from ..contracts.shared import Shared

#: A rival wins a trial if it needs at most this share of the leader's cost, and stops there.
MARGIN = 0.8
#: It takes over once its speed-ups multiply to this. No one of them counts for more than the next.
CONVINCING, MOST_WIN = 3.0, 2.5
#: The shares of all cost, and of what shortcuts have saved, that are put aside for trials.
CURIOSITY, REINVESTED = 0.03, 0.25
#: After its nth loss in a row, a rival waits for the cost of this many instances times 2 to the n.
WAIT, MOST_LOSSES = 4, 8
#: The weight of the latest instance in the leader's usual cost.
RECENCY = 0.25
#: A new leader is deposed if, within this many instances, it costs this multiple of the old one.
PROBATION, DISAPPOINTING = 24, 1.5
#: So it is in the middle of an instance, once that has cost this multiple.
PATIENCE = 4.0


@dataclass
class Standing:
    """How one entrant has done against the present leader.

    Attributes:
        score: The sum of the logarithms of its speed-ups. A loss halves it.
        losses: How many trials in a row it has lost.
        wait: What the leader must cost before the next one.
    """

    score: float = 0.0
    losses: float = 0.0
    wait: float = 0.0

    def lose(self, losses: int, usual: float) -> None:
        self.score, self.losses = self.score / 2, self.losses + losses
        self.wait = WAIT * 2 ** min(self.losses, MOST_LOSSES) * usual


@dataclass
class Books:
    """What a contest knows. Entrants go by their places.

    Attributes:
        credit: What may be spent on trials. One that overran leaves a debt.
        usual: The recent cost of an instance.
        former, former_usual: The leader before this one, and that cost under it.
        probation: For how many more instances the leader is held to that.
    """

    credit: float
    usual: float
    former: float
    former_usual: float
    probation: float
    standings: list[Standing]

    @classmethod
    def read(cls, shared: Shared, name: str, entrants: int) -> "Books":
        credit, debt, usual, former, cost, probation, *rest = shared.read(name, 6 + 3 * entrants)
        standings = [Standing(*rest[at : at + 3]) for at in range(0, len(rest), 3)]
        return cls(credit - debt, usual, former % entrants, cost, probation, standings)

    def numbers(self) -> list[float]:
        """Return the record that `read` takes."""
        own = self.usual, self.former, self.former_usual, self.probation
        rest = (n for each in self.standings for n in (each.score, each.losses, each.wait))
        return [max(self.credit, 0.0), max(-self.credit, 0.0), *own, *rest]

    def enter(self, cost: float, saved: float) -> None:
        """Book an instance that the leader has solved, and what its shortcuts saved."""
        self.credit += CURIOSITY * cost + REINVESTED * saved
        self.usual += (RECENCY if self.usual else 1) * (cost - self.usual)
        self.probation = max(self.probation - 1, 0.0)
        for standing in self.standings:
            standing.wait = max(standing.wait - cost, 0.0)

    def next_rival(self, leader: int) -> int | None:
        """Return the rival whose turn it is, unless all are waiting."""
        due = (at for at, each in enumerate(self.standings) if at != leader and not each.wait)
        return next(due, None)

    def judge(self, leader: int, rival: int, share: float, spent: float, fresh: bool) -> int:
        """Book a trial in which a rival needed `share` of the leader's cost. Return who leads."""
        standing = self.standings[rival]
        self.credit -= spent
        if share > MARGIN:  # A fresh rival had to build its model, so it soon gets another chance.
            standing.lose(0 if fresh else 1, self.usual)
            return leader
        standing.score, standing.losses = standing.score - log(max(share, 1 / MOST_WIN)), 0.0
        if standing.score < log(CONVINCING):
            return leader
        self.former, self.former_usual, self.probation = leader, self.usual, PROBATION
        standing.score = 0.0
        self.standings[leader].lose(1, self.usual)
        return rival

    @property
    def patience(self) -> float:
        """What the next instance may cost under this leader."""
        return PATIENCE * self.former_usual if self.probation and self.former_usual else inf

    def disappointed(self) -> bool:
        """Whether a new leader, having won on some instances, is far slower on others."""
        return self.probation > 0 and self.usual > DISAPPOINTING * self.former_usual

    def depose(self, leader: int) -> int:
        """Return the former leader, which leads again."""
        self.standings[leader].lose(3, self.usual)
        self.usual, self.probation = self.former_usual, 0.0
        return int(self.former)
