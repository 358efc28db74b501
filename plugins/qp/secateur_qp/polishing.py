"""From a guess of the optimal face to the exact projection, checked in each entry's own units."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from secateur.arrays import Floats

from .delicate import NOISIEST, DelicateFace
from .polyhedron import Limits, Projection

#: A guess is amended at most this often.
AMENDMENTS = 12
#: Rows that imply each other may disagree by this share of their terms on the free columns.
DISAGREEMENT = 1e-9
#: However noisy, a multiplier of the wrong sign is let pass only if it moves x by this share.
HARMLESS = 1e-10


class Guess(NamedTuple):
    """Multipliers, and for each row and then each column 1 on its lower limit, -1 on its upper."""

    y: Floats
    pressed: Floats


@np.errstate(all="ignore")  # A wild guess may overflow.
def polish(A: sparse.csc_array, point: Floats, limits: Limits, guess: Guess) -> Projection | None:
    """Return the projection if it is on or near the guessed face, by the KKT conditions."""
    rows, sizes = A.shape[0], abs(A)
    lower, upper = limits.stacked()
    equal = lower == upper
    y, pressed = guess.y, np.where(equal, 1.0, guess.pressed)
    for _ in range(AMENDMENTS):
        held = pressed != 0
        at = np.where(held, np.where(pressed > 0, lower, upper), 0.0)
        try:
            face = DelicateFace(A, held[:rows], ~held[rows:])
        except RuntimeError:
            return None
        found = face.nearest(point, at[:rows], at[rows:], y * held[:rows])
        x, y, noise = found.x, found.y, found.noise
        if not np.isfinite(noise.sum() + y.sum()):
            return None
        x_noise, size = noise[rows:], abs(x).max()
        implied = held[:rows] & ~face.spanning
        noise[:rows] += implied * DISAGREEMENT * (sizes @ (abs(x) * ~held[rows:]))
        value, excused = np.r_[A @ x, x], np.minimum(found.multiplier_noise, HARMLESS * size)
        excused[rows:] += found.rounding
        below, above = value < lower - noise, value > upper + noise
        on_lower, on_upper = value <= lower + noise, value >= upper - noise
        pulling = ~equal & (pressed * np.r_[y, found.z] < -excused)
        slack = held & ~np.where(pressed > 0, on_lower, on_upper) & ~equal
        if not (below | above | pulling | slack).any():
            x, tight = np.where(abs(x) <= x_noise, 0.0, x), on_lower | on_upper
            if x_noise.max() > NOISIEST * (abs(x).max() or _least_scale(point, limits)):
                return None
            x = np.where(on_lower[rows:], limits.lower, np.where(on_upper[rows:], limits.upper, x))
            return Projection(x, y, tight[:rows], ~tight[rows:], delicate=True)
        amended = np.where(below, 1.0, np.where(above, -1.0, pressed))
        amended[pulling | slack] = 0.0
        amended[equal] = 1.0
        if (amended == pressed).all():
            return None
        pressed = amended
    return None


def _least_scale(point: Floats, limits: Limits) -> float:
    """Return a size against which to measure an answer of zero."""
    sizes = abs(np.concatenate(limits))
    return float(sizes[sizes > 0].min(initial=abs(point).max()))
