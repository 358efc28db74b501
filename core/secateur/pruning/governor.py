"""Deciding whether pruning pays, from what pruned and full solves have cost so far."""

import sys
from enum import Enum, auto

from ..contracts.offer import Outlook

#: Full solves that measure their cost. One more comes first, to warm the solver.
MEASURED = 3
#: Solves between decisions, where nothing is urgent.
BLOCK = 16
#: What the first trial of pruning, and each later one, may lose; in full solves.
FIRST_STAKE, LATER_STAKE = 14, 4
#: The most that past gains can pay for later losses; in full solves.
MAX_CREDIT = 50
#: The share of all time that may go on trying whichever way looks slower.
CURIOSITY = 0.03
#: No block counts as slower than this, in full solves: machines stall.
MAX_SLOWDOWN = 8
#: What a trial's first solve may count as. It builds things that later ones reuse.
SET_UP = 4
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


class Governor:
    """Prunes while that is cheaper than solving in full, and bounds the cost of finding out.

    Pruning has a credit that its gains raise and its losses lower. When the credit is gone the
    governor steps aside, for long enough that the loss is a small share of the whole.

    Attributes:
        mode: How to solve now.
        left: How many instances may be solved that way before `record` must be called.
    """

    def __init__(self, outlook: Outlook) -> None:
        self._trusted = outlook is Outlook.PAYS
        self._full = 0.0  # The recent cost of one full solve, and of one pruned solve.
        self._pruned: float | None = None
        self._credit = 0.0  # In full solves, like the next one.
        self._since_measured = 0.0
        self._wait = 0.0
        self._setting_up = False
        self._failures = 0
        if outlook is Outlook.NO_GAIN:
            self._begin(Mode.PLAIN, sys.maxsize)
        elif self._trusted:
            self._begin(Mode.PRUNE, BLOCK)
        else:
            self._measure()

    def doubt(self) -> None:
        """Stop trusting a backend's word that pruning pays."""
        self._trusted = False

    def note_failure(self) -> None:
        """Note that a pruned solve had to end in a full one."""
        self.doubt()
        self._failures += 2  # Each pruned solve takes one off.

    def step_aside(self) -> None:
        """Solve in full for a while."""
        self._wait = FIRST_STAKE / CURIOSITY
        self._begin(Mode.PLAIN, BLOCK)

    def record(self, cost: float, count: int = 1) -> None:
        """Account for `count` solves in the current mode."""
        self._cost += cost
        self.left -= count
        if self.left > 0:
            return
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

    def _measure(self) -> None:
        self._failures = 0
        self._begin(Mode.LEARN, 1)

    def _try_pruning(self, stake: float) -> None:
        self._credit = max(self._credit, stake)
        self._begin(Mode.PRUNE, 1)

    def _after_pruning(self, mean: float) -> None:
        if not self._full:  # Never measured, or the backend counts no work.
            if self._trusted or not mean:
                self._begin(Mode.PRUNE, BLOCK)
            else:
                self._measure()
            return
        ratio = min(mean / self._full, SET_UP if self._setting_up else MAX_SLOWDOWN)
        if not self._setting_up:
            weight = min(1.0, self._block / 4) if self._pruned else 1.0
            self._pruned = weight * ratio * self._full + (1 - weight) * (self._pruned or 0.0)
        self._setting_up = False
        self._credit = min(self._credit + (1 - ratio) * self._block, MAX_CREDIT)
        self._since_measured += ratio * self._block
        recent = (self._pruned or 0.0) / self._full
        # Full solves change their cost too. The closer the race, the cheaper it is to look.
        stale = self._since_measured * CURIOSITY > (MEASURED + 1) * max(1 - recent, 0.5)
        self._failures = max(self._failures - self._block, 0)
        if stale or self._failures >= FAILURES or (self._credit < 0 and recent > 1):
            self._measure()
        else:
            self._begin(Mode.PRUNE, int(min(max(self._credit / 3, 1), BLOCK)))

    def _after_measuring(self, mean: float) -> None:
        # Having believed too high a cost, pruning has been credited with gains it never made.
        if self._full > mean > 0 and self._pruned:
            self._credit -= self._since_measured * (self._full / mean - 1) / 2
        self._full, self._since_measured = mean, 0.0
        if self._pruned is None:
            self._setting_up = True
            self._try_pruning(FIRST_STAKE)
        elif self._pruned <= mean or not mean:
            self._try_pruning(LATER_STAKE)
        elif self._credit > 0:
            self._try_pruning(0)
        else:
            self.step_aside()

    def _after_waiting(self, mean: float) -> None:
        # A sharp change in the cost of full solves means that the stream itself has changed.
        changed = not self._full / 3 <= mean <= self._full * 3
        self._wait -= self._block * (8 if changed else 1)
        if self._wait > 0:
            self._begin(Mode.PLAIN, BLOCK)
        else:
            self._credit, self._pruned = 0.0, None
            self._measure()


class Insistent(Governor):
    """Prunes whatever that costs."""

    def __init__(self) -> None:
        super().__init__(Outlook.PAYS)

    def doubt(self) -> None:
        pass

    def step_aside(self) -> None:
        pass


def governor_for(policy: str, outlook: Outlook) -> Governor:
    """Return the governor that carries out one of the `POLICIES`."""
    if policy == "always":
        return Insistent()
    return Governor(outlook if policy == "auto" else Outlook.NO_GAIN)
