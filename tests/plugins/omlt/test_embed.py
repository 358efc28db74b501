"""Embedded predictors against the real ones, and against brute force."""

import warnings
from itertools import product

import numpy as np
import pyomo.environ as pyo
import pytest
import torch
from scipy.optimize import linprog
from sklearn import ensemble, linear_model, neural_network, pipeline, preprocessing, tree
from torch import nn

import secateur as sc
import secateur_pyomo  # noqa: F401

pytest.importorskip("omlt")
lightgbm = pytest.importorskip("lightgbm")

from secateur_omlt import embed, trees  # noqa: E402
from support import cold_solve  # noqa: E402

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(0, 6, (300, 3))
Y = np.sin(X[:, 0]) * X[:, 1] + np.cos(X[:, 2])


def fitted(estimator, x=X, y=Y):
    with warnings.catch_warnings(action="ignore"):
        return estimator.fit(x, y)


def mlp(**settings):
    return neural_network.MLPRegressor(
        **{"hidden_layer_sizes": (7, 7), "max_iter": 30, "random_state": 0} | settings
    )


def lgbm(**settings):
    return lightgbm.LGBMRegressor(n_estimators=5, num_leaves=6, verbose=-1, n_jobs=1, **settings)


def network(*widths, seed=0):
    random, layers = np.random.default_rng(seed), []
    with torch.random.fork_rng():
        for shape in zip(widths, widths[1:], strict=False):  # noqa: RUF007
            layers += [nn.Linear(*shape).double(), nn.ReLU()]
            for weights in layers[-2].parameters():
                weights.data = torch.tensor(random.normal(size=weights.shape))
    return nn.Sequential(*layers[:-1])


def predict(predictor, x):
    x = np.atleast_2d(x).astype(float)
    if isinstance(predictor, nn.Module):
        return predictor.eval()(torch.tensor(x)).numpy(force=True).squeeze(1)
    return predictor.predict(x)


def box(size=3, **settings):
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(size), **{"bounds": (0, 6)} | settings)
    return model


def best(model, expression, solver="secateur"):
    model.del_component("goal")
    model.goal = pyo.Objective(expr=expression, sense=pyo.maximize)
    pyo.assert_optimal_termination(pyo.SolverFactory(solver).solve(model))
    return model.goal(), np.array([variable.value for variable in model.x.values()])


FEW = {"n_estimators": 4, "max_depth": 3, "random_state": 0}
PREDICTORS = {
    "torch": lambda: network(3, 6, 6, 1),
    "nested": lambda: nn.Sequential(network(3, 5, 4), nn.Dropout(), network(4, 3, 1), nn.ReLU()),
    "linear": lambda: network(3, 1)[0],
    "mlp": lambda: fitted(mlp()),
    "standard": lambda: fitted(pipeline.make_pipeline(preprocessing.StandardScaler(), mlp())),
    "min-max": lambda: fitted(pipeline.make_pipeline(preprocessing.MinMaxScaler(), mlp())),
    "tree": lambda: fitted(tree.DecisionTreeRegressor(max_depth=5, random_state=0)),
    "constant": lambda: fitted(tree.DecisionTreeRegressor(), y=np.ones(len(X))),
    "forest": lambda: fitted(ensemble.RandomForestRegressor(**FEW)),
    "extra": lambda: fitted(ensemble.ExtraTreesRegressor(**FEW)),
    "boosting": lambda: fitted(ensemble.GradientBoostingRegressor(**FEW)),
    "histograms": lambda: fitted(ensemble.HistGradientBoostingRegressor(max_iter=4, max_depth=3)),
    "lightgbm": lambda: fitted(lgbm()),
    "booster": lambda: fitted(lgbm(boosting_type="rf", subsample=0.5, subsample_freq=1)).booster_,
}


@pytest.mark.parametrize("name", PREDICTORS)
def test_the_optimum_is_the_real_predictors_on_integers_and_beats_samples_otherwise(name):
    predictor, price = PREDICTORS[name](), np.array([0.03, -0.02, 0.01])
    grid = np.array(list(product(range(7), repeat=3)))
    for domain, points in (pyo.Integers, grid), (pyo.Reals, X):
        model = box(domain=domain)
        model.room = pyo.Constraint(expr=sum(model.x.values()) <= 8)
        model.net = embed(predictor, model.x, subject_to=model.room)
        points = points[points.sum(axis=1) <= 8]
        for sign in (1, -1):
            cost = sum(p * v for p, v in zip(price, model.x.values(), strict=True))
            found, x = best(model, sign * model.net.outputs[0] - cost)
            assert found == pytest.approx(sign * predict(predictor, x)[0] - price @ x, abs=1e-6)
            known = (sign * predict(predictor, points) - points @ price).max()
            assert found >= known - 1e-5 and (domain is pyo.Reals or found <= known + 1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_optimum_is_the_best_over_every_pattern_of_neurons(seed):
    predictor, model = network(2, 3, 3, 1, seed=seed), box(2, bounds=(-2, 2))
    model.tie = pyo.Constraint(expr=model.x[0] + model.x[1] <= 1)
    model.net = embed(predictor, model.x, subject_to=model.tie)
    layers = [np.c_[part.weight.detach(), part.bias.detach()] for part in predictor[::2]]
    optima = []
    for pattern in product((0, 1), repeat=6):
        form, rows = np.eye(3), [[1, 1, -1]]
        for layer, on in zip(layers, np.reshape(pattern, (2, 3, 1)), strict=False):
            rows += list((1 - 2 * on) * (layer @ form))
            form = np.r_[on * (layer @ form), [[0, 0, 1]]]
        found = linprog(-(layers[2] @ form)[0], rows, np.zeros(7), bounds=[(-2, 2)] * 2 + [(1, 1)])
        optima += [-found.fun] if found.success else []
    assert best(model, model.net.outputs[0])[0] == pytest.approx(max(optima), abs=1e-6)


def ranges(variables):
    return np.transpose([variable.bounds for variable in variables.values()])


@pytest.mark.parametrize("seed", range(3))
def test_ranges_hold_every_feasible_input_and_are_nearly_tight(seed):
    predictor = network(3, 12, 12, 12, 2, seed=seed)
    points = np.random.default_rng(seed).uniform(-2, 2, (20_000, 3)).clip(-1, 1)
    widths = []
    for room in (3, -1):
        model = box(bounds=(-1, 1))
        model.total = pyo.Var()  # The row that matters does not touch the inputs.
        model.sum = pyo.Constraint(expr=model.total == sum(model.x.values()))
        model.room = pyo.Constraint(expr=model.total <= room)
        block = embed(predictor, model.x, subject_to=[model.sum, model.room])
        low, high = ranges(block.outputs)
        outputs = predictor(torch.tensor(points[points.sum(axis=1) <= room])).numpy(force=True)
        assert (low <= outputs).all() and (outputs <= high).all()
        assert (high - low).sum() < (1.2 if room == 3 else 3) * np.ptp(outputs, axis=0).sum()
        widths.append(np.ptp(ranges(block.layer[block.layers.at(2)].zhat), axis=0).mean())
    assert widths[1] < 0.9 * widths[0]


@pytest.mark.parametrize("seed", range(3))
def test_ranges_are_nearly_exact_for_inputs_that_sum_to_one(seed):
    predictor, model = network(3, 12, 12, 12, 2, seed=seed), box(bounds=(0, None))
    model.mixture = pyo.Constraint(expr=sum(model.x.values()) == 1)
    points = np.r_[np.eye(3), np.random.default_rng(seed).dirichlet([0.3] * 3, 20_000)]
    outputs = predictor(torch.tensor(points)).numpy(force=True)
    low, high = ranges(embed(predictor, model.x, subject_to=model.mixture).outputs)
    assert (low <= outputs).all() and (outputs <= high).all()
    assert (high - low).sum() < 1.1 * np.ptp(outputs, axis=0).sum()


@pytest.mark.parametrize("name", ["torch", "lightgbm"])
def test_params_and_fixed_variables_may_change_afterwards(name):
    predictor, model = PREDICTORS[name](), box(2, domain=pyo.Integers)
    model.room, model.weight, model.weather = (pyo.Param(initialize=1, mutable=True) for _ in "abc")
    model.spare = pyo.Var(bounds=(0, 1), initialize=0)
    model.spare.fix()
    model.most = pyo.Var(bounds=(0, model.room))
    model.rows = pyo.ConstraintList()
    model.rows.add(model.x[0] <= model.room)
    model.rows.add(model.x[0] <= model.most)
    model.rows.add(model.weight * model.x[1] <= 1)
    model.rows.add(model.x[1] <= 1 + model.spare)
    model.net = embed(predictor, [*model.x.values(), model.weather], (0, 6), model.rows)
    model.room, model.weight = 6, 0
    model.spare.setub(5)
    model.spare.fix(5)
    for model.weather, sign in product((0.5, 3.3), (1, -1)):
        grid = list(product(range(7), range(7), [model.weather.value]))
        wanted = (sign * predict(predictor, grid)).max()
        assert best(model, sign * model.net.outputs[0])[0] == pytest.approx(wanted, abs=1e-6)


def test_inputs_may_be_expressions_and_numbers_and_the_model_may_be_loaded():
    predictor, model = network(4, 6, 6, 1), box(2, domain=pyo.Integers)
    a, b = model.x.values()
    model.net = embed(predictor, [a - 2 * b + 1, b, b, np.float32(1.5)])
    wanted = predict(predictor, [[a - 2 * b + 1, b, b, 1.5] for a in range(7) for b in range(7)])
    assert best(model, model.net.outputs[0], "appsi_highs")[0] == pytest.approx(wanted.max(), 1e-4)
    assert sc.Solver(sc.load(model.clone())).solve().objective == pytest.approx(wanted.max())


def test_weights_that_have_decayed_to_nearly_nothing_do_no_harm():
    predictor, model = network(3, 12, 12, 12, 1, seed=3), box(domain=pyo.Integers)
    for layer in predictor[::2]:
        layer.weight.data[:, 1::3] *= 1e-14
        layer.weight.data[2::3] *= 1e-14
    model.net = embed(predictor, model.x)
    wanted = predict(predictor, list(product(range(7), repeat=3))).max()
    assert best(model, model.net.outputs[0])[0] == pytest.approx(wanted)
    assert abs(sc.load(model).A.data).min() > 1e-9


@pytest.mark.parametrize("make", [tree.DecisionTreeRegressor, lambda: lgbm(min_child_samples=1)])
def test_an_input_on_a_threshold_takes_the_predictors_branch(make):
    levels = np.repeat([0, 0.1, 0.2, 1, 3], 5)[:, None]
    predictor, model = fitted(make(), levels, np.repeat([5.0, 1, 3, 2, 4], 5)), box(1)
    model.known = pyo.Param(initialize=0, mutable=True)
    model.whole = pyo.Var(domain=pyo.Integers, bounds=(1, 1))
    model.net = embed(predictor, [model.known], bounds=(0, 3))
    model.doubled = embed(predictor, [2 * model.whole], bounds=(0, 3))
    model.free = embed(predictor, [2 * model.x[0]])
    for model.known in (0, 0.05, 0.15, 0.6, 2, 2 + 1e-9, 2 + 1e-6):
        best(model, model.free.outputs[0])
        found = [block.outputs[0].value for block in (model.net, model.doubled, model.free)]
        assert found == pytest.approx(predict(predictor, [[model.known.value], [2], [0]]))


def test_branches_out_of_reach_are_cut_off():
    predictor, sizes = PREDICTORS["forest"](), []
    for room in (18, 1):
        model = box()
        model.room = pyo.Constraint(expr=sum(model.x.values()) <= room)
        sizes.append(len(embed(predictor, model.x, subject_to=model.room).z_l))
    assert sizes[1] < sizes[0] / 2


@pytest.mark.parametrize("held", [False, True])
def test_a_constraint_that_is_removed_later_counts_just_if_the_block_was_given_it(held):
    predictor, model = PREDICTORS["torch"](), box(domain=pyo.Integers)
    model.room = pyo.Constraint(expr=sum(model.x.values()) <= 2)
    model.net = embed(predictor, model.x, subject_to=[model.room] * held)
    del model.room
    grid = [x for x in product(range(7), repeat=3) if not held or sum(x) <= 2]
    for sign in (1, -1):
        wanted = (sign * predict(predictor, grid)).max()
        assert best(model, sign * model.net.outputs[0])[0] == pytest.approx(wanted, abs=1e-6)


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


CODES = np.c_[X[:, :1].round(), X[:, 1:]]
REFUSED = {
    "cannot embed a Ridge": lambda: fitted(linear_model.Ridge()),
    "cannot embed a RandomForestClassifier": ensemble.RandomForestClassifier,
    "cannot embed a Tanh": lambda: nn.Sequential(*network(3, 2), nn.Tanh()),
    "cannot embed a Residual": lambda: Residual(*network(3, 3)),
    "Pipeline with a Normalizer": lambda: fitted(
        pipeline.make_pipeline(preprocessing.Normalizer(), mlp())
    ),
    "activation='relu'": lambda: fitted(mlp(activation="tanh")),
    "MLPRegressor is not fitted": mlp,
    "LGBMRegressor is not fitted": lgbm,
    "takes 2 inputs, not 3": lambda: network(2, 1),
    "objective 'poisson'": lambda: fitted(lgbm(objective="poisson"), y=abs(Y)),
    "objective 'regression sqrt'": lambda: fitted(lgbm(reg_sqrt=True)),
    "linear leaves": lambda: fitted(lgbm(linear_tree=True)),
    "zero_as_missing": lambda: fitted(lgbm(zero_as_missing=True)),
    "categorical": lambda: lgbm().fit(CODES, CODES[:, 0] % 2, categorical_feature=[0]),
    "several outputs": lambda: fitted(tree.DecisionTreeRegressor(), y=X),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_predictor_that_would_be_stated_wrongly_is_refused(message):
    model = box()
    with pytest.raises(ValueError, match=message):
        embed(REFUSED[message](), model.x)


def test_bad_inputs_and_sizes_are_named(monkeypatch):
    predictor, model = network(3, 4, 1), box(bounds=(0, None))
    for inputs, bounds, message in [
        (model.x, None, r"input 0 \(x\[0\]\) has no finite bounds"),
        (model.x, ([0, 0], [1, 1]), "each a number or 3 numbers"),
        (model.x, (1, 0), "bounds of input 0 are empty"),
        (model.x, (-2, -1), "no input meets"),
        ([1, "a", 2], None, "input 1 is 'a'"),
        ([1, np.nan, 2], None, "input 1 is nan"),
    ]:
        with pytest.raises(ValueError, match=message):
            embed(predictor, inputs, bounds)
    monkeypatch.setattr(trees, "MAX_NODES", 10)
    with pytest.raises(ValueError, match="may have 10 nodes"):
        embed(PREDICTORS["forest"](), model.x, (0, 6))
    model.much = pyo.Constraint(expr=sum(model.x.values()) >= 4)
    with pytest.raises(ValueError, match="no input meets"):
        embed(predictor, model.x, (0, 1), model.much)
    with pytest.raises(ValueError, match="takes a model's constraints"):
        embed(predictor, model.x, subject_to=model.x)


def test_contradictory_small_weights_loosen_no_row_of_plain_omlt():
    from omlt import OmltBlock
    from omlt.neuralnet import NetworkDefinition, ReluBigMFormulation
    from omlt.neuralnet.layer import DenseLayer, InputLayer

    random = np.random.default_rng(0)
    weights = [random.normal(size=shape) for shape in [(3, 8), (8, 8), (8, 8), (8, 1)]]
    for matrix in weights:
        matrix[1::3] *= 1e-3
        matrix[:, 2::3] = 1e-3 * random.normal(size=matrix[:, 2::3].shape)
    net = NetworkDefinition(scaled_input_bounds=dict.fromkeys(range(3), (0, 1)))
    net.add_layer(last := InputLayer([3]))
    for matrix in weights:
        biases, kind = random.normal(size=matrix.shape[1]), "relu" if matrix.size > 8 else "linear"
        layer = DenseLayer(last.output_size, [len(biases)], matrix, biases, activation=kind)
        net.add_layer(layer)
        net.add_edge(last, last := layer)
    model = box(bounds=(0, 1))
    model.net = OmltBlock()
    model.net.build_formulation(ReluBigMFormulation(net))
    model.link = pyo.Constraint(range(3), rule=lambda m, i: m.net.inputs[i] == m.x[i])
    model.least = pyo.Objective(expr=model.net.outputs[0] - 0.1 * model.x[0])
    problem = sc.load(model)
    assert sc.Solver(problem).solve().objective == pytest.approx(cold_solve(problem)[1], abs=1e-5)
