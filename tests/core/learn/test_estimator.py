import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

import secateur as sc
from secateur import generate, learn

pytest.importorskip("sklearn")

import sklearn
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

GRID = generate.grid(4, 4)
FEATURES, COSTS = generate.costs_from_features(1000, GRID.size, degree=6)
TRAIN, TEST = slice(400), slice(400, None)
PICK = sc.LinearProblem(np.ones(3), np.ones((1, 3)), 1, 1)


def small(problem=GRID, **settings):
    return learn.DecisionRegressor(problem, **{"epochs": 4} | settings)


def test_it_trains_for_decisions_where_that_pays_and_says_so():
    state = torch.get_rng_state()
    model = small(model="linear", epochs=10).fit(FEATURES[TRAIN], COSTS[TRAIN])
    assert torch.equal(state, torch.get_rng_state())
    ridge = clone(model).set_params(choice="linear two-stage").fit(FEATURES[TRAIN], COSTS[TRAIN])
    score = model.score(FEATURES[TEST], COSTS[TEST])
    assert -score < 0.85 * -ridge.score(FEATURES[TEST], COSTS[TEST])
    assert "SPOPlus" in model.choice_ and f"Chose {model.choice_}: " in str(model.report_)

    predicted, solver = model.predict(FEATURES[TEST]), sc.Solver(GRID)
    x, best = model.decide(FEATURES[TEST]), solver.solve_batch(cost=COSTS[TEST]).objective
    assert np.array_equal(x, solver.solve_batch(cost=predicted).x)
    assert score == pytest.approx(1 - (x * COSTS[TEST]).sum() / best.sum())
    again = clone(model).set_params(choice=model.choice_).fit(FEATURES[TRAIN], COSTS[TRAIN])
    assert np.array_equal(again.predict(FEATURES[TEST]), predicted)


def test_it_keeps_ridge_where_that_is_right_and_reports_its_regret_out_of_fold():
    features, costs = generate.costs_from_features(90, GRID.size, degree=1)
    model = small().fit(features, costs)
    assert model.choice_ == "linear two-stage"

    def ridge(rows):
        layer = torch.nn.Linear(5, GRID.size).double()
        learn.fit_two_stage(layer, learn.TwoStage(GRID), features[rows], costs[rows])
        return layer(torch.tensor(features)).detach().numpy()

    assert model.predict(features) == pytest.approx(ridge(slice(None)))
    fold = np.arange(90) // 30
    held_out = np.concatenate([ridge(fold != one)[fold == one] for one in range(3)])
    expected = learn.regret(GRID, held_out, costs, normalize=True).mean()
    assert model.report_.trials[model.choice_].regret == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["network", "trees"])
def test_shared_nonlinear_models_find_what_a_line_cannot_and_are_saved(kind, tmp_path):
    if kind == "trees":
        pytest.importorskip("lightgbm")
    features = np.random.default_rng(0).normal(size=(400, 3, 2))
    costs = 1e4 * (features[..., 0] ** 2 - 1)
    model = small(PICK, model=["linear", kind], folds=2, epochs=6).fit(features[:200], costs[:200])
    assert model.choice_.startswith(kind) and model.score(features[200:], costs[200:]) > -0.05
    model.save(tmp_path / "model")
    loaded = learn.DecisionRegressor.load(tmp_path / "model", PICK)
    assert np.array_equal(loaded.predict(features), model.predict(features))
    assert (loaded.report_, loaded.model) == (model.report_, model.model)
    names = zipfile.ZipFile(tmp_path / "model").namelist()
    assert all(name.endswith((".npy", ".json")) for name in names)
    with pytest.raises(ValueError, match="another problem"):
        learn.DecisionRegressor.load(tmp_path / "model", GRID)


@pytest.mark.parametrize("outputs", [1, 3])
def test_trees_as_arrays_predict_what_lightgbm_does(outputs):
    pytest.importorskip("lightgbm")
    from secateur.learn.training.estimator.boosting import _Growth

    growth = _Growth(FEATURES[TRAIN], outputs, 5, 0.3, 0, FEATURES[TEST])
    for _ in range(5):
        growth.grow(lambda sums: sums - COSTS[TRAIN, :outputs])
    trees = growth.trees(np.zeros(outputs), np.ones(outputs))
    assert trees(FEATURES[TEST]) == pytest.approx(growth.watched()) and growth.watched().std() > 0.1


@pytest.mark.parametrize("kind", ["linear", "log-linear", "network", "trees"])
def test_each_model_gains_on_its_training_data_at_any_scale_and_keeps_fixed_costs(kind):
    if kind == "trees":
        pytest.importorskip("lightgbm")
    features, costs = FEATURES[:60] * [1e-4, 1, 1e4, 1, 1] + 50, 1e-6 * COSTS[:60]
    costs[:, 3] = 1e-6
    start, trained = (
        small(model=kind, choice=f"{kind} {name}", epochs=8).fit(features, costs)
        for name in ("two-stage", "SPOPlus")
    )
    before, after = (learn.SPOPlus(GRID)(m.predict(features), costs) for m in (start, trained))
    assert after < 0.95 * before and (trained.predict(features)[:, 3] == 1e-6).all()


def test_features_that_never_vary_give_the_mean():
    pytest.importorskip("lightgbm")
    model = small(model=["trees", "linear"], epochs=1).fit(np.ones((9, 2)), COSTS[:9])
    assert model.predict([[1, 5]])[0] == pytest.approx(COSTS[:9].mean(axis=0))


def test_it_sits_in_a_pipeline_and_a_search_with_known_parameters():
    problem = sc.LinearProblem(np.ones(24), np.ones((1, 24)), upper=1)
    demand = np.random.default_rng(0).integers(1, 12, (60, 1))
    features, costs = FEATURES[:60], COSTS[:60]
    pipeline = make_pipeline(StandardScaler(), small(problem, losses=[]))
    search = GridSearchCV(pipeline, {"decisionregressor__model": ["linear", "log-linear"]}, cv=2)
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(features, costs, row_lower=demand)
    alone = small(problem, losses=[], model="log-linear")
    alone.fit(features[30:], costs[30:], row_lower=demand[30:])
    expected = alone.score(features[:30], costs[:30], known={"row_lower": demand[:30]})
    assert search.cv_results_["split0_test_score"][1] == pytest.approx(expected) != 0
    assert alone.decide(features, row_lower=demand).sum(axis=1) == pytest.approx(demand[:, 0])
    with pytest.raises(ValueError, match="pass row_lower=, which was known in training"):
        pickle.loads(pickle.dumps(alone)).decide(features)
    assert alone.fit(features, costs, row_lower=[5]).decide(features[:1]).sum() == pytest.approx(5)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_data_frame_may_hold_dates_categories_flags_and_gaps(library, tmp_path):
    frame = pytest.importorskip(library).DataFrame
    random = np.random.default_rng(0)
    days = np.datetime64("2024-01-01", "ms") + np.arange(140) * np.timedelta64(1, "D")
    site, flag, wind = random.choice([*"abc"], 140), random.random(140) < 0.5, random.random(140)
    costs = np.c_[~np.is_busday(days.astype("M8[D]")), 2 * (site == "b") + flag, wind]
    wind[::10] = np.nan
    table = frame({"day": days, "site": site, "flag": flag, "wind": wind})
    small(PICK, choice="linear two-stage").fit(table, costs).save(tmp_path / "model")
    model = learn.DecisionRegressor.load(tmp_path / "model", PICK)
    new = {
        "wind": [0.25, None],
        "note": ["", ""],
        "flag": [True, False],
        "site": ["B", "new"],
        "day": ["2025-03-01", "2025-03-03"],
    }
    expected = [[1, 3, 0.25], [0, 2 * np.mean(site == "b"), costs[::10, 2].mean()]]
    assert model.predict(frame(new)) == pytest.approx(np.array(expected), abs=0.1)
    with pytest.raises(ValueError, match="lacks the column 'site'"):
        model.predict(frame({"day": new["day"]}))
    with pytest.raises(ValueError, match="row 1, column 'wind': 'calm' is not a number"):
        model.predict(frame(new | {"wind": ["1", "calm"]}))


@pytest.mark.parametrize("labels", [[0, 1, 2, 3, 4], [4, 2, 0, 1, 3], ["a", 1, 2.5, "b", 2020]])
def test_columns_are_matched_by_labels_of_any_type(labels):
    table = pytest.importorskip("pandas").DataFrame(FEATURES[:30], columns=labels)
    model = small(choice="linear two-stage").fit(table, COSTS[:30])
    for order in (labels[::-1], sorted(labels, key=str)):
        assert model.predict(table[order]) == pytest.approx(model.predict(FEATURES[:30]))


def test_a_file_of_format_2_still_decides():
    problem = sc.LinearProblem([1, 1], [[1, 1]], row_lower=1)
    model = learn.DecisionRegressor.load(Path(__file__).with_name("format-2.regressor"), problem)
    # It learned the costs 5 + a and 5 + 2 b, and keeps a demand of 3.
    assert model.predict([[1, -1]]) == pytest.approx(np.array([[6, 3]]), abs=0.01)
    assert model.decide([[1, -1]]).tolist() == [[0, 3]]


def test_a_file_keeps_the_ends_that_all_routes_shared(tmp_path):
    model = small(choice="linear two-stage").fit(FEATURES[:30], COSTS[:30], source=1, target=6)
    model.save(tmp_path / "model")
    routes = learn.DecisionRegressor.load(tmp_path / "model", GRID).decide(FEATURES[:9])
    best = sc.Solver(GRID).solve_batch(cost=model.predict(FEATURES[:9]), source=1, target=6)
    assert (routes == best.x).all()


def test_a_search_passes_on_each_example_s_ends():
    starts, settings = np.arange(40) % 3, {"choice": "linear two-stage"}
    search = GridSearchCV(small(**settings), {"seed": [0]}, cv=2)
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(FEATURES[:40], COSTS[:40], source=starts)
    half = small(**settings).fit(FEATURES[:20], COSTS[:20], source=starts[:20])
    score = half.score(FEATURES[20:40], COSTS[20:40], source=starts[20:])
    assert search.cv_results_["split1_test_score"] == pytest.approx([score])


def test_it_keeps_its_own_copy_of_a_shared_parameter():
    upper = np.array([1.0, 0, 0])
    model = small(PICK, choice="linear two-stage").fit(FEATURES[:9], COSTS[:9, :3], upper=upper)
    upper[:] = 0, 0, 1
    assert model.decide(FEATURES[:1]).tolist() == [[1, 0, 0]]


def test_demand_as_the_target_approaches_the_best_quantile(tmp_path):
    # Order at 1, and make up any shortfall at 10: the best order is the 90% quantile.
    problem = sc.LinearProblem([1, 10], [[1, 1]], row_lower=[1], names=["order", "short"])
    random = np.random.default_rng(0)
    features = random.uniform(size=(2300, 2))
    level = 20 + 30 * features[:, 0]
    demand = level * random.lognormal(0, 0.6, 2300)
    model = small(problem, target="row_lower", first_stage=["order"], model="linear", epochs=10)
    model.fit(features[:300], demand[:300]).save(tmp_path / "model")
    order = learn.DecisionRegressor.load(tmp_path / "model", problem).decide(features[300:])[:, 0]
    ours, mean, best = (
        np.mean(x + 10 * np.maximum(demand[300:] - x, 0))
        for x in (order, level[300:] * np.exp(0.18), level[300:] * stats.lognorm(0.6).ppf(0.9))
    )
    assert mean - ours > 0.8 * (mean - best)


def test_predictions_keep_the_sign_that_bounds_the_problem_and_a_failing_loss_is_left_out():
    problem = sc.LinearProblem(np.ones(3), np.ones((1, 3)), row_lower=1)  # No upper bounds.
    model = small(problem, model="linear").fit(FEATURES[:60], COSTS[:60, :3])
    assert model.decide(3 * FEATURES).sum(axis=1) == pytest.approx(1)
    assert "unbounded under 2 * predicted - true" in str(model.report_)


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({"problem": [GRID] * 9}, {}, "for a list of them, use learn.fit"),
        ({"model": "tree"}, {}, "did you mean 'trees'"),
        ({"choice": "linear SPO"}, {}, "no candidate 'linear SPO'"),
        ({"losses": [learn.SPOPlus]}, {}, "losses or layers built for 'cost'"),
        ({"model": "log-linear"}, {"y": -COSTS[:9]}, "not all targets are positive"),
        ({}, {"X": FEATURES[:9, 0]}, r"shape \(examples, features\)"),
        ({}, {"X": np.ones((9, 7, 2))}, "7 entries, and cost has 24"),
        (
            {},
            {"X": np.add(FEATURES[:9], [0, np.inf, 0, 0, 0])},
            "row 0, column '1': inf is not finite",
        ),
        ({}, {"y": COSTS[:8]}, r"y must have the shape \(9, 24\)"),
        ({}, {"X": FEATURES[:5], "y": COSTS[:5]}, "needs 6 examples or more"),
    ],
)
def test_mistakes_are_named(settings, data, message):
    model = small(**settings)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": FEATURES[:9], "y": COSTS[:9]} | data)
    with pytest.raises(NotFittedError):
        model.predict(FEATURES)
