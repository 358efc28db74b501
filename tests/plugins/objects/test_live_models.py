"""Each library's models, under random edits, against that library's own solve."""

import subprocess
import sys
from math import inf

import highspy
import numpy as np
import pytest

import secateur as sc
from support import random_lp

#: PuLP 3 warns of most of its own interface.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def draw(seed):
    """Return a generator, and the numbers of a bounded problem with one-sided or equal rows."""
    random = np.random.default_rng(seed)
    A, point = random.integers(-3, 4, (5, 12)).astype(float), random.integers(0, 2, 12)
    signs = random.choice(["<", ">", "="], 5)
    right = A @ point + (signs == "<") * 1.5 - (signs == ">") * 1.5
    return random, A, signs.tolist(), right, random.normal(size=12), ["min", "max"][seed % 2]


def convex(random, size, sense):
    root = random.normal(size=(size, size)) * (random.random((size, size)) < 0.4)
    return (root @ root.T + np.eye(size)) * (1 if sense == "min" else -1)


def assert_solves_to(problem, objective, x=None):
    solution = sc.Solver(problem).solve()
    assert solution.status == ("infeasible" if objective is None else "optimal")
    if objective is not None:
        assert solution.objective == pytest.approx(objective, abs=1e-5)
        assert x is None or solution.x == pytest.approx(x, abs=2e-3)


def new_highs():
    model = highspy.Highs()
    model.silent()
    model.setOptionValue("mip_rel_gap", 0.0)
    return model


@pytest.mark.parametrize("seed", range(6))
def test_highspy(seed):
    random, A, signs, right, cost, sense = draw(seed)
    model = new_highs()
    x = [model.addVariable(-2, 3, cost[j], name=f"v{11 - j}") for j in range(12)]
    model.changeObjectiveSense(getattr(highspy.ObjSense, f"k{sense.title()}imize"))
    if seed >= 4:
        triangle = np.tril(convex(random, 12, sense)).T
        columns, rows = triangle.nonzero()
        starts = np.searchsorted(columns, np.arange(12))
        assert model.passHessian(12, len(rows), 1, starts, rows, triangle[columns, rows]).value == 0
    for row, sign, side in zip(A, signs, right, strict=True):
        limits = -inf if sign == "<" else side, inf if sign == ">" else side
        model.addRow(*limits, 12, np.arange(12), row)
        model.changeColCost(int(random.integers(12)), random.normal())
        model.changeObjectiveOffset(random.normal())
        if seed in (2, 3):
            model.setInteger(x[random.integers(12)])
        if random.random() < 0.3:
            model.deleteRows(1, np.array([0]))
        problem = sc.load(model)
        model.run()
        assert_solves_to(problem, model.getObjectiveValue(), model.getSolution().col_value)
        assert problem.names == tuple(f"v{11 - j}" for j in range(12))
        assert_solves_to(sc.load(model.getModel()), model.getObjectiveValue())
        assert sc.load(model.getLp()).A.toarray() == pytest.approx(problem.A.toarray())


def test_highspy_keeps_ranges_and_free_columns():
    original, model = random_lp(np.random.default_rng(0), 6, 8), new_highs()
    data, A = original.defaults, original.A
    model.addVars(8, data.lower, data.upper)
    model.addRows(6, data.row_lower, data.row_upper, A.nnz, A.indptr[:-1], A.indices, A.data)
    for loaded, given in zip(sc.load(model).defaults.limits, data.limits, strict=True):
        assert np.array_equal(loaded, given)


def test_highspy_refusals():
    model = new_highs()
    model.addVariable(1, 2, name="burner", type=highspy.HighsVarType.kSemiContinuous)
    with pytest.raises(ValueError, match=r"semi-continuous.*burner"):
        sc.load(model)
    model, goal = new_highs(), highspy.HighsLinearObjective()
    model.addVariable(0, 1)
    with pytest.raises(ValueError, match="takes no weight"):
        sc.load(model, weight="length")
    goal.coefficients, goal.weight = [1.0], 1.0
    model.addLinearObjective(goal)
    with pytest.raises(ValueError, match="objectives"):
        sc.load(model)


@pytest.fixture(scope="module")
def gurobi():
    gp = pytest.importorskip("gurobipy")
    try:
        environment = gp.Env(params={"OutputFlag": 0, "MIPGap": 0, "Threads": 1})
    except gp.GurobiError as error:
        pytest.skip(f"Gurobi has no licence: {error}")
    with environment:
        yield gp, lambda: gp.Model(env=environment)


@pytest.mark.parametrize("seed", range(6))
def test_gurobipy(seed, gurobi):
    random, A, signs, right, cost, sense = draw(seed)
    model, names = gurobi[1](), [f"v{11 - j}" for j in range(12)]
    x = model.addMVar(12, -2, 3, name=names)
    goal = cost @ x + 7
    if seed >= 4:
        goal += x @ convex(random, 12, sense) @ x
    model.setObjective(goal, 1 if sense == "min" else -1)
    for at in range(5):
        model.addMConstr(A[[at]], x, signs[at], right[[at]])
        x[random.integers(12)].Obj = random.normal()
        x[random.integers(12)].UB = random.integers(1, 5)
        if seed in (2, 3):
            x[random.integers(12)].VType = random.choice(["I", "B"])
        if at and random.random() < 0.3:
            model.remove(model.getConstrs()[0])
        problem = sc.load(model)
        model.optimize()
        assert_solves_to(problem, model.ObjVal, x.X)
        assert list(problem.names) == names


def test_gurobipy_shared_names_and_lazy_rows(gurobi):
    model = gurobi[1]()
    x, y, z = (model.addVar(ub=9, obj=-1, name=name) for name in ("x", "x", "x#1"))
    model.addConstr(x + y + z <= 4, "cap").Lazy = 1
    problem = sc.load(model)
    assert (problem.names, problem.row_names) == (("x", "x#1#", "x#1"), ("cap",))
    assert_solves_to(problem, -4)


GUROBI_EXTRAS = {
    "SOS": lambda gp, m, x, y: m.addSOS(1, [x, y]),
    "indicator.*gate": lambda gp, m, x, y: m.addGenConstrIndicator(y, 1, x <= 1, name="gate"),
    "general.*size": lambda gp, m, x, y: m.addGenConstrAbs(x, y, name="size"),
    "quadratic constraints.*ball": lambda gp, m, x, y: m.addQConstr(x * x <= 1, "ball"),
    "semi-continuous.*flow": lambda gp, m, x, y: x.setAttr("VType", "S"),
    "piecewise-linear.*flow": lambda gp, m, x, y: m.setPWLObj(x, [0, 1, 2], [0, 1, 3]),
    "objectives": lambda gp, m, x, y: [m.setObjectiveN(x, 0), m.setObjectiveN(y, 1)],
    "scenarios": lambda gp, m, x, y: m.setAttr("NumScenarios", 2),
    "callback": lambda gp, m, x, y: m.setParam("LazyConstraints", 1),
    "semidefinite|convex": lambda gp, m, x, y: m.setObjective(-x * x),
    "nonlinear objective": lambda gp, m, x, y: m.setObjective(gp.nlfunc.exp(x)),
}


@pytest.mark.parametrize("cause", GUROBI_EXTRAS)
def test_gurobipy_refusals(cause, gurobi):
    gp, model = gurobi[0], gurobi[1]()
    if cause == "nonlinear objective" and not hasattr(model, "setNLObj"):
        pytest.skip("this Gurobi has no nonlinear objectives")
    GUROBI_EXTRAS[cause](gp, model, model.addVar(ub=2, name="flow"), model.addVar(vtype="B"))
    with pytest.raises(ValueError, match=cause):
        sc.load(model)


@pytest.mark.parametrize("seed", range(4))
def test_pulp(seed):
    pulp = pytest.importorskip("pulp")
    random, A, signs, right, cost, sense = draw(seed)
    model = pulp.LpProblem(sense=pulp.LpMinimize if sense == "min" else pulp.LpMaximize)
    x = [pulp.LpVariable(f"v{j}", -2, 3) for j in range(12)]
    model += pulp.lpDot(cost.tolist(), x) + 7
    for at in range(5):
        row, side = pulp.lpDot(A[at].tolist(), x) + 1, right[at] + 1
        model += {"<": row <= side, ">": row >= side, "=": row == side}[signs[at]], f"row{at}"
        model.objective[x[random.integers(12)]] = random.normal()
        x[random.integers(12)].upBound = int(random.integers(1, 5))
        if seed >= 2:
            x[random.integers(12)].cat = pulp.LpInteger
        problem = sc.load(model)
        assert model.solve(pulp.HiGHS(msg=False, gapRel=0)) == pulp.LpStatusOptimal
        assert_solves_to(problem, model.objective.value(), [v.value() for v in model.variables()])
        assert list(problem.names) == [v.name for v in model.variables()]
        assert problem.row_names[-1] == f"row{at}"


def test_pulp_without_an_objective_and_with_sos():
    pulp = pytest.importorskip("pulp")
    model, x, y = pulp.LpProblem(), pulp.LpVariable("x"), pulp.LpVariable("y", cat="Binary")
    model += x + y >= 2
    assert_solves_to(sc.load(model), 0)
    model += x <= 0.5
    assert_solves_to(sc.load(model), None)
    model.sos1["either"] = {x: 1, y: 2}
    with pytest.raises(ValueError, match=r"SOS.*either"):
        sc.load(model)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*legacy", "ignore:Auxiliary coordinate")
@pytest.mark.parametrize("seed", range(3))
def test_linopy(seed):
    linopy, xr = pytest.importorskip("linopy"), pytest.importorskip("xarray")
    random, A, signs, right, cost, sense = draw(seed)
    model, axes = linopy.Model(), {"hour": [3, 1, 2], "plant": list("dcba")}

    def table(numbers):
        return xr.DataArray(np.reshape(numbers, (3, 4)), axes)

    mask, units = table(np.arange(12) != 5), table(random.uniform(0.5, 4, 12))
    x = model.add_variables(table([-2.0] * 12), 3, name="p", mask=mask, scaling=units)
    extra = model.add_variables(name="on", binary=True) if seed == 1 else model.add_variables(0, 1)
    model.add_constraints(x.sum("plant") + extra <= 2.5, name="cap", scaling=3.0, freeze=seed == 1)
    for at in range(2):
        sign = signs[at] + "=" * (signs[at] != "=")
        model.add_constraints((table(A[at]) * x).sum(), sign, right[at], name=f"row{at}")
        goal = (table(cost + random.normal(size=12)) * x).sum() + 0.3 * extra
        if seed == 2:
            goal = (x * x).sum() + (x.sel(plant="a") * x.sel(plant="b")).sum() + goal
        model.add_objective(goal, sense=sense, overwrite=True, scaling=10.0)
        problem = sc.load(model)
        model.solve("highs", io_api="direct", output_flag=False, mip_rel_gap=0.0)
        own = np.r_[x.solution.values[mask.values], extra.solution.item()]
        assert_solves_to(problem, model.objective.value, own)
    assert problem.names[:6] == ("p[3,d]", "p[3,c]", "p[3,b]", "p[3,a]", "p[1,d]", "p[1,b]")
    assert problem.row_names == ("cap[3]", "cap[1]", "cap[2]", "row0", "row1")
    assert problem.defaults.row_upper[:3] == pytest.approx(2.5)


@pytest.mark.slow
def test_linopy_can_solve_between_loads_where_it_drops_a_row():
    model = pytest.importorskip("linopy").Model()
    x = model.add_variables(0, 5, name="x")
    model.add_constraints(x <= inf, name="free")
    model.add_constraints(x >= 2, name="least")
    model.add_objective(3 * x)
    for _ in range(2):
        problem = sc.load(model)
        model.solve("highs", io_api="direct", output_flag=False)
        assert_solves_to(problem, model.objective.value, [2])
        assert model.constraints["least"].dual.item() == pytest.approx(3)


def test_linopy_refusals():
    linopy, pd = pytest.importorskip("linopy"), pytest.importorskip("pandas")
    model = linopy.Model()
    x = model.add_variables(0, 1, coords=[pd.Index([0, 1], name="at")], name="share")
    model.add_sos_constraints(x, 1, "at")
    model.add_variables(1, 2, name="burner", semi_continuous=True)
    switch = model.add_variables(binary=True)
    model.add_indicator_constraints(switch, 1, x.sum() <= 1, name="gate")
    with pytest.raises(ValueError, match=r"SOS.*share.*indicator.*gate.*semi-continuous.*burner"):
        sc.load(model)


def test_choosing_and_loading_import_no_front_end_library():
    program = """if True:
        import sys, secateur as sc
        sc.Solver(sc.LinearProblem([1.0]))
        try:
            sc.load(object())
        except sc.PluginError as error:
            assert "pip install" not in str(error), error
        assert "secateur_objects" in sys.modules
        assert not {"cvxpy", "gurobipy", "pulp", "linopy"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", program], check=True)
