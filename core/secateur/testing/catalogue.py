"""The kit's own examples, for core's problem types."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import combinations, permutations
from math import e, inf
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from .. import generate
from ..arrays import Floats
from ..contracts.example import Example
from ..problems.affine import AffineMap
from ..problems.linear import LinearProblem
from ..problems.parameters import Parameter
from ..problems.path import ShortestPath
from ..problems.selection import Coverage, FacilityLocation
from ..problems.tour import Tour
from .enumeration import best_of, extreme_points, routes
from .quadratics import quadratic_examples

Random = np.random.Generator
Changes = Mapping[str, Mapping[str, Any]]


@cache
def examples() -> tuple[Example, ...]:
    """Return the same examples on every call."""
    kinds = (
        _linear,
        _lopsided,
        _integer,
        quadratic_examples,
        _knapsacks,
        _assignments,
        _routes,
        _tours,
        _selections,
        _files,
    )
    return tuple(example for kind in kinds for example in kind(np.random.default_rng(0)))


def _costs(random: Random, size: int, low: float = -5, high: float = 5) -> dict[str, Any]:
    """Name the problem's own numbers and three other cost vectors, one with ties."""
    costs = random.uniform(low, high, (3, size))
    return {
        "its own numbers": {},
        "other costs": {"cost": costs[0]},
        "third costs": {"cost": costs[1]},
        "whole costs": {"cost": np.ceil(costs[2] / 2)},
    }


def _enumerated(title: str, problem: LinearProblem, changes: Changes) -> Iterator[Example]:
    for name, given in changes.items():
        points = extreme_points(problem, problem.instance(given))
        yield best_of(f"{title}, {name}", problem, given, points)


def _among(
    title: str, problem: Any, changes: Changes, points: Floats, **more: Any
) -> list[Example]:
    return [
        best_of(f"{title}, {name}", problem, given, points, **more)
        for name, given in changes.items()
    ]


def _linear(random: Random) -> Iterator[Example]:
    A: Any = random.uniform(0.5, 3, (6, 3))
    plan = LinearProblem([3, 2, 4], A, row_upper=np.arange(8, 14), sense="max", offset=1.5)
    changes: dict[str, Any] = {
        "other sides": {"row_upper": np.arange(14, 8, -1) / 2},
        "other bounds": {"lower": [0.5, 0.25, 0], "upper": [1, inf, 0.75]},
        "another offset": {"offset": -7},
        "no room": {"lower": 9},
    }
    yield from _enumerated("production plan", plan, _costs(random, 3, -1) | changes)

    A = [[1, 1, 1, 1], [1, -1, 0, 2], [0, 2, -1, 1], [1, 0, -2, 0]]
    sides = [2, -1, -inf, -3], [2, 3, 4, inf]
    blend = LinearProblem([1, -2, 0.5, 1.2], A, *sides, [-2, -inf, 0, -1], [4, 3, inf, 1])
    moved = {"other sides": {"row_lower": [1, 0, -2, -1], "row_upper": [1, 1, 2, 5]}}
    yield from _enumerated("every kind of row and bound", blend, _costs(random, 4) | moved)

    maps = {
        "cost": AffineMap(np.array([0, 1, -1.0]), {"price": sparse.coo_array(np.array(A)[:3, :2])}),
        "row_upper": AffineMap(np.arange(6.0), {"stock": sparse.coo_array(np.ones((6, 1)))}),
    }
    own = {"price": np.array([2.0, 1.0]), "stock": np.array([5.0])}
    cost, supply = maps["cost"](own), maps["row_upper"](own)
    plain = LinearProblem(cost, plan.A, row_upper=supply, sense="max", offset=1.5)
    priced = plain.with_parameters([Parameter(*pair) for pair in own.items()], maps)
    changes = {"other prices": {"price": [0.4, -1.3]}, "more stock": {"stock": [9]}}
    yield from _enumerated("plan with named parameters", priced, changes)

    for title, integer in (("open region", False), ("open lattice", True)):
        region = LinearProblem([2, 1], [[1, 1], [1, -1]], [3, -inf], [inf, 1], integer=integer)
        yield Example(f"{title}, its own numbers", region, objective=3, x=[0, 3])
        yield Example(f"{title}, no optimum", region, {"cost": [1, -1]}, status="unbounded")
        yield Example(f"{title}, other costs", region, {"cost": [1, 2]}, objective=4, x=[2, 1])


def _lopsided(random: Random) -> Iterator[Example]:
    """Shapes with far more rows than columns, and the reverse, whose vertices are plain."""
    sides = 500
    angles = 2 * np.pi * np.arange(2 * sides) / (2 * sides)
    circle = np.c_[np.cos(angles), np.sin(angles)]
    polygon = LinearProblem([1, 2], circle[::2], row_upper=1, lower=-inf)
    yield from _among("polygon", polygon, _costs(random, 2), circle[1::2] / np.cos(angles[1]))
    mixture = LinearProblem(random.uniform(-5, 5, sides), np.ones((1, sides)), 1, 1)
    yield from _among("mixture", mixture, _costs(random, sides), np.eye(sides))


def _integer(random: Random) -> Iterator[Example]:
    A = [[2, 3, 1, 0], [4, -1, 2, 3], [1, 1, 1, 1]]
    sides = [-inf, -2.5, 1], [9.5, 10.5, 5]
    changes: dict[str, Any] = {
        "other sides": {"row_upper": [6.5, 7, 4]},
        "other bounds": {"lower": [1, -1, 0, 0], "upper": [2, 1, 3, 1]},
        "only fractions fit": {"row_lower": [3.2, -inf, 1], "row_upper": [3.8, 10.5, 5]},
    }
    for title, integer in (("integer program", True), ("mixed program", [1, 1, 0, 0])):
        problem = LinearProblem(
            [-3, -4.5, -1, -2.2], A, *sides, lower=-1, upper=3, integer=integer, offset=2
        )
        yield from _enumerated(title, problem, _costs(random, 4) | changes)


def _knapsacks(random: Random) -> Iterator[Example]:
    for title, rows in (("knapsack", 1), ("knapsack with three rows", 3)):
        weights = random.integers(2, 20, (rows, 10))
        room = weights.sum(axis=1) // 2
        worth = weights.mean(axis=0) + random.uniform(0, 4, 10)
        problem = LinearProblem(worth, weights, row_upper=room, upper=1, integer=True, sense="max")
        changes = {
            "less room": {"row_upper": room / 2 + 0.25},
            "items forced in and out": {"lower": np.eye(10)[3], "upper": 1 - np.eye(10)[0]},
            "no room": {"row_upper": -1},
        }
        yield from _enumerated(title, problem, _costs(random, 10, -2, 9) | changes)


def _assignments(random: Random) -> Iterator[Example]:
    """These polytopes have whole vertices, so the answers hold without integrality too."""
    A = np.r_[np.kron(np.eye(4), np.ones(4)), np.kron(np.ones(4), np.eye(4))]
    problem = LinearProblem(random.uniform(1, 9, 16), A, 1, 1, upper=1, integer=True)
    points = np.array([np.eye(4)[list(order)].ravel() for order in permutations(range(4))])
    yield from _among("assignment", problem, _costs(random, 16), points)
    yield from _among("relaxed assignment", problem.relax(), _costs(random, 16), points)

    A = np.r_[np.kron(np.eye(2), np.ones(4)), np.kron(np.ones(2), np.eye(4))]
    problem = LinearProblem(random.uniform(-2, 9, 8), A, 0, 1, upper=1, integer=True, sense="max")
    points = extreme_points(problem, problem.instance({}))
    yield from _among("matching", problem.relax(), _costs(random, 8), points)


def _is_among(points: Floats, x: Floats) -> bool:
    return bool((np.abs(points - x).max(axis=1) < 1e-6).any())


def _routes(random: Random) -> Iterator[Example]:
    one_way, two_way = generate.grid(3, 4), generate.grid(3, 3, two_way=True)
    edges = zip("aabccddeef", "bbcadbecee", strict=True)
    paths = ShortestPath(edges, random.uniform(1, 9, 10), "a", "e", directed=False)
    for title, problem, lowest in (
        ("route on a one-way grid", one_way, -3),
        ("route on a two-way grid", two_way, 0.1),
        ("route on undirected and parallel edges", paths, 0.1),
    ):
        points = routes(problem)
        changes = _costs(random, problem.size, lowest, 9)
        yield from _among(title, problem, changes, points, feasible=partial(_is_among, points))
    cost = np.where(np.arange(two_way.size) == 2, -3, 1)
    yield Example("route past a negative cycle", two_way, {"cost": cost}, status="unbounded")
    yield Example("no route", ShortestPath([(0, 1), (2, 1)], [1, 1], 0, 2), status="infeasible")


def _tours(random: Random) -> Iterator[Example]:
    problem, points = Tour(random.uniform(1, 9, 15)), []
    for order in permutations(range(1, 6)):
        legs = np.zeros((6, 6))
        legs[(0, *order), (*order, 0)] = 1
        points.append((legs + legs.T)[problem.first, problem.second])
    tours, changes = np.unique(points, axis=0), _costs(random, 15, 1, 9)
    yield from _among("tour", problem, changes, tours, feasible=partial(_is_among, tours))


def _selections(random: Random) -> Iterator[Example]:
    subsets = [subset for count in range(3) for subset in combinations(range(7), count)]
    points = np.array([np.isin(range(7), subset) for subset in subsets], dtype=float)
    trap = np.full((7, 6), 0.01)  # The best single item is in no best pair.
    trap[0, :3] = trap[1, 3:] = trap[2, 1:5] = 0.95
    for title, kind, matrix in (
        ("coverage", Coverage, "probabilities"),
        ("facility location", FacilityLocation, "similarities"),
    ):
        own, other = random.uniform(0.05, 0.9, (2, 7, 6))
        changes: Changes = {
            "its own numbers": {},
            f"other {matrix}": {matrix: other},
            "other weights": {"weights": random.uniform(0.1, 3, 6)},
            "a trap for greed": {matrix: trap},
        }
        feasible = partial(_is_among, points)
        for example in _among(title, kind(own, 2), changes, points, feasible=feasible):
            yield replace(example, worst=(1 - 1 / e) * (example.objective or 0))


_MPS = """\
NAME          DIET
ROWS
 N  COST
 G  NEED
 L  MOST
COLUMNS
    A         COST      2              NEED      1
    A         MOST      1
    B         COST      3              NEED      2
RHS
    RHS       NEED      7              MOST      4
BOUNDS
 UP BND       B         2
ENDATA
"""
_LP = "Minimize\n cost: 2 A + 3 B\nSubject To\n need: A + 2 B >= 7\n most: A <= 4\n"
_LP += "Bounds\n B <= 2\nEnd\n"
_GR = "p sp 3 3\na 1 2 4\na 1 3 9\na 2 3 2\n"


def _file(name: str, text: str) -> Callable[[Path], Path]:
    def write(folder: Path) -> Path:
        (folder / name).write_text(text, encoding="ascii")
        return folder / name

    return write


def _files(random: Random) -> Iterator[Example]:
    diet = LinearProblem([2, 3], [[1, 2], [1, 0]], [7, -inf], [inf, 4], upper=[inf, 2])
    example = Example("diet.mps", diet, objective=12, x=[3, 2], source=_file("diet.mps", _MPS))
    yield from (example, replace(example, name="diet.lp", source=_file("diet.lp", _LP)))
    road = ShortestPath([(1, 2), (1, 3), (2, 3)], [4, 9, 2], 1, 3)
    source, ends = _file("road.gr", _GR), {"source": 1, "target": 3}
    yield Example("road.gr", road, objective=6, x=[1, 0, 1], source=source, options=ends)
