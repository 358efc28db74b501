import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import secateur as sc
from secateur import generate


@pytest.mark.parametrize("kind", [sc.Solver, sc.Pruner])
def test_failures_in_a_batch_leave_the_others_solved(kind):
    problem = sc.LinearProblem([1, 1], [[1, 1]], row_lower=1)
    costs, upper = (
        [[1, 2], [-1, 1], [1, 1], [2, 1]] * 10,
        [[9, 9], [np.inf, 9], [0, 0], [9, 9]] * 10,
    )
    batch = kind(problem).solve_batch(cost=costs, upper=upper)
    assert list(batch.status) == ["optimal", "unbounded", "infeasible", "optimal"] * 10
    nothing = [np.nan, np.nan]
    np.testing.assert_array_equal(batch.x, [[1, 0], nothing, nothing, [0, 1]] * 10)
    np.testing.assert_array_equal(batch.objective, [1, np.nan, np.nan, 1] * 10)
    assert batch[-1].duals == pytest.approx([1])
    with pytest.raises(ValueError, match="'infeasible' solution has no x"):
        _ = batch[2].x


def test_an_empty_batch_has_the_right_shapes():
    batch = sc.Pruner(generate.grid(2, 2)).solve_batch(cost=np.empty((0, 4)))
    assert (len(batch), batch.x.shape) == (0, (0, 4))


def test_solvers_and_answers_pickle():
    problem = generate.auction(8, 6)
    solver = pickle.loads(pickle.dumps(sc.Pruner(problem, certify=False, seed=1)))
    solution, batch = solver.solve(), solver.solve_batch(cost=np.ones((2, 6)))
    assert pickle.loads(pickle.dumps(solution)).duals == pytest.approx(solution.duals)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(batch)).x, batch.x)


def test_threads_may_share_a_solver():
    problem = generate.auction(30, 20)
    costs = problem.defaults.cost * np.random.default_rng(0).uniform(0.8, 1.2, (200, 20))
    pruner = sc.Pruner(problem)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda cost: pruner.solve(cost=cost).objective, costs))
    assert found == pytest.approx(sc.Solver(problem).solve_batch(cost=costs).objective)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"backend": "higs"}, "did you mean 'highs'"),
        ({"backend": "networkx"}, "cannot solve LinearProblem"),
        ({"time_limit": -1}, "time_limit"),
        ({"gap": float("nan")}, "gap"),
        ({"options": {"presolv": "on"}}, "no option 'presolv'"),
    ],
)
def test_bad_settings_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        sc.Solver(generate.auction(4, 3), **arguments)


def test_core_imports_no_solver_no_plugin_and_no_torch():
    code = "import sys, secateur; secateur.Plugins().names(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = ("secateur_", "highspy", "networkx", "numba", "scipy", "torch")
    assert not [module for module in modules if module.startswith(heavy)]
