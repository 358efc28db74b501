"""Shared by tests and benchmarks: the data folder, and answers found without Secateur."""

import os
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

import secateur as sc

DATA = Path(os.environ.get("SECATEUR_DATA", Path(__file__).parents[2] / "shared" / "data"))
needs_data = pytest.mark.skipif(
    not DATA.is_dir(), reason=f"no public data sets at {DATA}; set SECATEUR_DATA"
)


def cold_solve(problem, **given):
    """Return (status, objective) from a new SciPy solve of a LinearProblem."""
    data = problem.data(problem.instance(given))

    def run(cost, presolve):
        return milp(
            cost,
            constraints=LinearConstraint(problem.A, data.row_lower, data.row_upper),
            bounds=Bounds(data.lower, data.upper),
            integrality=problem.integer,
            options={"presolve": presolve, "mip_rel_gap": 0},
        )

    result = run(problem.sign * data.cost, presolve=False)
    if result.status == 0:
        return "optimal", problem.sign * result.fun + float(data.offset)
    return ("unbounded" if run(0 * data.cost, presolve=True).status == 0 else "infeasible"), np.nan


def assert_right(problem, solution, **given):
    """Check a solution's status and objective against a cold solve, and its x against the data."""
    status, objective = cold_solve(problem, **given)
    assert solution.status == status
    if status == "optimal":
        data, x = problem.data(problem.instance(given)), solution.x
        assert solution.objective == pytest.approx(objective, rel=1e-6, abs=1e-6)
        assert data.cost @ x + data.offset == pytest.approx(objective, rel=1e-6, abs=1e-6)
        slack = 1e-6 + 1e-9 * (abs(problem.A) @ abs(x))
        assert (problem.A @ x >= data.row_lower - slack).all()
        assert (problem.A @ x <= data.row_upper + slack).all()
        assert (x >= data.lower - 1e-6).all() and (x <= data.upper + 1e-6).all()


def assert_duals_prove_it(problem, solution, **given):
    data = problem.data(problem.instance(given))
    duals, reduced = solution.duals, solution.reduced_costs
    assert reduced == pytest.approx(data.cost - problem.A.T @ duals, abs=1e-7)
    prices = np.r_[duals, reduced]
    lower, upper = np.r_[data.row_lower, data.lower], np.r_[data.row_upper, data.upper]
    priced = np.abs(prices) > 1e-7
    bound = prices[priced] @ np.where(problem.sign * prices > 0, lower, upper)[priced]
    assert bound + data.offset == pytest.approx(solution.objective, abs=1e-5)


def insistent(problem, backend=None, **arguments):
    """Return a pruner that never steps aside, so that a test sees the pruned path."""
    return sc.Pruner(problem, backend, policy="always", **arguments)


def random_lp(random, rows, columns, integer=False):
    """Draw a feasible problem with every kind of row and bound. It may be unbounded."""
    A = random.integers(-3, 4, (rows, columns)) * (random.random((rows, columns)) < 0.6)
    point = random.integers(-2, 3, columns)

    def around(centre, finite):
        widths = random.integers(0, 4, (2, len(centre))).astype(float)
        widths[random.random(widths.shape) > finite] = np.inf
        return centre - widths[0], centre + widths[1]

    return sc.LinearProblem(
        random.normal(size=columns),
        A,
        *around(A @ point, 0.7),
        *around(point, 0.85),
        integer=integer,
        sense=random.choice(["min", "max"]).item(),
        offset=random.normal(),
    )
