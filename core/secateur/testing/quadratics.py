"""The kit's quadratic examples. Each is solved by trying every face of its region."""

from collections.abc import Iterator
from itertools import product
from math import inf
from typing import Any

import numpy as np

from ..arrays import Floats
from ..contracts.example import Example
from ..problems.parameters import Values
from ..problems.quadratic import QuadraticProblem
from .answers import within
from .enumeration import best_of


def quadratic_examples(random: np.random.Generator) -> Iterator[Example]:
    root, A = random.uniform(-1, 1, (3, 3)), [[1, 1, 1], [1, -1, 2]]
    full, flat = root.T @ root + np.eye(3) / 2, np.outer([1, -1, 0], [1, -1, 0])
    limits: tuple[Any, Any, Any, Any] = [2, -inf], [2, 2.5], [-1, 0, -2], [3, 2, 1]
    problems = {
        "quadratic program": QuadraticProblem(full, [1, -2, -4], A, *limits, offset=1.5),
        "concave program": QuadraticProblem(-full, [3, 1, 2], A, *limits, sense="max"),
        "singular program": QuadraticProblem(flat, [-1, 0.5, 0.2], A, *limits),
        "mixed quadratic program": QuadraticProblem(full, [1, -2, -4], A, *limits, [1, 0, 0]),
    }
    changes: dict[str, Any] = {
        "its own numbers": {},
        "other costs": {"cost": random.uniform(-5, 5, 3)},
        "other sides": {"row_lower": [0.5, 1], "row_upper": [3, 1]},
        "no room": {"upper": [0, 1, 0.5]},
        "other bounds": {"lower": [1, 0.25, -2], "upper": [2, 0.75, 0.5]},
    }
    for (title, problem), (name, given) in product(problems.items(), changes.items()):
        points = _stationary_points(problem, problem.instance(given))
        yield best_of(f"{title}, {name}", problem, given, points)

    for title, integer in (("open valley", False), ("open valley of whole points", True)):
        valley = QuadraticProblem([[2, -2], [-2, 2]], [-3, 4], [[1, 1]], 2, integer=integer)
        yield Example(f"{title}, no optimum", valley, {"cost": [1, -2]}, status="unbounded")
        yield Example(f"{title}, other costs", valley, {"cost": [1, 1]}, objective=2, x=[1, 1])


def _stationary_points(problem: QuadraticProblem, values: Values) -> Floats:
    """Return the feasible ones among the optima on each face, for each choice of integers."""
    data, size, Q = problem.data(values), problem.size, problem.Q.toarray()
    normals = np.r_[np.eye(size), problem.A.toarray()]
    lower, upper = np.r_[data.lower, data.row_lower], np.r_[data.upper, data.row_upper]
    levels = [[np.nan, *filter(np.isfinite, {*pair})] for pair in zip(lower, upper, strict=True)]
    for column in np.flatnonzero(problem.integer):
        levels[column] = list(np.arange(np.ceil(lower[column]), np.floor(upper[column]) + 1))
    points = np.empty((0, size))
    for sides in map(np.array, product(*levels)):
        rows = normals[held := ~np.isnan(sides)]
        system = np.block([[Q, rows.T], [rows, np.zeros((len(rows),) * 2)]])
        if abs(np.linalg.det(system)) > 1e-9:
            points = np.r_[points, [np.linalg.solve(system, np.r_[-data.cost, sides[held]])[:size]]]
    return points[within(problem, values, points, 1e-9)]
