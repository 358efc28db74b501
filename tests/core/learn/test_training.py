import copy
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import sparse

import secateur as sc
from secateur import generate, learn

GRID = generate.grid(4, 4)
FEATURES, COSTS = generate.costs_from_features(400, GRID.size, noise=0.2)
TRAIN, TEST = slice(300), slice(300, None)


def network(size=GRID.size, *tail):
    torch.manual_seed(0)
    hidden = torch.nn.Linear(5, 16), torch.nn.ReLU(), torch.nn.Dropout(0.1)
    return torch.nn.Sequential(*hidden, torch.nn.Linear(16, size), *tail)


def predict(model, rows=TEST):
    return model.eval()(torch.tensor(FEATURES[rows]).float()).detach().numpy()


def assert_same_weights(a, b):
    torch.testing.assert_close(a.state_dict(), b.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    "method", [learn.SPOPlus, learn.TwoStage, learn.FenchelYoung, learn.QPLayer]
)
@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1000)])
def test_defaults_work_on_targets_of_any_scale(method, scale, shift):
    results = []
    for costs in (COSTS, COSTS * scale + shift):  # Every route is equally long: shifts are free.
        model = network()
        learn.fit(model, method(GRID), FEATURES[TRAIN], costs[TRAIN], epochs=6)
        results.append(learn.regret(GRID, predict(model), COSTS[TEST], normalize=True).mean())
    assert results[1] < min(1.5 * results[0] + 0.005, 0.1)  # Untrained, it is about 0.4.
    if method is learn.TwoStage:
        assert np.std(predict(model) - costs[TEST]) < 0.6 * costs.std()
        assert abs(np.mean(predict(model) - costs[TEST])) < 0.3 * costs.std()


def test_a_positive_output_layer_reaches_large_targets():
    model = network(GRID.size, torch.nn.Softplus())
    learn.fit(model, torch.nn.MSELoss(), FEATURES[TRAIN], 1e4 * COSTS[TRAIN])
    assert np.mean((predict(model) / 1e4 - COSTS[TEST]) ** 2) < 0.3 * COSTS.var()


class Heads(torch.nn.Module):
    """A layer for each output, or two whose outputs are added."""

    def __init__(self, added):
        super().__init__()
        widths = [GRID.size] * 2 if added else [1] * GRID.size
        self.heads = torch.nn.ModuleList(torch.nn.Linear(5, width) for width in widths)
        self.join = sum if added else torch.hstack

    def forward(self, features):
        return self.join([head(features) for head in self.heads])


@pytest.mark.parametrize(
    "make_model",
    [
        lambda: Heads(added=False),
        lambda: Heads(added=True),
        lambda: torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(5, GRID.size)),
    ],
)
@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_every_output_layer_reaches_the_targets_scale(make_model, scale):
    torch.manual_seed(0)
    model = make_model()
    learn.fit(model, learn.TwoStage(GRID), FEATURES[TRAIN], scale * COSTS[TRAIN], epochs=12)
    assert np.mean((predict(model) / scale - COSTS[TEST]) ** 2) < 0.4 * COSTS.var()


def test_a_loss_whose_gradient_shrinks_with_the_targets_still_trains():
    model = network()
    learn.fit(model, learn.ListwiseRanking(GRID), FEATURES[TRAIN], 1e10 * COSTS[TRAIN], epochs=6)
    assert learn.regret(GRID, predict(model), COSTS[TEST], normalize=True).mean() < 0.1


def test_imitation_learns_nothing_from_its_validation_data_and_resumes(tmp_path):
    decisions = sc.Solver(GRID).solve_batch(cost=COSTS[:40]).x

    def run(rows, epochs, **arguments):
        model, loss = torch.nn.LazyLinear(GRID.size), learn.NCE(GRID)
        return learn.fit(
            model, loss, FEATURES[:rows], epochs=epochs, decisions=decisions[:rows], **arguments
        )

    run(40, 1, validation=0.9, checkpoint=tmp_path / "run")
    assert run(40, 3, validation=0.9, checkpoint=tmp_path / "run") == run(4, 3)


def test_batch_norm_never_gets_a_last_batch_of_one():
    norm = torch.nn.BatchNorm1d(5)
    learn.fit(
        torch.nn.Sequential(norm, network()), learn.SPOPlus(GRID), FEATURES[:65], COSTS[:65], 1
    )
    assert norm.num_batches_tracked == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lr": -1}, "lr must be a positive"),
        ({"seed": None}, "seed must be a whole"),
        ({"loss": learn.SPOPlus}, "not the class"),
        ({"loss": lambda predicted, true: (predicted - true).sqrt()}, "the loss is NaN"),
        ({"loss": torch.nn.MSELoss(), "targets": None, "decisions": COSTS}, "needs targets"),
        (
            {"validation": (FEATURES[:2], COSTS[:2], {"row_lower": [[1], [99]]})},
            "instance 1 has the status 'infeasible' .* in the validation data",
        ),
    ],
)
def test_mistakes_in_fit_are_named(arguments, message):
    loss = learn.TwoStage(sc.LinearProblem(np.ones(24), np.ones((1, 24)), 1, upper=1))
    with pytest.raises(ValueError, match=message):
        learn.fit(network(), **{"loss": loss, "features": FEATURES, "targets": COSTS} | arguments)


def test_early_stopping_restores_the_best_weights():
    model, held_out = network(), (FEATURES[TEST], COSTS[TEST])
    history = learn.fit(
        model, learn.SPOPlus(GRID), FEATURES[:40], COSTS[:40], 200, validation=held_out, patience=4
    )
    assert len(history) == history.best_epoch + 5 < 200
    assert learn.regret(GRID, predict(model), COSTS[TEST]).mean() == pytest.approx(
        min(history.validation)
    )


def test_without_validation_the_epoch_that_decides_best_is_kept(tmp_path):
    def run(epochs, **arguments):
        model, data = network(), (FEATURES[:60], COSTS[:60])
        history = learn.fit(model, learn.SPOPlus(GRID), *data, epochs, lr=0.3, **arguments)
        return learn.true_objective(GRID, predict(model, slice(60)), COSTS[:60]).mean(), history

    scores = {epochs - 1: run(epochs, keep_best=False)[0] for epochs in (1, 2, 4, 8, 9)}
    score, history = run(9)
    assert history.training == pytest.approx(scores)
    assert score == min(scores.values()) == scores[history.best_epoch] < scores[8]
    for epochs in (3, 4, 9, 9):
        resumed = run(epochs, checkpoint=tmp_path / "run")
    assert (resumed[0], resumed[1].training) == (score, history.training)


@pytest.mark.parametrize("dead", [slice(None), slice(8)], ids=["all", "some"])
def test_a_start_of_the_wrong_sign_still_learns(dead):
    problem = sc.LinearProblem(np.ones(24), np.ones((1, 24)), row_upper=6, upper=1, sense="max")
    model = network()
    model[-1].bias.data[dead] = -2.0
    learn.fit(model, learn.QPLayer(problem), FEATURES[TRAIN], COSTS[TRAIN], epochs=4)
    assert (predict(model) > 0).any(axis=0).all()
    assert learn.regret(problem, predict(model), COSTS[TEST], normalize=True).mean() < 0.12


def test_a_trained_model_may_rule_items_out():
    model = network()
    learn.fit(model, learn.TwoStage(GRID), FEATURES, COSTS, epochs=5)
    model[-1].bias.data[0] = -2.0
    before = predict(model)
    learn.fit(model, learn.TwoStage(GRID), FEATURES, COSTS, epochs=1, lr=1e-9)
    assert before[:, 0].max() < 0 and predict(model) == pytest.approx(before, abs=1e-5)


@pytest.mark.parametrize(("shift", "scale"), [(-5, 1), (0, 100)])
def test_fine_tuning_starts_from_the_decisions_that_were_learned(shift, scale):
    torch.manual_seed(0)
    model = torch.nn.Linear(5, GRID.size)
    learn.fit(model, learn.SPOPlus(GRID), FEATURES, COSTS, epochs=8, keep_best=False)
    model.weight.data *= 0.2  # Decisions depend on neither the scale nor the level.
    model.bias.data = 0.2 * model.bias.data + shift / 5
    before = learn.regret(GRID, predict(model), COSTS[TEST])
    learn.fit(model, learn.SPOPlus(GRID), FEATURES, scale * COSTS, epochs=1, lr=1e-9)
    assert learn.regret(GRID, predict(model), COSTS[TEST]) == pytest.approx(before)


@pytest.mark.parametrize("context", [torch.inference_mode, partial(torch.device, "meta")])
def test_a_criterion_works_wherever_the_other_losses_do(context):
    criterion, true = torch.nn.CrossEntropyLoss(torch.linspace(1, 2, 24)), torch.rand(3, 24)
    loss, predicted = learn.TwoStage(GRID, criterion=criterion).float(), torch.rand(3, 24)
    with context():
        value = loss(predicted, true)
    torch.testing.assert_close(value, criterion(predicted, true))


def test_a_refused_checkpoint_names_the_argument_that_resumes_it(tmp_path):
    def run(loss):
        return learn.fit(network(), loss, FEATURES[:8], COSTS[:8], 1, checkpoint=tmp_path / "run")

    history = run(learn.BlackboxLayer(GRID, step=10.0))
    with pytest.raises(ValueError, match=r"pass step=10\.0 to BlackboxLayer"):
        run(learn.BlackboxLayer(GRID))
    assert run(learn.BlackboxLayer(GRID, step=10.0)) == history


def test_two_stage_takes_a_loss_of_torch(tmp_path):
    criterion, labels = torch.nn.BCELoss(torch.linspace(1, 2, 24)), 1.0 * (COSTS.mean() < COSTS)
    ours, plain = network(24, torch.nn.Sigmoid()), network(24, torch.nn.Sigmoid())
    loss, settings = learn.TwoStage(GRID, criterion=criterion), {"epochs": 2, "validation": 0.25}
    history = learn.fit(ours, loss, FEATURES, labels, checkpoint=tmp_path / "run", **settings)
    assert history == pytest.approx(learn.fit(plain, criterion, FEATURES, labels, **settings))
    regrets = learn.regret(GRID, predict(ours), labels[TEST])
    assert min(history.validation) == pytest.approx(regrets.mean())
    each = learn.TwoStage(GRID, criterion=torch.nn.L1Loss(), reduction="none")(COSTS, labels)
    assert each.numpy() == pytest.approx(abs(COSTS - labels).mean(axis=1))
    other = learn.TwoStage(GRID, criterion=torch.nn.L1Loss())
    with pytest.raises(ValueError, match="criterion=BCELoss, not L1Loss"):
        learn.fit(ours, other, FEATURES, labels, checkpoint=tmp_path / "run", **settings)


@pytest.mark.parametrize("sense", ["min", "max"])
def test_true_objective_scores_predictions_and_decisions(sense):
    problem = sc.LinearProblem(np.ones(5), np.ones((1, 5)), 1, 1, sense=sense, offset=3)
    predicted, true = np.random.default_rng(0).random((2, 7, 5))
    picks = (problem.sign * predicted).argmin(axis=1)
    expected, score = true[range(7), picks] + 3, partial(learn.true_objective, problem)
    assert score(predicted, true) == pytest.approx(expected)
    assert score(true=true, decisions=torch.eye(5)[picks]) == pytest.approx(expected)
    assert score(true=true, decisions=np.eye(5)[2]) == pytest.approx(true[:, 2] + 3)
    with pytest.raises(ValueError, match="5 decisions but 7 true"):
        score(true=true, decisions=np.eye(5))
    with pytest.raises(ValueError, match="either predicted or decisions"):
        score(true=true)


def test_known_parameters_follow_their_examples():
    problem = sc.LinearProblem(np.ones(24), np.ones((1, 24)), upper=1)
    demand = np.random.default_rng(0).integers(1, 24, (400, 1))
    loss, model = learn.SPOPlus(problem), network()
    history = learn.fit(
        model, loss, FEATURES, COSTS, 3, known={"row_lower": demand}, validation=0.25
    )
    expected = learn.regret(problem, predict(model), COSTS[TEST], row_lower=demand[TEST]).mean()
    assert min(history.validation) == pytest.approx(expected) != 0
    demand[217] = 25
    with pytest.raises(learn.SolveError, match="instance 217 has the status 'infeasible'"):
        learn.fit(model, loss, FEATURES, COSTS, known={"row_lower": demand})


def test_a_seed_fixes_the_result_at_any_number_of_workers():
    problem, tied, models = GRID.as_linear(), COSTS[:64].round(), []
    state = torch.get_rng_state()
    for workers, seed in ((1, 0), (2, 0), (3, 0), (1, 1)):
        models.append(network())
        state = torch.get_rng_state()
        loss = learn.FenchelYoung(problem, samples=2, backend="highs", workers=workers)
        learn.fit(models[-1], loss, FEATURES[:64], tied, 3, seed=seed)
        assert torch.equal(state, torch.get_rng_state())
    assert_same_weights(models[0], models[1])
    assert_same_weights(models[0], models[2])
    assert not torch.equal(models[0][0].weight, models[3][0].weight)


def test_losses_work_in_a_users_own_loop_with_loader_workers():
    data = torch.utils.data.TensorDataset(torch.tensor(FEATURES).float(), torch.tensor(COSTS))
    model, loss, means = network(), learn.SPOPlus(GRID, backend="highs"), []
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(2):
        values = []
        for features, costs in torch.utils.data.DataLoader(data, 40, num_workers=1):
            optimizer.zero_grad()
            values.append(loss(model(features), costs))
            values[-1].backward()
            optimizer.step()
        means.append(torch.stack(values).mean())
    assert means[1] < 0.8 * means[0]


@pytest.mark.parametrize(
    "make_loss",
    [
        lambda: learn.SPOPlus(GRID, backend="highs"),
        lambda: learn.ListwiseRanking(GRID, solve_share=0.5),
        lambda: learn.AdaptiveImplicitMLELayer(GRID, seed=3),
        torch.nn.MSELoss,
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, make_loss):
    def run(epochs, name):
        model = network()
        arguments = {"validation": 0.2, "checkpoint": tmp_path / name, "warm_start": 1}
        return model, learn.fit(
            model, make_loss(), FEATURES[:80], COSTS[:80].round(), epochs, **arguments
        )

    run(2, "broken")
    (resumed, history), (unbroken, expected) = run(5, "broken"), run(5, "whole")
    assert_same_weights(resumed, unbroken)
    assert (history, history.validation) == (expected, expected.validation)


def test_another_runs_checkpoint_is_refused(tmp_path):
    path, model = tmp_path / "run", network()
    learn.fit(model, learn.SPOPlus(GRID), FEATURES, COSTS, 1, checkpoint=path)
    saved, before = path.read_bytes(), copy.deepcopy(model)
    with pytest.raises(ValueError, match="another data set"):
        learn.fit(model, learn.SPOPlus(GRID), FEATURES, 1000 * COSTS, 2, checkpoint=path)
    with pytest.raises(ValueError, match="another problem"):
        learn.fit(model, learn.SPOPlus(generate.grid(25, 1)), FEATURES, COSTS, 2, checkpoint=path)
    assert path.read_bytes() == saved
    assert_same_weights(model, before)
    path.write_bytes(saved[:-100])
    with pytest.raises(ValueError, match="truncated"):
        learn.fit(model, learn.SPOPlus(GRID), FEATURES, COSTS, 2, checkpoint=path)


def test_a_checkpoint_under_the_home_folder_resumes_only_with_its_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))

    def run(sigma, **arguments):
        loss, data = learn.FenchelYoung(GRID, sigma), (FEATURES[:20], COSTS[:20])
        return learn.fit(
            network(), loss, *data, 1, seed=np.int64(1), checkpoint="~/run", **arguments
        )

    assert run(np.float32(1)) == run(1)
    with pytest.raises(ValueError, match=r"sigma=1\.0, not 2"):
        run(2)
    with pytest.raises(ValueError, match="another warm_start"):
        run(1, warm_start=2)


def small_run(epochs, checkpoint):
    """The run whose first two epochs `format-1.checkpoint` holds."""
    problem = sc.LinearProblem([1, 1, 1], [[1, 1, 1]], 1, 1)
    features = np.arange(24).reshape(12, 2) % 7 - 3.0
    costs = features @ [[1, -1, 0], [0, 0.5, -1]] + [9, 9.25, 9.125]
    model = torch.nn.Linear(2, 3).double()
    model.load_state_dict({"weight": -torch.eye(3, 2), "bias": torch.full((3,), 9.0)})
    # One batch an epoch, so that nothing depends on torch's random numbers.
    history = learn.fit(
        model,
        learn.ListwiseRanking(problem),
        features,
        costs,
        epochs,
        validation=0.25,
        checkpoint=checkpoint,
    )
    return model, history


def test_a_checkpoint_of_format_1_still_resumes(tmp_path):
    path = shutil.copy(Path(__file__).with_name("format-1.checkpoint"), tmp_path)
    assert len(small_run(1, path)[1]) == 2
    (resumed, history), (unbroken, expected) = small_run(5, path), small_run(5, tmp_path / "new")
    assert history == pytest.approx(expected) and history[4] < history[2]
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict())


def test_compare_ranks_methods_and_plots_them(tmp_path):
    features, costs = generate.costs_from_features(600, GRID.size, degree=8, noise=0.1)
    methods = {"two-stage": learn.TwoStage(GRID), "SPO+ $": learn.SPOPlus(GRID)}
    table = learn.compare(
        lambda: torch.nn.Linear(5, GRID.size),
        methods,
        (features[:300], costs[:300]),
        (features[300:], costs[300:]),
        seeds=2,
    )
    assert list(table) == ["SPO+ $", "two-stage"]
    best = table["SPO+ $"]
    predicted = best.models[1](torch.tensor(features[300:]).float())
    assert best.regret[1] == pytest.approx(
        learn.regret(GRID, predicted, costs[300:], normalize=True).mean()
    )
    assert best.interval == pytest.approx(12.706 * abs(np.diff(best.regret)[0]) / 2, rel=1e-3)
    assert best.error.mean() > table["two-stage"].error.mean()
    assert f"{best.regret.mean():.4f}" in str(table).splitlines()[1]
    table.plot(tmp_path / "regret.png")
    assert (tmp_path / "regret.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("sense", ["min", "max"])
def test_worst_tie_and_normalised_regret_match_enumeration(sense):
    problem = sc.LinearProblem(np.ones(5), np.ones((1, 5)), 1, 1, sense=sense)
    random = np.random.default_rng(0)
    predicted, true = random.integers(3, size=(40, 5)) * 1.0, random.uniform(1, 2, (40, 5))
    predicted[0], predicted[1] = 0, [1, 1 + 1e-3, 1 + 1e-3, 1, 1 + 1e-3]
    signed, truth = problem.sign * predicted, problem.sign * true
    ties = signed == signed.min(axis=1, keepdims=True)
    worst = np.where(ties, truth, -np.inf).max(axis=1) - truth.min(axis=1)
    assert learn.regret(problem, predicted, true, ties="worst") == pytest.approx(worst)
    normalised = learn.regret(problem, predicted, true, ties="worst", normalize=True)
    assert normalised.mean() == pytest.approx(worst.sum() / abs(truth.min(axis=1)).sum())


def test_a_known_parameter_may_be_sparse(tmp_path):
    chances = sparse.random_array((6, 24), density=0.3, rng=0, format="csr")
    problem, histories = sc.Coverage(np.zeros((6, 24)), 2), []
    for index, given in enumerate((chances, chances.toarray())):
        arguments = {"known": {"probabilities": given}, "checkpoint": tmp_path / str(index)}
        loss = learn.SPOPlus(problem, target="weights")
        histories.append(
            learn.fit(
                network(24, torch.nn.Softplus()), loss, FEATURES[:40], COSTS[:40], 2, **arguments
            )
        )
    assert histories[0] == pytest.approx(histories[1]) and histories[0][0] > 0
