import highspy
import numpy as np
import pytest

import secateur as sc
from quadratics import random_qp
from secateur.cli import main

HEAD = """NAME
ROWS
 N  obj
 G  need
COLUMNS
    x         obj       1              need      1
    y         need      1
RHS
    rhs       need      3
"""
TRIANGLE = "    x         x         2\n    y         x         1\n    y         y         4\n"
WHOLE = TRIANGLE + "    x         y         1\n"
LP = "Minimize\n obj: x + [ {} ] / 2\nSubject To\n need: x + y >= 3\n{}End\n"


def loaded(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return sc.load(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.qps", f"{HEAD}QUADOBJ\n{TRIANGLE}ENDATA\n"),
        ("m.QPS", f"{HEAD}QUADOBJ\n{TRIANGLE}ENDATA\n".replace("x  ", "x 1")),
        ("m.mps", f"{HEAD}QMATRIX\n{WHOLE}ENDATA\n"),
        ("m.mps", f"{HEAD}QSECTION obj\n{TRIANGLE}BOUNDS\n UP b x 9\nENDATA\n"),
        ("m.mps", f"{HEAD}QSECTION\n{WHOLE}ENDATA\n"),
        ("m.lp", LP.format("2 x^2 + 2 x * y + 4 y ^ 2", "")),
        ("m.lp", LP.format("x * x + x ^2 + x * y + y * x + 4 y ^2", "")),
    ],
)
def test_every_spelling_gives_the_whole_matrix(tmp_path, name, text):
    problem = loaded(tmp_path, name, text)
    assert problem.Q.toarray().tolist() == [[2, 1], [1, 4]]
    assert sc.Solver(problem).solve().x == pytest.approx([2, 1])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.mps", f"{HEAD}QMATRIX\n{TRIANGLE}ENDATA\n", "one triangle"),
        ("m.mps", f"{HEAD}QUADOBJ\n{WHOLE}ENDATA\n", "line 14: QUADOBJ has an entry"),
        ("m.mps", f"{HEAD}QUADOBJ\n x z 1\nENDATA\n", "lacks the variable 'z'"),
        ("m.mps", f"{HEAD}QUADOBJ\n x x 1,5\nENDATA\n", "line 11.*1,5"),
        ("m.mps", f"{HEAD}QUADOBJ\n x y 1\nENDATA\n", "not convex"),
        ("m.mps", f"{HEAD}QCMATRIX   need\n{WHOLE}ENDATA\n", "row 'need' is quadratic"),
        ("m.mps", f"{HEAD}QSECTION   need\n{WHOLE}ENDATA\n", "row 'need' is quadratic"),
        ("m.lp", LP.format("x^2", " ball: y +\n [ x^2 ] <= 4\n"), "row 'ball' is quadratic"),
        ("m.lp", LP.format("x^2", " [ x^2 ] <= 4\n"), "a row is quadratic"),
        ("m.lp", LP.format("x^2 + 4 x * y + y^2", ""), "not convex"),
        ("m.lp", LP.format("x^2 + 1e-14 y^2", ""), "ignored"),
    ],
)
def test_what_is_unclear_or_not_convex_is_refused(tmp_path, name, text, message):
    with pytest.raises(ValueError, match=message):
        loaded(tmp_path, name, text)


@pytest.mark.parametrize("ending", [".mps", ".qps", ".lp"])
def test_written_files_mean_the_same_to_us_and_to_other_solvers(tmp_path, ending):
    scip, path = pytest.importorskip("pyscipopt"), tmp_path / f"model{ending}"
    for seed in range(6):
        problem = random_qp(np.random.default_rng(seed), 4, 5)
        problem = problem.altered(Q=problem.Q.toarray() + problem.sign * np.eye(5) / 3)
        sc.Solver(problem).relaxation().write(path)
        again, optimum = sc.load(path), sc.Solver(problem).solve().objective
        assert (again.Q != problem.Q).nnz == 0
        assert sc.Solver(again).solve().objective == pytest.approx(optimum)
        model = scip.Model()
        model.hideOutput()
        model.readProblem(str(path), ending[1:].replace("q", "m"))
        model.optimize()
        assert model.getObjVal() == pytest.approx(optimum, abs=1e-4)
        if ending != ".qps":
            highs = highspy.Highs()
            highs.silent()
            highs.readModel(str(path))
            highs.writeModel(str(path))
            assert sc.Solver(sc.load(path)).solve().objective == pytest.approx(optimum)


def test_the_command_line_solves_scenarios(tmp_path):
    model, table = tmp_path / "m.qps", tmp_path / "needs.csv"
    model.write_text(f"{HEAD}QUADOBJ\n{TRIANGLE}ENDATA\n")
    table.write_text("rhs:need\n3\n7\n")
    for out in (tmp_path / "first.csv", tmp_path / "second.csv"):
        options = "--out", out, "--learned", tmp_path / "learned"
        assert not main(["solve", *map(str, (model, table, *options))])
        x = np.loadtxt(out, delimiter=",", skiprows=1, usecols=(-2, -1))
        assert x == pytest.approx(np.array([[2, 1], [5, 2]]))
