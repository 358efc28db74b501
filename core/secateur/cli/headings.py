"""The headings by which a table's columns name a problem's numbers."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import partial
from itertools import count, repeat

import numpy as np

from ..problems.base import Problem
from ..problems.matrices import is_sparse
from ..problems.parameters import FINITE, Parameter
from ..problems.polyhedron import Polyhedral
from .tables.names import Family, Names

#: What a column sets: one entry, by its flat position, of one or two parameters.
Target = tuple[tuple[str, ...], int]


def families(problem: Problem) -> Iterator[Family]:
    """Yield the headings that a column may have, each meaning a `Target`."""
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


def headings(problem: Problem) -> tuple[dict[str, int], dict[str, Target]]:
    """Return the position of the cost that each heading names; and what the other headings set."""
    targets = Names(families(problem)).everything()
    costs = {heading: entry for heading, (names, entry) in targets.items() if names == ("cost",)}
    return costs, {heading: targets[heading] for heading in targets if heading not in costs}


def apart_from(targets: Mapping[str, Target], taken: Iterable[str]) -> dict[str, Target]:
    """Leave out the headings `taken`, and all others that set any of the same numbers."""
    numbers = {(name, targets[heading][1]) for heading in taken for name in targets[heading][0]}
    return {
        heading: (names, entry)
        for heading, (names, entry) in targets.items()
        if numbers.isdisjoint(zip(names, repeat(entry)))
    }
