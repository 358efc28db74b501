"""The problem: where in a fixed text does a pattern first occur?"""

from typing import Any

import numpy as np

import secateur as sc
from secateur.arrays import Floats
from secateur.problems.parameters import Values

#: The most letters in a pattern, unless a problem asks for more.
LONGEST = 256


def letters(name: str, text: str | bytes) -> bytes:
    """Return text as ASCII in upper case."""
    if not isinstance(text, str | bytes) or not text or not text.isascii():
        raise ValueError(f"{name} must be one or more ASCII characters, not {text!r:.40}")
    return (text.encode() if isinstance(text, str) else text).upper()


class Pattern(sc.Parameter):
    """Takes text. Parameters are arrays of one shape, so it holds a code per letter, then zeros."""

    def __init__(self, longest: int) -> None:
        super().__init__("pattern", np.full(longest, np.nan), low=0, high=127, required=True)

    def check(self, value: Any) -> Floats:
        return super().check(self._codes(value))

    def check_batch(self, value: Any) -> Floats:
        if not isinstance(value, str | bytes) and np.iterable(value):
            return super().check_batch([self._codes(pattern) for pattern in value])
        return self.check(value)

    def _codes(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | float):
            return value
        pattern, (longest,) = letters("pattern", value), self.shape
        if len(pattern) > longest:
            raise ValueError(f"pattern has {len(pattern)} letters: raise longest={longest}")
        if b"\0" in pattern:
            raise ValueError("pattern must not hold a NUL character")
        return np.frombuffer(pattern.ljust(longest, b"\0"), np.uint8)


class Search(sc.Problem):
    """Find the first start of `pattern` in `text`, in any letter case. `x` is that one number."""

    def __init__(self, text: str | bytes, longest: int = LONGEST) -> None:
        super().__init__(1, [Pattern(longest)], "min")
        self.text = letters("text", text)

    def objective(self, x: Floats, values: Values) -> float:
        return float(x[0])

    def __repr__(self) -> str:
        return f"Search({len(self.text):,} letters)"


def pattern_of(values: Values) -> bytes:
    """Turn an instance's codes back into letters."""
    return values["pattern"].astype(np.uint8).tobytes().rstrip(b"\0")
