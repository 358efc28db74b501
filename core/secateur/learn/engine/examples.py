"""What training remembers about each example, within a budget."""

import random
from collections.abc import Hashable
from functools import cached_property

from ...arrays import Floats
from ...contracts.memory import Memory

#: The default budget, in bytes, of one loss or layer.
BUDGET = 2**30


class Example:
    """Warm starts, and the true optimum with the bytes of the data that it is optimal for."""

    data: bytes = b""
    optimum: Floats | None = None

    @cached_property
    def memory(self) -> Memory:
        """The memory of the plugin that solves."""
        return Memory()

    @cached_property
    def smoothed(self) -> Memory:
        """The memory of the plugin that smooths."""
        return Memory()

    @cached_property
    def recourse(self) -> Memory:
        """The memory of the plugin that solves a second stage."""
        return Memory()


class Examples:
    """Examples by key, `capacity` at most.

    A full store drops one at random. Dropping the oldest would, with data that comes round every
    epoch, drop each example just before it is needed.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = max(capacity, 1)
        self._by_key: dict[Hashable, Example] = {}
        self._keys: list[Hashable] = []
        self._random = random.Random(0)

    def __len__(self) -> int:
        return len(self._keys)

    def get(self, key: Hashable) -> Example:
        """Return the example with this key, or a new one."""
        example = self._by_key.get(key)
        if example is None:
            example = self._by_key[key] = Example()
            if len(self._keys) < self._capacity:
                self._keys.append(key)
            else:
                place = self._random.randrange(self._capacity)
                del self._by_key[self._keys[place]]
                self._keys[place] = key
        return example
