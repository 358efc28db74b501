import subprocess
import sys

import numpy as np
import pytest

import secateur as sc
from secateur.contracts.shared import Shared
from secateur.toolkit.mip import guessing, ledger, tactics
from support import cold_solve

both = pytest.mark.parametrize("backend", ["highs", "scip"])


def plants(random, count=24, sense="min", offset=0.0):
    """Open plants and set their outputs, to meet three demands. Return it and some row_lower."""
    size, sign = random.uniform(5, 15, count), 1 if sense == "min" else -1
    cost = np.r_[random.uniform(5, 20, count), random.uniform(5, 9, count)]
    supply = np.c_[np.zeros((3, count)), random.uniform(0.5, 1, (3, count))]
    A = np.r_[supply, np.c_[np.diag(size), -np.eye(count)]]
    sides = np.c_[random.uniform(2, 4, (6, 3)) * count, np.zeros((6, count))]
    integer, upper = np.arange(2 * count) < count, np.repeat([1, np.inf], count)
    problem = sc.LinearProblem(sign * cost, A, sides[0], np.inf, 0, upper, integer, sense, offset)
    return problem, sides


@pytest.fixture
def searches(monkeypatch):
    """The runs that reach a solver: "guess" within narrowed bounds, or "full"."""
    runs, attempt = [], tactics.Racer.attempt

    def noted(self, model, choice, run, end):
        runs.append("full" if run.gap is None else "guess")
        return attempt(self, model, choice, run, end)

    monkeypatch.setattr(tactics.Racer, "attempt", noted)
    return runs


def assert_within(problem, solution, gap, **given):
    data, sign = problem.data(problem.instance(given)), problem.sign
    best, x = cold_solve(problem, **given)[1], solution.x
    slack = 1e-7 * abs(best)
    assert solution.objective == pytest.approx(data.cost @ x + data.offset)
    assert (problem.A @ x >= data.row_lower - 1e-6).all() and (x[problem.integer] % 1 == 0).all()
    assert sign * solution.bound - slack <= sign * best <= sign * solution.objective + slack
    allowed = {"optimal": 0, "approximate": gap * abs(solution.objective)}[solution.status]
    assert abs(solution.objective - solution.bound) <= allowed + slack


@both
@pytest.mark.parametrize("sense, offset", [("min", 0), ("max", 50), ("min", -1500), ("max", 600)])
def test_a_guess_comes_with_a_true_bound_within_the_gap(backend, sense, offset, searches):
    random = np.random.default_rng(0)
    problem, sides = plants(random, 12, sense, offset)
    pruner = sc.Pruner(problem, backend, gap=0.02, timed=False)
    costs = problem.defaults.cost * random.uniform(0.5, 1.5, (3, problem.size))
    for given in [{"cost": cost} for cost in costs] + [{"row_lower": row} for row in sides[1:4]]:
        assert_within(problem, pruner.solve(given), 0.02, **given)
    assert "guess" in searches


@both
@pytest.mark.parametrize("kind", [sc.Solver, sc.Pruner])
def test_no_instance_needs_a_full_search_when_the_relaxation_is_close(backend, kind, searches):
    problem, sides = plants(np.random.default_rng(1))
    solver = kind(problem, backend, gap=0.03)
    for row in sides:
        assert_within(problem, solver.solve(row_lower=row), 0.03, row_lower=row)
    assert "full" not in searches


def test_remembered_integers_settle_an_instance_after_saving_and_a_new_matrix(searches, tmp_path):
    problem, sides = plants(np.random.default_rng(3))
    pruner = sc.Pruner(problem, gap=0.03, policy="never")
    x = pruner.solve().x
    pruner.save(tmp_path / "pruner")
    searches.clear()
    given = {"row_lower": sides[0] * 1.001}
    assert (problem.A @ x < given["row_lower"] - 1e-3).any()
    loaded = sc.Pruner.load(tmp_path / "pruner", problem)
    assert_within(problem, loaded.solve(given), 0.03, **given)
    weaker = problem.A.toarray() * np.r_[[0.999] * 3, np.ones(24)][:, None]
    assert_within(problem.altered(A=weaker), pruner.solve(A=weaker), 0.03)
    assert not searches


def test_guesses_become_rare_where_the_relaxation_is_too_weak(searches):
    random = np.random.default_rng(0)
    problem = sc.LinearProblem(np.ones(3), 2 * np.eye(3), 1, integer=True)
    solver = sc.Solver(problem, "highs", gap=0.01)
    for need in 2 * random.integers(0, 3, (30, 3)) + 1:
        assert solver.solve(row_lower=need).objective == (need + 1).sum() / 2
    assert 1 <= searches.count("guess") <= 3


@pytest.mark.parametrize("near", [0, 1e9])
def test_a_full_search_starts_from_the_best_guess_if_that_came_near(near, monkeypatch):
    starts, search = [], tactics.Racer.search

    def noted(self, model, run, end):
        starts.append(run.start)
        return search(self, model, run, end)

    monkeypatch.setattr(tactics.Racer, "search", noted)
    monkeypatch.setattr(guessing, "HOPELESS", 0)
    monkeypatch.setattr(guessing, "NEAR", near)
    problem = plants(np.random.default_rng(1))[0]
    assert_within(problem, sc.Solver(problem, gap=1e-6).solve(), 1e-6)
    assert len(starts) == 1 and (starts[0] is not None) == bool(near)


def test_no_guess_gets_past_a_users_cutoff():
    problem = plants(np.random.default_rng(1))[0]
    options = {"objective_bound": cold_solve(problem)[1] - 1}
    assert sc.Solver(problem, gap=0.5, options=options).solve().status == "limit"


def test_a_damaged_record_costs_only_time():
    problem, sides = plants(np.random.default_rng(1), 12)
    pruner = sc.Pruner(problem, gap=0.02)
    pruner.solve()
    for junk, row in zip([np.nan, -1.0, 1e300, 0.0, 7.5], sides[1:], strict=True):
        arrays = pruner.memory.arrays
        arrays |= {name: np.full(array.shape, junk) for name, array in arrays.items()}
        assert_within(problem, pruner.solve(row_lower=row), 0.02, row_lower=row)


@pytest.mark.slow
def test_a_small_mip_loads_neither_numba_nor_a_second_solver():
    program = """import sys, secateur as sc
problem = sc.LinearProblem([5, 4], [[6, 4], [1, 2]], row_upper=[24, 6], integer=True, sense="max")
assert sc.Solver(problem, gap=0.01).solve().objective == sc.Pruner(problem).solve().objective == 20
sys.exit('numba' in sys.modules or 'pyscipopt' in sys.modules)"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_guesses_may_cost_only_a_share_of_a_full_search_until_they_have_won():
    shared, clock = Shared(), [0.0]

    def instance(guess, full=0.0, near=False):
        books = ledger.Ledger(shared, "guesses", 2, lambda: clock[0])
        allowance = books.allowance
        books.note(tried=True)
        clock[0] += guess
        books.note(tried=True, near=near)
        clock[0] += full
        books.close(settled=not full, provable=True)
        return allowance

    assert instance(0, 100) == np.inf
    assert instance(10, 100) == instance(10, 100, near=True) == pytest.approx(25)
    assert instance(10, 20, near=True) == pytest.approx(25)  # That start had saved nothing.
    assert 50 < instance(10) < instance(10)
