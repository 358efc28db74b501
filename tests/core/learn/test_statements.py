"""One problem gives one result, however it and its data are stated."""

from functools import partial

import networkx as nx
import numpy as np
import pytest
import torch

import secateur as sc
from secateur import generate, learn

NAMES = [n for n in learn.__all__ if hasattr(getattr(learn, n), "linear") and n != "DecisionLoss"]
# Item i sells at a price, and selling it has a fixed cost of 5.
EYE, FIXED = np.eye(4), np.r_[np.zeros(4), -5 * np.ones(4)]
PLAIN = sc.LinearProblem(FIXED, np.c_[EYE, -EYE], row_upper=0, upper=1, sense="max")
PRICED = PLAIN.with_parameters(
    [sc.Parameter("price", np.ones(4))],
    {"cost": sc.AffineMap(FIXED, {"price": np.r_[EYE, 0 * EYE]})},
)
CYCLIC = sc.ShortestPath([("s", "a"), ("a", "t"), ("s", "t"), ("a", "s")], np.ones(4), "s", "t")


def padded(price):
    return torch.cat([price, torch.full_like(price, -5)], dim=-1)


def sell(price):
    return np.tile(price > 5, 2)


def as_loss(method):
    return method if isinstance(method, learn.loss.Loss) else learn.DecisionLoss(method)


def draw(*shape, seed=0):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def value_and_gradient(function, at):
    value = function(at := at.clone().requires_grad_())
    return value.detach(), torch.autograd.grad(value, at)[0]


@pytest.mark.parametrize("name", NAMES)
def test_a_perfect_predictor_stays_good_beside_fixed_costs(name):
    features = 3.4 * draw(96, 4, 1) - 1.7
    prices, regrets = 5 + 2.5 * features[..., 0], []
    for problem, target, state in ((PRICED, "price", torch.clone), (PLAIN, "cost", padded)):
        model = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Flatten()).double()
        model.load_state_dict({"0.weight": torch.tensor([[2.5]]), "0.bias": torch.tensor([5.0])})
        model.register_forward_hook(lambda _, __, output, state=state: state(output))
        few = {"samples": 2} if "MLE" in name or name in ("FenchelYoung", "PerturbedLayer") else {}
        few |= {"max_cuts": 0} if name == "MIPLayer" else {}
        few |= {"first_stage": [True] * 8, "samples": 2} if name == "RecourseLoss" else {}
        method = getattr(learn, name)(problem, target=target, **few)
        learn.fit(model, method, features, state(prices), 2, 16, 0.05, keep_best=False)
        found = learn.regret(problem, model(features), state(prices), target, normalize=True)
        regrets.append(found.mean())
    assert regrets[0] == pytest.approx(regrets[1], abs=0.05)


@pytest.mark.parametrize(
    ("method", "backend"),
    [
        (learn.SPOPlus, None),
        (learn.MAP, None),
        (learn.CaVE, None),
        (learn.QPLayer, None),
        (learn.PerturbationGradient, sell),
        (partial(learn.PerturbationGradient, step=0.5, central=True), None),
        (partial(learn.PerturbationGradient, step=2.0), None),
        (learn.BlackboxLayer, None),
        (learn.BlackboxLayer, sell),
        (partial(learn.BlackboxLayer, step=3.0, central=True), None),
        (partial(learn.AdaptiveImplicitMLELayer, sigma=1e-9, samples=1), None),
        (partial(learn.NegativeIdentityLayer, normalize=True), None),
    ],
)
def test_values_and_gradients_are_those_of_the_whole_cost(method, backend):
    predicted, true = 10 * draw(2, 12, 4)
    priced, plain = as_loss(method(PRICED, target="price", backend=backend)), as_loss(method(PLAIN))
    expected = value_and_gradient(lambda price: plain(padded(price), padded(true)), predicted)
    assert expected[1].any()
    torch.testing.assert_close(value_and_gradient(lambda p: priced(p, true), predicted), expected)


def test_the_blackbox_follows_a_gradient_on_variables_that_the_target_does_not_price():
    predicted, weights = 10 * draw(12, 4), draw(12, 8, seed=1) - 0.5
    priced, plain = learn.BlackboxLayer(PRICED, target="price"), learn.BlackboxLayer(PLAIN)
    torch.testing.assert_close(
        value_and_gradient(lambda price: (priced(price) * weights).sum(), predicted),
        value_and_gradient(lambda price: (plain(padded(price)) * weights).sum(), predicted),
    )


def test_a_step_that_a_function_cannot_take_is_refused():
    with pytest.raises(ValueError, match="step must be below 1"):
        learn.PerturbationGradient(PRICED, 1.0, target="price", backend=sell)(draw(4), draw(4))


def test_true_costs_are_never_clipped():
    true = [5.0, -4, 3, 5]  # s-a-t costs 1, and s-t costs 3.
    predicted = [[1.0, 1, 3, 5], [5, 5, 3, 5], true]
    assert learn.regret(CYCLIC, predicted, [true] * 3).tolist() == [0, 2, 0]
    assert learn.true_objective(CYCLIC, predicted, [true] * 3).tolist() == [1, 3, 1]
    assert learn.SPOPlus(CYCLIC)(true, true) == 0
    assert learn.SPOPlus(CYCLIC)(predicted[1], true) == 16
    assert learn.DecisionLoss(learn.BlackboxLayer(CYCLIC))(predicted[0], true) == 1
    with pytest.raises(learn.SolveError, match="'unbounded' under the true values"):
        learn.regret(CYCLIC, true, [-6, 1, 1, 5])


def test_only_instances_with_a_negative_cycle_are_clipped():
    problem = generate.grid(4, 4, True)
    costs = np.random.default_rng(0).uniform(-0.2, 1, (200, problem.size))
    graphs = [
        nx.DiGraph([(*edge, {"weight": c}) for edge, c in zip(problem.edges, row, strict=True)])
        for row in costs
    ]
    cyclic = np.array(list(map(nx.negative_edge_cycle, graphs)))
    assert 0.1 < cyclic.mean() < 0.9
    assert (problem.clip("cost", costs) == np.where(cyclic[:, None], costs.clip(0), costs)).all()


@pytest.mark.parametrize(
    "name",
    [
        *("QPLayer", "FrankWolfeLayer", "FrankWolfeFenchelYoung", "SPOPlus", "FenchelYoung"),
        *("PerturbationGradient", "MAP", "CaVE"),
    ],
)
def test_gradients_are_those_of_what_was_computed_from_clipped_predictions(name):
    problem = generate.grid(3, 3, True)
    predicted, true = draw(2, 6, problem.size)
    predicted -= 0.3
    assert (problem.clip("cost", predicted.numpy()) != predicted.numpy()).any()
    loss = as_loss(getattr(learn, name)(problem, **({"inner": 0} if name == "CaVE" else {})))

    def value(guess):
        torch.manual_seed(0)
        return loss(guess, true)

    gradient, move = value_and_gradient(value, predicted)[1], 1e-6 * draw(6, problem.size, seed=1)
    slope = (value(predicted + move) - value(predicted - move)) / 2
    assert (gradient * move).sum() == pytest.approx(slope.item(), rel=1e-3, abs=1e-11)


def test_labelled_data_follows_its_names():
    pd = pytest.importorskip("pandas")
    problem = sc.LinearProblem(1, [[1, 2, 3]], -np.inf, 3, 0, 1, True, "max", names=list("abc"))
    predicted, true = 9 * draw(2, 20, 3).numpy()
    upper, features = 1.0 * (draw(20, 3, seed=1).numpy() > 0.2), draw(20, 3, seed=2).numpy()
    decisions = sc.Solver(problem).solve_batch(cost=true, upper=upper).x

    def results(state, table):
        known, model = {"upper": state(upper)}, torch.nn.Linear(3, 3)
        model.load_state_dict({"weight": torch.eye(3), "bias": torch.ones(3)})
        seen = pd.DataFrame(features, columns=list("abc"))
        train, test = (seen, state(true), known), (table(features), state(true), known)
        loss = learn.SPOPlus(problem)
        imitated = {"decisions": state(decisions), "known": known}
        return [
            learn.regret(problem, state(predicted), true, **known),
            learn.true_objective(problem, true=state(true), decisions=decisions),
            learn.true_objective(problem, true=true, decisions=state(decisions)),
            learn.BlackboxLayer(problem)(state(predicted), **known),
            learn.TwoStage(problem)(predicted, state(true)),
            loss(state(predicted), state(true), **known),
            learn.fit(model, loss, *train[:2], 1, known=known, validation=test).validation,
            learn.fit(model, learn.MAP(problem), seen, epochs=1, **imitated),
            learn.compare(lambda: model, {"": loss}, train, test, 1, epochs=0)[""].regret,
        ]

    def frame(rows):
        return pd.DataFrame(rows[:, ::-1], columns=list("cba"))

    expected = results(np.asarray, np.asarray)
    for state in (frame, lambda rows: frame(rows).to_dict("list")):
        for found, wanted in zip(results(state, frame), expected, strict=True):
            np.testing.assert_allclose(found, wanted)
    assert learn.BlackboxLayer(problem)(pd.Series({"c": 1, "b": 5, "a": 9})).tolist() == [1, 1, 0]
