"""Checking claims of unboundedness.

HiGHS's primal simplex sometimes reports a ray that runs into a finite bound (it does on Netlib's
80bau3b once the costs move), so no such claim is taken on trust.
"""

import numpy as np

from secateur.arrays import HUGE, Floats, Indices

#: A rate below this share of the largest is rounding error.
NOISE = 1e-10


def normalised(ray: Floats) -> Floats:
    """Scale a ray so that its largest entry is 1, and drop its rounding errors."""
    largest = np.abs(ray).max(initial=0.0)
    return np.where(np.abs(ray) > NOISE * largest, ray / (largest or 1.0), 0.0)


def blocked(rate: Floats, lower: Floats, upper: Floats, scale: Floats | float = 1.0) -> Indices:
    """Return the variables that, moving at these rates, meet a limit."""
    limit = np.where(rate > 0, upper, lower)
    return ((np.abs(rate) > NOISE * scale) & (np.abs(limit) < HUGE)).nonzero()[0]
