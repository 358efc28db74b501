"""A table of past cases: the numbers that came true, what was known, and features."""

import argparse
from itertools import compress
from statistics import mode
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats, Indices
from ..forecasts.columns import Column
from ..messages import choices
from ..problems.affine import AffineMap
from ..problems.base import Problem
from ..problems.fields import LinearData
from ..problems.parameters import Parameter
from . import tables
from .headings import apart_from, headings
from .scenarios import Scenarios

MIN_ROWS = 10
_LIMITS = "row_lower", "row_upper", "lower", "upper"


class History(NamedTuple):
    """A row for each case.

    Attributes:
        true: What came true: every variable's cost; or with `limits`, those at `positions`, and
            then the limits.
        positions: In order, the variables whose costs were in the table.
        limits: The headings of the sides and bounds to predict.
    """

    columns: list[Column]
    features: Floats
    true: Floats
    known: dict[str, Floats]
    positions: list[int]
    limits: list[str]

    @property
    def entries(self) -> Indices:
        """The columns of `true` that were in the table."""
        return np.arange(self.true.shape[1]) if self.limits else np.array(self.positions)

    def take(self, rows: slice) -> "History":
        known = {name: values[rows] for name, values in self.known.items()}
        return self._replace(features=self.features[rows], true=self.true[rows], known=known)


def read(options: argparse.Namespace, problem: Problem) -> History:
    """Read the table that `train` was given."""
    default, path = problem.parameter("cost").default, options.table
    (costs, others), chosen = headings(problem), options.features or []
    if clash := [name for name in (*chosen, *options.categories) if name in costs]:
        raise ValueError(f"{clash[0]!r} names a variable, so it cannot be a feature")
    spelt = tables.Names.of(others).matches
    limits = list(dict.fromkeys(one for name in options.predict for one in spelt(name) or [name]))
    for name in limits:
        if name not in others or others[name][0][0] not in _LIMITS:
            sides = [heading for heading, (names, _) in others.items() if names[0] in _LIMITS]
            raise ValueError(f"--predict: {name!r} is no side or bound: {choices(name, sides)}")
        if name in (*chosen, *options.categories):
            raise ValueError(f"{name!r} is predicted, so it cannot be a feature")
    table = tables.Table(
        path,
        tables.Names.of([*costs, *others, *chosen, *options.categories]),
        others="skip" if chosen else "read",
        **tables.options_from(options),
    )
    chosen = chosen and [*chosen, *options.categories]
    priced = sorted((name for name in table.columns if name in costs), key=costs.__getitem__)
    outcomes, positions = [*priced, *limits], [costs[name] for name in priced]
    is_feature = [name in chosen if chosen else name not in outcomes for name in table.columns]
    features = [*compress(table.columns, is_feature)]
    for name in (*chosen, *options.categories, *limits):
        if name not in table.columns:
            raise ValueError(f"{path} has no column {name!r}")
    if not outcomes:
        raise ValueError(
            f"{path}: no column is named after a variable: {choices('', problem.names)}. "
            "To predict a side or a bound, pass --predict and --first-stage"
        )
    if len(set(positions)) < len(positions):
        raise ValueError(f"{path}: two columns hold the cost of {problem.names[mode(positions)]!r}")
    if not features:
        raise ValueError(f"{path}: every column is predicted, so there are no features")
    free = [name for name in features if name not in others]
    cells = table.cells(free) if options.categories or not table.is_all_plain() else {}
    found = [Column.infer(name, own, name in options.categories) for name, own in cells.items()]
    columns = {name: Column(name) for name in features}
    columns |= {column.name: column for column in table.read_as(found)}
    Scenarios(table, problem, others)  # Refuses a column that sets what another predicts.
    known = Scenarios(table, problem, apart_from(others, limits))
    chunks = list(table.chunks())
    if (count := sum(len(chunk.rows) for chunk in chunks)) < MIN_ROWS:
        raise ValueError(f"{path} has {count} rows; training needs {MIN_ROWS} or more")
    numbers = np.concatenate([chunk.numbers for chunk in chunks])
    observed = numbers[:, [table.columns.index(name) for name in outcomes]]
    if observed[-1].all() and np.allclose(observed[-1], observed[:-1].sum(axis=0), 1e-4, 0):
        row = chunks[-1].rows[-1]
        raise ValueError(f"{path}, row {row}: its costs add up the rows above it: remove that row")
    true = observed
    if not limits:
        true = np.tile(default, (count, 1))
        true[:, positions] = observed
    values = numbers[:, is_feature]
    return History(list(columns.values()), values, true, known.values(numbers), positions, limits)


def target_of(past: History, problem: Any) -> tuple[Problem, str]:
    """Return a problem and its parameter whose values are `past.true`."""
    if not past.limits:
        return problem, "cost"
    from scipy import sparse

    others = headings(problem)[1]
    targets = [(("cost",), at) for at in past.positions] + [others[name] for name in past.limits]
    maps = {}
    for field in LinearData._fields:
        size = problem.parameter(field).default.size
        placed, kept = sparse.lil_array((size, len(targets))), np.ones(size)
        for column, (names, entry) in enumerate(targets):
            if field in names:
                placed[entry, column], kept[entry] = 1.0, 0.0
        terms = {field: sparse.diags_array(kept)} | ({"outcome": placed} if placed.nnz else {})
        maps[field] = AffineMap(np.zeros(size), terms)
    parameters = [*problem.parameters.values(), Parameter("outcome", past.true[0])]
    return problem.with_parameters(parameters, maps), "outcome"
