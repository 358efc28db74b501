import pickle

import numpy as np
import pytest

import secateur as sc
from support import DATA, cold_solve, insistent, needs_data


@pytest.mark.parametrize("kind", [sc.Solver, insistent])
def test_a_conflict_is_named_and_outlives_later_solves(kind):
    problem = sc.LinearProblem(
        [1, 1, 1],
        [[0, 0, 1], [1, 1, 0], [1, 0, 0]],
        row_upper=[5, np.inf, 4],
        upper=[np.inf, 3, 9],
        names=["x", "y", "z"],
        row_names=["spare", "demand", "supply"],
    )
    solver, need = kind(problem, "highs"), np.array([0.0, 8, 0])
    solver.solve()
    short = solver.solve(row_lower=need)
    need[:] = 0
    crossed = solver.solve(lower=[0, 0, 10])
    assert solver.solve().status == "optimal"
    assert (short.conflict, short.conflicting_bounds) == (["demand", "supply"], ["y"])
    crossed = pickle.loads(pickle.dumps(crossed))
    assert (crossed.conflict, crossed.conflicting_bounds) == ([], ["z"])


@needs_data
@pytest.mark.parametrize("name", ["galenet", "itest2", "woodinfe", "klein1"])
def test_the_conflict_alone_is_infeasible(name):
    problem = sc.load(DATA / f"lp/infeasible/{name}.mps.gz")
    solution, data = sc.Solver(problem, "highs").solve(), problem.defaults
    rows = np.isin(problem.row_names, solution.conflict)
    columns = np.isin(problem.names, solution.conflicting_bounds)
    alone = {
        "row_lower": np.where(rows, data.row_lower, -np.inf),
        "row_upper": np.where(rows, data.row_upper, np.inf),
        "lower": np.where(columns, data.lower, -np.inf),
        "upper": np.where(columns, data.upper, np.inf),
    }
    assert cold_solve(problem, cost=0 * data.cost, **alone)[0] == "infeasible"
    assert 0 < rows.sum() < len(rows)
