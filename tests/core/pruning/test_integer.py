import itertools
import subprocess
import sys

import numpy as np
import pytest

import secateur as sc
from secateur import incumbents
from secateur.dispatch.backend import choose
from secateur.pruning import integer
from secateur.toolkit.mip import relaxed, tactics
from secateur.toolkit.mip.fixing import DualBound
from secateur.toolkit.mip.region import Region
from support import assert_right, cold_solve, insistent, random_lp

both = pytest.mark.parametrize("backend", ["highs", "scip"])


def watched(problem, backend, **arguments):
    """Return a pruner, and the (rows, unfixed columns) of each MIP that reaches the solver."""
    sizes = []

    class Watch:
        @sc.hookimpl(wrapper=True)
        def secateur_solve(self, problem, values):
            if problem.integer.any():
                data = problem.data(values)
                sizes.append((problem.A.shape[0], (data.lower < data.upper).sum()))
            return (yield)

    plugins = sc.Plugins()
    plugins.wrap(Watch())
    return insistent(problem, backend, plugins=plugins, **arguments), sizes


def wide(random):
    weights = random.integers(10, 100, (2, 120))
    value = random.uniform(10, 100, 120)
    return sc.LinearProblem(value, weights, -np.inf, [700, 800], 0, 1, True, "max", -900)


def test_any_duals_keep_every_point_that_meets_the_cutoff():
    random, narrowed = np.random.default_rng(0), 0
    grid = np.array(list(itertools.product(range(-3, 4), repeat=4)), dtype=float)
    for _ in range(60):
        problem = random_lp(random, 3, 4, integer=True)
        data = problem.defaults
        data = data._replace(lower=data.lower.clip(-3, 3), upper=data.upper.clip(-3, 3))
        activity = grid @ problem.A.T
        inside = np.c_[grid >= data.lower, grid <= data.upper]
        points = grid[np.c_[inside, activity >= data.row_lower, activity <= data.row_upper].all(1)]
        costs = problem.sign * points @ data.cost
        duals = sc.Solver(problem.relax()).solve(data._asdict()).duals
        for noise in (0, 0.3):
            noisy = duals + noise * random.normal(size=3)
            dual = DualBound.of(Region(problem, data), (problem.A.T, abs(problem.A.T)), noisy)
            cutoff = np.sort(costs)[:3].max()
            box, good = (
                dual.within(dual.reach(cutoff, problem.integer), data),
                points[costs <= cutoff],
            )
            assert dual.value <= costs.min() + 1e-9
            assert (good >= box.lower).all() and (good <= box.upper).all()
            narrowed += (box.upper - box.lower < data.upper - data.lower).any()
    assert narrowed > 30


@both
def test_most_columns_are_fixed_and_a_shift_is_repaired(backend):
    random = np.random.default_rng(0)
    problem = wide(random)
    pruner, sizes = watched(problem, backend)
    for centre in (problem.defaults.cost, problem.defaults.cost[::-1]):
        for cost in centre * random.normal(1, 0.02, (4, 120)):
            assert_right(problem, pruner.solve(cost=cost), cost=cost)
    assert np.median([columns for _, columns in sizes]) < 30
    assert pruner.stats.repairs > 0 == pruner.stats.full_solves


@both
def test_remembered_solutions_that_no_longer_fit_are_not_trusted(backend):
    random = np.random.default_rng(1)
    problem = wide(random)
    pruner = insistent(problem, backend)
    for given in [{}, {"row_upper": 300}, {"row_upper": 1500}, {"row_upper": -1}, {"upper": 2}, {}]:
        assert_right(problem, pruner.solve(given), **given)
    pruner.memory.arrays["incumbents"] = np.array([[1.0] * 120, [0.13] * 120, [np.nan] * 120])
    assert_right(problem, pruner.solve())


def test_a_repair_without_time_returns_the_incumbent_and_the_relaxations_bound(monkeypatch):
    problem = wide(np.random.default_rng(0))
    pruner, cost = insistent(problem, "scip", time_limit=60), problem.defaults.cost[::-1]
    monkeypatch.setattr(integer, "REPAIR_SECONDS", 100)
    solution = pruner.solve(cost=cost)
    assert solution.status == "limit" and solution.has_x
    assert solution.bound == pytest.approx(cold_solve(problem.relax(), cost=cost)[1])


@both
def test_rows_are_left_out_and_slack_ones_come_back(backend):
    random = np.random.default_rng(0)
    A = random.normal(size=(400, 5))
    problem = sc.LinearProblem(np.ones(5), A, -np.inf, random.uniform(20, 80, 400), -30, 30, True)
    pruner, sizes = watched(problem, backend)
    for cost in random.normal(1, 0.2, (10, 5)):
        assert_right(problem, pruner.solve(cost=cost), cost=cost)
    assert 0 < max(rows for rows, _ in sizes) < 250 and pruner.stats.full_solves == 0
    assert_right(problem, pruner.solve(row_upper=-1), row_upper=-1)


@both
def test_without_the_clock_two_runs_agree_and_pruning_saves_work(backend):
    random = np.random.default_rng(0)
    problem = wide(random)
    costs = problem.defaults.cost * random.normal(1, 0.02, (20, 120))
    first, second = (sc.Pruner(problem, backend, timed=False).solve_batch(cost=costs) for _ in "12")
    cold = [sc.Solver(problem, backend).solve(cost=cost) for cost in costs]
    assert first.work == second.work < 0.8 * sum(solution.work for solution in cold)
    assert first.objective == pytest.approx([solution.objective for solution in cold])


@both
@pytest.mark.parametrize("timed", [False, True])
def test_a_lean_search_that_is_given_up_is_finished(backend, timed, monkeypatch):
    monkeypatch.setattr(tactics, "PATIENCE", 1e-9)
    random, memory = np.random.default_rng(0), sc.Memory()
    weights = random.integers(1, 1000, (3, 14))
    problem = sc.LinearProblem(-weights.sum(axis=0), weights, -np.inf, 3000, 0, 1, True)
    solver = choose(problem, backend, sc.Settings(timed=timed), sc.Plugins())
    for cost in problem.defaults.cost * random.normal(1, 0.02, (4, 14)):
        solution = solver.solve(problem.instance({"cost": cost}), memory, np.inf)
        assert_right(problem, solution, cost=cost)


def test_a_bound_beside_a_penalty_closes_no_real_gap():
    problem = sc.LinearProblem([-1e15, 1, 2], [[0, 1, 1]], 1, 1, 0, 1, True)
    dual = DualBound.of(
        Region(problem, problem.defaults), (problem.A.T, abs(problem.A.T)), np.ones(1)
    )
    assert dual.value == 1 - 1e15 and not dual.meets(2 - 1e15)


def test_the_race_settles_on_the_cheapest_tactic_and_notices_a_change():
    race, picks = tactics.Race(3), []
    for costs in [(10, 3, 7)] * 300 + [(10, 9, 2)] * 300:
        picks.append(race.choose(np.inf))
        race.record(picks[-1], costs[picks[-1]])
    assert picks[:300].count(1) > 285 and picks[400:].count(2) > 190


def test_without_an_advance_a_first_trial_waits_until_it_is_paid_for():
    race, spent = tactics.Race(3), 0
    race.record_cold(10)
    assert race.choose(savings=25) == 1
    while not race.choose(savings=0):
        race.record(0, 10)
        spent += 10
    assert 20 * race.allowance(1) < spent < 50 * race.allowance(1)


def test_the_relaxation_is_rarely_solved_where_it_fixes_little(monkeypatch):
    relax, calls = relaxed.WarmLp.relax, []
    monkeypatch.setattr(relaxed.WarmLp, "relax", lambda *given: calls.append(1) or relax(*given))
    problem = sc.LinearProblem(np.ones(4), 2 * np.eye(4), 1, upper=5, integer=True)
    pruner = insistent(problem, "highs")
    for cost in np.random.default_rng(0).uniform(1, 2, (40, 4)):
        assert pruner.solve(cost=cost).objective == pytest.approx(cost.sum())
    assert 3 <= len(calls) <= 7


def test_a_backend_with_its_own_search_gets_the_best_feasible_incumbent():
    problem, memory = sc.LinearProblem([1, 2], [[1, 1]], 1, integer=True), sc.Memory()
    for x in ([0.0, 1.0], [0.0, 0.0], [0.5, 0.5]):
        incumbents.remember(memory, np.array(x))
    assert incumbents.best(problem, problem.defaults, memory).tolist() == [0, 1]


def test_importing_the_toolkit_does_not_load_numba():
    program = "import sys, secateur.toolkit.mip; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
