import warnings
from collections import Counter

import numpy as np
import pytest
import torch
from scipy.optimize import minimize

import secateur as sc
from secateur import generate, learn
from secateur_qp.polyhedron import Limits
from secateur_qp.projection import Projector
from support import random_lp


def slsqp(problem, cost, gamma):
    data, A = problem.defaults, problem.A.toarray()
    equal = data.row_lower == data.row_upper
    low, high = np.isfinite(data.row_lower) & ~equal, np.isfinite(data.row_upper) & ~equal
    G, h = np.r_[A[low], -A[high]], np.r_[data.row_lower[low], -data.row_upper[high]]
    rows = [{"type": "ineq", "fun": lambda x: G @ x - h, "jac": lambda x: G}]
    if equal.any():
        rows.append({"type": "eq", "fun": lambda x: A[equal] @ x - data.row_lower[equal]})
    return minimize(
        lambda x: (problem.sign * cost @ x + gamma * x @ x, problem.sign * cost + 2 * gamma * x),
        np.zeros(problem.size),
        jac=True,
        method="SLSQP",
        bounds=np.c_[data.lower, data.upper],
        constraints=rows,
        options={"ftol": 1e-13, "maxiter": 500},
    )


def assert_differences_agree(function, *inputs, step=1e-6, tolerance=1e-5):
    """Compare autograd with central differences along random directions."""
    generator = torch.Generator().manual_seed(0)
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    output = function(*inputs)
    weights = torch.randn(output.shape, generator=generator, dtype=torch.float64)
    with warnings.catch_warnings(action="ignore"):
        gradients = torch.autograd.grad((output * weights).sum(), inputs)
    for _ in range(3):
        moves = [torch.randn(t.shape, generator=generator, dtype=torch.float64) for t in inputs]
        ahead, behind = (
            function(*(t + side * move for t, move in zip(inputs, moves, strict=True)))
            for side in (step, -step)
        )
        found = sum((g * move).sum() for g, move in zip(gradients, moves, strict=True))
        expected = ((ahead - behind) * weights).sum() / (2 * step)
        assert found.item() == pytest.approx(expected.item(), rel=tolerance, abs=tolerance * 10)
    return gradients


@pytest.mark.parametrize("seed", range(40))
def test_random_lps_match_slsqp_and_finite_differences(seed):
    random = np.random.default_rng(seed)
    problem = random_lp(random, random.integers(1, 8), random.integers(3, 10))
    gamma = random.choice([0.05, 0.5])
    layer, costs = learn.QPLayer(problem, gamma), random.normal(size=(3, problem.size))
    for x, cost in zip(layer(torch.tensor(costs)).numpy(), costs, strict=True):
        if (peer := slsqp(problem, cost, gamma)).success:
            assert x == pytest.approx(peer.x, abs=1e-5)
    assert_differences_agree(lambda cost: layer(cost, keys=range(3)), torch.tensor(costs))


@pytest.mark.parametrize(
    "problem",
    [generate.matching(25), generate.matching(110), generate.grid(5, 5), generate.grid(16, 16)],
    ids=["pruned", "sparse", "redundant rows", "redundant and sparse"],
)
def test_larger_problems_warm_and_cold(problem):
    random = np.random.default_rng(0)
    costs = torch.tensor(random.random((3, problem.size)))
    layer = learn.QPLayer(problem, 0.2)
    warm = layer(costs, keys=[0, 1, 2])
    assert warm[2] == pytest.approx(learn.QPLayer(problem, 0.2)(costs[2]), abs=1e-7)
    (gradient,) = assert_differences_agree(
        lambda c: layer(c, keys=[0, 1, 2]), costs, step=1e-7, tolerance=1e-4
    )
    assert gradient.abs().max() > 0.01


def test_gradients_reach_sides_and_bounds_past_duplicate_and_empty_rows():
    A = [[1, 1, 1, 1], [3, 0, 1, 0], [0, 0, 0, 0], [1, -1, 0, 0], [1, -1, 0, 0]]
    problem = sc.LinearProblem(np.zeros(4), A, [2, -9, -1, 0, 0], [2, 0.9, 1, 0, 0])
    layer = learn.QPLayer(problem, 0.5)
    cost = torch.tensor([[-1.0, -0.8, -0.9, -2], [-1, -1, -1.2, -3]], dtype=torch.float64)

    def decide(cost, total, cap, upper):
        lower = torch.cat([total, torch.tensor([-9, -1, 0, 0])])
        sides = torch.cat([total, cap, torch.tensor([1, 0, 0])])
        return layer(cost, row_lower=lower, row_upper=sides, upper=upper)

    numbers = (torch.tensor(value, dtype=torch.float64) for value in ([1.9], [0.8], 1.2))
    assert all(gradient.any() for gradient in assert_differences_agree(decide, cost, *numbers)[1:])


def test_it_says_when_gamma_is_too_small():
    problem = generate.matching(4)
    cost = torch.tensor(problem.defaults.cost, requires_grad=True)
    x = learn.QPLayer(problem, 1e-6)(cost)
    assert x.detach().numpy() == pytest.approx(sc.Solver(problem).solve().x, abs=1e-6)
    with pytest.warns(UserWarning, match="every gradient of QPLayer is zero"):
        (x * torch.arange(16)).sum().backward()
    assert not cost.grad.any()
    with warnings.catch_warnings(action="error"):
        (0 * learn.QPLayer(problem, 0.5)(cost)).sum().backward()


def test_an_infeasible_instance_raises_with_its_index():
    layer = learn.QPLayer(generate.matching(3), 0.1)
    with pytest.raises(learn.SolveError, match="instance 1"):
        layer(torch.ones(2, 9), lower=[[0.0] * 9, [0.5] * 9])


@pytest.mark.parametrize(
    "crossed",
    [
        {"row_upper": [4.0]},
        {"row_lower": [5e-12], "row_upper": [4e-12]},
        {"lower": [3, 0], "upper": [1, 9]},
    ],
    ids=str,
)
@pytest.mark.parametrize("layer", [learn.QPLayer, learn.MIPLayer])
def test_crossed_limits_are_infeasible(layer, crossed):
    numbers = {"row_lower": 5, "row_upper": 5, "upper": 10}
    warm, cost = layer(sc.LinearProblem([1, 2], [[1, 1]], **numbers), 0.5), torch.tensor([1.0, 2])
    assert warm(cost).tolist() == pytest.approx([3, 2])
    with pytest.raises(learn.SolveError, match="'infeasible'"):
        warm(cost, **crossed)
    with pytest.raises(learn.SolveError, match="'infeasible'"):
        layer(sc.LinearProblem([1, 2], [[1, 1]], **numbers | crossed), 0.5)(cost)


def test_sides_may_cross_by_rounding():
    problem = sc.LinearProblem([0, 0], [[1, 1]], 0.1 + 0.2, 0.3)
    assert learn.QPLayer(problem)(torch.zeros(2)).tolist() == pytest.approx([0.15, 0.15])


def test_parameters_in_the_matrix_get_gradients():
    pyo = pytest.importorskip("pyomo.environ")
    m = pyo.ConcreteModel()
    m.value, m.weight = (pyo.Param(range(3), initialize=1.0, mutable=True) for _ in range(2))
    m.x = pyo.Var(range(3), bounds=(0, 1))
    m.room = pyo.Constraint(expr=sum(m.weight[i] * m.x[i] for i in range(3)) <= 1.5)
    m.worth = pyo.Objective(expr=sum(m.value[i] * m.x[i] for i in range(3)), sense=pyo.maximize)
    problem = sc.load(m)
    weight, value = torch.tensor([[1, 1.2, 1.5], [1, 1.1, 1.2]], dtype=torch.float64)
    by_weight, by_value = (learn.QPLayer(problem, 0.5, name) for name in ("weight", "value"))
    tracked = weight.clone().requires_grad_()
    with pytest.raises(ValueError, match="no gradient by weight"):
        learn.MIPLayer(problem, target="value")(value, weight=tracked)
    with pytest.raises(ValueError, match="sets: entries"):
        learn.MIPLayer(problem, target="weight")
    for decide in (lambda v, w: by_value(v, weight=w), lambda v, w: by_weight(w, value=v)):
        assert all(gradient.any() for gradient in assert_differences_agree(decide, value, weight))


def test_a_known_factor_of_the_target_also_acts_through_the_default_gamma():
    pyo = pytest.importorskip("pyomo.environ")
    m = pyo.ConcreteModel()
    m.price, m.volume = (pyo.Param(range(3), initialize=1.0, mutable=True) for _ in range(2))
    m.x = pyo.Var(range(3), bounds=(-99, 99))
    m.all = pyo.Constraint(expr=sum(m.x.values()) == 1)
    m.cost = pyo.Objective(expr=sum(m.volume[i] * m.price[i] * m.x[i] for i in range(3)))
    layer = learn.QPLayer(sc.load(m), target="price")
    price, volume = torch.tensor(1 + np.random.default_rng(0).random((2, 4, 3)))
    for own in (volume, volume[0]):
        assert_differences_agree(lambda price, volume: layer(price, volume=volume), price, own)


def test_routes_come_back_as_flow_on_edges():
    problem = sc.ShortestPath([(0, 1), (2, 1), (0, 2)], [1, 1, 2], 0, 2, directed=False)
    layer, cost = learn.QPLayer(problem, 1.0), torch.tensor([1.0, 1, 2], dtype=torch.float64)
    assert layer(cost).tolist() == pytest.approx([1 / 3, 1 / 3, 2 / 3])
    assert_differences_agree(layer, cost)


def test_new_instances_start_from_the_last_face_and_give_up_where_that_fails(monkeypatch):
    calls = Counter()

    def count(name):
        method = getattr(Projector, name)
        monkeypatch.setattr(Projector, name, lambda *a: calls.update([name]) or method(*a))

    count("_solve")
    problem, random = generate.matching(12), np.random.default_rng(0)
    costs = torch.tensor(random.random((40, 144)))
    x = learn.QPLayer(problem, 0.1)(costs)
    assert calls["_solve"] <= 2
    assert x[-1].numpy() == pytest.approx(slsqp(problem, costs[-1].numpy(), 0.1).x, abs=1e-5)
    monkeypatch.setattr(Projector, "_solve", lambda *_: sc.Status.FAILED)
    monkeypatch.setattr(Projector, "_polish", lambda *_: None)
    count("_polish")
    projector = Projector(problem.A.tocsc())
    for cost in costs.numpy():
        projector.project(cost, Limits(*map(np.array, problem.defaults.limits)), None)
    assert 3 < calls["_polish"] < 8


@pytest.mark.parametrize("method", [learn.QPLayer, learn.CaVE])
def test_a_resumed_fit_repeats_to_the_last_bit(tmp_path, method):
    features, values = generate.costs_from_features(12, 25)

    def weights(name, *stops):
        for epochs in stops:
            torch.manual_seed(0)
            model, layer = torch.nn.Linear(5, 25).double(), method(generate.matching(5))
            learn.fit(model, layer, features, values, epochs, 4, checkpoint=tmp_path / name)
        return model.weight.tolist()

    assert weights("whole", 3) == weights("resumed", 1, 3)
