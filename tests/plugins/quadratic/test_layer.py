"""QPLayer on quadratic problems, against an independent solver and finite differences."""

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.optimize import LinearConstraint, minimize

import secateur as sc
from secateur import generate, learn

pytestmark = pytest.mark.filterwarnings("ignore:every gradient")
LIMITS = "row_lower", "row_upper", "lower", "upper"


def drawn(seed, rank=None, spread=0.0):
    """Return a feasible QP with every kind of limit; and its inputs, and a move of each."""
    random = np.random.default_rng(seed)
    n, m = random.integers(3, 9), random.integers(1, 6)
    columns, rows = (10 ** random.uniform(-spread, spread, size) for size in (n, m))
    weight, sign = 10 ** random.uniform(-spread, spread), random.choice([1, -1])
    units = np.r_[rows, columns]
    A, point = random.normal(size=(m, n)) * (random.random((m, n)) < 0.7), random.normal(size=n)
    A[np.arange(m), np.arange(m) % n] = 1.0
    centre, widths = np.r_[A @ point, point], random.uniform(0.1, 1, (2, m + n))
    widths[:, :m][random.random((2, m)) < 0.3] = np.inf
    if rank is None:
        widths[:, m:][random.random((2, n)) < 0.5] = np.inf
    equal = np.arange(m + n) == random.integers(2 * (m + n))
    widths[:, equal] = 0.0
    low, high = (centre - widths[0]) * units, (centre + widths[1]) * units
    shifts = random.normal(size=(2, m + n)) * units
    shifts[1, equal] = shifts[0, equal]

    def stated(factor, cost, A, low, high):
        scaled = {
            "factor": factor * weight**0.5 / columns[:, None],
            "cost": cost * weight / columns,
        }
        scaled |= {"A": A * rows[:, None] / columns}
        return scaled | dict(zip(LIMITS, (low[:m], high[:m], low[m:], high[m:]), strict=True))

    shape = n, 2 * n if rank is None else rank
    inputs = stated(random.normal(size=shape) / 2, 2 * random.normal(size=n), A, low, high)
    moves = stated(*(random.normal(size=s) for s in (shape, n, (m, n))), *shifts)
    Q, limits = sign * inputs["factor"] @ inputs["factor"].T, (inputs[name] for name in LIMITS)
    sense = "min" if sign > 0 else "max"
    problem = sc.QuadraticProblem(Q, inputs["cost"], inputs["A"], *limits, sense=sense)
    return problem, inputs, moves, columns


def through(layer):
    def decide(factor, cost, **others):
        return layer(cost, Q=layer.oracle.problem.sign * factor @ factor.mT, **others)

    return decide


def assert_slopes(function, inputs, moves, weights, together=(), step=1e-6):
    """Compare each gradient with central differences. Some inputs may have to move together."""
    inputs = {name: torch.tensor(value, requires_grad=True) for name, value in inputs.items()}
    moves, weights = (
        {name: torch.tensor(move) for name, move in moves.items()},
        torch.tensor(weights),
    )
    (function(**inputs) * weights).sum().backward()
    alone = [(name,) for name in moves if not any(name in group for group in together)]
    slopes = {}
    for group in [*alone, *together]:
        with torch.no_grad():
            ahead, behind = (
                function(**inputs | {name: inputs[name] + size * moves[name] for name in group})
                for size in (step, -step)
            )
        slopes[group] = sum((inputs[name].grad * moves[name]).sum() for name in group).item()
        expected = ((ahead - behind) * weights).sum().item() / (2 * step)
        assert slopes[group] == pytest.approx(expected, rel=1e-4, abs=1e-5), group
    return slopes


def peer(problem, gamma=0.0):
    data, Q = problem.defaults, problem.sign * problem.Q.toarray()
    Q, cost = Q + 2 * np.eye(len(Q)) * gamma, problem.sign * data.cost
    equal, A = data.row_lower == data.row_upper, problem.A.toarray()
    kinds = equal, ~equal & (np.isfinite(data.row_lower) | np.isfinite(data.row_upper))
    return minimize(
        lambda x: (x @ Q @ x / 2 + cost @ x, Q @ x + cost),
        np.zeros(len(Q)),
        jac=True,
        method="SLSQP",
        bounds=np.c_[data.lower, data.upper],
        constraints=[
            LinearConstraint(A[k], data.row_lower[k], data.row_upper[k]) for k in kinds if k.any()
        ],
        options={"ftol": 1e-14, "maxiter": 500},
    ).x


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("rank", "spread", "backend"),
    [(None, 0, None), (2, 0, None), (None, 5, None), (2, 5, None), (None, 2, "quadratic:piqp")],
    ids=["plain", "singular", "badly scaled", "singular and badly scaled", "interior point"],
)
def test_every_gradient_matches_differences(seed, rank, spread, backend):
    problem, inputs, moves, units = drawn(seed, rank, spread)
    layer = learn.QPLayer(problem, backend=backend)
    x = layer(inputs["cost"]).numpy()
    assert x / units == pytest.approx(peer(drawn(seed, rank)[0]), abs=1e-5)
    weights = np.cos(np.arange(len(x))) / units
    assert_slopes(through(layer), inputs, moves, weights, [LIMITS[:2], LIMITS[2:]])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", ["LP", "LP, a gamma each", "QP", "QP, a gamma each"])
def test_gamma_adds_to_the_curvature(seed, kind):
    qp, inputs, moves, _ = drawn(seed, 2)
    gamma = np.arange(qp.size) / 5 if "each" in kind else 0.3
    problem, function = qp, through
    if "LP" in kind:
        problem = sc.LinearProblem(inputs["cost"], qp.A, *qp.defaults.limits, sense=qp.sense)
        qp, function = (
            qp.altered(Q=0 * qp.Q),
            lambda layer: lambda cost, **rest: layer(cost, **rest),
        )
        del inputs["factor"], moves["factor"]
    layer = learn.QPLayer(problem, gamma)
    assert layer(inputs["cost"]).numpy() == pytest.approx(peer(qp, gamma), abs=1e-5)
    weights = np.cos(np.arange(qp.size))
    assert_slopes(function(layer), inputs, moves, weights, [LIMITS[:2], LIMITS[2:]])


@pytest.mark.parametrize("batched", [["cost"], ["factor"], ["A", "upper"], ["factor", "cost", "A"]])
def test_shared_tensors_gather_the_gradients_of_a_batch(batched):
    problem, inputs, moves, _ = drawn(1)
    for name in batched:
        inputs[name] = inputs[name] + 0.01 * np.multiply.outer(np.arange(5), moves[name])
        moves[name] = np.multiply.outer(np.cos(np.arange(5)), moves[name])
    decide = through(learn.QPLayer(problem))
    x = decide(**{name: torch.tensor(value) for name, value in inputs.items()})
    for row in range(5):
        own = {n: torch.tensor(a[row] if n in batched else a) for n, a in inputs.items()}
        torch.testing.assert_close(x[row], decide(**own))
    weights = np.cos(np.arange(x.numel())).reshape(x.shape)
    slopes = assert_slopes(decide, inputs, moves, weights, [LIMITS[:2], LIMITS[2:]])
    assert slopes["factor",] and slopes["A",]


@pytest.mark.parametrize("linear", [False, True])
def test_rows_that_repeat_share_their_gradient(linear):
    """One row stands twice, and a third is the sum of two others."""
    A, mix = np.array([[1.0, 2, 0, 1], [0, 1, 1, -1]]), np.array([[1.0, 0], [1, 0], [0, 1], [1, 1]])
    numbers = {"cost": 0, "A": mix @ A, "lower": -np.inf}
    problem = (
        sc.LinearProblem(**numbers) if linear else sc.QuadraticProblem(np.eye(4) + 1, **numbers)
    )
    layer, mix = learn.QPLayer(problem, 0.5), torch.tensor(mix)
    inputs = {"cost": -np.array([3.0, 7, 4, 1]), "A": A, "b": np.array([1.0, 0.5])}
    moves = {name: np.sin(1 + 3 * np.arange(a.size)).reshape(a.shape) for name, a in inputs.items()}
    slopes = assert_slopes(
        lambda cost, A, b: layer(cost, A=mix @ A, row_upper=mix @ b), inputs, moves, np.ones(4)
    )
    assert all(slopes.values())
    A, b = ((mix @ torch.tensor(inputs[name])).requires_grad_() for name in "Ab")
    layer(inputs["cost"], A=A, row_upper=b).sum().backward()
    assert b.grad[0] != 0
    torch.testing.assert_close((A.grad[0], b.grad[0]), (A.grad[1], b.grad[1]), rtol=1e-5, atol=1e-9)


def test_a_large_sparse_problem_with_redundant_rows():
    lp, random = generate.grid(16, 16).as_linear(), np.random.default_rng(0)
    n, data = lp.size, lp.defaults
    Q = sparse.diags_array(
        [np.full(n - 1, 0.3), np.ones(n), np.full(n - 1, 0.3)], offsets=[-1, 0, 1]
    )
    layer = learn.QPLayer(sc.QuadraticProblem(Q, data.cost, lp.A, *data.limits))
    inputs = {"cost": random.random(n) / 100, "scale": np.array(1.0)}
    dense, supply = torch.tensor(lp.A.toarray()), torch.tensor(data.row_upper)
    slopes = assert_slopes(
        lambda cost, scale: layer(cost, A=scale * dense, row_lower=supply, row_upper=supply),
        inputs,
        {"cost": random.normal(size=n) / 100, "scale": np.array(1.0)},
        random.normal(size=n),
    )
    assert all(slopes.values())


def test_an_optimum_that_is_not_unique_has_no_gradient_unless_the_loss_ignores_that():
    problem = sc.QuadraticProblem(np.ones((2, 2)), [-1, -1], lower=-np.inf)
    cost = torch.tensor([-1.0, -1], requires_grad=True)
    x = learn.QPLayer(problem)(cost)
    assert torch.autograd.grad(x.sum(), cost, retain_graph=True)[0].sum() == pytest.approx(-1)
    with pytest.raises(FloatingPointError, match="not unique"):
        x[0].backward()


def test_parameters_get_gradients_wherever_they_stand():
    pyo = pytest.importorskip("pyomo.environ")
    m = pyo.ConcreteModel()
    m.price, m.size = (pyo.Param(range(3), initialize=1.0, mutable=True) for _ in range(2))
    m.risk, m.room = (pyo.Param(initialize=1.0, mutable=True) for _ in range(2))
    m.x = pyo.Var(range(3), bounds=lambda m, i: (0, m.room / 2))
    m.full = pyo.Constraint(expr=sum(m.size[i] * m.x[i] for i in range(3)) <= m.room)
    worth = sum(m.price[i] * m.size[i] * m.x[i] - m.risk * m.x[i] ** 2 for i in range(3))
    m.worth = pyo.Objective(expr=worth - m.size[0] * (m.x[0] - m.x[1]) ** 2, sense=pyo.maximize)
    layer = learn.QPLayer(sc.load(m), target="price")
    inputs = {"price": np.array([[2, 2.2, 5], [2.1, 2, 1.9]]), "size": np.array([1, 1.2, 0.9])}
    inputs |= {"risk": np.array([0.7, 1.1]), "room": np.array(1.3)}
    moves = {name: np.sin(1 + 3 * np.arange(a.size)).reshape(a.shape) for name, a in inputs.items()}
    slopes = assert_slopes(lambda price, **k: layer(price, **k), inputs, moves, moves["price"] + 1)
    assert all(slopes.values())


def test_second_derivatives_raise():
    problem, inputs, _, _ = drawn(1)
    inputs = {name: torch.tensor(value, requires_grad=True) for name, value in inputs.items()}
    x = through(learn.QPLayer(problem))(**inputs)
    (gradient,) = torch.autograd.grad(x.sum(), inputs["A"], create_graph=True)
    with pytest.raises(RuntimeError, match="twice"):
        gradient.sum().backward()


def test_bad_input_is_named():
    problem, cost = sc.QuadraticProblem(np.diag([1.0, 0]), [0, 1], [[1, 1]]), torch.ones(2)
    layer = learn.QPLayer(problem)
    for known, message in [
        ({"Q": -torch.eye(2)}, "not convex"),
        ({"Q": torch.ones(3, 2, 2).triu()}, "instance 0: Q must be symmetric"),
        ({"A": torch.ones(2, 2)}, r"A must have shape \(1, 2\)"),
        ({"A": torch.tensor([[1, np.nan]])}, "is nan"),
        ({"row_upper": -1.0}, "'infeasible'"),
        ({"lower": -np.inf}, "'unbounded'"),
    ]:
        with pytest.raises(ValueError, match=message):
            layer(cost, **known)
    for gamma, message in [
        ([1, 2, 3], "gamma must have shape"),
        ([1, -2], "must be at least 0"),
        (-1, "positive"),
        (torch.ones(2, requires_grad=True), "no gradient by gamma"),
    ]:
        with pytest.raises(ValueError, match=message):
            learn.QPLayer(problem, gamma)
    with pytest.raises(ValueError, match="zero for all"):
        learn.QPLayer(sc.LinearProblem([1, 1]), [0, 0])


def test_integrality_is_dropped():
    problem = sc.QuadraticProblem(np.eye(2), [-0.4, -1.7], integer=True)
    assert learn.QPLayer(problem)(problem.defaults.cost).tolist() == pytest.approx([0.4, 1.7])


@pytest.mark.parametrize(
    "name", ["QPLayer", "SPOPlus", "FenchelYoung", "MAP", "PerturbationGradient", "BlackboxLayer"]
)
def test_training_with_a_fixed_q_lowers_the_regret(name):
    features, costs = generate.costs_from_features(48, 6)
    problem = sc.QuadraticProblem((np.eye(6) + 0.2) * costs.std(), 0, np.ones((1, 6)), 1, 1)
    torch.manual_seed(0)
    model = torch.nn.Linear(features.shape[1], 6).double()

    def regret():
        return learn.regret(problem, model(torch.tensor(features)), costs).mean()

    before = regret()
    learn.fit(model, getattr(learn, name)(problem), features, costs, 4, 8, 0.05)
    assert 0 <= regret() < 0.7 * before
