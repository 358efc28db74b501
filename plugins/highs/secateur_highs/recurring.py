"""When it is worth keeping the bases of a small LP."""

from collections.abc import Callable

import numpy as np

from secateur.arrays import Array, Floats, Indices
from secateur.toolkit.kernels import hot_kernel

from . import bases
from .bases import CLOCK, COUNT, MAX_BASES, MAX_ENTRIES, MAX_TABLEAU, MAX_TIGHT, Bases, Members
from .model import BASIC

#: The most bases that wait to be seen a second time.
MAX_SEEN = 4096
#: The entries that there is space for at first.
FIRST_ENTRIES = 2**13
#: Keeping stops if, of this many instances, fewer than this share were served by a known basis.
REVIEW, LEAST_SERVED = 256, 0.05
#: More must be served as the bases grow: ranking this many of their entries takes as long as a run.
ENTRIES_PER_RUN = 200_000


@hot_kernel
def _signature(places: Array, moving: Indices, bounded: Indices) -> tuple[int, int]:
    """Return how many columns are basic, and a hash of those and of the tight rows."""
    count, key = 0, 0
    for variable in moving:
        if places[variable] == BASIC:
            count, key = count + 1, (key ^ variable) * 1_000_003
    for variable in bounded:
        if places[variable] != BASIC:
            key = (key ^ variable) * 1_000_003
    return count, key


class Recurring:
    """Starts to keep bases once one has come up twice, and stops if they rarely serve.

    Args:
        reference: The places of the reference basis.
        dense: Computes the tableau for some columns and rows.
    """

    def __init__(self, reference: Array, dense: Callable[[Indices, Indices], Floats]) -> None:
        self._reference, self._dense = reference, dense
        self._stop()
        self._needed = 1

    def _stop(self) -> None:
        self.bases, self.keeping = Bases.empty(1, 0), False
        self._seen: set[int] = set()
        self._repeats = self._runs = self._reviewed = 0
        self.served = 0.0

    @property
    def count(self) -> int:
        """How many bases are known. A new one gets this number."""
        return int(self.bases.counters[COUNT])

    def fit(self, members: Members) -> None:
        """Extend the tableau to new members."""
        moving, bounded, old = members.moving, members.bounded, self.bases.tableau
        if self.keeping and len(moving) * len(bounded) > MAX_TABLEAU:
            self._stop()
        if self.keeping:
            (columns, rows), tableau = old.shape, np.empty((len(moving), len(bounded)))
            tableau[:columns, :rows] = old
            tableau[columns:, :rows] = self._dense(moving[columns:], bounded[:rows])
            tableau[:, rows:] = self._dense(moving, bounded[rows:])
            self.bases = self.bases._replace(tableau=tableau)

    def note(self, members: Members, places: Array, moved: int) -> bool:
        """Take in the basis that a run ended on. Return whether `bases` was laid out anew."""
        if not self.keeping:
            if not self._repeated(members, places):
                return False
            self.bases, self.keeping = Bases.empty(MAX_BASES, FIRST_ENTRIES), True
            self.fit(members)
            bases.learn(self.bases, members, places, self._reference, moved)
            return True
        self._runs += 1
        if (instances := self.bases.counters[CLOCK] - self._reviewed) >= REVIEW:
            self.served = 1 - self._runs / instances
            self._runs, self._reviewed = 0, self._reviewed + instances
            ranked = self.bases.first_term[self.count]
            if self.served < LEAST_SERVED + ranked / ENTRIES_PER_RUN:
                self._stop()
                self._needed *= 8
                return True
        if bases.learn(self.bases, members, places, self._reference, moved):
            return False
        if self.count < MAX_BASES and len(self.bases.member) < MAX_ENTRIES:
            lists = "member", "place", "step", "limit", "price"
            self.bases = self.bases._replace(
                **{n: np.tile(getattr(self.bases, n), 4) for n in lists}
            )
        else:
            self.bases.halve()
        return True

    def _repeated(self, members: Members, places: Array) -> bool:
        moving, bounded = members.moving, members.bounded
        if not 0 < len(moving) * len(bounded) <= MAX_TABLEAU:
            return False
        tight, key = _signature(places, moving, bounded)
        if tight > MAX_TIGHT:
            return False
        if len(self._seen) >= MAX_SEEN:
            self._seen.clear()
        self._repeats += key in self._seen
        self._seen.add(key)
        return self._repeats >= self._needed
