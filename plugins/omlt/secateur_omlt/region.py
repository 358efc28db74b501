"""A polyhedron that holds every input that a block will ever allow, and ranges over it by LPs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.var import VarData
from pyomo.core.expr.numvalue import is_constant
from pyomo.core.expr.visitor import identify_mutable_parameters, identify_variables
from pyomo.repn import generate_standard_repn
from scipy import sparse

import secateur as sc
from secateur.arrays import Floats, Mask

#: A range is widened by this share of its terms: ten times an LP solver's tolerance.
MARGIN = 1e-6
_EMPTY = "no input meets both the constraints and the bounds"


@dataclass(frozen=True)
class Region:
    """Rows and bounds over some columns, of which the predictor's inputs come first."""

    A: Any
    row_lower: Floats
    row_upper: Floats
    lower: Floats
    upper: Floats

    def box(self, forms: Floats) -> tuple[Floats, Floats]:
        """Bound each row of `forms`, times the columns, by the columns' bounds alone."""
        with np.errstate(invalid="ignore"):
            ends = np.where(forms == 0, 0.0, [forms * self.lower, forms * self.upper])
        return ends.min(axis=0).sum(axis=1), ends.max(axis=0).sum(axis=1)

    def ranges(self, forms: Floats, margin: float = MARGIN) -> tuple[Floats, Floats]:
        """`box`, tightened by two LPs for each form. One without an optimum tightens nothing."""
        low, high = self.box(forms)
        if not (len(forms) and self.A.shape[0]):
            return low, high
        costs = np.r_[forms, -forms]
        limits = self.row_lower, self.row_upper, self.lower, self.upper
        problem = sc.LinearProblem(costs[0], self.A, *limits)
        batch = sc.Pruner(problem, timed=False).solve_batch(cost=costs)
        if (batch.status == sc.Status.INFEASIBLE).all():
            raise ValueError(_EMPTY)
        least = np.where(batch.status == sc.Status.OPTIMAL, batch.objective, -np.inf)
        terms = np.nansum(np.abs(costs * batch.x), axis=1).reshape(2, -1).sum(axis=0)
        least, most = least[: len(forms)] - margin * terms, margin * terms - least[len(forms) :]
        return np.maximum(low, least), np.minimum(high, most)

    def misses(self, centres: Floats, radii: Floats) -> Mask:
        """Tell which boxes of inputs lie wholly beyond some row that holds only inputs."""
        count = centres.shape[1]
        own = np.diff(self.A[:, count:].indptr) == 0
        rows = self.A[own][:, :count].toarray().T
        middle = centres @ rows
        reach = (radii + MARGIN * (radii + np.abs(centres))) @ np.abs(rows)
        beyond = (middle - reach > self.row_upper[own]) | (middle + reach < self.row_lower[own])
        return np.asarray(beyond.any(axis=1))

    def extended(self, rows: Floats, sides: Floats, upper: Floats) -> "Region":
        """Add columns from zero to `upper`, and then the constraints `rows @ columns <= sides`."""
        old = sparse.hstack([self.A, sparse.csr_array((self.A.shape[0], len(upper)))])
        return Region(
            sparse.vstack([old, sparse.csr_array(rows)], format="csr"),
            np.r_[self.row_lower, np.full(len(rows), -np.inf)],
            np.r_[self.row_upper, sides],
            np.r_[self.lower, np.zeros(len(upper))],
            np.r_[self.upper, upper],
        )


def region_of(inputs: Sequence[Any], lower: Floats, upper: Floats, held: Sequence[Any]) -> Region:
    """Relax the constraints that are `held`, and give each input finite bounds."""
    count, limits = len(inputs), np.c_[lower, upper].tolist()
    columns: dict[int, int] = {}
    rows = []

    def entries(form: Any) -> dict[int, float]:
        for variable in form.linear_vars:
            if id(variable) not in columns:
                columns[id(variable)] = len(limits)
                limits.append(_bounds(variable))
        return {columns[id(v)]: c for v, c in zip(form.linear_vars, form.linear_coefs, strict=True)}

    for i, expression in enumerate(inputs):
        if (form := lasting(expression)) is None:
            continue
        if isinstance(expression, VarData) and id(expression) not in columns:
            columns[id(expression)], (low, high) = i, _bounds(expression)
            limits[i] = [max(limits[i][0], low), min(limits[i][1], high)]
        else:
            rows.append((entries(form) | {i: -1.0}, -form.constant, -form.constant))
    for constraint in held:
        if (form := lasting(constraint.body)) is None:
            continue
        low, high = _sides(constraint.lower, constraint.upper)
        rows.append((entries(form), low - form.constant, high - form.constant))

    A = sparse.dok_array((len(rows), len(limits)))
    for number, (row, *_) in enumerate(rows):
        for column, entry in row.items():
            A[number, column] = entry
    sides = np.array([row[1:] for row in rows], dtype=float).reshape(-1, 2)
    low, high = np.array(limits, dtype=float).T
    if (low > high).any():
        raise ValueError(_EMPTY)
    region = Region(A.tocsr(), sides[:, 0], sides[:, 1], low, high)
    # No margin: trees may split at an input's very bound.
    least, most = region.ranges(np.eye(count, len(limits)), 0.0)
    most = np.maximum(least, most)
    for i in np.flatnonzero(~np.isfinite(most - least)).tolist():
        raise ValueError(
            f"input {i} ({inputs[i]}) has no finite bounds that will last: give it some in "
            "bounds=. Those that come from a mutable Param or a fixed variable do not count"
        )
    return replace(region, lower=np.r_[least, low[count:]], upper=np.r_[most, high[count:]])


def _bounds(variable: Any) -> list[float]:
    return _sides(variable.lower, variable.upper, variable.domain.bounds())


def _sides(lower: Any, upper: Any, widest: Any = (None, None)) -> list[float]:
    """Return two limits, of which any that may change gives way to `widest`."""
    sides = []
    for side, other, missing in zip((lower, upper), widest, (-np.inf, np.inf), strict=True):
        side = side if side is not None and _is_number(side) else other
        sides.append(missing if side is None else pyo.value(side))
    return sides


def _is_number(expression: Any) -> bool:
    form = lasting(expression)
    return form is not None and not form.linear_vars


def lasting(expression: Any) -> Any:
    """Return an expression's linear form, unless it has none or that may change."""
    if not is_constant(expression) and (
        any(True for _ in identify_mutable_parameters(expression))
        or any(variable.fixed for variable in identify_variables(expression))
    ):
        return None
    form = generate_standard_repn(expression, quadratic=False)
    return form if form.is_linear() else None
