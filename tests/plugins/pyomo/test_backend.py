import shutil
from importlib.util import find_spec

import numpy as np
import pytest

import secateur as sc
from pyomo_models import assert_solved, knapsack, plant
from secateur import generate
from secateur_pyomo import write_back
from support import assert_right, cold_solve, insistent, random_lp

needs_glpk = pytest.mark.skipif(not shutil.which("glpsol"), reason="needs glpsol (glpk-utils)")
GLPK = "pyomo:glpk"
BACKENDS = [pytest.param(GLPK, marks=needs_glpk), "pyomo:appsi_highs", "pyomo:highs"]
needs_gurobi = pytest.mark.skipif(not find_spec("gurobipy"), reason="needs gurobipy")
#: One gives no duals, and the other looks for no edits.
OTHERS = ["pyomo:scip_direct", pytest.param("pyomo:gurobi_persistent", marks=needs_gurobi)]


@pytest.mark.parametrize("backend", [*BACKENDS, *OTHERS])
@pytest.mark.parametrize("integer", [False, True])
def test_random_problems_agree_with_scipy(backend, integer):
    random, statuses = np.random.default_rng(3), set()
    for _ in range(8):
        problem = random_lp(random, random.integers(1, 6), 4, integer)
        solver, data = sc.Solver(problem, backend), problem.defaults
        shift = random.integers(-4, 5, len(data.row_lower))
        for given in (
            {},
            {"row_lower": data.row_lower + shift, "row_upper": data.row_upper + shift},
            {"cost": data.cost * (random.random(4) < 0.5), "lower": data.lower - 0.5},
            {"row_upper": np.inf, "upper": np.inf},
            {"row_lower": -np.inf, "row_upper": np.inf},
        ):
            solution = solver.solve(given)
            assert_right(problem, solution, **given)
            statuses.add(solution.status)
    assert statuses == {"optimal", "infeasible", "unbounded"}


@pytest.mark.parametrize("backend", BACKENDS)
def test_duals_have_the_usual_signs(backend):
    model = plant()
    problem = sc.load(model)
    write_back(model, problem, sc.Solver(problem, backend).solve())
    assert_solved(model, duals=True)


@needs_glpk
def test_tiny_costs_count():
    problem = generate.auction(8, 5)
    tiny = sc.Solver(problem, GLPK).solve(cost=problem.defaults.cost * 1e-12)
    assert tiny.objective * 1e12 == pytest.approx(cold_solve(problem)[1])


@needs_glpk
def test_glpk_is_pruned():
    problem, random = generate.dense_lp(200, 4), np.random.default_rng(0)
    pruner = insistent(problem, GLPK)
    for _ in range(8):
        cost = problem.defaults.cost * random.normal(1, 0.02, 4)
        assert_right(problem, pruner.solve(cost=cost), cost=cost)
    assert 0 < pruner.stats.kept < 50 and pruner.stats.full_solves <= 2


@needs_glpk
def test_glpk_is_trained_through():
    torch = pytest.importorskip("torch")
    from secateur import learn

    problem = sc.load(plant())
    predicted, true = torch.tensor(np.random.default_rng(0).uniform(1, 5, (2, 3, 9)))
    glpk, highs = (learn.SPOPlus(problem, "price", name) for name in (GLPK, "highs"))
    assert 0 < glpk(predicted, true).item() == pytest.approx(highs(predicted, true).item())


@needs_glpk
def test_glpk_stopped_early_is_not_optimal():
    problem = sc.load(knapsack(120, 15))
    assert sc.Solver(problem, GLPK, gap=0.2).solve().status == "approximate"
    assert sc.Solver(problem, GLPK, time_limit=0.2).solve().status == "limit"


def test_a_missing_solver_is_named():
    with pytest.raises(sc.PluginError, match="no_such_solver"):
        sc.Solver(generate.auction(3, 3), "pyomo:no_such_solver")
