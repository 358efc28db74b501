"""`sc.load` and the drop-in, under random values, against CVXPY's own solvers."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import secateur as sc

cp = pytest.importorskip("cvxpy")
secateur_cvxpy = pytest.importorskip("secateur_cvxpy")


def transport():
    """Matrix Parameters in costs and bounds, and scalars in a side and the constant."""
    price, cap = cp.Parameter((3, 4), "price"), cp.Parameter((3, 4), "cap", nonneg=True)
    demand, fee = cp.Parameter(4, "demand"), cp.Parameter(name="fee")
    x = cp.Variable((3, 4), "x", nonneg=True)
    rows = [cp.sum(x, axis=0) == demand + 1, cp.sum(x, axis=1) <= 3 + fee, 2 * x[0] <= cap[1] + 2]
    return cp.Problem(
        cp.Minimize(cp.sum(cp.multiply(price, x)) + 3 * fee - 1), [*rows, x <= cap + 1]
    )


def packing():
    """A Parameter that is the matrix, a maximum, atoms, and bounds given twice."""
    A, value = cp.Parameter((4, 6), "A"), cp.Parameter(6, "value")
    weight, floor = cp.Parameter(name="weight", nonneg=True), cp.Parameter(6, "floor")
    x = cp.Variable(6, nonneg=True)
    rows = [(A + 0.1) @ x <= 1, -3 * x <= 0.1 - floor / 3, x <= 0.7, weight * x[0] + x[1] >= 0.2]
    return cp.Problem(cp.Maximize(value @ x - weight * cp.norm1(x - 0.3) / 5 + 2), rows)


def knapsack():
    value, size = cp.Parameter(8, "value"), cp.Parameter(8, "size")
    room = cp.Parameter(name="room")
    take, spare = cp.Variable((2, 4), boolean=True), cp.Variable(integer=True)
    flat = cp.vec(take, order="C")
    rows = [size @ flat <= 1 + room + spare / 7, 0.1 * spare <= 0.3, spare >= 0, take[0, 1] <= 0]
    return cp.Problem(cp.Maximize(value @ flat - 0.05 * spare), rows)


def markowitz():
    """A scalar times a constant Q, and a symmetric matrix as Q."""
    mean, aversion = cp.Parameter(5, "mean"), cp.Parameter(name="aversion", nonneg=True)
    risk, w = cp.Parameter((5, 5), "risk", PSD=True), cp.Variable(5, "w")
    goal = mean @ w - aversion * cp.quad_form(w, np.eye(5) + 0.5) - cp.quad_form(w, risk)
    return cp.Problem(cp.Maximize(goal), [cp.sum(w) == 1, w >= 0, w <= 0.3])


def control():
    start, brake = cp.Parameter(2, "start"), cp.Parameter((1, 3), "brake")
    x, u = cp.Variable((2, 4)), cp.Variable((1, 3), bounds=[-brake, 1])
    step = np.array([[1, 0.5], [0, 1]]) @ x[:, :-1] + np.array([[0.1], [0.5]]) @ u
    goal = cp.sum_squares(x - 0.2) + 0.1 * cp.sum_squares(u)
    return cp.Problem(cp.Minimize(goal), [x[:, 1:] == step, x[:, 0] == start, cp.abs(u) <= 0.4])


def patterned():
    """Symmetric, diagonal, sparse and three-dimensional leaves, which CVXPY makes smaller."""
    D, S = cp.Parameter((3, 3), "D", diag=True), cp.Parameter((3, 3), "S", symmetric=True)
    cube, X = cp.Parameter((2, 3, 2), "cube"), cp.Variable((3, 3), symmetric=True)
    few = cp.Parameter((3, 3), "few", sparsity=([0, 2], [1, 1]))
    Y = cp.Variable((2, 3, 2), bounds=[0, 0.5])
    goal = cp.sum_squares(X - S - D) + cp.sum(cp.multiply(few, X)) + cp.sum_squares(Y - cube)
    return cp.Problem(cp.Minimize(goal), [cp.trace(X) <= 1])


MODELS = [transport, packing, knapsack, markowitz, control, patterned]
pytestmark = pytest.mark.filterwarnings("ignore:.*sparse CVXPY", "ignore:.*dimension greater")


def draw(parameter, random):
    value = random.random(parameter.shape)
    if parameter.attributes["PSD"] or parameter.attributes["symmetric"]:
        return value @ value.T
    if parameter.sparse_idx is not None:
        return sparse.coo_array((value[parameter.sparse_idx], parameter.sparse_idx), value.shape)
    return np.diag(np.diag(value)) if parameter.attributes["diag"] else value


def edit(model, random, share=1.0):
    """Give some Parameters new values. Return the values of all."""
    for parameter in model.parameters():
        if parameter.value is None or random.random() < share:
            value = draw(parameter, random)
            setattr(parameter, "value_sparse" if sparse.issparse(value) else "value", value)
    values = {parameter.name(): parameter.value for parameter in model.parameters()}
    return {name: v.toarray() if sparse.issparse(v) else v for name, v in values.items()}


def answers(model):
    duals = [] if model.is_mixed_integer() else [row.dual_value for row in model.constraints]
    return [model.value, *(variable.value for variable in model.variables()), *duals]


def reference(model):
    twin = cp.Problem(model.objective, model.constraints)
    if twin.is_mixed_integer():
        twin.solve("HIGHS", mip_rel_gap=0.0)
    else:
        twin.solve("CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    assert twin.status == "optimal"
    expected = answers(twin)
    for leaf in [*twin.variables(), *(row.dual_variables[0] for row in twin.constraints)]:
        leaf.save_value(None)
    return expected


def assert_same(model, expected):
    assert model.status == "optimal"
    for ours, theirs in zip(answers(model), expected, strict=True):
        assert np.shape(ours) == np.shape(theirs)
        assert ours == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize("build", MODELS)
def test_a_loaded_problem_agrees_with_cvxpy(build):
    model, random = build(), np.random.default_rng(0)
    problem = sc.load(model)  # Its Parameters have no values yet.
    pruner, stream = sc.Pruner(pickle.loads(pickle.dumps(problem))), []
    for _ in range(5):
        values = edit(model, random, 0.6)
        expected = reference(model)
        edit(model, random, 0.3)  # These must not matter.
        secateur_cvxpy.write_back(model, problem, pruner.solve(values))
        assert_same(model, expected)
        stream.append((values, expected[0]))
    batch = pruner.solve_batch({name: [one[name] for one, _ in stream] for name in values})
    assert batch.objective == pytest.approx([value for _, value in stream], abs=1e-6)
    assert sc.Solver(sc.load(model)).solve().objective == pytest.approx(reference(model)[0])


@pytest.mark.parametrize("build", MODELS)
def test_the_drop_in_agrees_with_cvxpy(build):
    model, random = build(), np.random.default_rng(1)
    for _ in range(5):
        edit(model, random, 0.6)
        expected = reference(model)
        model.solve(solver=secateur_cvxpy.Secateur())
        assert_same(model, expected)
    assert model.solver_stats.extra_stats.stats.solves == 5


def test_one_solver_goes_on_through_problems_built_anew():
    random, solver = np.random.default_rng(2), secateur_cvxpy.Secateur()
    for step in range(8):
        size, rows = 6 + step % 3, int(random.integers(2, 5))
        x, level = cp.Variable(size), cp.Parameter(value=random.uniform(1, 2))
        limits = [random.random((rows, size)) @ x <= (level if step % 2 else 1), x >= 0, x <= 0.8]
        model = cp.Problem(cp.Maximize(random.random(size) @ x), limits)
        expected = reference(model)
        model.solve(solver=solver)
        assert_same(model, expected)
    assert model.solver_stats.extra_stats.stats.solves == 8


def test_problems_built_anew_with_the_same_matrices_share_a_problem():
    random, solver = np.random.default_rng(7), secateur_cvxpy.Secateur()
    A, problems = random.random((3, 5)), []
    for step in range(7):
        x, weight = cp.Variable(5), 1 + (step >= 4)
        rows = [A @ x <= random.random(3), -2 * x <= random.random() * (step % 2), x[0] == 0.01]
        goal = random.normal(size=5) @ x - weight * cp.sum_squares(x) + step
        model = cp.Problem(cp.Maximize(goal), rows if step < 6 else [*rows[:2], x[0] <= 0.01])
        expected = reference(model)
        model.solve(solver=solver)
        assert_same(model, expected)
        problems.append(model.solver_stats.extra_stats.problem)
    assert list(map(problems.index, problems)) == [0, 0, 0, 0, 4, 4, 6]


def test_one_solver_serves_problems_of_every_kind_in_turn():
    random, solver = np.random.default_rng(3), secateur_cvxpy.Secateur()
    models = [transport(), packing(), knapsack(), markowitz()]
    for model in models * 2:
        edit(model, random)
        expected = reference(model)
        model.solve(solver=solver)
        assert_same(model, expected)
    model = pickle.loads(pickle.dumps(models[0]))
    assert model.solve(solver=solver) == pytest.approx(models[0].value)


@pytest.mark.filterwarnings("ignore:.*not DPP")
def test_products_of_parameters_are_refused_by_load_and_solved_by_the_drop_in():
    price, rate, x = cp.Parameter(3, "price"), cp.Parameter(name="rate"), cp.Variable(3)
    model = cp.Problem(cp.Minimize(cp.sum(x)), [x >= 0, (rate * price) @ x >= 1])
    with pytest.raises(ValueError, match=r"constraint 1.*not DPP in 'rate', 'price'"):
        sc.load(model)
    random, solver = np.random.default_rng(4), secateur_cvxpy.Secateur()
    for _ in range(3):
        edit(model, random)
        assert model.solve(solver=solver) == pytest.approx(1 / rate.value / price.value.max())


def test_statuses_and_infinite_limits():
    low, high, x = cp.Parameter(name="low"), cp.Parameter(name="high"), cp.Variable()
    model = cp.Problem(cp.Maximize(x), [x >= low, x <= high])
    problem = sc.load(model)
    cases = [(0, 1, "optimal", 1), (2, 1, "infeasible", -np.inf), (0, np.inf, "unbounded", np.inf)]
    for low.value, high.value, status, value in [*cases, (-np.inf, 3, "optimal", 3)]:
        assert model.solve(solver=secateur_cvxpy.Secateur()) == value
        assert (model.status, x.value is None) == (status, status != "optimal")
        assert sc.Solver(problem).solve(low=low.value, high=high.value).status == status
    with pytest.raises(sc.NoSolutionError):
        secateur_cvxpy.write_back(model, problem, sc.Solver(problem).solve(low=2, high=1))
    assert x.value == 3


def test_columns_follow_the_order_of_creation_and_of_numpy():
    first, second = cp.Variable((2, 3), "first"), cp.Variable(name="second")
    table = np.arange(6.0).reshape(2, 3)
    model = cp.Problem(cp.Minimize(cp.abs(second - 9) + cp.sum(first)), [first >= table])
    problem = sc.load(model)
    x = sc.Solver(problem).solve().x
    assert x[:7] == pytest.approx([0, 1, 2, 3, 4, 5, 9])
    assert (problem.names[1], problem.names[6]) == ("first[0,1]", "second")
    assert x[secateur_cvxpy.columns(model, first)] == pytest.approx(table)
    assert problem.defaults.lower[:6] == pytest.approx(table.ravel())
    with pytest.raises(ValueError, match="not a variable of this problem"):
        secateur_cvxpy.columns(model, cp.Variable())


@pytest.mark.parametrize(
    ("cause", "constraint"),
    [
        ("constraint 1.*second-order", lambda x: cp.norm(x) <= 1),
        ("constraint 1.*second-order", lambda x: cp.sum_squares(x) <= 1),
        ("constraint 1.*exponential", lambda x: cp.exp(x) <= 3),
        ("constraint 1.*semidefinite", lambda x: cp.diag(x) >> 0),
    ],
)
def test_cones_are_refused_by_name(cause, constraint):
    x = cp.Variable(2)
    model = cp.Problem(cp.Minimize(cp.sum(x)), [x >= -1, constraint(x)])
    with pytest.raises(ValueError, match=cause):
        sc.load(model)
    with pytest.raises(cp.SolverError, match=cause):
        model.solve(solver=secateur_cvxpy.Secateur())


def test_other_refusals():
    x, twins = cp.Variable(), [cp.Parameter(name="p"), cp.Parameter(name="p")]
    causes = {
        r"objective.*exponential": cp.exp(x),
        r"objective.*DCP": -cp.abs(x),
        "2 Parameters are called 'p'": cp.abs(x - twins[0] - twins[1]),
        "CallbackParam": cp.abs(x - cp.CallbackParam(lambda: 1.0)),
    }
    for cause, goal in causes.items():
        with pytest.raises(ValueError, match=cause):
            sc.load(cp.Problem(cp.Minimize(goal)))
    with pytest.raises(ValueError, match="time_limit"):
        cp.Problem(cp.Minimize(cp.abs(x))).solve(solver=secateur_cvxpy.Secateur(), timelimit=1)


@pytest.mark.parametrize(
    ("build", "name", "value", "cause"),
    [
        (packing, "weight", -1.0, "weight is -1.0, but must be at least 0"),
        (markowitz, "risk", np.triu(np.ones((5, 5))), "risk must be symmetric"),
        (markowitz, "risk", -9 * np.eye(5), "semidefinite"),
        (patterned, "D", np.ones((3, 3)), r"D\[0, 1\] is 1.0"),
        (patterned, "few", np.ones((3, 3)), r"few\[0, 0\] is 1.0"),
    ],
)
def test_values_must_keep_their_parameters_promises(build, name, value, cause):
    model = build()
    edit(model, np.random.default_rng(5))
    solver = sc.Solver(sc.load(model))
    with pytest.raises(ValueError, match=cause):
        solver.solve({name: value})
    with pytest.raises(ValueError, match=rf"{name}.*of instance 0|symmetric|semidefinite"):
        solver.solve_batch({name: [value, value]})


@pytest.mark.slow
def test_training_through_a_matrix_parameter():
    torch, learn = pytest.importorskip("torch"), pytest.importorskip("secateur.learn")
    model, random = transport(), np.random.default_rng(6)
    edit(model, random)
    problem, (x,) = sc.load(model), model.variables()
    predicted, true = random.random((2, 3, 3, 4))

    def decide(price):
        model.param_dict["price"].value = price
        model.solve("HIGHS")
        return x.value

    prices = torch.tensor(predicted, requires_grad=True)
    learn.SPOPlus(problem, target="price")(prices, torch.tensor(true)).backward()
    slopes = [2 * (decide(c) - decide(2 * p - c)) for p, c in zip(predicted, true, strict=True)]
    assert prices.grad.numpy() == pytest.approx(np.array(slopes) / 3, abs=1e-6)
