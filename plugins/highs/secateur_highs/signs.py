"""Signs of reduced costs, kept for each known basis: while the costs stay, none is priced twice.

Whichever duals they came from, signs that hold for the present cost can prove an answer optimal.
The duals that go with the answer are worked out from its basis, so store only that basis's signs.
"""

from typing import NamedTuple

import numpy as np

from secateur.arrays import Array, Indices

from .bases import MAX_BASES
from .sparse import helper

#: The most bytes that they take.
SIGN_BYTES = 2**23


class Signs(NamedTuple):
    """The signs in use, and a store in whose rows the bases take turns.

    Attributes:
        now: One for each variable, and up to three spare.
        stored: Four signs to a byte, one from each quarter of `now`.
        owner: Each row's basis, or -1. Then a flag: 0 if `now` holds for the present cost, else -1.
    """

    now: Array
    stored: Array
    owner: Indices

    @classmethod
    def empty(cls, variables: int) -> "Signs":
        quarter = max(-(-variables // 4), 1)
        rows = min(SIGN_BYTES // quarter + 1, MAX_BASES)
        stored = np.empty((rows, quarter), np.uint8)
        return cls(np.zeros(4 * quarter, np.int8), stored, np.full(rows + 1, -1))


@helper
def forget(signs: Signs) -> None:
    """Void them all, for another cost."""
    if signs.owner[-1] >= 0:
        signs.owner[:] = -1


@helper
def vouch(signs: Signs, hold: bool) -> None:
    """Mark the signs just worked out as good, or else void them all."""
    if hold:
        signs.owner[-1] = 0
    else:
        forget(signs)


@helper
def store(signs: Signs, basis: int) -> None:
    """Keep those in use as this basis's, if they hold."""
    if signs.owner[-1] >= 0:
        row, quarter = basis % len(signs.stored), signs.stored.shape[1]
        signs.owner[row], packed = basis, signs.stored[row]
        packed[:] = 0
        for k in range(4):
            part = signs.now[k * quarter :]
            for i in range(quarter):
                packed[i] |= (part[i] + 1) << 2 * k


@helper
def fetch(signs: Signs, basis: int) -> bool:
    """Put this basis's to use. False if they are not kept."""
    row, quarter = basis % len(signs.stored), signs.stored.shape[1]
    if signs.owner[row] != basis:
        return False
    packed = signs.stored[row]
    for k in range(4):
        part = signs.now[k * quarter :]
        for i in range(quarter):
            part[i] = (packed[i] >> 2 * k & 3) - 1
    return True
