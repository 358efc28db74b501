"""Convex quadratic programs, with or without integer variables."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from math import inf
from typing import Any, Self

import numpy as np

from ..arrays import Floats, Indices
from .affine import AffineMap
from .coefficients import MatrixRule, VaryingEntries, as_matrix, same_matrix
from .convexity import ConvexRule, convex
from .fields import LinearData
from .matrices import Matrix
from .parameters import Instances, Parameter, Values
from .polyhedron import Polyhedral


class QuadraticProblem(Polyhedral):
    """Optimise `x @ Q @ x / 2 + cost @ x + offset` over the rows and bounds of a `LinearProblem`.

    `Q` is dense or sparse, whole and symmetric, and positive semidefinite; negative semidefinite
    to maximise. It is kept as a CSR array, and a solve may give another, as it may for `A`.
    """

    _fixes_objective = True

    def __init__(
        self,
        Q: Any,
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
        Q = as_matrix(Q, names, names, "Q")
        if A is None and np.ndim(cost) == 0:
            A = np.empty((0, Q.shape[0]))
        limits = row_lower, row_upper, lower, upper
        super().__init__(cost, A, *limits, integer, sense, offset, names=names, row_names=row_names)
        if Q.shape != (shape := (self.size, self.size)):
            raise ValueError(
                f"Q must have shape {shape}, a row and a column per variable, not {Q.shape}"
            )
        self._hold(convex(Q, self.sign))

    def _hold(self, Q: Matrix) -> Self:
        """In a new object, make a checked matrix the constant Q."""
        self.__dict__.pop("Q", None)
        self.Q = Q
        self._Q_entries: tuple[AffineMap, VaryingEntries] | None = None
        self._Q_rule: ConvexRule | None = None
        return self

    def _convex_rule(self) -> ConvexRule:
        self._Q_rule = self._Q_rule or ConvexRule(self.Q, self._names, self.sign)
        return self._Q_rule

    def _matrix_rule(self, name: str) -> MatrixRule | None:
        return self._convex_rule() if name == "Q" else super()._matrix_rule(name)

    def with_parameters(
        self,
        parameters: Iterable[Parameter],
        maps: Mapping[str, AffineMap],
        varying_entries: tuple[Indices, Indices] | None = None,
        varying_Q: tuple[Indices, Indices] | None = None,
    ) -> Self:
        """As for a `LinearProblem`. A map called "Q" computes the entries at `varying_Q`.

        Those (rows, columns) cover both triangles, and numbers for one place add up.
        """
        others = {field: mapping for field, mapping in maps.items() if field != "Q"}
        problem = super().with_parameters(parameters, others, varying_entries)._hold(self.Q)
        if "Q" in maps:
            if varying_Q is None:
                raise ValueError("a map to Q needs the places of its entries in varying_Q")
            mapping = problem._fitted("entries", maps["Q"], varying_Q)
            fill = VaryingEntries(self.Q, varying_Q, self._names, self._names, "Q")
            with suppress(ValueError):  # Parameters may be placeholders, until a solve uses them.
                problem._hold(convex(fill(mapping(problem._defaults)), self.sign))
            problem._Q_entries = mapping, fill
            problem._maps = {**(problem._maps or {}), "Q": mapping}
        return problem

    def altered(
        self,
        data: LinearData | None = None,
        *,
        Q: Any = None,
        columns: Indices | None = None,
        **changes: Any,
    ) -> Self:
        """As for a `LinearProblem`, and with another `Q`. Columns left out count as zero."""
        Q = self.Q if Q is None else self._convex_rule().check(Q)
        if columns is not None:
            Q = as_matrix(Q[columns][:, columns], None, None, "Q")
        return super().altered(data, columns=columns, **changes)._hold(Q)

    @property
    def rigid(self) -> bool:  # type: ignore[override]
        return self._entries is None and self._Q_entries is None

    def Q_of(self, values: Values) -> Matrix:
        """Return the Q of one instance, or raise ValueError if its parameters give a bad one."""
        given = "Q" in values and "Q" not in self._parameters
        if self._Q_entries is None:
            return values["Q"] if given else self.Q
        mapping, fill = self._Q_entries
        if not given:
            return self._convex_rule().approve(fill(mapping(values)))
        for name in mapping.inputs:
            if values[name] is not self._defaults[name]:
                raise ValueError(f"Q is the whole matrix, so {name!r} cannot set entries too")
        return values["Q"]

    def with_structure(self, values: Values, previous: Any = None) -> Self:
        Q, linear = self.Q_of(values), super().with_structure(values)
        if linear is self and Q is self.Q and self.rigid:
            return self
        rigid = previous is not None and previous.rigid
        if rigid and same_matrix(Q, previous.Q) and same_matrix(linear.A, previous.A):
            return previous
        problem = object.__new__(type(self))
        problem.__dict__.update(linear.__dict__)
        return problem._hold(Q)

    def solve_size(self) -> int | None:
        return None if self.integer.any() else int(self.Q.size + self.A.size + sum(self.A.shape))

    def objective(self, x: Floats, values: Values) -> float:
        data = self.data(values)
        return float((self.Q_of(values) @ x / 2 + data.cost) @ x + data.offset)

    def objectives(self, x: Floats, instances: Instances) -> Floats:
        data = self.data(instances.merged())
        return np.einsum("ij,ij->i", self._times_Q(x, instances) / 2 + data.cost, x) + data.offset

    def objective_gradient(self, x: Floats, instances: Instances) -> Floats:
        return self._times_Q(x, instances) + self.data(instances.merged()).cost

    def _times_Q(self, x: Floats, instances: Instances) -> Floats:
        inputs = self._Q_entries[0].inputs if self._Q_entries else ()
        if instances.varying.keys().isdisjoint({"Q", *inputs}):
            return (self.Q_of(instances.merged()) @ x.T).T
        rows = [self.Q_of(values) @ row for row, values in zip(x, instances, strict=True)]
        return np.reshape(rows, x.shape)

    def pull_back(self, name: str, weights: Mapping[str, Floats], values: Values) -> Floats:
        """As for a `LinearProblem`. A weight called "Q" has the shape of Q, and is dense."""
        rest = {field: weight for field, weight in weights.items() if field != "Q"}
        gradient = super().pull_back(name, rest, values)
        if "Q" in weights and self._Q_entries and name in self._Q_entries[0].inputs:
            mapping, fill = self._Q_entries
            gradient = gradient + mapping.pull_back(name, weights["Q"][..., *fill.places], values)
        return gradient

    def identity(self) -> Any:
        return [*super().identity(), self.Q]
