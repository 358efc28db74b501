"""From a fractional selection to a 0/1 one."""

import numpy as np

from ...arrays import Floats

#: Values this close to 0 or 1 differ from it by rounding error alone.
TOLERANCE = 1e-9


def pipage(x: Floats, random: np.random.Generator) -> Floats:
    """Draw a 0/1 vector whose expectation is `x` and whose sum is the floor or ceiling of its sum.

    Mass moves within pairs of fractional entries until one of each pair is whole. All pairs move
    at once, so each pass halves the fractional entries.
    """
    if x.ndim != 1 or not ((x >= -TOLERANCE) & (x <= 1 + TOLERANCE)).all():
        raise ValueError("x must be a vector of numbers between 0 and 1")
    x = x.astype(np.float64)
    fractional = random.permutation(len(x))
    while len(fractional := fractional[abs(x[fractional] - 0.5) < 0.5 - TOLERANCE]) > 1:
        first, second = fractional[: len(fractional) // 2 * 2].reshape(2, -1)
        total = x[first] + x[second]
        high = np.minimum(total, 1)
        low = total - high
        first_rises = random.random(len(first)) * (high - low) < x[first] - low
        x[first], x[second] = np.where(first_rises, high, low), np.where(first_rises, low, high)
    x[fractional] = random.random(len(fractional)) < x[fractional]
    return (x > 0.5).astype(np.float64)
