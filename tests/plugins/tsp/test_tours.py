import itertools

import numpy as np
import pytest

import secateur as sc
from secateur import generate
from secateur.problems.tour import Tour
from support import insistent


def held_karp(problem, cost):
    cities = problem.cities
    matrix = np.zeros((cities, cities))
    matrix[problem.first, problem.second] = matrix[problem.second, problem.first] = cost
    best = np.full((1 << cities, cities), np.inf)
    best[1, 0] = 0
    for visited in range(1, 1 << cities, 2):
        onward = (best[visited, :, None] + matrix).min(axis=0)
        for city in range(cities):
            if not visited >> city & 1:
                best[visited | 1 << city, city] = onward[city]
    return (best[-1] + matrix[0])[1:].min()


@pytest.mark.parametrize("cities", [3, 5, 11])
def test_tours_match_dynamic_programming(cities):
    problem, random = generate.tour(cities), np.random.default_rng(0)
    solvers = sc.Solver(problem), insistent(problem)
    for step in range(60):
        near = generate.tour(cities, step).parameter("cost").default
        cost = [near, random.normal(size=problem.size), random.integers(3, size=problem.size)][
            step % 3
        ]
        optimum = held_karp(problem, cost)
        for solver, scale in zip(solvers, (1e-10, 1), strict=True):
            solution = solver.solve(cost=cost * scale)
            assert solution.status == "optimal"
            assert solution.objective / scale == pytest.approx(optimum) == cost @ solution.x
            assert sorted(solution.route) == list(range(cities))
    assert solvers[1].stats.full_solves == 0
    assert solvers[1].stats.kept > 0 or cities < 6


def test_large_shared_costs_and_forbidden_edges_hide_nothing():
    problem, random = generate.tour(8), np.random.default_rng(0)
    ring = np.isin(problem.second - problem.first, (1, 7))
    for solver in sc.Solver(problem), insistent(problem):
        for cost in random.random((12, problem.size)):
            assert cost @ solver.solve(cost=cost + 1e9).x <= held_karp(problem, cost) + 1e-5
            cost = np.where(ring | (random.random(problem.size) < 0.5), cost, 1e18)
            solution = solver.solve(cost=cost)
            assert solution.objective == pytest.approx(held_karp(problem, cost)) == solution.bound


def test_a_fractional_lp_is_not_taken_for_a_tour():
    # Two triangles joined by three cheap edges: the subtour LP takes each triangle by halves.
    cost = np.full((6, 6), 10.0)
    for a, b in itertools.product(range(3), repeat=2):
        cost[a, b] = cost[a + 3, b + 3] = 2
        cost[a, a + 3] = cost[a + 3, a] = 1
    assert sc.Solver(Tour(cost)).solve().objective == 10


def test_a_long_stream_forgets_old_subtours():
    pruner = insistent(generate.tour(12))
    for seed in range(500):
        pruner.solve(cost=generate.tour(12, seed).parameter("cost").default)
    assert pruner.memory.epoch > 0
    assert pruner.stats.universe < 500  # It meets over 600.


def test_bad_costs_and_time_limits():
    with pytest.raises(ValueError, match=r"symmetric, but cost\[0, 1\] is 1"):
        Tour(np.arange(16).reshape(4, 4))
    with pytest.raises(ValueError, match="solved exactly"):
        sc.Solver(generate.tour(5), options={"mip_rel_gap": 0.5})
    stopped = sc.Solver(generate.tour(30), time_limit=0).solve()
    assert stopped.status == "limit" and stopped.bound == -np.inf
