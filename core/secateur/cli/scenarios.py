"""A table of scenarios: one per row, with a column for each number that changes."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import partial
from itertools import count, repeat
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Floats, Indices
from ..problems.base import Problem
from ..problems.linear import LinearProblem
from ..problems.matrices import is_sparse
from ..problems.parameters import FINITE, Parameter, Values
from .tables import Chunk, Names, Table
from .tables.names import Family

#: What a column sets: one entry, by its flat position, of one or two parameters.
Target = tuple[tuple[str, ...], int]


class Scenarios:
    """The rows of a table, as values for a problem's parameters.

    Args:
        targets: What columns set, by name. The table's other columns set nothing.

    Attributes:
        instance_size: How many numbers one scenario's parameters hold.
    """

    def __init__(self, table: Table, problem: Problem, targets: Mapping[str, Target]) -> None:
        self.table, self._problem = table, problem
        columns: dict[str, dict[int, int]] = defaultdict(dict)
        for column, heading in enumerate(table.columns):
            names, entry = targets.get(heading, ((), 0))
            for name in names:
                if (other := columns[name].setdefault(entry, column)) != column:
                    raise ValueError(
                        f"{table.path}: the columns {table.columns[other]!r} and {heading!r} "
                        "set the same number"
                    )
        self._moves = {
            name: (np.array(list(moves)), np.array(list(moves.values())))
            for name, moves in columns.items()
        }
        self.instance_size = sum(problem.parameter(name).default.size for name in columns)

    @classmethod
    def read(cls, path: Path, problem: Problem, **options: Any) -> "Scenarios":
        """Open a table whose columns all set something. `options` are a `Table`'s."""
        names = headings_of(problem)
        table = Table(path, names, infinite=True, **options)
        return cls(table, problem, names.meanings)

    def check(self) -> int:
        """Read the whole table, so that a bad cell stops a run before it starts. Count the rows."""
        total = 0
        for chunk in self.table.chunks():
            for name, (_, columns) in self._moves.items():
                self._check_range(chunk, self._problem.parameter(name), columns)
            total += len(chunk.rows)
        return total

    def _check_range(self, chunk: Chunk, parameter: Parameter, columns: Indices) -> None:
        numbers = chunk.numbers[:, columns]
        for row, column in np.argwhere((numbers < parameter.low) | (numbers > parameter.high))[:1]:
            value = numbers[row, column]
            limit = parameter.low if value < parameter.low else parameter.high
            rule = f"at {'least' if value < limit else 'most'} {limit:g}"
            raise ValueError(
                f"{self.table.place(chunk.rows[row], columns[column])}: {parameter.name} "
                f"must be {'finite' if abs(limit) == FINITE else rule}, not {value:g}"
            )

    def values(self, numbers: Floats) -> Values:
        """Return the parameters that these rows change, each with a leading axis."""
        values = {}
        for name, (entries, columns) in self._moves.items():
            default = self._problem.parameter(name).default
            flat = np.tile(default.ravel(), (len(numbers), 1))
            flat[:, entries] = numbers[:, columns]
            values[name] = flat.reshape(len(numbers), *default.shape)
        return values


def headings_of(problem: Problem) -> Names:
    """Return the headings that a column may have, each meaning a `Target`."""
    return Names(_families(problem))


def _families(problem: Problem) -> Iterator[Family]:
    parameters = {n: p for n, p in problem.parameters.items() if not is_sparse(p.default)}
    for name, parameter in parameters.items():
        yield name, partial(_entries, problem, parameter, f"{name}:")
    if isinstance(problem, LinearProblem) and {"row_lower", "row_upper"} <= parameters.keys():
        yield "rhs:", lambda: dict(_right_hand_sides(problem))
    if "cost" in parameters:
        yield "", partial(_entries, problem, parameters["cost"], "")


def _entries(problem: Problem, parameter: Parameter, prefix: str) -> dict[str, Target]:
    headings = map(prefix.__add__, _labels(problem, parameter))
    targets = zip(repeat((parameter.name,)), count())
    return dict(zip(headings if parameter.shape else [parameter.name], targets, strict=False))


def _right_hand_sides(problem: LinearProblem) -> Iterator[tuple[str, Target]]:
    lower, upper = problem.defaults.row_lower.tolist(), problem.defaults.row_upper.tolist()
    for row, (label, low, high) in enumerate(zip(problem.row_names, lower, upper, strict=True)):
        sides = ("row_lower",) * (low > -FINITE) + ("row_upper",) * (high < FINITE)
        if len(sides) == 1 or low == high:  # A range has no one right-hand side.
            yield f"rhs:{label}", (sides, row)


def _labels(problem: Problem, parameter: Parameter) -> Iterable[str]:
    labels: Iterable[Hashable] = np.ndindex(parameter.shape)
    if parameter.labels is not None:
        labels = parameter.labels
    elif parameter.name in ("row_lower", "row_upper") and isinstance(problem, LinearProblem):
        labels = problem.row_names
    elif parameter.shape == (problem.size,):
        labels = problem.names
    return [",".join(map(str, one)) if isinstance(one, tuple) else str(one) for one in labels]
