import itertools

import numpy as np
import pytest

import secateur as sc

POINTS = np.array(list(itertools.product([0, 1], repeat=10)))


def knapsack(random, rows, items):
    weights = random.integers(1, 1000, (rows, items))
    value = weights.mean(axis=0) + random.uniform(0, 100, items)
    return sc.LinearProblem(
        value, weights, row_upper=weights.sum(axis=1) / 2, upper=1, integer=True, sense="max"
    )


@pytest.mark.parametrize("scale", [1e-10, 1, 1e10])
def test_mips_match_brute_force_at_any_scale(scale):
    random = np.random.default_rng(0)
    problem = knapsack(random, 3, 10)
    feasible = POINTS[(problem.defaults.row_upper[:, None] >= problem.A @ POINTS.T).all(axis=0)]
    solver = sc.Solver(problem, "highs")
    for value in random.random((8, 10)):
        solution = solver.solve(cost=value * scale)
        assert solution.status == "optimal"
        assert solution.x.tolist() == feasible[(feasible @ value).argmax()].tolist()


def test_unbounded_and_infeasible_mips_are_told_apart():
    problem = sc.LinearProblem([-1, 0], [[0, 2]], 2, 2, integer=True)
    solver = sc.Solver(problem, "highs")
    assert solver.solve().status == "unbounded"
    assert solver.solve(row_lower=1, row_upper=1).status == "infeasible"
    assert solver.solve(upper=4).objective == -4


def test_an_open_gap_is_never_called_optimal():
    problem = knapsack(np.random.default_rng(0), 30, 200)
    loose = sc.Solver(problem, "highs", gap=0.2).solve()
    assert loose.status == "approximate"
    assert loose.objective < loose.bound <= 1.2 * loose.objective
    assert sc.Solver(problem, "highs", time_limit=0.05).solve().status == "limit"
