"""How exact an LP's answer must be. It is judged in the units of `ScaledLp`, and in proportion.

No small miss is safe in itself: a row broken by 1e-10 lets a product flow without an ingredient
that it needs little of. So only what looks like rounding error passes.
"""

#: A value may miss by this share of the largest in its vector, which counts up to `LARGEST`.
NOISE, LARGEST = 1e-12, 1e4
#: A sum may also miss by this share of its terms, up to `TOLERANCE`; and beyond by `ROUNDING`.
SHARE, ROUNDING = 1e-10, 1e-14
#: Reduced costs may miss by more, if over the bounds' widths it is this share of the optimum.
GAP = 1e-11
#: HiGHS's usual tolerance, and the least that it takes.
TOLERANCE, STRICTEST = 1e-7, 1e-10
#: The most by which numbers are magnified, so that HiGHS sees a miss below its least tolerance.
MAX_ZOOM = 2.0**40


def noise_beside(largest: float) -> float:
    """Return the rounding error to expect anywhere in a vector with this largest entry."""
    return NOISE * min(largest, LARGEST)
