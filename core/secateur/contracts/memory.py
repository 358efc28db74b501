"""What a pruner learns."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ..arrays import NO_ELEMENTS, Array, Indices, Mask
from .change import Change

#: Rounds for which an element is kept without being needed.
PATIENCE = 96
#: The same for one that a repair added in case, and that no answer has needed yet.
TRIAL = 8
#: An element that was forgotten and came back is kept twice as long, up to this many times.
MAX_DOUBLINGS = 6
#: Forgetting makes backends rebuild, so it waits until this share of the kept set can go.
WORTH_FORGETTING = 0.25

_OWN = "arrays/"
Kind = TypeVar("Kind")


class Memory:
    """The kept elements, plus arrays that only the backend understands.

    Attributes:
        kept: The kept elements, oldest first. Within one `epoch` it only grows at its end.
        mask: True at each kept element.
        epoch: Counts the times that elements were forgotten or renumbered.
        round: Counts the instances that this memory has served.
        arrays: The backend's named NumPy arrays, such as a basis or potentials.
        scratch: None, or one object that the backend compiled from the above, such as a model of
            the kept elements. Give it a class of its own, and read it by `scratch_of`. Core never
            looks inside, and may drop it between two instances: it is not saved, sent, or carried
            to other rows and columns. If it has a method `to_arrays()`, those arrays are. It must
            notice by itself that `kept` has grown, or that `epoch` or the matrix has changed.
    """

    def __init__(self, universe: int = 0) -> None:
        self.kept: Indices = NO_ELEMENTS
        self.mask: Mask = np.zeros(universe, dtype=bool)
        self.epoch = 0
        self.round = 0
        self.arrays: dict[str, Array] = {}
        self.scratch: Any = None
        self._last_needed = np.zeros(universe, dtype=np.int64)
        self._times_forgotten = np.zeros(universe, dtype=np.int8)

    def keep(self, elements: Any, on_trial: bool = False) -> int:
        """Note that these elements are needed now. Return how many were not kept before."""
        if not len(elements):
            return 0
        elements = np.asarray(elements, dtype=np.int64)
        try:
            known = self.mask[elements]
        except IndexError:
            self._enlarge(int(elements.max()) + 1)
            known = self.mask[elements]
        if on_trial:
            self._last_needed[elements[~known]] = self.round - PATIENCE + TRIAL
        else:
            self._last_needed[elements] = self.round
        if known[known.argmin()]:
            return 0
        new = np.array(list(dict.fromkeys(elements[~known].tolist())))
        self.mask[new] = True
        self.kept = np.concatenate((self.kept, new))
        return len(new)

    def forget_stale(self) -> None:
        """Drop the elements that have not been needed for a while."""
        idle = self.round - self._last_needed[self.kept]
        stale = idle > PATIENCE << self._times_forgotten[self.kept].astype(np.int64)
        if stale.sum() > WORTH_FORGETTING * len(self.kept):
            dropped = self.kept[stale]
            self.mask[dropped] = False
            self._times_forgotten[dropped] += self._times_forgotten[dropped] < MAX_DOUBLINGS
            self.kept = self.kept[~stale]
            self.epoch += 1

    def scratch_of(self, kind: type[Kind]) -> Kind | None:
        """Return `scratch` if it is of this class. Another hook may have left its own there."""
        return self.scratch if isinstance(self.scratch, kind) else None

    def backend_arrays(self) -> dict[str, Array]:
        """Return `arrays`, with those that `scratch` can give."""
        own = self.arrays | getattr(self.scratch, "to_arrays", dict)()
        return {name: np.asarray(array) for name, array in own.items()}

    def to_arrays(self) -> dict[str, Array]:
        """Return the memory as named arrays, to save or send. They are not copies."""
        arrays = {_OWN + name: array for name, array in self.backend_arrays().items()}
        arrays["counters"] = np.array([self.round, self.epoch], dtype=np.int64)
        forgotten = np.repeat(np.arange(len(self.mask)), self._times_forgotten)
        if len(self.kept) or len(forgotten):
            arrays |= {"kept": self.kept, "needed": self._last_needed[self.kept]}
            arrays["forgotten"] = forgotten
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], universe: int = 0) -> "Memory":
        """Undo `to_arrays`. Elements outside the universe are dropped: repairs bring them back.

        Only the backend can judge `arrays`, and it must do so before it relies on them.
        """

        def integers(name: str) -> Indices:
            array = np.asarray(arrays.get(name, NO_ELEMENTS))
            plain = array.ndim == 1 and array.dtype.kind in "iu"
            return array.astype(np.int64) if plain else NO_ELEMENTS

        memory = cls(universe)
        memory.arrays = {
            name.removeprefix(_OWN): np.array(array)
            for name, array in arrays.items()
            if name.startswith(_OWN)
        }
        if len(counters := integers("counters")) == 2:
            memory.round, memory.epoch = counters.clip(0, 2**60).tolist()
        kept, needed, forgotten = map(integers, ("kept", "needed", "forgotten"))
        known = (kept >= 0) & (kept < universe)
        memory.keep(kept[known])
        if len(needed) == len(kept):
            memory._last_needed[kept[known]] = needed[known].clip(-PATIENCE, memory.round)
        times = np.bincount(forgotten[(forgotten >= 0) & (forgotten < universe)])
        memory._times_forgotten[: len(times)] = np.minimum(times, MAX_DOUBLINGS)
        return memory

    def unload(self) -> None:
        """Drop `scratch`, after taking the arrays that it can give."""
        self.arrays, self.scratch = self.backend_arrays(), None

    def follow(
        self,
        change: Change,
        arrays: Mapping[str, Mapping[str, float]],
        axes: Sequence[str] = (),
        universe: int = 0,
    ) -> None:
        """Renumber for other rows and columns, as an `Offer` with these attributes declares."""
        before, self.arrays, self.scratch = self.arrays, {}, None
        for name in before.keys() & arrays.keys():
            array, fills = before[name], arrays[name]
            sources, count = change.sources(fills)
            if count and array.shape[-1:] == (count,):
                moved = self.arrays[name] = array.take(sources, axis=-1)
                start = 0
                for axis, fill in fills.items():
                    new = getattr(change, axis) < 0
                    moved[..., start : start + len(new)][..., new] = fill
                    start += len(new)
        if not universe and not len(self.mask):
            return
        sources, count = change.sources(axes) if axes else (NO_ELEMENTS, 0)
        if (count, len(sources)) != (len(self.mask), universe):
            sources = np.full(universe, -1)
        # An entry of -1 reads, or writes, the spare one at the end.
        places = np.full(len(self.mask) + 1, -1)
        places[sources] = np.arange(universe)
        kept = places[self.kept]
        self.kept = kept[kept >= 0]
        self.mask = np.zeros(universe, dtype=bool)
        self.mask[self.kept] = True
        self._last_needed = np.append(self._last_needed, 0)[sources]
        self._times_forgotten = np.append(self._times_forgotten, np.int8(0))[sources]
        self.epoch += 1

    def _enlarge(self, universe: int) -> None:
        arrays: tuple[Array, ...] = self.mask, self._last_needed, self._times_forgotten
        larger = [np.pad(array, (0, universe - len(array))) for array in arrays]
        self.mask, self._last_needed, self._times_forgotten = larger  # At once, for Ctrl-C.
