"""How parameters set a problem's cost, offset, sides and bounds."""

import copy
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats, Indices, Mask, read_only
from ..messages import choices
from .affine import AffineMap
from .base import Problem
from .coefficients import VaryingEntries
from .parameters import Instances, Parameter, Values


class LinearData(NamedTuple):
    """The numbers of one instance. Those left at their default are the default's own array."""

    cost: Floats
    offset: Floats
    row_lower: Floats
    row_upper: Floats
    lower: Floats
    upper: Floats

    @property
    def limits(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The sides, then the bounds."""
        return self.row_lower, self.row_upper, self.lower, self.upper

    def same_limits(self, other: "LinearData | None") -> bool:
        """Whether both have the very same arrays for their sides and bounds."""
        return (
            other is not None
            and self.row_lower is other.row_lower
            and self.row_upper is other.row_upper
            and self.lower is other.lower
            and self.upper is other.upper
        )

    def on_rows(self, rows: Indices) -> "LinearData":
        """Return the numbers for some of the rows."""
        return self._replace(row_lower=self.row_lower[rows], row_upper=self.row_upper[rows])

    def on_columns(self, columns: Indices | Mask) -> "LinearData":
        """Return the numbers for some of the columns."""
        cost, lower, upper = self.cost[columns], self.lower[columns], self.upper[columns]
        return self._replace(cost=cost, lower=lower, upper=upper)


_OBJECTIVE_FIELDS = ("cost", "offset")


class _Step(NamedTuple):
    """How parameters set one field: the `places` that move (None for all), and the map to them."""

    field: str
    places: Indices | None
    mapping: AffineMap
    copies: bool
    """Whether the map's result is its one input."""
    checked: bool
    """Whether that input's own check will do for the field."""


_pick_fields = itemgetter(*LinearData._fields)


class Fields(Problem):
    """A problem whose instances give a `LinearData`: a parameter for each field, or by maps."""

    def __init__(self, size: int, fields: Sequence[Parameter], sense: str) -> None:
        super().__init__(size, fields, sense)
        self._fields = {field.name: field for field in fields}
        self._maps: dict[str, AffineMap] | None = None
        self._entries: tuple[AffineMap, VaryingEntries] | None = None
        self._plan: list[_Step] = []
        self._gather_defaults()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._gather_defaults()

    def _gather_defaults(self) -> None:
        self._default_data = LinearData(*(field.default for field in self._fields.values()))

    def _adopt(self, maps: dict[str, AffineMap]) -> None:
        """In a new copy that has other parameters, let these maps set the fields."""
        self._maps, self._plan, self._fields = maps, [], dict(self._fields)
        for field in (field for field in LinearData._fields if field in maps):
            places, mapping = None, maps[field]
            if not mapping.inputs.intersection(self._required):
                self._fields[field] = own = copy.copy(self._fields[field])
                own.default = self._evaluate(field, mapping, self._defaults)
                places, mapping = (None, mapping) if field == "offset" else mapping.moving_part()
            self._plan.append(self._step(field, places, mapping))
        self._gather_defaults()

    def _fitted(self, field: str, mapping: AffineMap, places: Any) -> AffineMap:
        """Check that a map fits its field and parameters. Return it, knowing which are scalars."""
        if field in self._fields:
            size = self._fields[field].default.size
        elif field != "entries":
            raise ValueError(f"unknown field {field!r}: {choices(field, self._fields)}")
        elif places is None:
            raise ValueError("a map to entries needs their places in varying_entries")
        else:
            size = len(places[0])
        if not isinstance(mapping, AffineMap):
            raise ValueError(f"the map to {field} must be an AffineMap, not {mapping!r}")
        if mapping.constant.shape != (size,):
            raise ValueError(
                f"the map to {field} must have shape ({size},), not {mapping.constant.shape}"
            )
        shapes = {name: self.parameter(name).shape for name in mapping.inputs}
        for name in mapping.inputs.intersection(mapping.terms):
            if (shapes[name] or (1,)) != (columns := mapping.terms[name].shape[1],):
                raise ValueError(
                    f"the map to {field} has {columns} columns for {name!r}, which must be a flat "
                    f"array of that length, but has shape {shapes[name]}"
                )
        fitted = copy.copy(mapping)
        fitted.scalars = frozenset(name for name, shape in shapes.items() if not shape)
        return fitted

    def _step(self, field: str, places: Indices | None, mapping: AffineMap) -> _Step:
        if not mapping.is_identity():
            return _Step(field, places, mapping, False, False)
        source, target = self.parameter(*mapping.inputs), self._fields[field]
        copies = len(source.shape) == len(target.shape)
        checked = copies and target.low <= source.low <= source.high <= target.high
        return _Step(field, places, mapping, copies, checked)

    @property
    def defaults(self) -> LinearData:
        """The numbers at the problem's own parameter values."""
        return self._default_data

    def data(self, values: Values) -> LinearData:
        """Return the numbers of one instance; or of `Instances.merged()`, with leading axes."""
        if self._maps is None:
            return LinearData._make(_pick_fields(values))
        moved = {}
        for field, (places, numbers) in self.moves(values).items():
            moved[field] = numbers
            if places is not None:
                default = self._fields[field].default
                whole = np.empty(numbers.shape[:-1] + default.shape)
                whole[...], whole[..., places] = default, numbers
                moved[field] = read_only(whole)
        return self._default_data._replace(**moved)

    def moves(self, values: Values) -> dict[str, tuple[Indices | None, Floats]]:
        """Like `data`, but only what may differ from `defaults`, so that large fields cost little.

        Each such field has the places that move, or None for all, and the numbers there.
        """
        defaults = self._defaults
        if self._maps is None:
            return {
                f: (None, values[f]) for f in LinearData._fields if values[f] is not defaults[f]
            }
        moves = {}
        for field, places, mapping, copies, checked in self._plan:
            for name in mapping.inputs:
                if values[name] is not defaults[name]:
                    numbers = values[name] if copies else mapping(values)
                    if not (checked or self._fields[field].allows(numbers)):
                        self._evaluate(field, self._maps[field], values)  # It names the entry.
                    if not copies:
                        numbers = read_only(np.ascontiguousarray(numbers))
                    moves[field] = (
                        places,
                        numbers[..., 0] if field == "offset" and not copies else numbers,
                    )
                    break
        return moves

    def _evaluate(self, field: str, mapping: AffineMap, values: Values) -> Floats:
        result = mapping(values)
        return self._fields[field].check_batch(result[..., 0] if field == "offset" else result)

    def pull_back(self, name: str, weights: Mapping[str, Floats], values: Values) -> Floats:
        """Differentiate the sum of `weights[field] @ data(values).field` by one parameter.

        Each weight has the shape of its field of `LinearData`, after a leading axis of instances
        that all of them, and the result, have or lack alike. A field left out weighs nothing.
        A weight called "entries" has the shape of A, and is dense.
        """
        shape = self.parameter(name).shape
        if self._entries and "entries" in weights:
            weights = {**weights, "entries": weights["entries"][..., *self._entries[1].places]}
        leading: tuple[int, ...] = ()
        for field, weight in weights.items():
            if field not in self._fields and not (field == "entries" and self._entries):
                raise ValueError(f"unknown field {field!r}: {choices(field, self._fields)}")
            leading = np.shape(weight)[: None if field == "offset" else -1]
        gradient = np.zeros(leading + shape)
        if self._maps is None:
            return gradient + weights.get(name, 0.0)
        for field, weight in weights.items():
            if field in self._maps and name in self._maps[field].inputs:
                weight = np.asarray(weight)[..., None] if field == "offset" else weight
                gradient += self._maps[field].pull_back(name, weight, values)
        return gradient

    def fields_set_by(self, name: str) -> list[str]:
        """List the fields of `LinearData` that a parameter sets; "entries" stands for A."""
        self.parameter(name)
        if self._maps is None:
            return [name]
        return [field for field, mapping in self._maps.items() if name in mapping.inputs]

    def check_target(self, target: str) -> None:
        fields = self.fields_set_by(target)
        if not fields or any(field not in _OBJECTIVE_FIELDS for field in fields):
            raise ValueError(
                f"the target {target!r} must appear in the objective and nowhere else, "
                f"but it sets: {', '.join(fields) or 'nothing'}"
            )
        if self._maps and not all(self._maps[field].is_affine_in(target) for field in fields):
            raise ValueError(f"the objective must be affine in the target {target!r}, but is not")

    def slopes(self, target: str, x: Floats, instances: Instances) -> Floats:
        if self._maps is None:
            return x if target == "cost" else np.ones(len(x))
        return self.pull_back(target, {"cost": x, "offset": np.ones(len(x))}, instances.merged())
