"""Answers by brute force, so that the kit's examples owe nothing to any solver."""

from collections.abc import Hashable, Iterator, Mapping
from itertools import combinations, product
from typing import Any

import numpy as np

from ..arrays import Floats
from ..contracts.example import Example
from ..problems.base import Problem
from ..problems.linear import LinearProblem
from ..problems.parameters import Values
from ..problems.path import ShortestPath
from .answers import within


def best_of(
    name: str, problem: Problem, given: Mapping[str, Any], points: Floats, **more: Any
) -> Example:
    """Return the example whose optimum is the best of these feasible points."""
    if not len(points):
        return Example(name, problem, given, status="infeasible", **more)
    values = problem.instance(given)
    worth = np.array([problem.objective(point, values) for point in points])
    best = int((problem.sign * worth).argmin())
    rivals = points[np.abs(worth - worth[best]) < 1e-3]
    x = points[best] if np.allclose(rivals, points[best]) else None
    return Example(name, problem, given, objective=float(worth[best]), x=x, points=points, **more)


def extreme_points(problem: LinearProblem, values: Values) -> Floats:
    """Return every choice of the integer variables, with every vertex of the others."""
    data, whole = problem.data(values), problem.integer
    spans = zip(np.ceil(data.lower[whole]), np.floor(data.upper[whole]), strict=True)
    choices = np.array(list(product(*(np.arange(low, high + 1) for low, high in spans))))
    normals = np.tile(np.r_[problem.A.toarray(), np.eye(problem.size)[~whole]], (2, 1))
    sides = np.r_[data.row_lower, data.lower[~whole], data.row_upper, data.upper[~whole]]
    planes = np.array(list(combinations(np.isfinite(sides).nonzero()[0], (~whole).sum())), int)
    systems = normals[:, ~whole][planes]
    regular = np.abs(np.linalg.det(systems)) > 1e-9
    rest = sides[:, None] - normals[:, whole] @ choices.T
    vertices = np.linalg.solve(systems[regular], rest[planes[regular]])
    points: Floats = np.empty((len(vertices), len(choices), problem.size))
    points[..., whole], points[..., ~whole] = choices, vertices.transpose(0, 2, 1)
    points = points.reshape(-1, problem.size)
    return np.unique(points[within(problem, values, points, 1e-9)].round(10) + 0.0, axis=0)


def routes(problem: ShortestPath) -> Floats:
    """Return every route that visits no node twice, as a 0 or 1 per edge."""

    def onward(visited: list[Hashable], x: Floats) -> Iterator[Floats]:
        if visited[-1] == problem.target:
            yield x
            return
        for edge, ends in enumerate(problem.edges):
            for tail, head in [ends] if problem.directed else [ends, ends[::-1]]:
                if tail == visited[-1] and head not in visited:
                    yield from onward([*visited, head], x + np.eye(problem.size)[edge])

    return np.array(list(onward([problem.source], np.zeros(problem.size))))
