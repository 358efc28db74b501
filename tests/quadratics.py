"""Quadratic programs for tests and benchmarks, and answers found without Secateur."""

import csv

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import secateur as sc
from support import DATA, cold_solve, random_lp

LIMITS = "row_lower", "row_upper", "lower", "upper"


def published_optima():
    """Return those of the Maros-Meszaros problems, by name."""
    if not DATA.is_dir():
        return {}
    with open(DATA / "qp/maros_meszaros/optima.csv", encoding="utf-8") as file:
        return {row["name"]: float(row["published_objective"]) for row in csv.DictReader(file)}


def maros_meszaros(name):
    file = np.load(DATA / f"qp/maros_meszaros/{name}.npz")
    m, n = file["shape"]
    Q = sparse.csr_array((file["P_data"], file["P_indices"], file["P_indptr"]), (n, n))
    A = sparse.csr_array((file["data"], file["indices"], file["indptr"]), (m, n))
    limits = (file[name] for name in LIMITS)
    return sc.QuadraticProblem(Q, file["cost"], A, *limits, offset=file["offset"])


def random_curvature(random, size):
    """Draw a positive semidefinite matrix of any rank."""
    shape = random.integers(0, size + 3), size
    root = random.integers(-2, 3, shape) * (random.random(shape) < random.choice([0.15, 0.8]))
    return root.T @ root / 2


def random_qp(random, rows, columns, integer=False):
    """Draw a feasible problem whose last rows repeat the first. It may be unbounded."""
    lp = random_lp(random, rows, columns)
    data, again = lp.defaults, np.r_[0:rows, 0 : rows // 3]
    Q = lp.sign * random_curvature(random, columns)
    limits = data.on_rows(again).limits
    return sc.QuadraticProblem(Q, data.cost, lp.A[again], *limits, integer, lp.sense, data.offset)


def conic_form(A, row_lower, row_upper, lower, upper):
    """Return the matrix, sides and cones that Clarabel takes."""
    import clarabel

    both = sparse.vstack([A, sparse.eye_array(A.shape[1])]).tocsr()
    low, high = np.r_[row_lower, lower], np.r_[row_upper, upper]
    equal = low == high
    above, below = ~equal & np.isfinite(low), ~equal & np.isfinite(high)
    matrix = sparse.csc_matrix(sparse.vstack([both[equal], both[below], -both[above]]))
    cones = [clarabel.ZeroConeT(equal.sum()), clarabel.NonnegativeConeT(above.sum() + below.sum())]
    return matrix, np.r_[high[equal], high[below], -low[above]], cones


def instance_of(problem, given):
    """Return one instance as a problem with its own numbers."""
    values = problem.instance(given, True)
    return problem.with_structure(values).altered(problem.data(values))


def true_answer(problem):
    """Return (status, objective) from SciPy's LP solver and Clarabel. NaN if Clarabel fails."""
    import clarabel

    data, sign = problem.defaults, problem.sign
    if cold_solve(sc.LinearProblem(0, problem.A, *data.limits))[0] == "infeasible":
        return "infeasible", np.nan
    matrix, sides, cones = conic_form(problem.A, *data.limits)
    flat, rest = sparse.vstack([matrix[: cones[0].dim], problem.Q]), matrix[cones[0].dim :]
    zeros = [np.zeros(part.shape[0]) for part in (rest, flat)]
    if linprog(sign * data.cost, rest, zeros[0], flat, zeros[1], (-1, 1)).fun < -1e-7:
        return "unbounded", np.nan
    settings = clarabel.DefaultSettings()
    settings.verbose, Q = False, sparse.csc_matrix(sparse.triu(sign * problem.Q))
    found = clarabel.DefaultSolver(Q, sign * data.cost, matrix, sides, cones, settings).solve()
    solved = found.status == clarabel.SolverStatus.Solved
    return "optimal", sign * found.obj_val + float(data.offset) if solved else np.nan


def assert_optimum(problem, solution):
    """Check that x is feasible, and that the duals give a bound which it meets."""
    data, x, duals = problem.defaults, solution.x, solution.duals
    values, prices = np.r_[problem.A @ x, x], np.r_[duals, solution.reduced_costs]
    lower, upper = np.r_[data.row_lower, data.lower], np.r_[data.row_upper, data.upper]
    slack = 1e-8 * (1 + np.abs(x).max())
    assert (values >= lower - slack).all() and (values <= upper + slack).all()
    gradient = problem.Q @ x + data.cost
    scale = 1 + np.abs(prices).max() + np.abs(gradient).max()
    assert solution.reduced_costs == pytest.approx(gradient - problem.A.T @ duals, abs=1e-7 * scale)
    held = np.where(problem.sign * prices > 0, lower, upper)
    assert np.abs(values - held)[prices != 0].max(initial=0) <= slack
    worth = x @ problem.Q @ x / 2 + data.cost @ x + data.offset
    assert solution.objective == pytest.approx(worth, rel=1e-9, abs=1e-8)


def assert_right(problem, solution, **given):
    problem = instance_of(problem, given)
    status, objective = true_answer(problem)
    assert solution.status == status
    if status == "optimal":
        assert_optimum(problem, solution)
        assert not abs(solution.objective - objective) > 1e-5 * (1 + abs(objective))


def in_other_units(random, problem, decades):
    """Return the problem with rows, columns and objective rescaled; and the last two factors."""
    rows, columns, (worth,) = (
        10 ** (random.uniform(-decades, decades, size) / 2 + random.uniform(-decades, decades) / 2)
        for size in (*problem.A.shape, 1)
    )
    columns[problem.integer] = 1.0
    data, by_column = problem.defaults, sparse.diags_array(columns)
    other = sc.QuadraticProblem(
        worth * by_column @ problem.Q @ by_column,
        worth * data.cost * columns,
        sparse.diags_array(rows) @ problem.A @ by_column,
        *(data.row_lower * rows, data.row_upper * rows, data.lower / columns, data.upper / columns),
        *(problem.integer, problem.sense, worth * data.offset),
    )
    return other, columns, worth
