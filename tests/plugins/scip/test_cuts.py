import itertools
import pickle
import subprocess
import sys

import numpy as np
import pytest

import secateur as sc
from support import cold_solve


def small_mip(random, kind):
    """Return a problem, and every integer point within its bounds."""
    size, top = (6, 4) if kind == "general" else (12, 1)
    rows = 1 if kind == "knapsack" else 3
    A = random.integers(-8 if kind == "general" else 3, 40, (rows, size))
    capacity = top * abs(A).sum(axis=1) * random.uniform(0.15, 0.5, rows)
    problem = sc.LinearProblem(
        random.uniform(1, 9, size), A, row_upper=capacity, upper=top, integer=True, sense="max"
    )
    return problem, np.array(list(itertools.product(range(top + 1), repeat=size)), dtype=float)


@pytest.mark.parametrize("kind", ["knapsack", "rows", "general"])
def test_every_cut_holds_at_every_integer_point(kind):
    random, cuts, tighter = np.random.default_rng(0), 0, 0
    for _ in range(5):
        problem, points = small_mip(random, kind)
        solver = sc.Solver(problem, "scip")
        for stretch in (1, 1, 0.7, 1.3):  # The kept models have seen other instances by then.
            cost, capacity = (
                random.uniform(1, 9, problem.size),
                problem.defaults.row_upper * stretch,
            )
            solver.solve(cost=cost, row_upper=capacity)
            lp = solver.relaxation(cost=cost, row_upper=capacity)
            feasible, data = points[(points @ problem.A.T <= capacity).all(axis=1)], lp.defaults
            activity = feasible @ lp.A.T
            assert (activity <= data.row_upper + 1e-6).all()
            assert (activity >= data.row_lower - 1e-6).all()
            assert (feasible >= data.lower).all() and (feasible <= data.upper).all()
            bound, best = cold_solve(lp)[1], (feasible @ cost).max()
            assert lp.gap == pytest.approx((bound - best) / bound, abs=1e-6)
            cuts += lp.cuts
            tighter += bound < cold_solve(problem.relax(), cost=cost, row_upper=capacity)[1] - 1e-6
    assert cuts > 40 and tighter > 15


def test_cuts_hold_with_continuous_variables():
    random, cuts = np.random.default_rng(0), 0
    for _ in range(6):
        A = random.integers(-9, 30, (4, 8))
        problem = sc.LinearProblem(
            -random.uniform(1, 9, 8), A, -np.inf, 41.5, -1, 3, integer=np.arange(8) < 5
        )
        lp = sc.Solver(problem).relaxation(max_cuts=6)
        rows = zip(lp.A.toarray(), lp.defaults.row_lower, lp.defaults.row_upper, strict=True)
        for row, lower, upper in list(rows)[4:]:
            sign, side = (1, lower) if lower > -np.inf else (-1, upper)
            assert cold_solve(problem, cost=sign * row)[1] >= sign * side - 1e-5
        cuts += lp.cuts
    assert cuts > 10


def test_cuts_follow_the_rows_have_length_one_and_repeat():
    random = np.random.default_rng(1)
    problem, _ = small_mip(random, "rows")
    solver = sc.Solver(problem, "highs")
    first = solver.relaxation()
    solver.relaxation(cost=random.random(12), upper=3, max_cuts=1)
    solver.relaxation(cost=random.random(12))
    again, capped = sc.Solver(problem).relaxation(), solver.relaxation(max_cuts=2)
    assert first.cuts > 2 == capped.cuts and not first.integer.any()
    assert np.array_equal(first.A.toarray(), again.A.toarray())
    assert np.array_equal(first.A.toarray()[:5], capped.A.toarray())
    assert np.array_equal(first.A.toarray()[:3], problem.A.toarray())
    assert np.linalg.norm(first.A.toarray()[3:], axis=1) == pytest.approx(1)
    assert solver.relaxation(max_cuts=0).gap > capped.gap >= first.gap
    assert pickle.loads(pickle.dumps(again)).gap == first.gap


def test_cuts_do_not_depend_on_earlier_instances():
    random = np.random.default_rng(2)
    problem, _ = small_mip(random, "rows")
    solver, costs = sc.Solver(problem), random.uniform(1, 9, (6, 12))
    forwards = [solver.relaxation(cost=cost).A.toarray() for cost in costs]
    backwards = [solver.relaxation(cost=cost).A.toarray() for cost in costs[::-1]]
    assert all(map(np.array_equal, forwards, backwards[::-1]))


@pytest.mark.parametrize("ending", [".lp", ".mps", ".MPS.gz"])
def test_a_written_relaxation_has_the_same_optimum(tmp_path, ending):
    base, _ = small_mip(np.random.default_rng(3), "rows")
    names = ["x[1,a b]", "x[1,a_b]", "2nd", "free", "é", "a\nEnd", "inf", "e1", "", "*", "a+b", "z"]
    data = base.defaults._replace(offset=7, row_lower=[5, -np.inf, -np.inf])._asdict()
    problem = sc.LinearProblem(
        A=base.A, integer=True, sense="max", names=names, row_names=["cut0", "st", "a:b"], **data
    )
    lp = sc.Solver(problem).relaxation()
    lp.write(tmp_path / f"cuts{ending}")
    read = sc.load(tmp_path / f"cuts{ending}")
    assert read.size == 12 and read.A.shape[0] >= 3 + lp.cuts > 3
    assert cold_solve(read)[1] == pytest.approx(cold_solve(lp)[1], rel=1e-9)
    with pytest.raises(ValueError, match=r"no plugin writes .*\.mps"):
        lp.write(tmp_path / "cuts.txt")
    with pytest.raises(FileNotFoundError):
        lp.write(tmp_path / "absent" / "cuts.lp")


def test_an_infeasible_instance_relaxes_and_has_no_gap():
    solver = sc.Solver(sc.LinearProblem([1, 1], [[2, 2]], 1, 1, upper=1, integer=True))
    assert np.isnan(solver.relaxation().gap)
    assert np.isnan(solver.relaxation(lower=0.2, upper=0.8).gap)
    assert solver.relaxation(row_lower=2, row_upper=2).gap == 0


def test_without_scip_the_error_names_the_ways_out():
    plugins = sc.Plugins(discover=False)
    plugins.register(sc.Plugins().get("highs").implementation, "highs")
    solver = sc.Solver(small_mip(np.random.default_rng(0), "rows")[0], plugins=plugins)
    with pytest.raises(sc.PluginError, match=r"max_cuts=0.*no backend can relax"):
        solver.relaxation()
    assert solver.relaxation(max_cuts=0).cuts == 0


def test_python_exits_quietly_with_a_cutter_alive():
    program = """import sys, secateur as sc, secateur.generate
sys.kept = solver = sc.Solver(secateur.generate.knapsack(20, 2))
assert solver.relaxation().cuts"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert not ended.stderr
