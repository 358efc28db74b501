"""Keeping a pruner, and what it has learned, in step with a problem that changes."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import secateur as sc
from secateur.arrays import Floats, Mask

from .structure import Structure


class Follower:
    """A pruner that takes new numbers as an instance, and follows a new structure."""

    def __init__(
        self,
        structure: Structure,
        numbers: Mapping[str, Floats],
        integer: Mask,
        arguments: Mapping[str, Any],
    ) -> None:
        self.pruner = sc.Pruner(structure.problem(numbers, integer), **arguments)
        self._hold(structure, numbers, integer)

    def _hold(self, structure: Structure, numbers: Mapping[str, Floats], integer: Mask) -> None:
        self.structure, self._integer = structure, integer.tobytes()
        self._own, self._latest = numbers, numbers
        self._given: dict[str, Any] = {}
        self._problem = self.pruner.problem  # Last, so that an interruption is noticed.

    def solve(
        self, structure: Structure, numbers: Mapping[str, Floats], integer: Mask
    ) -> sc.Solution:
        held = self._problem is self.pruner.problem and integer.tobytes() == self._integer
        if not (held and structure.same(self.structure)):
            if structure.fits(self.structure) and not structure.overlaps(self.structure):
                # The next window under other names: match it by position.
                self.pruner.follow(structure.problem(numbers, integer, named=False))
            self.pruner.follow(structure.problem(numbers, integer))
            self._hold(structure, numbers, integer)
        given = self._given.copy()
        for name, array in numbers.items():
            if array is self._latest[name]:
                continue
            if array.tobytes() == self._own[name].tobytes():  # Backends skip what is left out.
                given.pop(name, None)
            elif name in ("A", "Q"):
                given[name] = structure.matrix(name, array, copy=True)
                given[name].sum_duplicates()  # It then has the pattern of the problem's own.
            else:
                given[name] = array[0] if name == "offset" else array
        self.structure, self._latest, self._given = structure, numbers, given
        return self.pruner.solve(given)

    def suits(self, structure: Structure) -> bool:
        """Whether a model is enough like the last one to gain from what was learned."""
        return structure.fits(self.structure) or structure.overlaps(self.structure)

    def fork(self) -> Self:
        other = copy.copy(self)
        other.pruner = self.pruner.fork()
        return other
