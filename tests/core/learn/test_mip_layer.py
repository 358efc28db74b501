import numpy as np
import pytest
import torch
from scipy import sparse

import secateur as sc
from secateur import generate, learn

pytest.importorskip("pyscipopt")
KNAPSACK = generate.knapsack(10, 2)
VALUES = torch.tensor(np.random.default_rng(0).uniform(1, 10, (6, 10)))


def test_cuts_bring_the_smoothed_decision_to_the_integer_optimum():
    optimum = sc.Solver(KNAPSACK).solve_batch(cost=VALUES.numpy())
    excess = []
    for max_cuts in (0, 2, None):
        x = learn.MIPLayer(KNAPSACK, 1e-3, max_cuts)(VALUES)
        excess.append(((x * VALUES).sum(1).numpy() - optimum.objective).mean())
    assert excess[0] > excess[1] >= excess[2] > -1e-3
    assert excess[2] < 0.1 * excess[0]
    assert learn.MIPLayer(KNAPSACK).eval()(VALUES).tolist() == optimum.x.tolist()


def test_the_gradient_is_that_of_the_lp_with_its_cuts_held_constant():
    value, weights = VALUES[0].clone().requires_grad_(), VALUES[1]
    (gradient,) = torch.autograd.grad(learn.MIPLayer(KNAPSACK, 3.0)(value) @ weights, value)
    with_cuts = learn.QPLayer(sc.Solver(KNAPSACK).relaxation(cost=VALUES[0].numpy()), 3.0)
    steps = 1e-6 * torch.eye(10)
    expected = (with_cuts(VALUES[0] + steps) - with_cuts(VALUES[0] - steps)) @ weights / 2e-6
    assert gradient.any()
    torch.testing.assert_close(gradient, expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("layer", "loss", "training"),
    [
        ({"max_cuts": 5}, {}, {}),
        ({"max_cuts": 0}, {}, {}),
        ({"max_cuts": 5}, {"prediction_weight": 1.0}, {}),
        ({"max_cuts": 5}, {}, {"warm_start": 20}),
    ],
    ids=["capped", "root LP", "hybrid", "warm start"],
)
@pytest.mark.parametrize("sense", ["max", "min"])
def test_every_variant_lowers_held_out_regret(layer, loss, training, sense):
    capacity = KNAPSACK.defaults.row_upper
    sides = {"row_upper" if sense == "max" else "row_lower": capacity}
    problem = sc.LinearProblem(1, KNAPSACK.A, upper=1, integer=True, sense=sense, **sides)
    features, values = generate.costs_from_features(88, 10, noise=0.1)
    torch.manual_seed(0)
    model = torch.nn.Linear(5, 10, dtype=torch.float64)

    def regret():
        return learn.regret(problem, model(torch.tensor(features[48:])), values[48:]).mean()

    before = regret()
    method = learn.DecisionLoss(learn.MIPLayer(problem, 1.0, **layer), **loss)
    learn.fit(model, method, features[:48], values[:48], 3, 8, 0.05, **training)
    assert regret() < 0.75 * before


@pytest.mark.parametrize(
    "problem",
    [generate.diverse_matching(4, fields=2), generate.portfolio(8, held=4, sectors=2)],
    ids=["diverse matching", "portfolio"],
)
def test_generated_mips_obey_their_description(problem):
    (target,) = problem.parameters.keys() & {"cost", "returns"}
    x = learn.MIPLayer(problem, target=target).eval()(problem.parameter(target).default).numpy()
    if target == "returns":
        assert x[:8].sum() == pytest.approx(1) and (x[:8] > 1e-9).sum() <= 4
    else:
        left, right = np.random.default_rng(0).integers(2, size=(2, 4))
        assert 0.25 <= x @ np.equal.outer(left, right).ravel() / x.sum() <= 0.75


def test_it_counts_the_cuts_of_each_instance():
    layer, solver = learn.MIPLayer(KNAPSACK, max_cuts=4), sc.Solver(KNAPSACK)
    layer(VALUES)
    layer.eval()(VALUES)
    counts = [solver.relaxation(cost=cost, max_cuts=4).cuts for cost in VALUES.numpy()]
    assert sorted(layer.cut_counts.elements()) == sorted(counts) and max(counts) == 4


@pytest.mark.parametrize("layer", [learn.QPLayer, learn.MIPLayer])
def test_the_default_gamma_follows_the_cost_through_a_map(layer):
    scaled = sc.AffineMap(np.zeros(10), {"price": -3000 * sparse.eye_array(10)})
    priced = KNAPSACK.with_parameters([sc.Parameter("price", np.ones(10))], {"cost": scaled})
    x = layer(priced, target="price")(-VALUES / 10)
    assert ((x > 0.05) & (x < 0.95)).any(dim=1).all()
    torch.testing.assert_close(x, layer(KNAPSACK)(VALUES / 10))


def test_the_default_gamma_follows_a_known_factor_and_survives_differences():
    pyo = pytest.importorskip("pyomo.environ")
    m = pyo.ConcreteModel()
    m.price = pyo.Param(range(2), initialize=1.0, mutable=True)
    m.volume = pyo.Param(initialize=0.0, mutable=True)
    m.x = pyo.Var(bounds=(-9, 9))
    m.cap = pyo.Constraint(expr=2 * m.x <= 16)
    m.cost = pyo.Objective(expr=m.volume * (m.price[0] - m.price[1]) * m.x)
    layer = learn.QPLayer(sc.load(m), target="price")
    x = layer(torch.tensor([[1.0, 2]] * 3), volume=[1, 1e4, 0])
    assert 0.3 < x[0] < 3 and x[1:, 0].tolist() == pytest.approx([x[0].item(), 0])
