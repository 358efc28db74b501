"""Array types, and the conversion of users' numbers into them."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

__all__ = ["HUGE", "NO_ELEMENTS", "Array", "Floats", "Indices", "Mask", "as_floats", "read_only"]

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Array = NDArray[Any]

#: Solvers read this magnitude, and anything above it, as infinite.
HUGE = 1e20
NO_ELEMENTS: Indices = np.empty(0, dtype=np.int64)

_FLOAT = np.dtype(np.float64)


def read_only(array: Array) -> Array:
    """Return a view through which nobody can change the array."""
    view = array.view()
    view.setflags(write=False)
    return view


def as_floats(name: str, value: Any) -> Floats:
    """Convert to a contiguous float64 array, without a copy where it is one already.

    Anything but real numbers raises a ValueError that calls the value `name`.
    """
    if type(value) is np.ndarray and value.dtype is _FLOAT and value.flags.c_contiguous:
        return value
    try:
        if isinstance(value, np.ma.MaskedArray):
            value = np.ma.filled(value.astype(np.float64), np.nan)
        array = np.asarray(value)
        if array.dtype.kind in "cmM":
            raise TypeError(f"got {array.dtype}")
        return np.asarray(array, dtype=np.float64, order="C")
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None


def whole_number(name: str, value: Any, least: int = 0) -> int:
    """Return a count as an int, or raise ValueError."""
    whole = isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer())
    if not whole or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)
