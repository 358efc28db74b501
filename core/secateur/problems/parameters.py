"""Named parameters, and the checked values that make an instance."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import HUGE, Floats, Indices, as_floats, read_only
from ..messages import choices

#: One instance: a read-only float64 array for every parameter of the problem.
Values = dict[str, Floats]

FINITE = float(np.nextafter(HUGE, 0))
#: Long arrays are checked in pieces of this many entries, which stay in the processor's cache.
CACHED = 65_536


class Parameter:
    """A named array of numbers that may change from one solve to the next.

    Args:
        name: The keyword that users pass it by.
        default: The problem's own value, which also fixes the shape.
        low, high: The range that every entry must lie in. NaN never passes.
        labels: A name for each entry of a flat parameter. Values may then come as a dict,
            and errors use the names.
        broadcast: Whether one number may stand for every entry.
        required: Whether the default has gaps (NaN) that each instance must fill.
    """

    def __init__(
        self,
        name: str,
        default: Any,
        *,
        low: float = -FINITE,
        high: float = FINITE,
        labels: Sequence[Hashable] | None = None,
        broadcast: bool = False,
        required: bool = False,
    ) -> None:
        self.name = name
        self.low, self.high = low, high
        self.labels = labels
        self.broadcast = broadcast
        self.required = required
        array = as_floats(name, default).copy()
        self.shape = array.shape
        self.default: Floats = read_only(array) if required else self._in_range(array)

    def check(self, value: Any) -> Floats:
        """Return one instance's value as a read-only array, or raise ValueError."""
        array = self._as_array(value)
        if array.shape != self.shape:
            if array.ndim or not self.broadcast:
                raise ValueError(
                    f"{self.name} must have shape {self.shape}, not {array.shape}"
                    + self._advice(array)
                )
            array = np.full(self.shape, array)
        return self._in_range(array)

    def as_target(self) -> "Parameter":
        """Return what checks the predicted and the true values of this parameter in training."""
        return self

    def _advice(self, array: Floats) -> str:
        if array.shape[1:] == self.shape:
            return "; use solve_batch for several"
        flat = len(self.shape) == 1 and array.size == self.default.size
        return "; flatten it, in the order of its entries" if flat else ""

    def check_batch(self, value: Any) -> Floats:
        """Like `check`, but the value may also have a leading axis of instances."""
        if isinstance(value, list | tuple) and value and isinstance(value[0], Mapping):
            value = [self._as_array(row) for row in value]
        array = self._as_array(value)
        if array.ndim and array.shape[1:] == self.shape:
            return self._in_range(array)
        if array.ndim > len(self.shape):
            expected = ", ".join(["instances", *map(str, self.shape)])
            raise ValueError(f"{self.name} must have shape ({expected}), not {array.shape}")
        return self.check(array)

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {label: position for position, label in enumerate(self.labels or ())}

    def _as_array(self, value: Any) -> Floats:
        if type(value) is np.ndarray or self.labels is None or not hasattr(value, "keys"):
            return as_floats(self.name, value)
        # A dict; or a pandas Series or DataFrame, whose labels count if any of them is ours.
        is_dict, labels = isinstance(value, Mapping), list(value.keys())
        if not is_dict:
            ours = sum(label in self._positions for label in labels)
            # Unlabelled data is numbered from 0, which may overlap with labels that start at 1.
            if not ours or (ours < len(labels) and labels == list(range(len(labels)))):
                return as_floats(self.name, value)
        try:
            positions = list(map(self._positions.__getitem__, labels))
        except KeyError as error:
            label = error.args[0]
            raise ValueError(
                f"{self.name} has no entry {label!r}: {choices(label, self.labels)}"
            ) from None
        entries = self._columns(value.values()) if is_dict else as_floats(self.name, value)
        if entries.ndim > 2 or len(set(positions)) < len(positions):
            raise ValueError(f"{self.name} by name must hold one number or list for each name")
        array = np.tile(self.default, (*entries.shape[:-1], 1))
        array[..., positions] = entries
        return array

    def _columns(self, entries: Iterable[Any]) -> Floats:
        """Stack a dict's numbers, or its lists with one number for each instance, as columns."""
        entries = list(entries)
        try:
            return as_floats(self.name, entries).T
        except ValueError:
            columns = [as_floats(self.name, entry) for entry in entries]
            if len({column.shape for column in columns} - {()}) > 1:
                raise ValueError(f"the lists in {self.name} must have one length") from None
            return np.stack(np.broadcast_arrays(*columns), axis=-1)

    def allows(self, array: Floats) -> bool:
        """Whether all these numbers, in whatever shape, lie in the range."""
        if array.size <= CACHED:
            return not array.size or self._fits(array)
        flat = array.ravel()
        return all(self._fits(flat[at : at + CACHED]) for at in range(0, len(flat), CACHED))

    def _in_range(self, array: Floats) -> Floats:
        if not self.allows(array):
            raise ValueError(self._complaint(array))
        return read_only(array)

    def _fits(self, array: Floats) -> bool:
        # argmin and argmax are NumPy's cheapest reductions, and both stop at a NaN.
        return array.item(array.argmin()) >= self.low and array.item(array.argmax()) <= self.high

    def _complaint(self, array: Floats) -> str:
        allowed = (array >= self.low) & (array <= self.high)
        place = [int(i) for i in np.unravel_index(allowed.argmin(), array.shape)]
        found = array[tuple(place)]
        instance = f" of instance {place.pop(0)}" if array.ndim > len(self.shape) else ""
        entry = str(place) if place else ""
        if self.labels is not None and place:
            entry += f" ({self.labels[place[0]]!r})"
        if np.isnan(found):
            rule = "a number (it is NaN or has no value)"
        elif found < self.low:
            rule = f"above {-HUGE:g}" if self.low == -FINITE else f"at least {self.low:g}"
        else:
            rule = f"below {HUGE:g}" if self.high == FINITE else f"at most {self.high:g}"
        return f"{self.name}{entry}{instance} is {found}, but must be {rule}"

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, default=read_only(state["default"]))

    def __repr__(self) -> str:
        return f"Parameter({self.name!r}, shape={self.shape})"


class Instances:
    """A checked batch. `varying` holds the arrays with a leading axis, `shared` the rest."""

    def __init__(self, shared: Values, varying: Values) -> None:
        self.shared = shared
        self.varying = varying

    def __len__(self) -> int:
        return len(next(iter(self.varying.values())))

    def __getitem__(self, index: int) -> Values:
        values = self.shared.copy()
        for name, array in self.varying.items():
            values[name] = array[index, ...]
        return values

    def __iter__(self) -> Iterator[Values]:
        return map(self.__getitem__, range(len(self)))

    def take(self, rows: slice | Indices) -> "Instances":
        """Return some of the instances."""
        varying = {name: read_only(array[rows]) for name, array in self.varying.items()}
        return Instances(self.shared, varying)

    def merged(self) -> Values:
        """Return every parameter, for formulas that broadcast over the leading axis."""
        return self.shared | self.varying
