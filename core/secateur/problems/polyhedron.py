"""Problems over rows, bounds and integrality, whatever their objective."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import Any, Self

import numpy as np

from ..arrays import Floats, Indices, Mask, as_floats, read_only
from .affine import AffineMap
from .base import Problem
from .coefficients import MatrixRule, VaryingEntries, as_matrix, same_matrix
from .fields import Fields, LinearData
from .parameters import Parameter, Values


class Polyhedral(Fields):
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
        self._rule: MatrixRule | None = None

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
        maps = {field: problem._fitted(field, one, varying_entries) for field, one in maps.items()}
        problem._entries = None
        if varying_entries is not None and "entries" in maps:
            fill = VaryingEntries(self.A, varying_entries, self._row_names, self._names)
            problem._entries = maps["entries"], fill
        problem._adopt(maps)
        return problem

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

    @property
    def is_standard(self) -> bool:
        """Whether the parameters are the fields of `LinearData` themselves."""
        return self._maps is None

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
