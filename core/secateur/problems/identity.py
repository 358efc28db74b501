"""Telling problems apart, across processes and releases.

Saved files hold fingerprints, so a change to what is hashed here, or how, locks users out of them.
"""

import hashlib
from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from .base import Problem


def fingerprint(problem: Problem) -> str:
    """Hash a problem's sense, size, parameters with their own values, and fixed structure.

    The structure is what its `identity()` method returns or, without
    one, its public attributes: numbers, text, arrays, and collections of those.
    """
    defaults = {name: parameter.default for name, parameter in problem.parameters.items()}
    digest = hashlib.sha256()
    for piece in _encode([problem.sense, problem.size, defaults, _structure(problem)]):
        digest.update(piece)
    return digest.hexdigest()


def _structure(problem: Problem) -> Any:
    if callable(identity := getattr(problem, "identity", None)):
        return identity()
    # What the class also defines, such as a cached property, may or may not be there yet.
    # Saved files also leave out an attribute called "structure".
    return {
        name: value
        for name, value in vars(problem).items()
        if not name.startswith("_") and not hasattr(type(problem), name) and name != "structure"
    }


def _encode(value: Any) -> Iterator[bytes]:
    """Spell a value in bytes that depend on no dtype, byte order or hash seed."""
    if isinstance(value, str | bytes):
        text = value.encode("utf-8", "backslashreplace") if isinstance(value, str) else value
        yield b"text %d:" % len(text)
        yield text
    elif isinstance(value, Integral | np.bool_):
        yield b"number %d:" % int(value)
    elif isinstance(value, Real):
        number = float(value)
        yield from _encode(int(number) if number.is_integer() else number.hex())
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        numbers = np.where(np.isnan(value), np.nan, value.astype(np.float64) + 0.0)
        yield from _encode(value.shape)
        yield numbers.astype("<f8").tobytes()
    elif isinstance(value, np.ndarray):
        yield from _encode(value.tolist())
    elif hasattr(value, "tocsr"):
        matrix = value.tocsr(copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        yield from _encode([matrix.shape, matrix.indptr, matrix.indices, matrix.data])
    elif isinstance(value, Mapping | set | frozenset):
        items = value.items() if isinstance(value, Mapping) else value
        yield from _encode(sorted(b"".join(_encode(item)) for item in items))
    elif isinstance(value, list | tuple):
        yield b"list %d:" % len(value)
        for item in value:
            yield from _encode(item)
    else:
        yield b"other:"
