"""Weight decay, averaging, other optimizers and loaders in `fit`, and the tuned baseline."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import secateur as sc
from secateur import generate, learn

GRID = generate.grid(4, 4)
FEATURES, COSTS = generate.costs_from_features(400, GRID.size, noise=0.2)
X, Y = torch.tensor(FEATURES), torch.tensor(COSTS)


def linear(inputs=5, outputs=GRID.size, **arguments):
    torch.manual_seed(0)
    return nn.Linear(inputs, outputs, **arguments).double()


def assert_close(a, b, **tolerances):
    torch.testing.assert_close(a.state_dict(), b.state_dict(), **tolerances)


@pytest.mark.parametrize(
    "make", [partial(torch.optim.SGD, lr=0.1, momentum=0.5), partial(torch.optim.LBFGS, max_iter=3)]
)
def test_with_an_optimizer_and_a_loader_and_no_rescaling_fit_is_the_plain_loop(make):
    loader = DataLoader(TensorDataset(X, 100 * Y), 150)
    ours, plain = linear(), linear()
    arguments = {"optimizer": make(ours.parameters()), "rescale": False, "keep_best": False}
    learn.fit(ours, nn.MSELoss(), loader, epochs=2, **arguments)
    optimizer = make(plain.parameters())

    def evaluate(features, targets):
        optimizer.zero_grad()
        value = nn.MSELoss()(plain(features), targets)
        value.backward()
        return value

    for batch in [*loader, *loader]:
        optimizer.step(partial(evaluate, *batch))
    assert_close(ours, plain)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_weight_decay_shrinks_weights_by_its_share_and_spares_biases(scale):
    def after(epochs, decay):
        model, nothing = linear(), lambda predicted, true: 0 * predicted.sum()
        learn.fit(model, nothing, X[:32], scale * Y[:32], epochs, weight_decay=decay)
        return model

    start, decayed = after(1, 0), after(3, 5)
    torch.testing.assert_close(decayed.weight / scale, start.weight * 0.95**3 / scale)
    torch.testing.assert_close(decayed.bias, start.bias)


def test_the_average_weighs_each_step_as_stated():
    def after(epochs, **arguments):
        model = linear()
        learn.fit(model, nn.MSELoss(), X[:32], Y[:32], epochs, keep_best=False, **arguments)
        return model.weight.detach().numpy()

    steps = np.arange(1, 6)
    mean = np.average([after(t) for t in steps], axis=0, weights=steps * (steps + 1) * (steps + 2))
    assert after(5, average=True) == pytest.approx(mean)


@pytest.mark.parametrize("own", [{"weight_decay": 0.5}, {"optimizer": torch.optim.RMSprop}])
def test_an_averaged_run_validates_its_average_and_resumes(tmp_path, own):
    def run(epochs, name, average=True):
        model, loader = linear(), DataLoader(TensorDataset(X[:90], Y[:90]), 32, shuffle=True)
        held_out = DataLoader(TensorDataset(X[300:], Y[300:]), 64)
        arguments = own | {"validation": held_out, "checkpoint": tmp_path / name, "warm_start": 1}
        loss = learn.SPOPlus(GRID)
        return model, learn.fit(model, loss, loader, epochs=epochs, average=average, **arguments)

    run(2, "broken")
    state = torch.get_rng_state()
    (resumed, history), (unbroken, _) = run(4, "broken"), run(4, "whole")
    assert torch.equal(state, torch.get_rng_state())
    assert_close(resumed, unbroken, rtol=0, atol=0)
    regret = learn.regret(GRID, resumed(X[300:]), Y[300:]).mean()
    assert regret == pytest.approx(min(history.validation))
    with pytest.raises(ValueError, match="another average"):
        run(5, "whole", average=False)


def test_a_loader_gives_known_parameters():
    problem = sc.LinearProblem(np.ones(24), np.ones((1, 24)), upper=1)
    demand = torch.tensor(np.random.default_rng(0).integers(1, 24, (40, 1)))
    examples = [(x, y, {"row_lower": d}) for x, y, d in zip(X, Y, demand, strict=False)]
    models, loss = (linear(), linear()), learn.SPOPlus(problem)
    learn.fit(models[0], loss, DataLoader(examples, 40), epochs=3)
    learn.fit(models[1], loss, X[:40], Y[:40], 3, 40, known={"row_lower": demand})
    assert_close(*models)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weight_decay": -1}, "weight_decay must be a positive"),
        ({"weight_decay": 1, "optimizer": torch.optim.SGD}, "needs its own"),
        ({"optimizer": "adam"}, "one of torch's"),
        ({"optimizer": torch.optim.SGD(linear().parameters())}, "none of this model's"),
        ({"features": DataLoader(TensorDataset(X, Y))}, "gives its own targets"),
        ({"features": DataLoader(X), "targets": None}, r"must give \(features, targets\)"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        learn.fit(linear(), learn.SPOPlus(GRID), **{"features": X, "targets": Y} | arguments)


@pytest.mark.parametrize(("rows", "columns"), [(60, 20), (20, 60)])
def test_a_linear_baseline_is_cross_validated_ridge(rows, columns):
    peer = pytest.importorskip("sklearn.linear_model")
    features, costs = generate.costs_from_features(rows, GRID.size, columns)
    standard = (features - features.mean(axis=0)) / features.std(axis=0)
    expected = peer.RidgeCV(rows * np.logspace(-7, 3, 41)).fit(standard, costs)
    model, raw = linear(columns), features * np.logspace(-3, 3, columns) + 7
    strength = learn.fit_two_stage(model, learn.TwoStage(GRID), raw, costs)
    assert strength == pytest.approx(expected.alpha_ / rows)
    assert model(torch.tensor(raw)).detach().numpy() == pytest.approx(expected.predict(standard))


def test_a_shared_linear_baseline_leaves_out_whole_examples():
    random = np.random.default_rng(0)  # Features and noise that are the same for a whole example.
    features = random.normal(size=(30, 1, 20)).repeat(24, axis=1)
    costs = random.normal(size=(30, 1)).repeat(24, axis=1)
    model = nn.Sequential(linear(20, 1), nn.Flatten())
    assert learn.fit_two_stage(model, learn.TwoStage(GRID), features, costs) > 0.3


@pytest.mark.parametrize("tail", [nn.Softplus(), nn.Sequential(nn.ReLU(), linear(24, 24))])
def test_any_other_baseline_beats_plain_training_on_few_noisy_examples(tail):
    features, costs = generate.costs_from_features(560, GRID.size, 20, noise=0.9)
    tuned = nn.Sequential(linear(20), tail)
    plain, loss = copy.deepcopy(tuned), learn.TwoStage(GRID)
    learn.fit_two_stage(tuned, loss, features[:60], costs[:60], 50)
    learn.fit(plain, loss, features[:60], costs[:60], 50)
    tuned_error, plain_error = (
        loss(model(torch.tensor(features[60:])), costs[60:]) for model in (tuned, plain)
    )
    assert tuned_error < plain_error


def test_compare_tunes_the_baseline_unless_told_not_to():
    features, costs = generate.costs_from_features(360, GRID.size, 40, degree=1)
    train, test = (features[:60], costs[:60]), (features[60:], costs[60:])
    run = partial(learn.compare, partial(linear, 40), {"": learn.TwoStage(GRID)}, train, test, 1)
    assert run()[""].error < 0.9 * run(tune_two_stage=False)[""].error
