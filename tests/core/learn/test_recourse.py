"""Decisions in two stages, against closed forms, brute force and finite differences."""

import copy
import itertools

import numpy as np
import pytest
import torch
from scipy import stats

import secateur as sc
from secateur import generate, learn


def newsvendor(items=1, short=9.0, spare=1.0, unit=1.0, most=np.inf, integer=False):
    """Order `items` goods, `most` in all; then pay for each one short or to spare."""
    eye = np.eye(items)
    A = np.block([[eye, eye, -eye], [np.ones(items), np.zeros(2 * items)]])
    names = [f"{kind}[{i}]" for kind in ("order", "short", "spare") for i in range(items)]
    cost = np.repeat([0.0, short, spare], items) / unit
    plain = sc.LinearProblem(cost, A, integer=np.repeat([integer, 0, 0], items), names=names)
    places = {"demand": np.eye(items + 1, items)}
    maps = {
        "row_lower": sc.AffineMap(np.r_[np.zeros(items), -np.inf], places),
        "row_upper": sc.AffineMap(np.r_[np.zeros(items), most], places),
    }
    return plain.with_parameters([sc.Parameter("demand", np.ones(items))], maps)


def pinball(order, demand, short=9.0, spare=1.0):
    return np.maximum(short * (demand - order), spare * (order - demand)).sum(axis=-1)


def gradient_of(loss, predicted, true, **known):
    predicted = torch.tensor(predicted, requires_grad=True)
    value = loss(predicted, true, **known)
    value.sum().backward()
    return value.detach().numpy(), predicted.grad.numpy()


def assert_matches_differences(loss, predicted, true, step=1e-5, **known):
    """Compare each example's gradient with central differences, along random directions."""
    _, gradient = gradient_of(loss, predicted, true, **known)
    assert gradient.any()
    for direction in np.random.default_rng(0).normal(size=(2, *predicted.shape)):
        ahead, behind = (
            loss(torch.tensor(predicted + s * direction), true, **known) for s in (step, -step)
        )
        slope = (gradient * direction).reshape(len(predicted), -1).sum(axis=1)
        size = abs(slope).max()
        assert slope == pytest.approx((ahead - behind).numpy() / (2 * step), abs=1e-4 * size)


ORDER = {"target": "demand", "first_stage": "order"}


@pytest.mark.parametrize("unit", [1e-5, 1.0, 1e6])
def test_the_newsvendor_has_its_closed_form_in_any_unit(unit):
    problem = newsvendor(3, unit=unit)
    predicted, true = unit * np.random.default_rng(0).gamma(2, size=(2, 40, 3))
    expected = pinball(predicted, true) / unit
    assert learn.regret(problem, predicted, true, **ORDER) == pytest.approx(expected)
    assert learn.true_objective(problem, predicted, true, **ORDER) == pytest.approx(expected)
    values, gradient = gradient_of(
        learn.RecourseLoss(problem, reduction="none", **ORDER), predicted, true
    )
    assert values == pytest.approx(expected)
    assert gradient * unit == pytest.approx(np.where(predicted > true, 1.0, -9.0))


def test_decisions_that_are_given_get_their_recourse():
    cost = learn.true_objective(newsvendor(), true=[[1.0], [5.0]], decisions=[3, 7, 7], **ORDER)
    assert cost == pytest.approx([2, 18])


def random_program(seed, quadratic, sense):
    """Four first-stage columns, and two that absorb each row's error at a price."""
    random, sign = np.random.default_rng(seed), 1 if sense == "min" else -1
    A = np.hstack([random.uniform(0.2, 2, (3, 4)), np.eye(3), -np.eye(3)])
    cost = sign * np.r_[random.uniform(0.1, 1, 4) * [-1, 1, 1, 1], random.uniform(3, 6, 6)]
    numbers = {"row_lower": [0.2, 0.2, 1.2], "row_upper": [0.8, 0.9, 9], "sense": sense}
    numbers["upper"] = np.r_[random.uniform(0.5, 2, 4), np.full(6, 50)]
    if not quadratic:
        return sc.LinearProblem(cost, A, **numbers)
    factor = random.normal(size=(10, 10)) * (np.arange(10) < 4)[:, None]
    return sc.QuadraticProblem(sign * factor @ factor.T / 4, cost, A, **numbers)


@pytest.mark.parametrize("sense", ["min", "max"])
@pytest.mark.parametrize("quadratic", [False, True])
@pytest.mark.parametrize("target", ["row_upper", "row_lower", "A", "cost"])
def test_exact_gradients_match_finite_differences(target, quadratic, sense):
    problem, first = random_program(1, quadratic, sense), np.arange(10) < 4
    arguments = {"target": target, "first_stage": first, "reduction": "none"}
    if target == "cost" and not quadratic:
        with pytest.raises(ValueError, match="costs of an LP make decisions jump"):
            learn.RecourseLoss(problem, gradient="exact", **arguments)
        return
    usual = problem.A.toarray() if target == "A" else problem.parameter(target).default
    predicted, true = usual * np.random.default_rng(2).uniform(0.6, 1.5, (2, 8, *usual.shape))
    loss = learn.RecourseLoss(problem, **arguments)
    values = loss(torch.tensor(predicted), true).numpy()
    regret = learn.regret(problem, predicted, true, target, first_stage=first)
    assert values == pytest.approx(regret, abs=1e-8)
    assert_matches_differences(loss, predicted, true)


def test_a_network_with_a_predicted_bound_matches_finite_differences():
    problem, data = generate.power_grid(6, 12)
    first = (problem.defaults.cost > 50) & (problem.defaults.cost < 1000)
    loss = learn.RecourseLoss(problem, "wind", first, reduction="none")
    predicted = data["wind"] + np.random.default_rng(0).uniform(-0.7, 0.3, data["wind"].shape)
    assert (predicted < 0).any()
    assert_matches_differences(loss, predicted, data["wind"], load=1.5 * data["load"])


def droppable_knapsack(values, capacity, fee):
    """Pack items, and drop some at a fee once the weights are known."""
    size = len(values)
    eye = np.eye(size)
    A = np.block([[np.ones(size), -np.ones(size)], [-eye, eye]])
    plain = sc.LinearProblem(
        np.r_[values, -(1 + fee) * values],
        A,
        row_upper=np.r_[capacity, np.zeros(size)],
        upper=1,
        integer=True,
        sense="max",
    )
    entries = sc.AffineMap(np.zeros(2 * size), {"weight": np.vstack([eye, -eye])})
    places = np.zeros(2 * size, int), np.arange(2 * size)
    return plain.with_parameters(
        [sc.Parameter("weight", np.ones(size))], {"entries": entries}, places
    )


def test_a_knapsack_with_predicted_weights_matches_brute_force():
    random = np.random.default_rng(0)
    values, subsets = random.uniform(1, 9, 6), np.array([*itertools.product([0, 1], repeat=6)])
    predicted, true = random.uniform(1, 5, (2, 10, 6))
    expected = []
    for guess, weight in zip(predicted, true, strict=True):
        packed = subsets[(subsets @ values * (subsets @ guess <= 9)).argmax()]
        fit = subsets[subsets @ weight <= 9]
        kept = fit[(fit <= packed).all(axis=1)]
        after = kept @ values - 0.2 * (packed - kept) @ values
        expected.append((fit @ values).max() - after.max())
    problem = droppable_knapsack(values, 9, 0.2)
    found = learn.regret(problem, predicted, true, "weight", first_stage=np.arange(12) < 6)
    assert found == pytest.approx(expected, abs=1e-7)
    assert max(expected) > 1


@pytest.mark.parametrize(("samples", "copies"), [(50, 60), (1, 3000)])
def test_the_score_gradient_is_that_of_the_smoothed_regret(samples, copies):
    loss = learn.RecourseLoss(
        newsvendor(), gradient="score", sigma=0.5, samples=samples, seed=0, **ORDER
    )
    value, gradient = gradient_of(loss, np.full((copies, 1), 5.2), np.full((copies, 1), 5.0))
    beyond = stats.norm.cdf(0.2 / 0.5)
    assert gradient.sum() == pytest.approx(10 * beyond - 9, abs=0.35)
    assert value == pytest.approx(0.2 * (10 * beyond - 9) + 5 * stats.norm.pdf(0.4), rel=0.08)


def without_recourse(side):
    plain = sc.LinearProblem([1.0, 2.0], [[1, 1]], 1, upper=[4, 2], names=["own", "bought"])
    return plain, {"target": side, "first_stage": ["own", "bought"]}


@pytest.mark.parametrize(
    ("target", "predicted", "true"),
    [("row_lower", [[3], [1]], [[2], [2]]), ("upper", [[1, 1], [4, 4]], [[1, 1], [0.5, 4]])],
)
def test_a_first_stage_that_the_truth_rules_out_asks_for_recourse(target, predicted, true):
    problem, arguments = without_recourse(target)
    with pytest.raises(learn.SolveError, match=r"instance 1 .* add recourse variables"):
        learn.regret(problem, predicted, true, **arguments)
    with pytest.raises(learn.SolveError, match=r"instance 1 .* add recourse variables"):
        learn.RecourseLoss(problem, **arguments)(predicted, true)


def test_an_infeasible_truth_is_not_blamed_on_the_first_stage():
    problem, arguments = without_recourse("row_lower")
    with pytest.raises(learn.SolveError, match=r"'infeasible' under the true values$"):
        learn.regret(problem, [3.0], [9.0], **arguments)


def test_an_infeasible_prediction_decides_as_the_nearest_feasible_one():
    problem, arguments = without_recourse("row_lower")
    assert learn.regret(problem, [[5], [6], [60]], [[2]] * 3, **arguments) == pytest.approx(
        [4, 6, 6]
    )
    # The loss goes on rising, so that a model which starts out there comes back.
    loss = learn.RecourseLoss(problem, reduction="none", **arguments)
    values, gradient = gradient_of(loss, [[5.0], [10.0]], [[2.0]] * 2)
    assert values == pytest.approx([4, 12])
    assert gradient[:, 0] == pytest.approx([2, 1.5])


def test_gradients_pass_through_a_move_that_couples_entries():
    # Demands that exceed the supply in all; the second takes twice as much, so it is cut first.
    plain = sc.LinearProblem(
        [1, 1, 7, 5], [[1, 0, 1, 0], [0, 1, 0, 1], [-1, -2, -1, -2]], [1, 1, -9]
    )
    sides = sc.AffineMap([0, 0, -9], {"demand": np.eye(3, 2)})
    plain = plain.with_parameters([sc.Parameter("demand", [1, 1])], {"row_lower": sides})
    random = np.random.default_rng(0)
    predicted, true = random.uniform(2, 5, (12, 2)), random.uniform(0.5, 1.9, (12, 2))
    assert (predicted @ [1, 2] > 9).any()
    loss = learn.RecourseLoss(plain, "demand", np.arange(4) < 2, reduction="none")
    assert_matches_differences(loss, predicted, true)


def test_predicted_entries_without_a_decision_are_pulled_back_or_refused():
    problem = sc.LinearProblem([1.0], [[1.0]], 1, names=["x"])
    arguments = {"target": "A", "first_stage": "x"}
    loss = learn.RecourseLoss(problem, reduction="none", **arguments)
    predicted, true = np.array([[[-1.0]], [[0.5]]]), np.full((2, 1, 1), 2.0)
    assert (gradient_of(loss, predicted, true)[1] < 0).all()
    assert_matches_differences(loss, predicted, true)
    with pytest.raises(learn.SolveError, match=r"instance 0 .* softplus"):
        learn.regret(problem, predicted, true, **arguments)


def test_a_model_that_starts_where_nothing_moves_is_warned():
    loss = learn.RecourseLoss(newsvendor(), **ORDER)
    with pytest.warns(UserWarning, match="every gradient of RecourseLoss is zero"):
        gradient_of(loss, np.full((64, 1), -5.0), np.ones((64, 1)))


def test_a_single_number_and_infinite_sides_can_be_targets():
    plain = sc.LinearProblem([1, 5], [[1, 1], [1, 0]], [2, -np.inf], [np.inf, 9])
    side = sc.AffineMap([0, -np.inf], {"need": [[1], [0]]})
    scalar = plain.with_parameters([sc.Parameter("need", 1.0)], {"row_lower": side})
    predicted, true = np.array([3.0, 6.0]), np.array([4.0, 2.0])
    loss = learn.RecourseLoss(scalar, "need", "x0", reduction="none")
    assert np.array(gradient_of(loss, predicted, true)) == pytest.approx(
        np.array([[4, 4], [-4, 1]])
    )
    sides = [np.c_[values, [-np.inf] * 2] for values in (predicted, true)]
    loss = learn.RecourseLoss(plain, "row_lower", "x0", reduction="none")
    assert gradient_of(loss, *sides)[1] == pytest.approx(np.array([[-4, 0], [1, 0]]))


def test_a_pyomo_param_may_stand_anywhere():
    pyo = pytest.importorskip("pyomo.environ")
    model = pyo.ConcreteModel()
    model.rain = pyo.Param(["n", "s"], mutable=True, initialize=1.0)
    model.share = pyo.Param(mutable=True, initialize=1.0)
    model.sow = pyo.Var(["n", "s"], bounds=(0, 10))
    model.buy = pyo.Var(["n", "s"], bounds=(0, None))
    model.need = pyo.Constraint(
        ["n", "s"], rule=lambda m, i: m.rain[i] * m.sow[i] + m.buy[i] >= 5 * m.share - m.rain[i]
    )
    model.cost = pyo.Objective(expr=sum(model.sow[i] + 4 * model.buy[i] for i in "ns"))
    problem, random = sc.load(model), np.random.default_rng(0)
    (predicted, true), share = random.uniform(0.8, 2, (2, 6, 2)), random.uniform(1, 1.5, 6)
    need = 5 * share[:, None]
    sown = (need - predicted) / predicted
    expected = (sown + 4 * np.maximum(need - true - true * sown, 0) - (need - true) / true).sum(1)
    arguments = {"target": "rain", "first_stage": "sow"}
    assert learn.regret(problem, predicted, true, share=share, **arguments) == pytest.approx(
        expected
    )
    loss = learn.RecourseLoss(problem, reduction="none", **arguments)
    assert_matches_differences(loss, predicted, true, share=share)


def test_a_cvxpy_parameter_takes_predictions_outside_its_sign():
    cp = pytest.importorskip("cvxpy")
    demand, order = cp.Parameter(2, nonneg=True, name="demand"), cp.Variable(2, name="order")
    cost = cp.sum(9 * cp.pos(demand - order) + cp.pos(order - demand))
    problem = sc.load(cp.Problem(cp.Minimize(cost)))
    predicted, true = np.array([[2.0, -1.0], [0.5, 3.0]]), np.array([[1.0, 2.0], [1.5, 1.0]])
    expected = pinball(predicted.clip(0), true)
    assert learn.regret(problem, predicted, true, **ORDER) == pytest.approx(expected)
    loss = learn.RecourseLoss(problem, reduction="none", **ORDER)
    assert_matches_differences(loss, predicted, true)
    with pytest.raises(ValueError, match="must be at least 0"):
        loss(true, predicted)


@pytest.mark.parametrize(
    ("first_stage", "complaint"),
    [
        ("oder", "no variable 'oder': did you mean 'order'"),
        ([0, 1], "names of variables, or True or False for each of the 3"),
        ([True], "for each of the 3"),
        ([], "holds no variable"),
        (None, "needs first_stage="),
    ],
)
def test_a_bad_first_stage_is_explained(first_stage, complaint):
    with pytest.raises(ValueError, match=complaint):
        learn.RecourseLoss(newsvendor(), "demand", first_stage)


def test_a_target_in_the_constraints_says_what_to_pass():
    with pytest.raises(ValueError, match="pass first_stage="):
        learn.regret(newsvendor(), [1.0], [2.0], "demand")
    with pytest.raises(ValueError, match=r"pass first_stage=.*RecourseLoss"):
        learn.SPOPlus(newsvendor(), "demand")
    with pytest.raises(ValueError, match="needs a problem with rows and bounds"):
        learn.RecourseLoss(generate.grid(2, 2), "cost", "x0")


def skewed_demand(count, seed, unit=1.0):
    """Return features, demands, and the demands' mean and 90% quantile given the features."""
    random = np.random.default_rng(seed)
    features = random.uniform(-1, 1, (count, 3))
    level = unit * (20 + features @ [[8.0], [-5.0], [3.0]])
    demand = level * random.lognormal(0, 0.6, (count, 1))
    return features, demand, level * np.exp(0.18), level * np.exp(0.6 * stats.norm.ppf(0.9))


@pytest.mark.parametrize(("unit", "gradient"), [(1e-4, "exact"), (1e5, "exact"), (1e3, "score")])
def test_training_closes_the_gap_from_the_mean_to_the_best_quantile(unit, gradient):
    torch.manual_seed(0)
    model = torch.nn.Linear(3, 1)
    loss = learn.RecourseLoss(newsvendor(unit=unit), gradient=gradient, **ORDER)
    learn.fit(model, loss, *skewed_demand(500, 0, unit)[:2])
    features, demand, mean, quantile = skewed_demand(50_000, 1, unit)
    ours = model(torch.tensor(features).float()).detach().numpy()
    plain, trained, best = (pinball(order, demand).mean() for order in (mean, ours, quantile))
    assert (plain - trained) / (plain - best) > 0.8


def test_fit_validates_resumes_and_compares_by_two_stage_regret(tmp_path):
    (features, demand, *_), test = skewed_demand(64, 0), skewed_demand(100, 1)[:2]
    torch.manual_seed(0)
    whole, loss = torch.nn.Linear(3, 1), learn.RecourseLoss(newsvendor(), gradient="score", **ORDER)
    resumed = copy.deepcopy(whole)
    history = learn.fit(
        whole, loss, features, demand, 4, validation=test, checkpoint=tmp_path / "a"
    )
    for epochs in (2, 4):
        learn.fit(
            resumed, loss, features, demand, epochs, validation=test, checkpoint=tmp_path / "b"
        )
    assert torch.equal(whole.weight, resumed.weight)
    order = whole(torch.tensor(test[0]).float()).detach().numpy()
    assert min(history.validation) == pytest.approx(pinball(order, test[1]).mean(), rel=1e-5)
    other = learn.RecourseLoss(newsvendor(), "demand", ["order", "spare"], gradient="score")
    with pytest.raises(ValueError, match="run with another first_stage"):
        learn.fit(resumed, other, features, demand, 5, validation=test, checkpoint=tmp_path / "b")

    methods = {"mean": learn.TwoStage(newsvendor(), target="demand"), "recourse": loss}
    table = learn.compare(
        lambda: torch.nn.Linear(3, 1), methods, (features, demand), test, 1, lr=0.05
    )
    assert list(table) == ["recourse", "mean"]


def test_integer_orders_train_by_score_and_refuse_exact_gradients():
    problem = newsvendor(integer=True)
    with pytest.raises(ValueError, match="integer variables make decisions jump"):
        learn.RecourseLoss(problem, gradient="exact", **ORDER)
    loss = learn.RecourseLoss(problem, seed=0, **ORDER)
    assert gradient_of(loss, np.full((4, 1), 5.0), np.full((4, 1), 15.0))[1].sum() < -3


def test_predictions_are_moved_to_feasible_ones_under_each_example_s_matrix():
    pyo = pytest.importorskip("pyomo.environ")
    m = pyo.ConcreteModel()
    m.demand, m.eta = (pyo.Param(initialize=1, mutable=True) for _ in range(2))
    m.order, m.spare = pyo.Var(bounds=(0, 4)), pyo.Var(bounds=(0, None))
    m.meet = pyo.Constraint(expr=m.eta * m.order - m.spare == m.demand)
    m.cost = pyo.Objective(expr=m.order)
    eta = np.array([0.5, 2, 0.5])
    regrets = learn.regret(sc.load(m), [9] * 3, [1] * 3, "demand", first_stage="order", eta=eta)
    assert regrets == pytest.approx(4 - 1 / eta)


def test_demand_can_be_learned_beside_a_row_without_that_side():
    pytest.importorskip("sklearn")
    problem = sc.LinearProblem([1, 10], [[1, 1], [1, 0]], [1, -np.inf], [np.inf, 500])
    random = np.random.default_rng(0)
    features, true = random.random((100, 1)), np.full((100, 2), -np.inf)
    true[:, 0] = 10 + 10 * features[:, 0] + random.uniform(0, 10, 100)
    model = learn.DecisionRegressor(problem, "row_lower", first_stage="x0", model="linear")
    assert model.fit(features, true).decide([[0.5]])[0, 0] == pytest.approx(24, abs=1)
