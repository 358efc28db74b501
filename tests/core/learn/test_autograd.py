"""Every derivative is right or raises; units and `torch.compile` change none."""

import copy

import networkx as nx
import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.autograd.functional import hessian, jvp

import secateur as sc
from secateur import generate, learn

NAMES = [n for n in learn.__all__ if hasattr(getattr(learn, n), "linear") and n != "DecisionLoss"]
LAYERS = [name for name in NAMES if name.endswith("Layer")]
FLAT = {"SPOPlus", "PerturbationGradient", "NCE", "MAP", "PairwiseRanking"}
PROBLEM = generate.matching(3)
AT, TRUE, MOVE = torch.rand(3, 2, 9, generator=torch.Generator().manual_seed(0)).double()


def scalar(name, **known):
    stages = {"first_stage": [True] * 9, "sigma": 0.3} if name == "RecourseLoss" else {}
    method = getattr(learn, name)(PROBLEM, **stages)

    def function(predicted):
        torch.manual_seed(0)
        if name in LAYERS:
            return (method(predicted, **known) * TRUE).sum()
        return method(predicted, TRUE, **known)

    return function


def gradient(function, at):
    return torch.autograd.grad(function(at := at.clone().requires_grad_()), at)[0]


def forward_mode(function, at):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(at, MOVE))).tangent


@pytest.mark.parametrize("name", [name for name in NAMES if name != "TwoStage"])
def test_higher_and_forward_derivatives_are_right_or_raise(name):
    function = scalar(name)
    slope = gradient(function, AT)
    if name in FLAT:
        torch.testing.assert_close(gradient(function, AT + 1e-6 * MOVE), slope)
        assert not hessian(function, AT).any()
    else:
        with pytest.raises(RuntimeError, match="differentiated twice"):
            hessian(function, AT)
    if name in LAYERS:
        with pytest.raises(RuntimeError, match="differentiated twice"):
            jvp(function, AT, MOVE)
    else:
        torch.testing.assert_close(jvp(function, AT, MOVE)[1], (slope * MOVE).sum())
    with pytest.raises(NotImplementedError, match="forward-mode"):
        forward_mode(function, AT)
    with pytest.raises(RuntimeError):
        torch.func.grad(function)(AT)


@pytest.mark.parametrize("criterion", [None, lambda a, b: (a - b).cosh().mean()])
def test_two_stage_has_every_derivative_of_its_criterion(criterion):
    def derivatives(loss):
        def function(predicted):
            return loss(predicted, TRUE)

        return (
            hessian(function, AT),
            gradient(lambda true: loss(AT, true), TRUE),
            torch.func.jacrev(torch.func.grad(function))(AT),
            torch.func.vmap(torch.func.grad(loss))(AT, TRUE),
            forward_mode(function, AT),
        )

    expected = derivatives(criterion or torch.nn.MSELoss())
    torch.testing.assert_close(derivatives(learn.TwoStage(PROBLEM, criterion=criterion)), expected)


def test_a_loss_refuses_a_gradient_by_its_other_arguments():
    true, guess = TRUE.clone().requires_grad_(), AT.clone().requires_grad_()
    value = learn.SPOPlus(PROBLEM)(guess, true)
    assert torch.autograd.grad(value, guess, retain_graph=True)[0].any()
    with pytest.raises(RuntimeError, match="no gradient by true"):
        value.backward()
    with pytest.raises(RuntimeError, match="no gradient by upper"):
        gradient(lambda upper: scalar("SPOPlus", upper=upper)(AT), MOVE)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        forward_mode(lambda upper: learn.QPLayer(PROBLEM)(AT, upper=upper), MOVE)


def test_coverage_and_clusters_refuse_second_derivatives():
    coverage = learn.CoverageLayer(sc.Coverage(AT.numpy(), 1))
    for function in (coverage, lambda points: learn.SoftKMeans(2)(points).similarity):
        with pytest.raises(RuntimeError, match="differentiated twice"):
            hessian(lambda at, function=function: function(at).square().sum(), AT)


@pytest.mark.parametrize("name", LAYERS)
def test_edits_after_the_forward_pass_change_no_gradient(name):
    found = []
    for edited in (False, True):
        torch.manual_seed(0)
        leaf = AT.clone().requires_grad_()
        predicted, upper, sides = leaf * 1, np.ones((2, 9)), torch.ones(6, dtype=torch.float64)
        x = getattr(learn, name)(PROBLEM)(predicted, upper=upper, row_upper=sides)
        value = (x * TRUE).sum()
        if edited:
            predicted *= -50
            upper[:, :5], sides[:2], x[0] = 0, 0, 7
        found.append(torch.autograd.grad(value, leaf)[0])
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("name", ["QPLayer", "FrankWolfeLayer", "PerturbedLayer"])
@pytest.mark.parametrize("scale", [1e-5, 1e4])
def test_defaults_follow_the_costs_outside_fit(name, scale):
    used = scalar(name)
    expected = gradient(used, AT)
    assert expected.any()
    for function in (scalar(name), used):
        torch.testing.assert_close(scale * gradient(function, scale * AT), expected)
    torch.testing.assert_close(gradient(used, AT), expected)


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_a_loop_of_ones_own_trains_at_any_scale(scale):
    features, costs = map(torch.tensor, generate.costs_from_features(64, 9, noise=0.1))
    torch.manual_seed(0)
    model, layer = torch.nn.Linear(5, 9).double(), learn.QPLayer(PROBLEM)
    before = learn.regret(PROBLEM, model(features), costs).mean()
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(25):
        optimizer.zero_grad()
        (-layer(scale * model(features)) * scale * costs).mean().backward()
        optimizer.step()
    assert learn.regret(PROBLEM, model(features), costs).mean() < 0.3 * before


@pytest.mark.parametrize("fitted", [False, True])
def test_a_reloaded_layer_decides_the_same(fitted):
    layer, again = learn.QPLayer(PROBLEM), learn.QPLayer(PROBLEM)
    if fitted:
        learn.fit(torch.nn.Linear(9, 9), layer, AT, 30 * TRUE, 1)
    layer(30 * TRUE)
    again.load_state_dict(layer.state_dict())
    torch.testing.assert_close(again(10 * AT), layer(10 * AT))
    assert not torch.allclose(learn.QPLayer(PROBLEM)(10 * AT), layer(10 * AT))
    assert not again.load_state_dict({}).missing_keys  # As saved before layers kept a unit.


@pytest.mark.filterwarnings("ignore:every gradient")
def test_fit_returns_its_start_if_that_is_best(tmp_path):
    features = torch.rand(40, 9, generator=torch.Generator().manual_seed(0)).double()
    perfect = torch.nn.Linear(9, 9, bias=False).double()
    torch.nn.init.eye_(perfect.weight)
    for loss, arguments in (
        (learn.SPOPlus(PROBLEM), {"validation": 0.5, "warm_start": 1}),
        (learn.FenchelYoung(PROBLEM, samples=1), {}),
        (learn.QPLayer(PROBLEM), {}),
        (torch.nn.L1Loss(), {"checkpoint": tmp_path / "run"}),
        (torch.nn.L1Loss(), {"checkpoint": tmp_path / "run"}),
    ):
        model = torch.nn.Linear(9, 9, False).double() if any(tmp_path.iterdir()) else perfect
        model = copy.deepcopy(model)
        targets = features * (1.001 if isinstance(loss, torch.nn.L1Loss) else 3)
        assert learn.fit(model, loss, features, targets, 2, 4, 3.0, **arguments).kept_start
        assert torch.equal(model.weight, perfect.weight)


class Fussy(torch.nn.Module):
    def forward(self, values):
        assert values.abs().max() < 50
        return values


@pytest.mark.parametrize("tail", ["layer", "fussy"])
def test_fit_breaks_no_model_by_probing_it(tail):
    problem = sc.LinearProblem([1, 1], np.eye(2), row_lower=[1, 1], upper=100)
    layer = learn.QPLayer(problem, target="row_lower", gamma=0.01) if tail == "layer" else Fussy()
    torch.manual_seed(0)
    model, features = torch.nn.Sequential(torch.nn.Linear(5, 2), layer), torch.randn(32, 5)
    history = learn.fit(model, torch.nn.L1Loss(), features, 5 + features[:, :2], 4, 8)
    assert history[-1] < history[0]


@pytest.mark.slow
def test_compiled_code_gives_the_same():
    def compiled(function):
        return torch.compile(function, backend="aot_eager")

    for name in NAMES:
        torch.compiler.reset()
        expected = gradient(scalar(name), AT)
        torch.testing.assert_close(gradient(compiled(scalar(name)), AT), expected)
        torch.testing.assert_close(compiled(gradient)(scalar(name), AT), expected)
    torch.testing.assert_close(compiled(learn.QPLayer(PROBLEM))(AT), learn.QPLayer(PROBLEM)(AT))
    model = torch.nn.Sequential(torch.nn.Linear(9, 4), torch.nn.Tanh(), torch.nn.Linear(4, 9))
    histories = [
        learn.fit(wrap(copy.deepcopy(model)), wrap(learn.SPOPlus(PROBLEM)), AT, 1e3 * TRUE, 3)
        for wrap in (compiled, lambda module: module)
    ]
    assert histories[0] == pytest.approx(histories[1], rel=1e-4)
    net, graph = learn.ClusterNet(2).eval(), nx.karate_club_graph()

    def step(example):
        return torch.autograd.grad(example.objective.loss(net(example)), net.gcn.first)

    net.prepare(graph)
    torch.testing.assert_close(compiled(step)(net.prepare(graph)), step(net.prepare(graph)))
