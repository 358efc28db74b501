import csv
import gzip
import re
from math import inf

import numpy as np
import pytest

import secateur as sc
from support import DATA, assert_right, insistent, needs_data

LP = """Maximize
 obj: 3 x + 2 y + 1
Subject To
 cap: x + y <= 4.5
Bounds
 x <= 3
General
 y
End
"""
MPS = b"NAME t\nROWS\n N obj\n G c\nCOLUMNS\n x obj 1 c 1\nRHS\n r c 4\nBOUNDS\n UP b x 9\nENDATA\n"
OPTIMA = DATA / "lp" / "optima.csv"
PUBLISHED = list(csv.DictReader(OPTIMA.read_text().splitlines())) if OPTIMA.exists() else []


@pytest.mark.parametrize("name", ["m.lp", "M.LP", "m.lp.gz"])
def test_sense_offset_names_and_integrality_are_read(tmp_path, name):
    path = tmp_path / name
    saved = LP.replace("\n", "\r\n").encode("utf-8-sig")
    path.write_bytes(gzip.compress(LP.encode()) if name.endswith("gz") else saved)
    problem = sc.load(path)
    assert (list(problem.names), list(problem.row_names)) == (["x", "y"], ["cap"])
    assert sc.Solver(problem).solve().objective == pytest.approx(12.5)
    assert sc.Solver(problem.relax()).solve().objective == pytest.approx(13)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.mps", b"not a model", "m.mps"),
        ("m.lp", b"", "m.lp"),
        ("m.lp.gz", gzip.compress(LP.encode())[:-20], "not a whole gzip file"),
        ("m.lp", b"Minimize\n obj: x\nSubject To\n c: [ x^2 ] <= 1\nEnd\n", "quadratic"),
        ("m.lp", LP.replace("General\n y", "Semi-continuous\n x").encode(), "semi-continuous"),
        ("m.lp", LP.replace("y <= 4.5", "y + 2 <= 4.5").encode(), "constant .* m.lp:4"),
        ("m.mps", MPS.replace(b"r c", b"r cc"), '"cc" in RHS section is not defined'),
        ("m.mps", MPS.replace(b"b x", b"b xx"), "'xx', which COLUMNS lacks"),
        ("m.mps", MPS.replace(b"c 4", b"c 4,5"), "line 8: expected a number"),
        ("m.mps", MPS.replace(b"obj 1 ", b"obj 1,5 "), "line 6: expected a number"),
        ("m.mps", MPS.replace(b" x", b" name"), "line 6: 'name' would be read as a keyword"),
        ("m.mps", MPS.replace(b" c 1", b"\n y c 1\n x c 1"), 'the same name "x"'),
        ("m.mps", MPS.replace(b" G c", b" G c\n L c"), 'the same name "c"'),
        ("m.mps", MPS.replace(b"x 9", b"x -9"), "negative upper bound and no lower one"),
        ("m.mps", MPS.replace(b"x 9", b"x 9,5"), "line 10: expected a number"),
        ("m.mps", MPS.replace(b"x 9", b"x 9\n UP b x 8"), "line 11: 'x' has another upper bound"),
        ("m.mps", MPS.replace(b"x 9", b"x 9\n BV b x"), "binary, but has a bound beyond"),
        ("m.mps", MPS.replace(b" G c", b"LATER\n G c"), "line 4: expected N, L, G or E"),
        ("m.mps", MPS.replace(b"ENDATA", b"GENCONS\nENDATA"), "line 11: expected a bound"),
        ("m.mps", MPS.replace(b"ROWS", b"OBJNAME\n obj\nROWS\n N other"), "'obj' first"),
        ("m.lp", LP.replace("x ", "é ").replace("y", "è").encode("latin-1"), "not in UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        sc.load(tmp_path / name)


GUROBI = "\\ LP format - for model browsing. Use MPS format to capture full model detail.\n"
FIXED = """NAME          TEST
ROWS
 N  COST
 G  LIM 1
COLUMNS
    X ONE     COST                1.   LIM 1               1.
RHS
              LIM 1             .4D1
ENDATA
"""


@pytest.mark.parametrize(
    ("name", "text", "variable", "objective"),
    [
        ("m.lp", LP.replace(" x", " x[a-b,-1]"), "x[a-b,-1]", 12.5),
        ("m.lp", GUROBI + LP.replace(" x", " in-out[0]"), "in-out[0]", 12.5),
        ("m.lp", LP.replace("3 x + 2", "3\xa0x\xa0+\xa02"), "x", 12.5),
        ("m.mps", "*SENSE:Maximize\n" + MPS.decode(), "x", 9),
        ("m.mps", "*SENSE:Minimize\n" + MPS.decode(), "x", 4),
        ("m.mps", MPS.decode().replace("ROWS", "OBJSENSE MAXIMIZE\nROWS"), "x", 9),
        ("m.mps", MPS.decode().replace("RHS", " y c 0 $ empty column\nRHS"), "x", 4),
        ("m.mps", MPS.decode().replace("\n x", "\nx"), "x", 4),
        ("m.mps", FIXED, "X ONE", 4),
    ],
    ids=["subscript", "gurobi", "nbsp", "pulp", "pulp min", "sense", "glpk", "flush", "fixed"],
)
def test_other_programs_dialects_are_read(tmp_path, name, text, variable, objective):
    (tmp_path / name).write_text(text, encoding="utf-8")
    problem = sc.load(tmp_path / name)
    assert problem.names[0] == variable
    assert sc.Solver(problem).solve().objective == pytest.approx(objective)


@pytest.mark.parametrize("integer", [False, True])
@pytest.mark.parametrize("bound_set", ["BND", "BND 1", ""])
@pytest.mark.parametrize(
    ("lines", "lower", "upper", "whole"),
    [
        ([("UP", 3)], 0, 3, False),
        ([("LO", -2)], -2, inf, False),
        ([("FX", 2)], 2, 2, False),
        ([("FR", "")], -inf, inf, False),
        ([("MI", "")], -inf, inf, False),
        ([("PL", "")], 0, inf, False),
        ([("MI", ""), ("UP", -3)], -inf, -3, False),
        ([("BV", "")], 0, 1, True),
        ([("BV", 1)], 0, 1, True),
        ([("UI", 3)], 0, 3, True),
        ([("LI", 1)], 1, inf, True),
        ([("LI", -1), ("UI", ".3D1")], -1, 3, True),
        ([("FX", 1), ("BV", "")], 1, 1, True),
        ([("BV", ""), ("FX", 0)], 0, 0, True),
        ([("BV", ""), ("LO", 1)], 1, 1, True),
    ],
)
def test_bounds_of_every_kind(tmp_path, lines, lower, upper, whole, bound_set, integer):
    bounds = "".join(f" {kind} {bound_set:8}  X ONE     {value:>12}\n" for kind, value in lines)
    text = FIXED.replace("ENDATA", f"BOUNDS\n{bounds}ENDATA")
    if integer:
        marker = "    MARK 1    'MARKER'                 'INT{}'\n"
        text = text.replace("COLUMNS\n", "COLUMNS\n" + marker.format("ORG"))
        text = text.replace("RHS\n", marker.format("END") + "RHS\n")
    for spelling in (text, re.sub(r"(?<=[A-Z]) (?=ONE|1)", "_", text)):
        (tmp_path / "m.mps").write_text(spelling)
        problem = sc.load(tmp_path / "m.mps")
        found = problem.defaults.lower, problem.defaults.upper, problem.integer
        assert [array.item() for array in found] == [lower, upper, whole or integer]


def test_the_rest_of_a_fixed_format_file(tmp_path):
    text = FIXED.replace("RHS\n", "              LIM 2               2.\nRHS\n")
    text = text.replace("COLUMNS", " E  LIM 2\nCOLUMNS").replace("ROWS", "OBJSENSE\n    MAX\nROWS")
    ranges = "RANGES\n              LIM 1               2.   LIM 2              11.\n"
    (tmp_path / "m.mps").write_text(text.replace("ENDATA", ranges + "ENDATA"))
    problem = sc.load(tmp_path / "m.mps")
    assert (list(problem.names), list(problem.row_names)) == (["X ONE"], ["LIM 1", "LIM 2"])
    assert sc.Solver(problem).solve().objective == pytest.approx(5.5)
    bounds = "BOUNDS\n SC BND       X ONE               3.\n"
    (tmp_path / "m.mps").write_text(text.replace("ENDATA", bounds + "ENDATA"))
    with pytest.raises(ValueError, match="semi-continuous"):
        sc.load(tmp_path / "m.mps")


@pytest.mark.parametrize("heading", ["LAZYCONS", "LAZYCONS 2", "USERCUTS"])
def test_lazy_rows_of_an_mps_file_are_rows(tmp_path, heading):
    (tmp_path / "m.mps").write_text(MPS.decode().replace(" G c", f"{heading}\n G c"))
    assert list(sc.load(tmp_path / "m.mps").row_names) == ["c"]
    assert sc.Solver(sc.load(tmp_path / "m.mps")).solve().objective == pytest.approx(4)


@pytest.mark.parametrize("heading", ["Lazy Constraints\n", "LAZY CONSTRAINTS 3\n", "user cuts"])
def test_lazy_rows_of_an_lp_file_are_rows(tmp_path, heading):
    (tmp_path / "m.lp").write_text(LP.replace("Bounds", f"{heading} late: x <= 1\nBounds"))
    assert list(sc.load(tmp_path / "m.lp").row_names) == ["cap", "late"]
    assert sc.Solver(sc.load(tmp_path / "m.lp")).solve().objective == pytest.approx(10.5)


@pytest.mark.parametrize(
    ("bound", "limits"),
    [("y <= 5", [0, 1]), ("y free", [0, 1]), ("-2 <= y <= 4", [0, 1]), ("y = 1", [1, 1])],
)
@pytest.mark.parametrize("sections", ["Binary\n y \\ not x\nGeneral\n x", "Gen\n x\nBIN y"])
def test_bounds_do_not_widen_a_binary(tmp_path, bound, limits, sections):
    (tmp_path / "m.lp").write_text(LP.replace("General\n y", f" {bound}\n{sections}"))
    data = sc.load(tmp_path / "m.lp").defaults
    assert np.c_[data.lower, data.upper].tolist() == [[0, 3], limits]


def test_a_set_may_share_its_name_with_a_row_or_a_variable(tmp_path):
    (tmp_path / "m.mps").write_bytes(MPS.replace(b" r c", b" c c").replace(b"b x", b"x x"))
    data = sc.load(tmp_path / "m.mps").defaults
    assert (data.row_lower.item(), data.upper.item()) == (4, 9)


def test_the_side_of_a_second_free_row_is_no_offset(tmp_path):
    text = MPS.replace(b" G c", b" N other\n G c").replace(b"c 4", b"c 4 other 5\n r obj -2")
    (tmp_path / "m.mps").write_bytes(text)
    assert sc.Solver(sc.load(tmp_path / "m.mps")).solve().objective == pytest.approx(6)


def test_a_variable_named_like_a_keyword_is_written_readably(tmp_path):
    problem = sc.LinearProblem([1, 2], [[1, 1]], row_lower=3, names=["name", "y"])
    sc.Solver(problem).relaxation().write(tmp_path / "m.mps")
    assert sc.Solver(sc.load(tmp_path / "m.mps")).solve().objective == pytest.approx(3)


@needs_data
@pytest.mark.parametrize("entry", PUBLISHED, ids=lambda entry: entry["name"])
def test_published_lps_and_their_neighbours(entry):
    problem = sc.load(next(DATA.glob(f"lp/*/{entry['name']}.mps.gz"))).relax()
    pruner, data = insistent(problem, "highs"), problem.defaults
    solution = pruner.solve()
    assert solution.status == entry["published_status"]
    if solution.has_x:
        published = float(entry["published_objective"])
        assert solution.objective - data.offset == pytest.approx(published, rel=1e-5)
    random = np.random.default_rng(0)
    for _ in range(1 if problem.A.nnz > 20_000 else 4):
        rows, columns = (random.normal(1, 0.002, size) for size in problem.A.shape)
        for given in (
            {"cost": data.cost * random.normal(1, 0.02, problem.size)},
            {"row_lower": data.row_lower * rows, "row_upper": data.row_upper * rows},
            {"lower": data.lower * columns, "upper": data.upper * columns},
        ):
            assert_right(problem, pruner.solve(**given), **given)


@needs_data
def test_a_false_ray_from_primal_simplex_is_not_believed():
    problem = sc.load(DATA / "lp/netlib/80bau3b.mps.gz")
    solver = sc.Solver(problem)
    for cost in problem.defaults.cost * np.random.default_rng(0).normal(1, 0.02, (6, problem.size)):
        assert_right(problem, solver.solve(cost=cost), cost=cost)


@pytest.mark.parametrize("name", ["m.lp", "m.mps.gz"])
def test_a_write_that_fails_leaves_the_old_file(tmp_path, monkeypatch, name):
    old, new = (sc.LinearProblem(cost, [[1, 1]], row_upper=1) for cost in ([1, 2], [3, 4]))
    sc.Solver(old).relaxation().write(tmp_path / name)

    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        sc.Solver(new).relaxation().write(tmp_path / name)
    assert sc.load(tmp_path / name).defaults.cost.tolist() == [1, 2]
    assert [path.name for path in tmp_path.iterdir()] == [name]
