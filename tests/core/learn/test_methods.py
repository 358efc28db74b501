"""What every loss and layer must do."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
import torch
from scipy import sparse

import secateur as sc
from secateur import generate, learn
from secateur.problems.objective import LinearObjective
from toy import Cheapest, Scanner

SOLVER_ONLY = {
    "SPO+": learn.SPOPlus,
    "PG": partial(learn.PerturbationGradient, step=0.5),
    "central PG": partial(learn.PerturbationGradient, central=True),
    "Fenchel-Young": learn.FenchelYoung,
    "multiplicative Fenchel-Young": partial(learn.FenchelYoung, multiplicative=True),
    "perturbed": learn.PerturbedLayer,
    "multiplicative perturbed": partial(learn.PerturbedLayer, multiplicative=True),
    "blackbox": learn.BlackboxLayer,
    "negative identity": partial(learn.NegativeIdentityLayer, normalize=True),
    "I-MLE": learn.ImplicitMLELayer,
    "AI-MLE": learn.AdaptiveImplicitMLELayer,
    "NCE": learn.NCE,
    "MAP": learn.MAP,
    "pointwise": learn.PointwiseRanking,
    "pairwise": learn.PairwiseRanking,
    "listwise": learn.ListwiseRanking,
    "Frank-Wolfe layer": learn.FrankWolfeLayer,
    "Frank-Wolfe loss": learn.FrankWolfeFenchelYoung,
    "two-stage": learn.TwoStage,
}
METHODS = SOLVER_ONLY | {"CaVE": learn.CaVE, "QP": partial(learn.QPLayer, gamma=0.5)}
GRID = generate.grid(3, 4)
PICK_TWO = sc.LinearProblem(np.ones(6), np.ones((1, 6)), 2, 2, upper=1, sense="max")


def pick_two(cost):
    return cost >= np.partition(cost, -2)[-2]


def as_loss(method):
    return method if isinstance(method, learn.loss.Loss) else learn.DecisionLoss(method)


def regrets_around_training(problem, method, imitate=False, backend=None):
    features, costs = generate.costs_from_features(228, problem.size, noise=0.1)
    torch.manual_seed(0)
    model = torch.nn.Linear(5, problem.size, dtype=torch.float64)
    torch.nn.init.ones_(model.bias)

    def regret():
        predicted = model(torch.tensor(features[128:]))
        return learn.regret(problem, predicted, costs[128:], backend=backend).mean()

    before, labels = regret(), {"targets": costs[:128]}
    if imitate:
        labels = {"decisions": sc.Solver(problem).solve_batch(cost=costs[:128]).x}
    learn.fit(model, method, features[:128], epochs=6, lr=0.05, **labels)
    return before, regret()


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("problem", [GRID, PICK_TWO], ids=["min", "max"])
def test_training_lowers_held_out_regret(problem, name):
    backend = pick_two if problem is PICK_TWO else None
    before, after = regrets_around_training(problem, METHODS[name](problem, backend=backend))
    assert after < 0.75 * before


@pytest.mark.parametrize("name", ["Fenchel-Young", "NCE", "Frank-Wolfe loss", "CaVE", "QP"])
def test_imitation_learns_from_decisions_alone(name):
    before, after = regrets_around_training(GRID, METHODS[name](GRID), imitate=True)
    assert after < 0.75 * before


@pytest.mark.parametrize("name", SOLVER_ONLY)
def test_a_one_hook_plugin_a_function_and_highs_give_the_same_gradient(name):
    predicted, true = torch.rand(2, 6, 5, generator=torch.Generator().manual_seed(0)).double()
    simplex = sc.LinearProblem(np.ones(5), np.ones((1, 5)), 1, 1, offset=0)
    results = []
    for problem, backend in (
        (Cheapest(5), Scanner()),
        (LinearObjective(np.ones(5)), lambda cost: cost == cost.min()),
        (simplex, "highs"),
    ):
        torch.manual_seed(0)
        guess = predicted.clone().requires_grad_()
        value = as_loss(SOLVER_ONLY[name](problem, backend=backend))(guess, true)
        results.append(torch.cat([value[None], *torch.autograd.grad(value, guess)[0]]).detach())
    assert results[0][1:].any()
    torch.testing.assert_close(results[1], results[0], atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(results[2], results[0], atol=1e-4, rtol=1e-4)


TRUE_DERIVATIVES = {
    **{n: METHODS[n] for n in METHODS if "PG" in n or "Young" in n or "Wolfe" in n or "wise" in n},
    "NCE": learn.NCE,
    "MAP": learn.MAP,
    "plain NCE": partial(learn.NCE, centred=False),
    "plain MAP": partial(learn.MAP, centred=False),
    "two-stage": learn.TwoStage,
    "exact CaVE": partial(learn.CaVE, inner=0),
    "Frank-Wolfe layer": partial(learn.FrankWolfeLayer, tolerance=1e-12),
    "hybrid": lambda problem: learn.DecisionLoss(learn.QPLayer(problem, 0.5), prediction_weight=2),
}


@pytest.mark.parametrize("name", TRUE_DERIVATIVES)
@pytest.mark.parametrize(
    ("problem", "target"),
    [
        (GRID, "cost"),
        (PICK_TWO, "cost"),
        (generate.portfolio(6, held=4, sectors=2).relax(), "returns"),
    ],
    ids=["min", "max", "mapped"],
)
def test_finite_differences_confirm_true_derivatives(problem, target, name):
    if name == "hybrid":
        loss = learn.DecisionLoss(learn.QPLayer(problem, 0.5, target), prediction_weight=2)
    else:
        loss = as_loss(TRUE_DERIVATIVES[name](problem, target=target))
    size = problem.parameter(target).shape[0]
    predicted, true = torch.rand(2, 2, size, generator=torch.Generator().manual_seed(1)).double()

    def value(guess):
        torch.manual_seed(0)
        return loss(guess, true)

    assert torch.autograd.gradcheck(value, predicted.requires_grad_(), atol=1e-4, fast_mode=True)


@pytest.mark.parametrize("multiplicative", [False, True])
def test_the_perturbed_layer_estimates_the_gradient_of_its_mean(multiplicative):
    problem = sc.ShortestPath([(0, 1), (0, 1)], [1, 1], 0, 1)
    layer = learn.PerturbedLayer(problem, 0.5, 200_000, multiplicative, seed=0)
    cost = torch.tensor([1.0, 1.3], dtype=torch.float64, requires_grad=True)
    lead = (cost.log() if multiplicative else cost).diff()[0]
    exact = torch.special.ndtr(lead / (0.5 * 2**0.5))
    found = layer(cost)[0]
    assert found.item() == pytest.approx(exact.item(), abs=0.005)
    gradients = [torch.autograd.grad(value, cost)[0] for value in (found, exact)]
    torch.testing.assert_close(*gradients, atol=0.01, rtol=0)


def test_frank_wolfe_and_the_qp_layer_find_the_same_point():
    cost = torch.rand(4, GRID.size, generator=torch.Generator().manual_seed(0)).double()
    layers = learn.FrankWolfeLayer(GRID, 1.0, tolerance=1e-12), learn.QPLayer(GRID, 0.5)
    torch.testing.assert_close(*(layer(cost) for layer in layers), atol=1e-6, rtol=0)


@pytest.mark.parametrize("name", METHODS)
def test_dtypes_shapes_layouts_copies_and_bad_instances(name):
    method = METHODS[name](PICK_TWO, backend="highs")
    true = torch.rand(4, 6, generator=torch.Generator().manual_seed(0))
    for loss in map(as_loss, (method, copy.deepcopy(method), pickle.loads(pickle.dumps(method)))):
        for guess in (true.flip(0).T.contiguous().T, true[1].double(), true.flip(1).bfloat16()):
            guess = guess.clone(memory_format=torch.preserve_format).requires_grad_()
            value = loss(guess, true if guess.ndim == 2 else true[0])
            value.backward()
            assert (value.dtype, value.shape, guess.grad.dtype) == (guess.dtype, (), guess.dtype)
    with pytest.raises(ValueError, match="of instance 2 is nan"):
        loss(torch.where(torch.arange(4)[:, None] == 2, torch.nan, true), true)
    if name != "two-stage":
        with pytest.raises(learn.SolveError, match="instance 3 has the status"):
            loss(true, true, upper=[[1] * 6] * 3 + [[0] * 6])


@pytest.mark.parametrize("name", ["QP", "blackbox", "Frank-Wolfe layer", "negative identity"])
def test_a_layer_called_twice_before_backward_gives_both_gradients(name):
    layer, generator = METHODS[name](GRID), torch.Generator().manual_seed(0)
    first, second, weights = torch.rand(3, 2, GRID.size, generator=generator).double()
    inputs = first.requires_grad_(), second.requires_grad_()
    both = torch.autograd.grad(((layer(first) + layer(second)) * weights).sum(), inputs)
    for tensor, gradient in zip(inputs, both, strict=True):
        assert gradient.any()
        torch.testing.assert_close(
            gradient, torch.autograd.grad((layer(tensor) * weights).sum(), tensor)[0]
        )


@pytest.mark.parametrize("step", [None, 0.7])
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_the_blackbox_step_is_the_same_in_any_unit_of_the_target(step, scale):
    predicted, true = torch.rand(2, 8, 6, generator=torch.Generator().manual_seed(0)).double()
    factors = scale * np.linspace(1, 1 if step is None else 9, 6)
    maps = {"cost": sc.AffineMap(np.zeros(6), {"price": sparse.diags_array(factors)})}
    mapped = PICK_TWO.with_parameters([sc.Parameter("price", np.ones(6))], maps)
    gradients = []
    for problem, target, unit in ((PICK_TWO, "cost", 1), (mapped, "price", torch.tensor(factors))):
        loss = learn.DecisionLoss(learn.BlackboxLayer(problem, step, target=target))
        value = loss(predicted.requires_grad_() / unit, true / unit)
        gradients.append(torch.autograd.grad(value, predicted)[0])
    assert gradients[0].any()
    torch.testing.assert_close(*gradients)


def test_the_default_blackbox_step_ignores_the_size_of_the_incoming_gradient():
    predicted, weights = torch.rand(2, 8, 6, generator=torch.Generator().manual_seed(0)).double()
    x = learn.BlackboxLayer(PICK_TWO)(predicted.requires_grad_())
    small, large = (
        torch.autograd.grad(x, predicted, size * weights, retain_graph=True)[0] / size
        for size in (1e-4, 1e4)
    )
    assert small.any()
    torch.testing.assert_close(small, large)


@pytest.mark.parametrize("method", [learn.NCE, learn.MAP])
def test_contrastive_losses_are_least_at_the_truth(method):
    loss, true = method(GRID), torch.rand(20, GRID.size, generator=torch.Generator().manual_seed(0))
    assert loss(0 * true, true) > 0.1
    assert loss(true, true) == pytest.approx(0, abs=1e-6)
    assert loss(100 * true, true) == pytest.approx(0, abs=1e-6)


def test_cave_learns_to_fill_a_tight_knapsack():
    random = np.random.default_rng(0)
    problem = sc.LinearProblem(1, np.ones((1, 30)), row_upper=4, upper=1, integer=True, sense="max")
    features = random.normal(size=(64, 30, 1)) + random.normal(size=(64, 1, 1))
    values = 8 + features[..., 0] + random.normal(size=(64, 30))
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Flatten())
    learn.fit(model, learn.CaVE(problem), features, values, batch_size=16, lr=0.1)
    predicted = model(torch.tensor(features).float()).detach().numpy()
    assert sc.Solver(problem).solve_batch(cost=predicted).x.sum(axis=1).mean() > 3.9


def test_a_stopped_solve_gives_no_gradient():
    with pytest.raises(learn.SolveError, match="instance 0 has the status 'limit'"):
        learn.SPOPlus(PICK_TWO, time_limit=0)(torch.ones(2, 6), torch.ones(2, 6))


def test_a_pooled_decision_serves_only_where_it_is_feasible():
    loss, true = learn.MAP(PICK_TWO), torch.tensor([[6.0, 5, 4, 3, 2, 1]])
    assert loss(true, true, row_lower=5, row_upper=5) == 0
    assert loss(true, true) == 0  # The five items would look better than the best two.


def test_the_budget_bounds_what_is_kept():
    loss = learn.SPOPlus(GRID, budget=50_000)
    for true in torch.rand(20, 50, GRID.size):
        assert loss(true, true) == pytest.approx(0, abs=1e-5)
    assert 0 < len(loss.oracle.examples) < 50


def test_cave_follows_parameters_in_the_matrix():
    entries = {"entries": sc.AffineMap(np.zeros(6), {"size": sparse.eye_array(6)})}
    maps = entries | {"cost": sc.AffineMap(np.zeros(6), {"cost": sparse.eye_array(6)})}
    parameters = sc.Parameter("cost", np.ones(6)), sc.Parameter("size", np.ones(6))
    problem = PICK_TWO.with_parameters(parameters, maps, (np.zeros(6, int), np.arange(6)))
    predicted, true, sizes = 0.5 + np.random.default_rng(0).random((3, 4, 6))
    found = learn.CaVE(problem, reduction="none")(predicted, true, size=sizes)
    for value, guess, cost, size in zip(found, predicted, true, sizes, strict=True):
        plain = sc.LinearProblem(1, [size], 2, 2, upper=1, sense="max")
        assert value == pytest.approx(learn.CaVE(plain)(guess, cost)) and value > 0


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        (learn.FrankWolfeLayer, {"max_solves": 1.5}, "max_solves must be a whole number"),
        (learn.NCE, {"pool_size": 0}, "pool_size must be a whole number"),
        (learn.PerturbationGradient, {"step": None}, "step must be a positive number"),
        (learn.CaVE, {"inner": 7}, "inner must be a share"),
        (learn.SPOPlus, {"workers": 1.5}, "workers must be a whole number"),
        (learn.SPOPlus, {"target": "price"}, "pass the predicted parameter as target="),
        (learn.SPOPlus, {"processes": 2}, "no argument 'processes'"),
    ],
)
def test_a_bad_setting_is_named_at_once(method, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        method(generate.knapsack(5, 1), **arguments)
