"""Problems over rows, bounds and integrality, whatever their objective."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from math import inf
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np

from ..arrays import Floats, Indices, Mask, as_floats, read_only
from ..messages import choices
from .affine import AffineMap
from .base import Problem
from .coefficients import MatrixRule, VaryingEntries, as_matrix, same_matrix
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


class Polyhedral(Problem):
    """The feasible set and the linear terms. A subclass states the objective.

    Every altered copy starts as a copy of the whole object, so it keeps a subclass's own terms.
    One whose terms run along the columns extends `altered` to take those.
    """

    def __init__(
        self,
        cost: Any,
        A: Any = None,
        row_lower: Any = -inf,
        row_upper: Any = inf,
        lower: Any = 0.0,
        upper: Any = inf,
        integer: Any = False,
        sense: str = "min",
        offset: float = 0.0,
        *,
        names: Sequence[str] | None = None,
        row_names: Sequence[str] | None = None,
    ) -> None:
        if A is None:
            A = np.empty((0, as_floats("cost", cost).size))
        self.A = as_matrix(A, row_names, names)
        rows, columns = self.A.shape
        self._names = _as_names("names", names, columns)
        self._row_names = _as_names("row_names", row_names, rows)
        self.integer = _as_flags(integer, columns)

        def per_row(name: str, value: Any, **limits: Any) -> Parameter:
            default = _spread(name, value, rows, "row")
            return Parameter(name, default, labels=self._row_names, broadcast=True, **limits)

        def per_column(name: str, value: Any, **options: Any) -> Parameter:
            default = _spread(name, value, columns, "column")
            return Parameter(name, default, labels=self._names, **options)

        parameters = [
            per_column("cost", cost),
            Parameter("offset", _one_number("offset", offset)),
            per_row("row_lower", row_lower, low=-inf),
            per_row("row_upper", row_upper, high=inf),
            per_column("lower", lower, low=-inf, broadcast=True),
            per_column("upper", upper, high=inf, broadcast=True),
        ]
        super().__init__(columns, parameters, sense)
        self._fields = {parameter.name: parameter for parameter in parameters}
        self._maps: dict[str, AffineMap] | None = None
        self._entries: tuple[AffineMap, VaryingEntries] | None = None
        self._rule: MatrixRule | None = None
        self._plan: list[_Step] = []
        self._gather_defaults()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._gather_defaults()

    def _gather_defaults(self) -> None:
        self._default_data = LinearData(*(field.default for field in self._fields.values()))

    def with_parameters(
        self,
        parameters: Iterable[Parameter],
        maps: Mapping[str, AffineMap],
        varying_entries: tuple[Indices, Indices] | None = None,
    ) -> Self:
        """Return this problem with other parameters.

        `maps` computes fields of `LinearData` from them; a field without a map is constant. A
        map called "entries" computes A's entries at the (rows, columns) in `varying_entries`.
        """
        problem = self._copy_without("size", "sense")
        Problem.__init__(problem, self.size, parameters, self.sense)
        problem._maps = maps = {
            field: problem._fitted(field, mapping, varying_entries)
            for field, mapping in maps.items()
        }
        problem._entries = None
        if varying_entries is not None and "entries" in maps:
            fill = VaryingEntries(self.A, varying_entries, self._row_names, self._names)
            problem._entries = maps["entries"], fill
        problem._plan, problem._fields = [], dict(self._fields)
        for field in (field for field in LinearData._fields if field in maps):
            places, mapping = None, maps[field]
            if not mapping.inputs.intersection(problem._required):
                problem._fields[field] = own = copy.copy(self._fields[field])
                own.default = problem._evaluate(field, mapping, problem._defaults)
                places, mapping = (None, mapping) if field == "offset" else mapping.moving_part()
            problem._plan.append(problem._step(field, places, mapping))
        problem._gather_defaults()
        return problem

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

    def altered(
        self,
        data: LinearData | None = None,
        *,
        A: Any = None,
        integer: Any = None,
        rows: Indices | None = None,
        columns: Indices | None = None,
        row_names: Sequence[str] | None = None,
    ) -> Self:
        """Return a copy with the standard parameters, and with these for its own numbers.

        `A` may have other rows, if `data` has their sides; they then have `row_names`, or no
        names. Of the result, only `rows` and `columns` are taken, and keep their names.
        """
        data, A = data or self.defaults, self.A if A is None else A
        if row_names is None and A.shape == self.A.shape:
            row_names = self._row_names
        if rows is not None:
            data, A = data.on_rows(rows), A[rows]
            row_names = [row_names[row] if row_names else f"r{row}" for row in rows.tolist()]
        integer = _as_flags(self.integer if integer is None else integer, self.size)
        names: Sequence[str] | None = self._names
        if columns is not None:
            data, A, integer = data.on_columns(columns), A[:, columns], integer[columns]
            names = list(map(self.names.__getitem__, columns.tolist()))
        problem = self._copy_without("A", "integer", "size", "sense")
        Polyhedral.__init__(
            problem,
            A=A,
            integer=integer,
            sense=self.sense,
            names=names,
            row_names=row_names,
            **data._asdict(),
        )
        return problem

    @property
    def rigid(self) -> bool:  # type: ignore[override]
        return self._entries is None

    def _matrix_rule(self, name: str) -> MatrixRule | None:
        if name == "A" and self._rule is None:
            self._rule = MatrixRule(self.A, self._row_names, self._names)
        return self._rule if name == "A" else None

    def with_structure(self, values: Values, previous: Any = None) -> Self:
        given = "A" in values and "A" not in self._parameters
        if self._entries is None:
            if not given:
                return self
            A = values["A"]
        else:
            mapping, fill = self._entries
            for name in mapping.inputs if given else ():
                if values[name] is not self._defaults[name]:
                    raise ValueError(f"A is the whole matrix, so {name!r} cannot set entries too")
            A = values["A"] if given else fill(mapping(values))
        if previous is not None and previous.rigid and same_matrix(A, previous.A):
            return previous
        problem = object.__new__(type(self))
        problem.__dict__.update(self.__dict__, A=A, _entries=None, _rule=None)
        return problem

    def relax(self) -> Self:
        """Return this problem without integrality."""
        problem = self._copy_without("integer")
        problem.integer = _as_flags(False, self.size)
        return problem

    def _copy_without(self, *attributes: str) -> Self:
        problem = copy.copy(self)
        for attribute in attributes:
            del problem.__dict__[attribute]
        return problem

    @property
    def names(self) -> Sequence[str]:
        return self._names or super().names

    @property
    def row_names(self) -> Sequence[str]:
        """A name for each row."""
        return self._row_names or [f"r{index}" for index in range(self.A.shape[0])]

    def axis_names(self) -> tuple[Sequence[Any], Sequence[Any]]:
        return self._row_names or range(self.A.shape[0]), self._names or range(self.size)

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

    def identity(self) -> Any:
        """Return what the fingerprint holds besides the parameters."""
        data = self.defaults
        return [self.A, self.integer, data.cost, data.offset, *data.limits]

    def __repr__(self) -> str:
        rows, columns = self.A.shape
        integer = f", {self.integer.sum()} integer" if self.integer.any() else ""
        return f"{type(self).__name__}({self.sense}, {rows} rows, {columns} columns{integer})"


def _one_number(name: str, value: Any) -> float:
    if (array := as_floats(name, value)).size != 1:
        raise ValueError(f"{name} must be one number, not an array of shape {array.shape}")
    return array.item()


def _spread(name: str, value: Any, count: int, each: str) -> Floats:
    array = as_floats(name, value)
    if array.shape not in ((), (count,)):
        raise ValueError(
            f"{name} must have shape ({count},), one entry per {each} of A, not {array.shape}"
        )
    return array if array.ndim else np.full(count, array)


def _as_flags(integer: Any, count: int) -> Mask:
    if isinstance(integer, bool):
        return read_only(np.full(count, integer))
    flags = _spread("integer", integer, count, "column")
    if not ((flags == 0) | (flags == 1)).all():
        raise ValueError("integer must be True or False, or one such flag per variable")
    return read_only(flags.astype(bool))


def _as_names(name: str, names: Sequence[str] | None, count: int) -> tuple[str, ...] | None:
    if names is not None and (len(names) != count or len(set(names)) != count):
        raise ValueError(f"{name} must hold {count} different names")
    return None if names is None else tuple(names)
