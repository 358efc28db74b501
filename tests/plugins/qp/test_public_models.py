"""Netlib and MIPLIB, checked by the KKT conditions on the data as the files state it."""

import numpy as np
import pytest
import torch
from scipy import sparse

import secateur as sc
from secateur import learn
from secateur_qp.smoothing import Smoothing
from support import DATA, needs_data

pytestmark = [needs_data, pytest.mark.filterwarnings("ignore:every gradient")]
QUICK = {"afiro", "agg", "capri", "kb2", "recipe", "share2b", "bell5", "egout", "flugpl", "p0033"}


def models(*folders):
    paths = sorted(path for folder in folders for path in (DATA / folder).glob("*.mps.gz"))
    named = {path.name.partition(".")[0]: path for path in paths}
    return [
        pytest.param(path, id=name, marks=() if name in QUICK else pytest.mark.slow)
        for name, path in named.items()
    ]


@pytest.fixture
def solves(monkeypatch):
    """Record each smoothed solve's problem, cost, gamma, x, and multipliers of the stated rows."""
    records, solve = [], Smoothing.solve

    def recorded(self, values, gamma, memory):
        solution, problem = solve(self, values, gamma, memory), self._problem
        if solution.status == "optimal":
            y = solution.evidence.projection.y * self._scale
            records.append((problem, problem.data(values).cost, gamma, solution.x, y))
        return solution

    monkeypatch.setattr(Smoothing, "solve", recorded)
    return records


def assert_optimal(problem, cost, gamma, x, y):
    """Any y that passes proves x optimal, wherever it came from."""
    A, data, point = problem.A, problem.defaults, -problem.sign * cost / (2 * gamma)
    activity, allowed = A @ x, 1e-8 * (abs(A) @ abs(x))
    assert (data.lower <= x).all() and (x <= data.upper).all()
    assert (activity >= data.row_lower - allowed).all()
    assert (activity <= data.row_upper + allowed).all()
    on_side = np.where(y > 0, activity - data.row_lower, data.row_upper - activity) <= allowed
    y = y * on_side
    error = abs((point + A.T @ y).clip(data.lower, data.upper) - x)
    assert (error <= 1e-8 * abs(x).max() + 1e-13 * (abs(point) + abs(A).T @ abs(y))).all()


def assert_projects(gradient, weights, gamma):
    """The Jacobian by the cost is an orthogonal projection, divided by -2 gamma."""
    along = -2 * gamma * gradient
    assert along @ (weights - along) == pytest.approx(0, abs=1e-7 * weights @ weights)


@pytest.mark.parametrize("path", models("lp/netlib", "lp/relaxations", "mip"))
@pytest.mark.parametrize("layer", [learn.QPLayer, learn.MIPLayer])
def test_every_feasible_model_is_solved_forward_and_backward(path, layer, solves):
    problem = sc.load(path)
    if layer is learn.MIPLayer:
        pytest.importorskip("pyscipopt")
        if path.parent.name != "mip":
            problem = problem.relax()
    cost, weights = (
        torch.tensor(problem.defaults.cost, requires_grad=True),
        np.cos(np.arange(problem.size)),
    )
    x = layer(problem)(cost)
    x.backward(torch.tensor(weights))
    (solved,) = solves
    assert x.tolist() == solved[3].tolist()
    assert_optimal(*solved)
    assert_projects(cost.grad.numpy(), weights, solved[2])


@pytest.mark.parametrize("name", ["recipe", "sc50a", "scsd1"])
@pytest.mark.parametrize("step", [1e-5, 1e-7, 1e-11])
def test_costs_that_barely_break_a_tie_are_solved(name, step, solves):
    problem = sc.load(DATA / "lp" / "netlib" / f"{name}.mps.gz")
    cost = problem.defaults.cost + step * np.random.default_rng(0).normal(size=problem.size)
    learn.QPLayer(problem, 0.5)(torch.tensor(cost))
    assert_optimal(*solves[0])


@pytest.mark.parametrize("name", ["agg", "capri", "kb2", "recipe", "share2b"])
def test_rows_in_any_units_give_the_answer_of_clarabel(name):
    cvxpy = pytest.importorskip("cvxpy")
    problem = sc.load(DATA / "lp" / "netlib" / f"{name}.mps.gz")
    A, data, x = problem.A, problem.defaults, cvxpy.Variable(problem.size)
    limits = []
    for value, lower, upper in (
        (A @ x, data.row_lower, data.row_upper),
        (x, data.lower, data.upper),
    ):
        low, high = np.isfinite(lower), np.isfinite(upper)
        limits += [value[low] >= lower[low], value[high] <= upper[high]]
    found = []
    for decades in (0, 6):
        units = 10 ** np.random.default_rng(0).uniform(-decades, decades, A.shape[0])
        rows = sparse.diags_array(units) @ A, data.row_lower * units, data.row_upper * units
        restated = sc.LinearProblem(data.cost, *rows, data.lower, data.upper)
        found.append(learn.QPLayer(restated, 0.5)(torch.tensor(data.cost)).numpy())
    size = abs(found[0]).max()
    objective = (data.cost @ x + cvxpy.sum_squares(x) / 2) / size
    cvxpy.Problem(cvxpy.Minimize(objective), limits).solve("CLARABEL", tol_gap_rel=1e-11)
    assert found[0] == pytest.approx(x.value, abs=1e-4 * size)
    assert found[1] == pytest.approx(found[0], abs=1e-8 * size)


@pytest.mark.parametrize("path", models("lp/infeasible"))
def test_infeasible_models_are_called_so(path):
    problem = sc.load(path)
    with pytest.raises(learn.SolveError, match="'infeasible'"):
        learn.QPLayer(problem)(torch.tensor(problem.defaults.cost))
