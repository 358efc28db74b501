"""A table of past cases: the costs that came true, what was known, and features."""

import argparse
from itertools import compress
from statistics import mode
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..forecasts.columns import Column
from ..messages import choices
from ..problems.base import Problem
from . import tables
from .headings import headings
from .scenarios import Scenarios

MIN_ROWS = 10


class History(NamedTuple):
    """A row for each case. `costs` has all variables; those at `positions` were in the table."""

    columns: list[Column]
    features: Floats
    positions: list[int]
    costs: Floats
    known: dict[str, Floats]

    def take(self, rows: slice) -> "History":
        known = {name: values[rows] for name, values in self.known.items()}
        return self._replace(features=self.features[rows], costs=self.costs[rows], known=known)


def read(options: argparse.Namespace, problem: Problem) -> History:
    """Read the table that `train` was given."""
    default, path = problem.parameter("cost").default, options.table
    (costs, others), chosen = headings(problem), options.features or []
    if clash := [name for name in (*chosen, *options.categories) if name in costs]:
        raise ValueError(f"{clash[0]!r} names a variable, so it cannot be a feature")
    table = tables.Table(
        path,
        tables.Names.of([*costs, *others, *chosen, *options.categories]),
        others="skip" if chosen else "read",
        **tables.options_from(options),
    )
    chosen = chosen and [*chosen, *options.categories]
    is_outcome = [name in costs for name in table.columns]
    is_feature = [name in chosen if chosen else name not in costs for name in table.columns]
    features = [*compress(table.columns, is_feature)]
    positions = [costs[name] for name in compress(table.columns, is_outcome)]
    if missing := [name for name in (*chosen, *options.categories) if name not in features]:
        raise ValueError(f"{path} has no column {missing[0]!r}")
    if not positions:
        raise ValueError(
            f"{path}: no column is named after a variable: {choices('', problem.names)}"
        )
    if len(set(positions)) < len(positions):
        raise ValueError(f"{path}: two columns hold the cost of {problem.names[mode(positions)]!r}")
    if not features:
        raise ValueError(f"{path}: every column names a variable, so there are no features")
    free = [name for name in features if name not in others]
    cells = table.cells(free) if options.categories or not table.is_all_plain() else {}
    found = [Column.infer(name, own, name in options.categories) for name, own in cells.items()]
    columns = {name: Column(name) for name in features}
    columns |= {column.name: column for column in table.read_as(found)}
    known = Scenarios(table, problem, others)
    chunks = list(table.chunks())
    if (count := sum(len(chunk.rows) for chunk in chunks)) < MIN_ROWS:
        raise ValueError(f"{path} has {count} rows; training needs {MIN_ROWS} or more")
    numbers = np.concatenate([chunk.numbers for chunk in chunks])
    observed = numbers[:, is_outcome]
    if observed[-1].all() and np.allclose(observed[-1], observed[:-1].sum(axis=0), 1e-4, 0):
        row = chunks[-1].rows[-1]
        raise ValueError(f"{path}, row {row}: its costs add up the rows above it: remove that row")
    whole = np.tile(default, (count, 1))
    whole[:, positions] = observed
    values = numbers[:, is_feature]
    return History(list(columns.values()), values, positions, whole, known.values(numbers))
