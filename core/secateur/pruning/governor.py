"""Deciding whether pruning pays, from what pruned and full solves have cost so far."""

import sys
from enum import Enum, auto
from math import inf

from ..contracts.offer import Outlook

#: Full solves that measure their cost. One more comes first, to warm the solver.
MEASURED = 3
#: Solves between decisions, where nothing is urgent.
BLOCK = 16
#: The most that a trial of pruning may lose, and the least that is worth one; in full solves.
MOST_STAKE, LEAST_STAKE = 14, 4
#: If the measured solves need no more than this share of the universe, the first trial starts at
#: once. Any other waits until the stream has paid for it. The second holds where limits move.
PROMISING = 0.12, 0.04
#: The most that past gains can pay for later losses; in full solves.
MAX_CREDIT = 50
#: The share of all time that may go on trying whichever way looks slower.
CURIOSITY = 0.03
#: Pruning is tried again at once if full solves turn out this much dearer than it was.
DEARER = 1.5
#: No block counts as slower than this, in full solves, nor does its worst solve: machines stall.
MAX_SLOWDOWN = 8
#: What a trial's first solve may count as. It builds things that later ones reuse.
SET_UP = 4
#: The most that the repairs of one instance may cost, in full solves. After a sudden change they
#: would go on for dozens.
PATIENCE = 8
#: Once this many more pruned solves have ended in a full one than not, those are measured again.
FAILURES = 8

POLICIES = ("auto", "always", "never")


class Mode(Enum):
    """How to solve the next instances."""

    PRUNE = auto()
    LEARN = auto()
    """In full, and extract what the answer needs."""
    PLAIN = auto()
    """In full, and nothing else."""


_PRUNE = Mode.PRUNE  # An enum's members are slow to look up.


class Average:
    """The mean of about the last `window` numbers."""

    def __init__(self, window: int) -> None:
        self.mean, self.count, self._window = 0.0, 0, window

    def add(self, mean: float, count: int) -> None:
        self.count = min(self.count + count, self._window)
        self.mean += (mean - self.mean) * min(count / self.count, 1.0)


class Governor:
    """Prunes while that is cheaper than solving in full, and bounds the cost of finding out.

    A small share of what full solves cost is put aside, and staked on a trial. Pruning's gains then
    raise its credit and its losses lower it. When the credit is gone the governor steps aside,
    until it can afford another trial.

    Args:
        slack: A cost too small to matter, which may be lost in any case.

    Attributes:
        mode: How to solve now.
        left: How many instances may be solved that way before `record` must be called.
        patience: The cost at which repairs of one instance must give way to a full solve.
        kept_share, limits_move: The share of the universe that is kept, and whether sides or
            bounds move. The pruner keeps them up.
    """

    def __init__(self, outlook: Outlook, slack: float = 0.0) -> None:
        self._trusted = outlook is Outlook.PAYS
        self._full = 0.0  # The recent cost of one full solve, and of one pruned solve.
        self._pruned: float | None = None
        self._usual = Average(4 * BLOCK)  # The same over a longer time, as costs may vary much.
        self._plain = Average(2 * BLOCK)
        self._savings, self._wanted = slack, float(LEAST_STAKE)
        self._credit = 0.0  # In full solves, like the next one.
        self._since_measured = 0.0
        self._setting_up = False
        self._cost = self._worst = 0.0  # Of the present block.
        self._failures = self._block = self.left = 0
        self._stake = 0.0
        self.kept_share, self.limits_move = 0.0, False
        if outlook is Outlook.NO_GAIN:
            self._begin(Mode.PLAIN, sys.maxsize)
        elif self._trusted:
            self._begin(Mode.PRUNE, BLOCK)
        else:
            self._measure()

    @property
    def patience(self) -> float:
        if self._trusted or not self._full:
            return inf
        return (min(max(self._credit, 0) + 1, PATIENCE) + SET_UP * self._setting_up) * self._full

    def doubt(self) -> None:
        """Stop trusting a backend's word that pruning pays."""
        self._trusted = False

    def note_upheaval(self) -> None:
        """Note that one instance needed much that is new: end a trusted block, to measure."""
        if self._trusted:
            self._block, self.left = self._block - self.left + 1, 1
            self.doubt()

    def note_failure(self) -> None:
        """Note that a pruned solve had to end in a full one."""
        self._failures += 2  # Each pruned solve takes one off.
        if self._failures > 2:
            self.doubt()

    def note_screened(self, count: int) -> None:
        """Credit pruning with instances that what it learned has settled at next to no cost."""
        self._credit = min(self._credit + count, MAX_CREDIT)
        if self.mode is not _PRUNE:  # They pay for the next trial.
            self._savings += count * self._full

    def step_aside(self) -> None:
        """Solve in full for a while."""
        self._wanted = min(max(2 * self._stake, LEAST_STAKE), MOST_STAKE)
        self._credit, self._plain = 0.0, Average(2 * BLOCK)
        self._begin(Mode.PLAIN, BLOCK)

    def record(self, cost: float, count: int = 1) -> None:
        """Account for `count` solves in the current mode."""
        self._cost, self._worst = self._cost + cost, cost if cost > self._worst else self._worst
        if self.mode is not _PRUNE:
            self._savings += CURIOSITY * cost
        self.left -= count
        if self.left > 0:
            return
        self._block -= self.left  # A batch may outlast a block that was cut short.
        if self.mode is Mode.PRUNE and self._block == BLOCK and count == 1 and self._full:
            self._cost -= max(self._worst - MAX_SLOWDOWN * self._full, 0.0)
        mean = self._cost / self._block
        if self.mode is Mode.PRUNE:
            self._after_pruning(mean)
        elif self.mode is Mode.PLAIN:
            self._after_waiting(mean)
        elif self._block == 1:
            self._begin(Mode.LEARN, MEASURED)
        else:
            self._after_measuring(mean)

    def _begin(self, mode: Mode, block: int) -> None:
        self.mode, self.left, self._block, self._cost = mode, block, block, 0.0
        self._worst = 0.0

    def _measure(self) -> None:
        self._failures = 0
        self._begin(Mode.LEARN, 1)

    def _try_pruning(self, stake: float) -> None:
        self._credit = max(self._credit, stake)
        self._begin(Mode.PRUNE, 1)

    def _after_pruning(self, mean: float) -> None:
        self._failures = max(self._failures - self._block, 0)
        if not self._full:  # Never measured, or the backend counts no work.
            if self._trusted or not mean:
                self._begin(Mode.PRUNE, BLOCK)
            else:
                self._pruned = mean
                self._usual.add(mean, self._block)
                self._measure()
            return
        ratio = min(mean / self._full, SET_UP if self._setting_up else MAX_SLOWDOWN)
        if not self._setting_up:
            self._usual.add(mean, self._block)
            weight = min(1.0, self._block / 4) if self._pruned else 1.0
            self._pruned = weight * ratio * self._full + (1 - weight) * (self._pruned or 0.0)
        self._setting_up = False
        self._credit = min(self._credit + (1 - ratio) * self._block, MAX_CREDIT)
        self._since_measured += ratio * self._block
        recent = (self._pruned or 0.0) / self._full
        # Full solves change their cost too. The closer the race, the cheaper it is to look.
        stale = self._since_measured * CURIOSITY * min(2 * recent, 1) > (MEASURED + 1) / 2
        if stale or self._failures >= FAILURES or (self._credit < 0 and recent > 1):
            self._measure()
        else:
            self._begin(Mode.PRUNE, int(min(max(self._credit / 3, 1), BLOCK)))

    def _after_measuring(self, mean: float) -> None:
        if self._plain.count:  # Many solves say more than these few.
            self._plain.add(mean, MEASURED)
            mean = self._plain.mean
        # Having believed too high a cost, pruning has been credited with gains it never made.
        if self._full > mean > 0 and self._pruned:
            self._credit -= self._since_measured * (self._full / mean - 1) / 2
        self._full, self._since_measured = mean, 0.0
        if self._pruned is None:
            self._consider_trial()
        elif min(self._pruned, self._usual.mean or inf) <= mean or not mean:
            self._try_pruning(LEAST_STAKE)
        elif self._credit > 0:
            self._try_pruning(0)
        else:
            self.step_aside()

    def _consider_trial(self) -> None:
        promising = self._wanted == LEAST_STAKE and self.kept_share <= PROMISING[self.limits_move]
        # While the limits stay, what is kept stays feasible: that is sure enough for an advance.
        sure = (promising and not self.limits_move) or not self._full
        self._stake = MOST_STAKE if sure else min(self._savings / self._full, MOST_STAKE)
        if self._stake < LEAST_STAKE and not promising:
            self._begin(Mode.PLAIN, MEASURED)
        else:
            self._setting_up, self._savings = True, 0.0
            self._try_pruning(self._stake)

    def _after_waiting(self, mean: float) -> None:
        self._plain.add(mean, self._block)
        # Pruning may have lost to a few cheap full solves, or those may have become dearer since.
        mean = self._plain.mean
        dearer = self._usual.count and mean > DEARER * self._usual.mean
        self._savings += MOST_STAKE * mean if dearer else 0.0
        if dearer or self._savings >= self._wanted * mean:
            self._pruned = None
            self._measure()
        else:
            self._begin(Mode.PLAIN, BLOCK)


class Insistent(Governor):
    """Prunes whatever that costs."""

    def __init__(self) -> None:
        super().__init__(Outlook.PAYS)

    def doubt(self) -> None:
        pass

    def note_upheaval(self) -> None:
        pass

    def step_aside(self) -> None:
        pass


def governor_for(policy: str, outlook: Outlook, slack: float) -> Governor:
    """Return the governor that carries out one of the `POLICIES`."""
    if policy == "always":
        return Insistent()
    return Governor(outlook if policy == "auto" else Outlook.NO_GAIN, slack)
