"""Computing a problem's arrays from the Params' present values."""

from array import array
from collections.abc import Callable
from typing import Any

import numpy as np

from secateur.arrays import Floats
from secateur.toolkit.expressions import Layout, Sum, compile_sums

from .expressions import Expander, numbers_of
from .parts import Field
from .watching import same


class Numbers:
    """Some fields that one expander has read, which share one compiled map."""

    def __init__(self, expander: Expander, **fields: Field) -> None:
        self._expander, self._fields = expander, fields
        self._sums: list[Sum] = []
        self._held: bytes | None = None
        self._arrays: dict[str, Floats] = {}

    def arrange(self, **arrangers: Callable[[Floats], Floats]) -> None:
        """Catch up with the fields. Each arranger makes a new array for the problem from one."""
        sums = [number for field in self._fields.values() for number in field.sums.values()]
        if not same(sums, self._sums):
            self._sums, self._leaves = sums, self._expander.leaves.copy()
            count = len(self._leaves)
            layout = Layout([("leaves", at) for at in range(count)], {"leaves": (count,)})
            self._map = compile_sums(sums, layout)
        self._varying, self._held, start = [], None, 0
        for name, field in self._fields.items():
            numbers = np.array(field.numbers)
            if count := len(field.sums):
                places, part = np.fromiter(field.sums, np.int64), slice(start, start + count)
                self._varying.append((name, numbers, places, part, arrangers[name]))
                start += count
            else:
                self._keep(name, arrangers[name](numbers))

    def read(self) -> dict[str, Floats]:
        """Return the arrays: the same ones as last time, where they have not changed."""
        if self._varying and (held := (leaves := values_of(self._leaves)).tobytes()) != self._held:
            self._held, results = held, self._map({"leaves": leaves})
            for name, numbers, places, part, arrange in self._varying:
                numbers[places] = results[part]
                self._keep(name, arrange(numbers))
        return self._arrays

    def _keep(self, name: str, new: Floats) -> None:
        old = self._arrays.get(name)
        if old is None or new.tobytes() != old.tobytes():
            self._arrays[name] = new


def values_of(components: list[Any]) -> Floats:
    """Return the values of Params or variables, or raise ValueError naming one that has none."""
    try:
        values = np.frombuffer(array("d", [component._value for component in components]))
        if not components or (smallest := values[values.argmin()]) == smallest:
            return values
    except (TypeError, ValueError):
        pass
    return np.array(numbers_of(components))
