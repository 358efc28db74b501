"""Numba helpers for backends. Importing this takes a moment, so do it in `Offer.start`."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..arrays import Floats
from .compiling import Kernel, compiled

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function once per install, or once per process where no folder is writable.

    Sums may be reordered; NaN and infinity keep their meaning. Ctrl-C takes effect on its return.
    """
    return compiled(function, error_model="numpy", fastmath={"reassoc", "contract"})


def ordered_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` for a loop that stores as it sums.

    Reordered, its last bit would depend on the arrays' addresses.
    """
    return compiled(function, error_model="numpy", fastmath=False)


def hot_kernel(function: Function) -> Function:
    """A `kernel` that only Python calls, always with the same types and contiguous arrays.

    It is bound to the types of its first call. Numba would work them out on every call, which
    on a small problem takes longer than the kernel does. It may also be made from a `kernel`.
    """
    dispatcher = function if isinstance(function, Kernel) else kernel(function)
    return dispatcher.bound()  # type: ignore[return-value]


@kernel
def inner(a: Floats, b: Floats) -> float:
    """Return `a @ b` on one thread. BLAS would wake a pool of them, and leave it spinning."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def cost_unit(cost: Floats) -> float:
    """Return what to divide costs by before a solver with absolute tolerances sees them.

    The smallest cost becomes 1 if that leaves the largest at most 1e4. A wider spread, such as
    a penalty beside ordinary prices, first lowers the smallest to 1e-2 and then raises the
    largest to 1e18. Dividing by the largest cost would drown the others in the tolerance.
    """
    # Magnitudes order like their bit patterns, and integer loops vectorise.
    bits = cost.view(np.int64)
    magnitude = np.int64(2**63 - 1)
    largest = np.int64(0)
    for i in range(len(bits)):
        largest = max(largest, bits[i] & magnitude)
    if largest == 0:
        return 1.0
    # Below both 1e-14 of the largest and 1e-13, a cost is taken for a rounding error.
    noise = max(min(largest - (np.int64(46) << 52), np.float64(1e-13).view(np.int64)), 0)
    smallest = largest
    for i in range(len(bits)):
        size = bits[i] & magnitude
        smallest = min(smallest, size if size > noise else largest)
    high, low = np.int64(largest).view(np.float64), np.int64(smallest).view(np.float64)
    return float(max(min(max(low, high * 1e-4), low * 1e2), high * 1e-18, 1e-300))
