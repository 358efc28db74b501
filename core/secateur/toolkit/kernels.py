"""Numba helpers for backends. Importing this takes a moment, so do it in `Offer.start`."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..arrays import Floats
from .compiling import Kernel, compiled
from .scaling import cost_noise, unit_between

__all__ = ["cost_unit", "hot_kernel", "inner", "kernel", "lean_kernel", "ordered_kernel"]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function once per install, or once per process where no folder is writable.

    Sums may be reordered; NaN and infinity keep their meaning. Ctrl-C takes effect on its return.
    Use it as a decorator, in place of `numba.njit(cache=True)`. A division by zero gives infinity.
    """
    return compiled(function, error_model="numpy", fastmath={"reassoc", "contract"})


def ordered_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` whose sums keep their order.

    A loop that stores as it sums needs this, or its last bit depends on the arrays' addresses.
    """
    return compiled(function, error_model="numpy", fastmath=False)


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` that makes no array, and so need not count references to those it is given."""
    return compiled(function, error_model="numpy", fastmath={"reassoc", "contract"}, _nrt=False)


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


_cost_noise, _unit_between = ordered_kernel(cost_noise), ordered_kernel(unit_between)


@kernel
def cost_unit(cost: Floats) -> float:
    """`scaling.cost_unit` of a contiguous array, for other kernels to call."""
    # Magnitudes order like their bit patterns, and integer loops vectorise.
    bits = cost.view(np.int64)
    magnitude = np.int64(2**63 - 1)
    largest = np.int64(0)
    for i in range(len(bits)):
        largest = max(largest, bits[i] & magnitude)
    if largest == 0:
        return 1.0
    high = np.int64(largest).view(np.float64)
    noise = np.float64(_cost_noise(high)).view(np.int64)
    smallest = largest
    for i in range(len(bits)):
        size = bits[i] & magnitude
        smallest = min(smallest, size if size > noise else largest)
    return float(_unit_between(np.int64(smallest).view(np.float64), high))
