"""A table of scenarios: one per row, with a column for each number that changes."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Floats, Indices
from ..problems.base import Problem
from ..problems.parameters import FINITE, Parameter, Values
from ..problems.path import ShortestPath
from .headings import Target, apart_from, families, headings
from .predictor import Predictor
from .tables import Chunk, Names, Table

#: The columns that give a route's ends, as the numbers that name the nodes.
ENDS = ("source", "target")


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
        ends = ENDS if isinstance(problem, ShortestPath) else ()
        self._ends = {name: columns.pop(name)[0] for name in ends if name in columns}
        self._nodes = _numbered_nodes(problem) if self._ends else {}
        self._moves = {
            name: (np.array(list(moves)), np.array(list(moves.values())))
            for name, moves in columns.items()
        }
        self.instance_size = sum(problem.parameter(name).default.size for name in columns)

    @classmethod
    def read(cls, path: Path, problem: Problem, **options: Any) -> "Scenarios":
        """Open a table whose columns all set something. `options` are a `Table`'s."""
        known = list(families(problem))
        if isinstance(problem, ShortestPath):
            known.append(("", lambda: {name: ((name,), 0) for name in ENDS}))
        names = Names(known)
        table = Table(path, names, infinite=True, **options)
        return cls(table, problem, names.meanings)

    def check(self) -> int:
        """Read the whole table, so that a bad cell stops a run before it starts. Count the rows."""
        total = 0
        for chunk in self.table.chunks():
            for name, (_, columns) in self._moves.items():
                self._check_range(chunk, self._problem.parameter(name), columns)
            for name, column in self._ends.items():
                self._check_nodes(chunk, name, column)
            total += len(chunk.rows)
        return total

    def _check_nodes(self, chunk: Chunk, name: str, column: int) -> None:
        for row, number in zip(chunk.rows, chunk.numbers[:, column].tolist(), strict=True):
            if number not in self._nodes:
                cause = "is not a node of the graph"
                if abs(number) >= 2**53:
                    cause = "has too many digits to name a node"
                raise ValueError(
                    f"{self.table.place(row, column)}: the {name} {number:.16g} {cause}"
                )

    def _check_range(self, chunk: Chunk, parameter: Parameter, columns: Indices) -> None:
        numbers = chunk.numbers[:, columns]
        high = parameter.as_target().high  # An edge's cost is below it, or else infinite.
        above = (numbers > high) & (numbers != parameter.high)
        for row, column in np.argwhere((numbers < parameter.low) | above)[:1]:
            value = numbers[row, column]
            limit = parameter.low if value < parameter.low else high
            rule = f"at {'least' if value < limit else 'most'} {limit:g}"
            raise ValueError(
                f"{self.table.place(chunk.rows[row], columns[column])}: {parameter.name} "
                f"must be {'finite' if abs(limit) == FINITE else rule}, not {value:g}"
            )

    def values(self, numbers: Floats) -> Values:
        """Return the parameters that these rows change, each with a leading axis."""
        values = {
            name: self._problem.parameter(name).check_batch(
                [self._nodes[number] for number in numbers[:, column].tolist()]
            )
            for name, column in self._ends.items()
        }
        for name, (entries, columns) in self._moves.items():
            default = self._problem.parameter(name).default
            flat = np.tile(default.ravel(), (len(numbers), 1))
            flat[:, entries] = numbers[:, columns]
            values[name] = flat.reshape(len(numbers), *default.shape)
        return values


def _numbered_nodes(problem: Any) -> dict[float, Hashable]:
    """Return the nodes whose names are whole numbers that a table's cell holds exactly."""
    spelt = ((str(node), node) for node in problem.nodes)
    numbered = ((int(name), node) for name, node in spelt if re.fullmatch(r"0|-?[1-9][0-9]*", name))
    return {float(number): node for number, node in numbered if abs(number) < 2**53}


class PredictedScenarios:
    """`Scenarios` whose costs, sides or bounds a predictor makes from the table's features."""

    def __init__(self, path: Path, problem: Problem, predictor: Predictor, **options: Any) -> None:
        _, others = headings(problem)
        self._limits = [others[heading] for heading in predictor.limits]
        self._problem, others = problem, apart_from(others, predictor.limits)
        self.table = Table(path, Names.of([*predictor.features, *others]), others="skip", **options)
        self._known = Scenarios(self.table, problem, others)
        if missing := [name for name in predictor.features if name not in self.table.columns]:
            raise ValueError(f"{path} lacks the feature {missing[0]!r}")
        self.table.read_as([column for column in predictor.columns if column.name not in others])
        self._order = [self.table.columns.index(name) for name in predictor.features]
        position = {name: index for index, name in enumerate(problem.names)}
        self._predictor, self._positions = predictor, [position[n] for n in predictor.outcomes]
        self._default, self._clip = problem.parameter("cost").default, problem.clip
        moved = {"cost", *(name for names, _ in self._limits for name in names)}
        sizes = [problem.parameter(name).default.size for name in moved]
        self.instance_size = sum(sizes) + self._known.instance_size

    def check(self) -> int:
        """Read the whole table, and count its rows."""
        return self._known.check()

    def values(self, numbers: Floats) -> Values:
        """Return what is predicted for these rows, and the sides and bounds that they set."""
        predicted, priced = self._predictor(numbers[:, self._order]), len(self._positions)
        values = dict(self._known.values(numbers))
        if priced:
            costs = np.tile(self._default, (len(numbers), 1))
            costs[:, self._positions] = predicted[:, :priced]
            values["cost"] = self._clip("cost", costs)
        for column, (names, entry) in enumerate(self._limits, priced):
            for name in names:
                if name not in values:
                    values[name] = np.tile(self._problem.parameter(name).default, (len(numbers), 1))
                values[name][:, entry] = predicted[:, column]
        return values


AnyScenarios = Scenarios | PredictedScenarios
