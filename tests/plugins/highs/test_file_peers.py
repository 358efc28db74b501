"""Model files pass between us and other solvers, in both directions."""

import re
import shutil
import subprocess
from math import inf

import numpy as np
import pytest

import secateur as sc
from secateur_highs.files import write
from support import cold_solve, random_lp

needs_glpk = pytest.mark.skipif(not shutil.which("glpsol"), reason="glpsol is not installed")
WORDS = (
    "RHS_V RHS RHS1 RNG RANGE RANGES BND BOUND BOUNDS MARKER 'MARKER' obj Obj OBJ Constant "
    "Constant_1 ROWS COLUMNS ENDATA NAME name _name OBJSENSE MAX N E UP FR LAZYCONS USERCUTS SOS "
    "st s.t. end free inf infinity nan e1 E5 min bin gen int lazy constraints user cuts subject to "
    "x xlo xup x[1] x(1) (x) 1 1e3 .5 $a *a a:b a-b é è a\\b"
)
AWKWARD = [*WORDS.split(), "a b", "a_b", "", "long" * 80, "long" * 81]


def awkward_problem(random, sense=None):
    """Draw a problem with an optimum, every kind of row and bound, and names that collide."""
    while True:
        drawn = random_lp(random, 5, 6, integer=random.random(6) < 0.4)
        data = drawn.defaults._replace(cost=drawn.defaults.cost * (random.random(6) < 0.7))
        problem = sc.LinearProblem(
            A=drawn.A,
            integer=drawn.integer,
            sense=sense or drawn.sense,
            names=random.choice(AWKWARD, 6, replace=False).tolist(),
            row_names=random.choice(AWKWARD, 5, replace=False).tolist(),
            **data._asdict(),
        )
        if cold_solve(problem.relax())[0] == "optimal":
            return problem, cold_solve(problem)[1]


def glpsol(*arguments):
    subprocess.run(["glpsol", *map(str, arguments)], check=True, capture_output=True, timeout=60)


def by_glpk(path):
    glpsol("--lp" if path.suffix == ".lp" else "--freemps", path, "-w", path.with_suffix(".sol"))
    return float(re.search(r"^s .* (\S+)$", path.with_suffix(".sol").read_text(), re.M)[1])


def scip_model(path):
    model = pytest.importorskip("pyscipopt").Model()
    model.hideOutput()
    model.readProblem(str(path))
    return model


def by_scip(path):
    model = scip_model(path)
    model.optimize()
    return model.getObjVal()


def gurobi_model(path):
    gurobipy = pytest.importorskip("gurobipy")
    return gurobipy.read(str(path), gurobipy.Env(params={"OutputFlag": 0, "MIPGap": 0}))


def by_gurobi(path):
    model = gurobi_model(path)
    model.optimize()
    return model.ObjVal


def by_us(path):
    return cold_solve(sc.load(path))[1]


@pytest.mark.parametrize("ending", [".lp", ".mps"])
@pytest.mark.parametrize("solve", [pytest.param(by_glpk, marks=needs_glpk), by_scip, by_gurobi])
def test_others_find_our_optimum(tmp_path, ending, solve):
    random = np.random.default_rng(0)
    for _ in range(25):
        # GLPK knows no OBJSENSE.
        sense = "min" if (solve, ending) == (by_glpk, ".mps") else None
        problem, optimum = awkward_problem(random, sense)
        write(problem, tmp_path / f"m{ending}")
        assert solve(tmp_path / f"m{ending}") == pytest.approx(optimum, abs=1e-5)


@pytest.mark.parametrize("ending", [".lp", ".mps"])
def test_our_own_files_keep_every_column_and_digit(tmp_path, ending):
    random = np.random.default_rng(1)
    for _ in range(60):
        problem, optimum = awkward_problem(random)
        write(problem, tmp_path / f"m{ending}")
        again = sc.load(tmp_path / f"m{ending}")
        for field in ("cost", "offset", "lower", "upper"):
            assert np.array_equal(getattr(again.defaults, field), getattr(problem.defaults, field))
        assert np.array_equal(again.integer, problem.integer)
        assert cold_solve(again)[1] == pytest.approx(optimum)


@pytest.mark.parametrize("name", ["RHS_V", "RHS", "RNG", "BND", "obj", "Constant", "MARKER"])
@pytest.mark.parametrize("ending", [".lp", ".mps"])
def test_the_writer_s_own_names_give_way(tmp_path, name, ending):
    names = [name, "other"]
    problem = sc.LinearProblem(
        [3, 2], [[1, 1], [1, 0]], -inf, [4, 3], 0, 9, offset=7, sense="max", names=names,
        row_names=names,
    )  # fmt: skip
    sc.Solver(problem).relaxation().write(tmp_path / f"m{ending}")
    again = sc.load(tmp_path / f"m{ending}")
    assert (list(again.names), list(again.row_names)) == (names, names)
    assert sc.Solver(again).solve().objective == pytest.approx(18)


@pytest.mark.parametrize("ending", [".lp", ".mps"])
def test_crossed_sides_stay_infeasible(tmp_path, ending):
    write(sc.LinearProblem([1], [[1]], 3, 2), tmp_path / f"m{ending}")
    assert cold_solve(sc.load(tmp_path / f"m{ending}"))[0] == "infeasible"


@pytest.mark.parametrize("ending", [".lp", ".mps"])
def test_gurobi_s_lazy_rows_and_fixed_binaries(tmp_path, ending):
    random = np.random.default_rng(2)
    for _ in range(20):
        write(awkward_problem(random)[0], tmp_path / "ours.mps")
        model = gurobi_model(tmp_path / "ours.mps")
        for number, variable in enumerate(model.getVars()):
            variable.VarName = f"x[{number}]"
        for number, row in enumerate(model.getConstrs()):
            row.ConstrName, row.Lazy = f"r{number}", int(random.integers(-1, 4))
        for lower, upper in [(0, 0), (1, 1), (0, 1), (0.5, 1), (0, 0.5)]:
            model.addVar(lower, upper, random.normal(), "B")
        model.ObjCon = 7
        model.write(str(tmp_path / f"theirs{ending}"))
        model.setAttr("Lazy", model.getConstrs(), 0)
        model.optimize()
        assert by_us(tmp_path / f"theirs{ending}") == pytest.approx(model.ObjVal, abs=1e-5)
        assert sc.load(tmp_path / f"theirs{ending}").A.shape[0] == model.NumConstrs


@pytest.mark.parametrize("ending", [".lp", ".mps"])
def test_scip_s_files(tmp_path, ending):
    random = np.random.default_rng(3)
    for _ in range(20):
        problem, optimum = awkward_problem(random)
        write(problem, tmp_path / "ours.lp")
        model = scip_model(tmp_path / "ours.lp")
        model.addObjoffset(7)
        model.writeProblem(str(tmp_path / f"theirs{ending}"), genericnames=True, verbose=False)
        assert by_us(tmp_path / f"theirs{ending}") == pytest.approx(optimum + 7, abs=1e-5)


@needs_glpk
@pytest.mark.parametrize("constant", [7, -2.5])
@pytest.mark.parametrize(("sense", "optimum"), [("min", 8), ("max", 18)])
@pytest.mark.parametrize("flag", ["--wlp", "--wmps", "--wfreemps"])
def test_glpk_s_constant(tmp_path, flag, sense, optimum, constant):
    (tmp_path / "m.glp").write_text(
        f"p lp {sense} 1 1 1\ni 1 l 4\nj 1 d 0 9\na 0 0 {constant}\na 0 1 2\na 1 1 1\ne o f\n"
    )
    path = tmp_path / ("m.lp" if flag == "--wlp" else "m.mps")
    glpsol("--glp", tmp_path / "m.glp", "--check", flag, path)
    if sense == "max":  # GLPK's .mps has no sense.
        path.write_text(path.read_text().replace("\nROWS", "\nOBJSENSE\n    MAX\nROWS"))
    assert by_us(path) == pytest.approx(optimum + constant)
