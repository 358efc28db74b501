"""Training through coverage problems."""

import warnings

import numpy as np
import pytest
import torch
from scipy import sparse

import secateur as sc
from secateur import learn


def linear_task(count=48, items=12, targets=20):
    torch.manual_seed(0)
    features = torch.randn(count, items, 4)
    true = torch.sigmoid(features @ (torch.randn(4, targets) + torch.randn(4, 1)) - 3)
    model = torch.nn.Sequential(torch.nn.Linear(4, targets), torch.nn.Sigmoid())
    return sc.Coverage(true[0], 3), model, features, true


def test_autograd_matches_differences_by_probabilities_and_shared_weights():
    torch.manual_seed(1)
    predicted = (0.05 + 0.6 * torch.rand(2, 5, 6, dtype=torch.float64)).requires_grad_()
    weights = (0.5 + torch.rand(6, dtype=torch.float64)).requires_grad_()
    layer = learn.CoverageLayer(sc.Coverage(np.zeros((5, 6)), 2))
    assert torch.autograd.gradcheck(lambda p, w: layer(p, weights=w), (predicted, weights))
    layer(predicted, weights=weights)[:, 0].sum().backward()
    assert predicted.grad.abs().max() > 0.01 and weights.grad.abs().max() > 0.01


@pytest.mark.parametrize("budget", [1, 2, 5, 20])
@pytest.mark.parametrize("level", [0.01, 0.2, 0.5, 0.9])
def test_the_default_gamma_leaves_an_untrained_model_a_gradient(budget, level):
    torch.manual_seed(2)
    predicted = (level * (1 + 0.1 * torch.rand(40, 200, dtype=torch.float64))).requires_grad_()
    x = learn.CoverageLayer(sc.Coverage(np.zeros((40, 200)), budget))(predicted)
    (x @ torch.randn(40, dtype=torch.float64)).backward()
    assert predicted.grad.abs().max() > 1e-5


@pytest.mark.parametrize("level", [0.05, 0.9])  # The default gamma moves, and is at its cap.
def test_autograd_follows_the_default_gamma_as_it_moves(level):
    torch.manual_seed(5)
    predicted = (level * (0.5 + 0.5 * torch.rand(6, 8, dtype=torch.float64))).requires_grad_()
    weights = (0.5 + torch.rand(8, dtype=torch.float64)).requires_grad_()
    layer = learn.CoverageLayer(sc.Coverage(np.zeros((6, 8)), 2))
    assert (layer(predicted, weights=weights) % 1 > 0).sum() > 2
    assert torch.autograd.gradcheck(lambda p, w: layer(p, weights=w), (predicted, weights))


def test_the_default_gamma_is_free_of_scale():
    torch.manual_seed(6)
    predicted = torch.rand(30, 20, dtype=torch.float64) * torch.rand(30, 1)
    layer = learn.CoverageLayer(sc.Coverage(np.zeros((30, 20)), 4))
    x = layer(1e-4 * predicted)
    assert x.sum() == pytest.approx(4) and 4 < x.count_nonzero() < 15
    assert torch.allclose(layer(1e-7 * predicted), x, atol=1e-3)
    assert torch.allclose(layer(1e-4 * predicted, weights=1e6), x)


@pytest.mark.filterwarnings("ignore:every gradient")
@pytest.mark.parametrize(("level", "weights"), [(0.0, 1), (1e-44, 1), (0.5, 0)])
def test_next_to_nothing_to_cover_leaves_a_finite_gradient(level, weights):
    predicted = torch.full((4, 3), level, requires_grad=True)
    x = learn.CoverageLayer(sc.Coverage(np.eye(4, 3), 2, weights))(predicted)
    x[0].backward()
    assert x.max() < 1e-9 and predicted.grad.isfinite().all()


def test_one_flat_batch_in_healthy_training_is_no_cause_for_a_warning():
    layer = learn.CoverageLayer(sc.Coverage(np.eye(2), 1), gamma=0.1)

    def step(second, count):
        predicted = torch.diag(torch.tensor([0.9, second])).repeat(count, 1, 1).requires_grad_()
        layer(predicted)[:, 0].sum().backward()
        return predicted.grad.any()

    with warnings.catch_warnings(action="error"):
        assert step(0.85, 1) and not step(0.1, 1)
    with pytest.warns(UserWarning, match="every gradient"):
        step(0.1, 40)


def test_a_backward_pass_survives_other_passes_and_overwritten_input():
    problem, _, _, true = linear_task()
    layer, gradients = learn.CoverageLayer(problem), []
    for disturb in False, True:
        predicted = true[0].double().requires_grad_()
        x = layer(predicted)
        if disturb:
            layer(true[1:3])
            predicted.data.zero_()
        gradients.append(torch.autograd.grad(x.square().sum(), predicted)[0])
    assert gradients[0].any() and torch.equal(*gradients)


def test_training_lowers_regret_on_unseen_instances():
    problem, model, features, true = linear_task(96)

    def regret():
        return learn.regret(problem, model(features[64:]), true[64:], target="probabilities").mean()

    before = regret()
    loss = learn.DecisionLoss(learn.CoverageLayer(problem))
    learn.fit(model, loss, features[:64], true[:64], epochs=15, batch_size=16, lr=0.05)
    assert regret() < before / 5


def test_compare_ranks_the_layer_above_two_stage_on_a_model_too_small_to_fit():
    # The first feature swings many worthless targets; the second moves the one that counts.
    torch.manual_seed(4)
    features = torch.randn(96, 8, 2)
    true = torch.sigmoid(2 * features[..., [1, 0, 0, 0, 0, 0]] - 1)
    problem = sc.Coverage(true[0], 2, weights=[1, 0, 0, 0, 0, 0])

    def make_model():
        return torch.nn.Sequential(torch.nn.Linear(2, 1), torch.nn.Linear(1, 6), torch.nn.Sigmoid())

    methods = {
        "two-stage": learn.TwoStage(problem, target="probabilities"),
        "layer": learn.CoverageLayer(problem),
    }
    train, test = (features[:64], true[:64]), (features[64:], true[64:])
    results = learn.compare(make_model, methods, train, test, seeds=2, epochs=15, lr=0.1)
    assert list(results) == ["layer", "two-stage"]
    assert results["layer"].regret.max() < 0.01 < results["two-stage"].regret.min()


def test_regret_is_the_coverage_lost():
    problem = sc.Coverage(np.eye(2), 1)
    predicted, true = np.diag([0.9, 0.1]), np.diag([0.25, 1])
    assert learn.regret(problem, predicted, true, target="probabilities") == pytest.approx(0.75)


@pytest.mark.parametrize(
    "build_loss",
    [
        lambda p: learn.SPOPlus(p, target="weights"),
        lambda p: learn.DecisionLoss(learn.CoverageLayer(p, target="weights")),
    ],
)
def test_weights_are_learned_through_a_sparse_matrix(build_loss):
    torch.manual_seed(3)
    problem = sc.Coverage(sparse.random_array((15, 10), density=0.2, random_state=0), 2)
    features = torch.randn(64, 3)
    true = torch.nn.functional.softplus(2 * features @ torch.randn(3, 10))
    model = torch.nn.Sequential(torch.nn.Linear(3, 10), torch.nn.Softplus())
    before = learn.regret(problem, model(features), true, target="weights").mean()
    learn.fit(model, build_loss(problem), features, true, epochs=15, batch_size=16, lr=0.05)
    assert learn.regret(problem, model(features), true, target="weights").mean() < before / 4


@pytest.mark.parametrize("kind", [sc.Coverage, sc.FacilityLocation])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("batched", [False, True])
def test_the_identity_layer_hands_each_items_gradient_to_its_targets(kind, form, batched):
    random = np.random.default_rng(0)
    matrix, cotangent = random.random((6, 4)), 10 * random.normal(size=(2, 6))
    problem, weights = kind(form(matrix), 2), torch.ones(2, 4, requires_grad=True)
    known = {problem.matrix_name: [form(matrix)] * 2} if batched else {}
    x = learn.NegativeIdentityLayer(problem, target="weights")(weights, **known)
    x.backward(torch.tensor(cotangent))
    assert weights.grad.numpy() == pytest.approx(cotangent @ matrix, rel=1e-4)


def test_rounding_keeps_the_budget_the_chances_and_the_coverage():
    problem, _, _, true = linear_task()
    layer, values = learn.CoverageLayer(problem), problem.instance({})
    x = layer(true[0])
    draws = layer.round(x.expand(1500, -1), seed=0)
    assert ((x > 0) & (x < 1)).sum() > 3
    assert set(draws.unique().tolist()) == {0, 1} and draws.sum(dim=1).max() == 3
    assert draws.mean(dim=0).numpy() == pytest.approx(x.numpy(), abs=0.05)
    coverage = np.mean([problem.objective(draw, values) for draw in draws.numpy()])
    assert coverage >= problem.objective(x.numpy(), values)
    assert torch.equal(layer.round(x, seed=0), draws[0])
    with pytest.raises(ValueError, match="the budget is 3"):
        layer.round(torch.ones(12))


@pytest.mark.filterwarnings("ignore:every gradient")
@pytest.mark.parametrize("budget", [0, 9])
def test_budgets_at_the_extremes(budget):
    predicted = torch.eye(3, requires_grad=True)
    layer = learn.CoverageLayer(sc.Coverage(np.eye(3), budget), gamma=0.1)
    x = layer(predicted)
    x.sum().backward()
    assert x.tolist() == layer.round(x).tolist() == [float(budget > 0)] * 3
    assert not predicted.grad.any()


def test_what_does_not_apply_is_refused_with_its_cause():
    problem = sc.Coverage(np.eye(3), 1)
    with pytest.raises(ValueError, match=r"linear in 'probabilities'.*CoverageLayer"):
        learn.SPOPlus(problem, target="probabilities")
    with pytest.raises(ValueError, match="needs a Coverage problem"):
        learn.CoverageLayer(sc.FacilityLocation(np.eye(3), 1))
    with pytest.raises(ValueError, match="gamma"):
        learn.CoverageLayer(problem, gamma=0)
    with pytest.raises(ValueError, match=r"predicted probabilities\[0, 0\] is 2"):
        learn.CoverageLayer(problem)(2 * torch.eye(3))
