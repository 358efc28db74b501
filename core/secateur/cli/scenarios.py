"""A table of scenarios: one per row, with a column for each number that changes."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Floats
from ..problems.base import Problem
from ..problems.linear import LinearProblem
from ..problems.matrices import is_sparse
from ..problems.parameters import FINITE, Parameter, Values
from .tables import Chunk, Table

#: What a column sets: one entry, by its flat position, of one or two parameters.
Target = tuple[tuple[str, ...], int]


class Scenarios:
    """The rows of a table, as values for a problem's parameters. `options` are a `Table`'s."""

    def __init__(self, path: Path, problem: Problem, **options: Any) -> None:
        targets = dict(targets_of(problem))
        self.table = Table(path, targets, infinite=True, **options)
        self._problem = problem
        columns: dict[str, dict[int, int]] = defaultdict(dict)
        for column, heading in enumerate(self.table.columns):
            names, entry = targets[heading]
            for name in names:
                if (other := columns[name].setdefault(entry, column)) != column:
                    raise ValueError(
                        f"{path}: the columns {self.table.columns[other]!r} and {heading!r} "
                        "set the same number"
                    )
        self._moves = {
            name: (np.array(list(moves)), np.array(list(moves.values())))
            for name, moves in columns.items()
        }

    @property
    def instance_size(self) -> int:
        """How many numbers one scenario's parameters hold."""
        return sum(self._problem.parameter(name).default.size for name in self._moves)

    def check(self) -> int:
        """Read the whole table, so that a bad cell stops a run before it starts. Count the rows."""
        count = 0
        for chunk in self.table.chunks():
            for name, (_, columns) in self._moves.items():
                self._check_range(chunk, self._problem.parameter(name), columns)
            count += len(chunk.rows)
        return count

    def _check_range(self, chunk: Chunk, parameter: Parameter, columns: Any) -> None:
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


def targets_of(problem: Problem) -> Iterator[tuple[str, Target]]:
    """Yield each heading that a column may have. Where two are spelt alike, the later counts."""
    parameters = {n: p for n, p in problem.parameters.items() if not is_sparse(p.default)}
    for name, parameter in parameters.items():
        if not parameter.shape:
            yield name, ((name,), 0)
        for entry, label in enumerate(_labels(problem, parameter)):
            yield f"{name}:{label}", ((name,), entry)
    if isinstance(problem, LinearProblem) and {"row_lower", "row_upper"} <= parameters.keys():
        lower, upper = problem.defaults.row_lower.tolist(), problem.defaults.row_upper.tolist()
        for row, (label, low, high) in enumerate(zip(problem.row_names, lower, upper, strict=True)):
            sides = ("row_lower",) * (low > -FINITE) + ("row_upper",) * (high < FINITE)
            if len(sides) == 1 or low == high:  # A range has no one right-hand side.
                yield f"rhs:{label}", (sides, row)
    if "cost" in parameters:
        for entry, label in enumerate(_labels(problem, parameters["cost"])):
            yield label, (("cost",), entry)


def _labels(problem: Problem, parameter: Parameter) -> Iterable[str]:
    labels: Iterable[Hashable] = np.ndindex(parameter.shape) if parameter.shape else ()
    if parameter.labels is not None:
        labels = parameter.labels
    elif parameter.name in ("row_lower", "row_upper") and isinstance(problem, LinearProblem):
        labels = problem.row_names
    elif parameter.shape == (problem.size,):
        labels = problem.names
    return (",".join(map(str, one)) if isinstance(one, tuple) else str(one) for one in labels)
