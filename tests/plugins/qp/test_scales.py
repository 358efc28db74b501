"""Problems built around a known optimum, at scales that strain the tolerances."""

import numpy as np
import pytest
import torch
from scipy.linalg import null_space

import secateur as sc
from secateur import generate, learn


def planted(seed, size=1.0, push=1.0, decades=0.0, columns=None):
    """Return a problem, its optimum at gamma 0.5, and that optimum's Jacobian by the cost."""
    random = np.random.default_rng(seed)
    m, n = random.integers(3, 15), columns or random.integers(2, 20)
    A = random.normal(size=(m, n)) * (random.random((m, n)) < 0.6)
    A *= 10 ** random.uniform(-decades, decades, n)
    A[0] = 2 * A[1]
    A /= np.maximum(np.linalg.norm(A, axis=1, keepdims=True), 1e-30)
    x = size * random.normal(size=n)

    def limits(values, tight_share):
        count = len(values)
        presses = random.choice([-1, 1], count) * (random.random(count) < tight_share)
        room = size * random.choice([0.3, 2, np.inf], (2, count))
        room[:, (presses != 0) & (random.random(count) < 0.3)] = 0
        room[0, presses > 0] = room[1, presses < 0] = 0
        return values - room[0], values + room[1], presses * random.uniform(0.1, 2, count)

    *sides, y = limits(A @ x, 0.6)
    *bounds, z = limits(x, 0.95 if columns else 0.5)
    along = null_space(np.r_[A[y != 0], np.eye(n)[z != 0]], rcond=1e-12)
    cost = size * push * (A.T @ y + z) - x
    return sc.LinearProblem(cost, A, *sides, *bounds), x, -along @ along.T


@pytest.mark.filterwarnings("ignore:every gradient")
@pytest.mark.parametrize(
    ("scales", "seeds", "tolerance"),
    [
        ({"size": 1e6}, 15, 1e-6),
        ({"size": 1e-7}, 30, 1e-6),
        ({"push": 1e6}, 15, 1e-5),
        ({"push": 1e-5}, 15, 1e-6),
        ({"decades": 2.5}, 30, 1e-6),
        ({"decades": 4}, 60, 1e-6),
        ({"decades": 2.5, "columns": 1000}, 1, 1e-6),
    ],
    ids=str,
)
def test_decisions_and_gradients_hold_at_any_scale(scales, seeds, tolerance):
    size = scales.get("size", 1)
    for seed in range(seeds):
        problem, x, jacobian = planted(seed, **scales)
        layer, weights = learn.QPLayer(problem, 0.5), np.cos(np.arange(problem.size))
        for _ in ("cold", "warm"):
            cost = torch.tensor(problem.defaults.cost, requires_grad=True)
            found = layer(cost, keys=0)
            found.backward(torch.tensor(weights))
            assert found.detach().numpy() == pytest.approx(x, abs=tolerance * size)
            assert cost.grad.numpy() == pytest.approx(jacobian @ weights, abs=1e-4)
            layer(1.3 * cost, keys=0)


@pytest.mark.parametrize("decades", [3, 4])
def test_nearly_parallel_rows_do_not_pass_a_wrong_point_as_exact(decades):
    for seed in (0, 5, 16, 22, 66, 72, 83, 134, 286, 304):
        problem, x, _ = planted(seed, decades=decades)
        layer, cost = learn.QPLayer(problem, 0.5), torch.tensor(problem.defaults.cost)
        assert layer(cost, keys=0).numpy() == pytest.approx(x, abs=3e-6)
        layer(1.3 * cost, keys=0)
        assert layer(cost, keys=0).numpy() == pytest.approx(x, abs=3e-6)


def test_redundant_rows_may_differ_by_rounding():
    problem = sc.LinearProblem([-1, -2], [[1, 1], [1, 1]], [2, 2 + 1e-10], [2, 2 + 1e-10])
    x = learn.QPLayer(problem, 0.5)(torch.tensor(problem.defaults.cost))
    assert x.tolist() == pytest.approx([0.5, 1.5], abs=1e-9)


def test_a_big_m_row_holds_back_the_gradient():
    problem = sc.LinearProblem([-3, -4, 0], [[1, 1, -1e6]], row_upper=1, upper=[9, 9, 0])
    jacobian = torch.autograd.functional.jacobian(
        learn.QPLayer(problem, 2.0), torch.tensor(problem.defaults.cost)
    )
    assert jacobian[:2, :2].numpy() == pytest.approx(np.array([[-1, 1], [1, -1]]) / 8)


def test_a_tiny_gamma_gives_the_vertex_or_an_error():
    problem = generate.knapsack(10, 2).relax()
    costs = np.random.default_rng(0).random((6, 10)) + 0.1
    layer = learn.QPLayer(problem, 1e-12)
    layer(torch.tensor(costs).flip(0), keys=range(6))
    vertices = sc.Solver(problem).solve_batch(cost=costs).x
    assert layer(torch.tensor(costs), keys=range(6)).numpy() == pytest.approx(vertices, abs=1e-4)
    with pytest.raises(learn.SolveError, match="gamma=1e-40"):
        learn.QPLayer(problem, 1e-40)(torch.tensor(costs))


@pytest.mark.parametrize("gap", [1, 1e-3, 1e-5])
def test_a_narrowly_empty_polyhedron_is_called_infeasible(gap):
    problem = sc.LinearProblem([1, 2], [[1, 1], [1, 1]], [1 + gap, 0], [9, 1])
    with pytest.raises(learn.SolveError, match="'infeasible'"):
        learn.QPLayer(problem)(torch.ones(2))
