import itertools

import numpy as np
import pytest

import secateur as sc
from secateur_exact import knapsack as module
from support import DATA, assert_right, needs_data

POINTS = np.array(list(itertools.product([0.0, 1.0], repeat=11)))
WEIGHTS = {
    "whole": lambda random, shape: random.integers(0, 9, shape),
    "even": lambda random, shape: 2e6 * random.integers(1, 500, shape),
    "decimal": lambda random, shape: random.integers(1, 8, shape) / 10,
    "real": lambda random, shape: random.lognormal(0, 1, shape),
}


def knapsack(weights, capacity, sense="max", **changes):
    arguments = {"row_upper": capacity, "upper": 1, "integer": True, "sense": sense} | changes
    return sc.LinearProblem(np.ones(np.shape(weights)[1]), weights, **arguments)


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("kind", WEIGHTS)
def test_batches_match_brute_force(kind, rows):
    random = np.random.default_rng(0)
    for trial in range(24):
        weights = WEIGHTS[kind](random, (rows, 11))
        solver = sc.Solver(knapsack(weights, 1, ["min", "max"][trial % 2], offset=3))
        gain = -solver.problem.sign
        values = np.vstack(
            (
                random.normal(1, 1, (15, 11)),
                random.integers(-1, 4, (15, 11)),
                weights.sum(axis=0) * np.ones((15, 1)),
                weights.sum(axis=0) + weights.mean() * random.random((15, 1)),
            )
        ) * 10.0 ** random.integers(-12, 8)
        # Half of the capacities are met exactly by some packing.
        capacity = POINTS[random.integers(len(POINTS), size=60)] @ weights.T
        capacity[::2] *= random.uniform(0, 2, (30, rows))
        capacity[0, 0], capacity[1, -1] = np.inf, 0
        batch = solver.solve_batch(cost=gain * values, row_upper=capacity, offset=0)
        fits = (capacity[:, None] * (1 + 1e-13) >= POINTS @ weights.T).all(axis=2)
        best = np.where(fits, values @ POINTS.T, 0).max(axis=1)
        assert solver.backend == "exact" and "_stand_in" not in vars(solver._engine.binding.backend)
        assert set(batch.status) == {"optimal"} and set(batch.x.ravel()) <= {0, 1}
        assert (batch.x @ weights.T <= capacity * (1 + 1e-13)).all()
        np.testing.assert_allclose(gain * batch.objective, best, rtol=1e-12)


@pytest.mark.parametrize(("rows", "items"), [(1, 400), (2, 32), (2, 80)])
def test_larger_ones_match_a_general_solver(rows, items):
    random = np.random.default_rng(1)
    problem = knapsack(random.integers(300, 800, (rows, items)) / 100, items * 0.7, offset=2)
    pruner = sc.Pruner(problem)
    assert "0/1 knapsack" in pruner.reason
    for cost in random.uniform(1, 10, (3, items)):
        solution = pruner.solve(cost=cost)
        assert_right(problem, solution, cost=cost)
        assert solution.bound == solution.objective


@pytest.mark.parametrize(
    "change",
    [
        {"upper": 2},
        {"lower": [1, 0, 0]},
        {"lower": -1},
        {"row_lower": 6},
        {"row_upper": -1},
        {"upper": [1, 0, 1]},
    ],
)
def test_what_is_not_a_knapsack_is_declined_or_handed_on(change):
    weights, cost = [[3, 4, 5]], [-1, 5, 2]
    assert sc.Solver(knapsack(weights, 8, **change)).backend != "exact"
    problem = knapsack(weights, 8)
    solver = sc.Solver(problem, "exact")
    assert_right(problem, solver.solve(cost=cost, **change), cost=cost, **change)
    assert_right(problem, solver.solve_batch(cost=[cost] * 2, **change)[1], cost=cost, **change)
    assert solver.solve(cost=cost).objective == 5


def test_other_shapes_are_declined():
    for problem in (
        knapsack([[3, -4, 5]], 8),
        knapsack([[3, 4, 5]], 8, integer=[1, 1, 0]),
        knapsack([[3, 4, 5]] * 3, 8),
    ):
        with pytest.raises(sc.PluginError, match="'exact' cannot solve"):
            sc.Solver(problem, "exact")


def test_an_instance_with_too_many_states_is_handed_on(monkeypatch):
    monkeypatch.setattr(module, "MAX_WORK", 15)
    weights = np.random.default_rng(0).uniform(1, 2, (1, 12))
    problem, cost = knapsack(weights, 8), weights[0] + 0.1
    solver = sc.Solver(problem, "exact")
    assert_right(problem, solver.solve_batch(cost=[cost])[0], cost=cost)
    assert "_stand_in" in vars(solver._engine.binding.backend)


def test_values_equal_to_the_weights_need_no_general_solver():
    weights = np.random.default_rng(0).integers(1, 10**5, (1, 2000))
    solver = sc.Solver(knapsack(weights, weights.sum() // 2))
    solution = solver.solve(cost=weights[0])
    assert solution.objective == weights.sum() // 2 and solution.work < 2e6
    assert "_stand_in" not in vars(solver._engine.binding.backend)


def test_a_huge_value_does_not_drown_the_others():
    solver = sc.Solver(knapsack([[1, 3, 2, 2]], 5))
    assert solver.solve(cost=[1e18, 5, 3, 3]).x.tolist() == [1, 0, 1, 1]
    assert solver.solve(cost=[1e-9, 5e18, 3e18, 4e18]).x.tolist() == [0, 1, 0, 1]


def test_scip_fills_no_table_of_a_large_capacity():
    weights = np.random.default_rng(0).integers(1, 10**5, (1, 100))
    solver = sc.Solver(knapsack(weights, weights.sum() // 2), "scip", options={"limits/nodes": 1})
    assert solver.solve(cost=weights[0] + 1e4).has_x
    scip = solver._engine.binding.backend.state.search._engine._model._model.scip
    assert not scip.getParam("constraints/knapsack/dualpresolving")


@needs_data
def test_the_icon_days_match_a_table_of_capacities():
    icon = np.load(DATA / "energy/icon_knapsack.npz")
    weights, values = icon["weights"].astype(int), icon["y_train"].reshape(-1, 48)
    table = np.zeros((len(values), 181))
    for weight, value in zip(weights, values.T, strict=True):
        table[:, weight:] = np.maximum(table[:, weight:], table[:, :-weight] + value[:, None])
    solver = sc.Solver(knapsack([weights], 60), "exact")
    for capacity in (60, 120, 180):
        batch = solver.solve_batch(cost=values, row_upper=capacity)
        np.testing.assert_allclose(batch.objective, table[:, capacity], rtol=1e-12)


@pytest.mark.parametrize("M", [1e5, 1e9, 1e12, 1e14])
@pytest.mark.parametrize("weight", [1, 1 / 3])
def test_an_item_that_fills_the_knapsack_leaves_no_room(M, weight):
    problem = sc.LinearProblem([5, 2, 2], [[M, weight, weight]], -np.inf, M, 0, 1, True, "max")
    assert sc.Solver(problem).solve().x.tolist() == [1, 0, 0]
