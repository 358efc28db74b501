import numpy as np
import pytest

import secateur as sc
from support import assert_right


def matching(edges, nodes, row_lower=-np.inf, **changes):
    A = np.zeros((nodes, len(edges)))
    A[np.transpose(edges), np.arange(len(edges))] = 1
    return sc.LinearProblem(np.ones(len(edges)), A, row_lower, **({"row_upper": 1} | changes))


def complete(left, right):
    return [(a, left + b) for a in range(left) for b in range(right)]


@pytest.mark.parametrize("required", ["none", "left", "all", "some"])
def test_random_graphs_match_a_general_solver(required):
    random, taken = np.random.default_rng(0), 0
    for trial in range(40):
        left = random.integers(2, 5)
        right = left if required == "all" else left + random.integers(-1, 3)
        edges = random.permutation(complete(left, right))
        edges = edges[: len(edges) - random.integers(len(edges) // 2 + 1)]
        must = {
            "none": np.zeros(left + right),
            "left": np.arange(left + right) < left,
            "all": np.ones(left + right),
            "some": random.random(left + right) < 0.8,
        }[required]
        name = random.permutation(left + right)
        problem = matching(
            name[edges],
            left + right,
            must[name.argsort()],
            integer=trial % 3 == 0,
            sense=["min", "max"][trial % 2],
            offset=2,
        )
        solver, costs = sc.Solver(problem), random.integers(-4, 5, (2, len(edges)))
        taken += solver.backend == "exact"
        for cost, solution in zip(costs, solver.solve_batch(cost=costs), strict=True):
            assert_right(problem, solution, cost=cost)
    assert taken >= {"none": 40, "left": 20, "all": 30, "some": 8}[required]


def test_an_assignment_lp_has_duals_that_prove_it():
    problem, costs = matching(complete(5, 5), 10, 1), np.random.default_rng(0).random((2, 25))
    solver, cost = sc.Solver(problem), costs[1].copy()
    solutions = solver.solve(cost=costs[1]), solver.solve_batch(cost=costs)[1]
    costs[:] = 0
    assert "an assignment of 5 to 5" in solver.reason
    for solution in solutions:
        assert solution.duals.sum() == pytest.approx(solution.objective)
        assert solution.reduced_costs == pytest.approx(cost - problem.A.T @ solution.duals)
        assert solution.reduced_costs.min() > -1e-9


@pytest.mark.parametrize(
    "change", [{"row_upper": 2}, {"upper": 0.5}, {"lower": [1, 0, 0, 0, 0, 0]}, {"row_lower": 1}]
)
def test_changed_limits_are_declined_or_handed_on(change):
    edges, cost = complete(2, 3), [1, -2, -3, -4, -1, -6]
    assert sc.Solver(matching(edges, 5, **change)).backend != "exact"
    problem = matching(edges, 5)
    solver = sc.Pruner(problem, "exact")
    assert_right(problem, solver.solve_batch(cost=[cost] * 2, **change)[0], cost=cost, **change)
    assert solver.solve_batch(offset=[0, 1], cost=cost).objective.tolist() == [-8, -7]


def test_odd_cycles_and_parallel_edges_are_declined():
    assert sc.Solver(matching([(0, 1), (1, 2), (0, 2)], 3)).backend != "exact"
    assert sc.Solver(matching([(0, 1), (0, 1), (0, 2)], 3)).backend != "exact"
