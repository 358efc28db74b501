"""A table of scenarios: one per row, with a column for each number that changes."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import partial
from itertools import count, repeat
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Floats, Indices
from ..problems.base import Problem
from ..problems.matrices import is_sparse
from ..problems.parameters import FINITE, Parameter, Values
from ..problems.path import ShortestPath
from ..problems.polyhedron import Polyhedral
from .predictor import Predictor
from .tables import Chunk, Names, Table
from .tables.names import Family

#: What a column sets: one entry, by its flat position, of one or two parameters.
Target = tuple[tuple[str, ...], int]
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
        families = list(_families(problem))
        if isinstance(problem, ShortestPath):
            families.append(("", lambda: {name: ((name,), 0) for name in ENDS}))
        names = Names(families)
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


def headings_of(problem: Problem) -> Names:
    """Return the headings that a column may have, each meaning a `Target`."""
    return Names(_families(problem))


def _families(problem: Problem) -> Iterator[Family]:
    parameters = {n: p for n, p in problem.parameters.items() if not is_sparse(p.default)}
    for name, parameter in parameters.items():
        yield name, partial(_entries, problem, parameter, f"{name}:")
    if isinstance(problem, Polyhedral) and {"row_lower", "row_upper"} <= parameters.keys():
        yield "rhs:", lambda: dict(_right_hand_sides(problem))
    if "cost" in parameters:
        yield "", partial(_entries, problem, parameters["cost"], "")


def _entries(problem: Problem, parameter: Parameter, prefix: str) -> dict[str, Target]:
    headings = map(prefix.__add__, _labels(problem, parameter))
    targets = zip(repeat((parameter.name,)), count())
    return dict(zip(headings if parameter.shape else [parameter.name], targets, strict=False))


def _right_hand_sides(problem: Polyhedral) -> Iterator[tuple[str, Target]]:
    lower, upper = problem.defaults.row_lower.tolist(), problem.defaults.row_upper.tolist()
    for row, (label, low, high) in enumerate(zip(problem.row_names, lower, upper, strict=True)):
        sides = ("row_lower",) * (low > -FINITE) + ("row_upper",) * (high < FINITE)
        if len(sides) == 1 or low == high:  # A range has no one right-hand side.
            yield f"rhs:{label}", (sides, row)


def _labels(problem: Problem, parameter: Parameter) -> Iterable[str]:
    labels: Iterable[Hashable] = np.ndindex(parameter.shape)
    if parameter.labels is not None:
        labels = parameter.labels
    elif parameter.name in ("row_lower", "row_upper") and isinstance(problem, Polyhedral):
        labels = problem.row_names
    elif parameter.shape == (problem.size,):
        labels = problem.names
    return [",".join(map(str, one)) if isinstance(one, tuple) else str(one) for one in labels]


def positions_of(variables: list[str], problem: Problem) -> list[int]:
    position = {name: index for index, name in enumerate(problem.names)}
    return [position[name] for name in variables]


def headings(problem: Problem) -> tuple[dict[str, int], dict[str, Target]]:
    """Return the position of the cost that each heading names; and what the other headings set."""
    targets = headings_of(problem).everything()
    costs = {heading: entry for heading, (names, entry) in targets.items() if names == ("cost",)}
    return costs, {heading: targets[heading] for heading in targets if heading not in costs}


class PredictedScenarios:
    """`Scenarios` whose costs a predictor makes from the table's features."""

    def __init__(self, path: Path, problem: Problem, predictor: Predictor, **options: Any) -> None:
        _, others = headings(problem)
        self.table = Table(path, Names.of([*predictor.features, *others]), others="skip", **options)
        self._known = Scenarios(self.table, problem, others)
        if missing := [name for name in predictor.features if name not in self.table.columns]:
            raise ValueError(f"{path} lacks the feature {missing[0]!r}")
        self._order = [self.table.columns.index(name) for name in predictor.features]
        self._predictor, self._positions = predictor, positions_of(predictor.outcomes, problem)
        self._default, self._clip = problem.parameter("cost").default, problem.clip
        self.instance_size = self._default.size + self._known.instance_size

    def check(self) -> int:
        """Read the whole table, and count its rows."""
        return self._known.check()

    def values(self, numbers: Floats) -> Values:
        """Return the costs for these rows, and the sides and bounds that they set."""
        costs = np.tile(self._default, (len(numbers), 1))
        costs[:, self._positions] = self._predictor(numbers[:, self._order])
        return {"cost": self._clip("cost", costs)} | self._known.values(numbers)


AnyScenarios = Scenarios | PredictedScenarios
