"""What both MIP backends must get right, solving in full and pruned."""

import csv
import itertools
import signal
import subprocess
import sys

import numpy as np
import pytest

import secateur as sc
from support import DATA, assert_right, insistent, needs_data, random_lp

POINTS = np.array(list(itertools.product([0, 1], repeat=10)))
MIPLIB = "p0033 egout flugpl gt2 khb05250 lseu p0201 mod008 bell5 misc03 stein27".split()  # noqa: SIM905

pytestmark = pytest.mark.parametrize("backend", ["highs", "scip"])
either_way = pytest.mark.parametrize("kind", [sc.Solver, insistent])


def knapsack(random, rows, items):
    weights = random.integers(1, 1000, (rows, items))
    value = weights.mean(axis=0) + random.uniform(0, 100, items)
    return sc.LinearProblem(
        value, weights, row_upper=weights.sum(axis=1) / 2, upper=1, integer=True, sense="max"
    )


@either_way
@pytest.mark.parametrize("scale", [1e-10, 1, 1e10])
def test_mips_match_brute_force_at_any_scale(backend, kind, scale):
    random = np.random.default_rng(0)
    problem = knapsack(random, 3, 10)
    feasible = POINTS[(problem.defaults.row_upper[:, None] >= problem.A @ POINTS.T).all(axis=0)]
    solver = kind(problem, backend)
    for value in random.random((8, 10)):
        solution = solver.solve(cost=value * scale)
        assert solution.status == "optimal"
        assert solution.x.tolist() == feasible[(feasible @ value).argmax()].tolist()
        assert solution.bound == pytest.approx(solution.objective, rel=1e-6, abs=0)


@either_way
@pytest.mark.parametrize("unit", [1e10, 1e13])
def test_huge_rows_hide_nothing(backend, kind, unit):
    points = POINTS[:64, 4:]
    for seed in range(4):
        random = np.random.default_rng(seed)
        A, values = random.uniform(1, 5, (3, 6)), random.uniform(1, 5, (25, 6))
        A *= np.array([unit, unit if seed % 2 else 1, unit if seed % 3 == 0 else 1])[:, None]
        sides = A.sum(axis=1) / 2
        problem = sc.LinearProblem(values[0], A, -np.inf, sides, 0, 1, True, "max")
        best = (values @ points[(points @ A.T <= sides).all(axis=1)].T).max(axis=1)
        np.testing.assert_allclose(kind(problem, backend).solve_batch(cost=values).objective, best)


def assert_best(problem, solver, cost, tolerance=1e-6):
    """Compare by differences of points, in which the large costs that both pay cancel."""
    data, activity = problem.defaults, POINTS @ problem.A.T
    slack = 1e-9 * abs(problem.A).sum(axis=1)
    inside = (activity >= data.row_lower - slack) & (activity <= data.row_upper + slack)
    feasible, solution = POINTS[inside.all(axis=1)], solver.solve(cost=cost)
    assert solution.status == "optimal" and (feasible == solution.x).all(axis=1).any()
    assert (problem.sign * (solution.x - feasible) @ cost).max() <= tolerance
    assert solution.bound == pytest.approx(solution.objective, rel=1e-6, abs=1e-5)


@either_way
@pytest.mark.parametrize("row_scale", [1, 1e-8])
def test_penalties_and_tiny_rows_hide_nothing(backend, kind, row_scale):
    for seed in range(28, 36):
        random = np.random.default_rng(seed)
        A = random.integers(-2, 3, (5, 10)) * (random.random((5, 10)) < 0.45) * row_scale
        point = random.integers(0, 2, 10) * (random.random(10) < 0.6)
        dear = random.choice(10, 3, replace=False)
        point[dear] = 0
        below, above = random.integers(0, 2, (2, 5)) * row_scale
        problem = sc.LinearProblem(np.ones(10), A, A @ point - below, A @ point + above, 0, 1, True)
        solver = kind(problem, backend)
        for penalty in (1e18, 1e15, 1e12, 1e-12):
            cost = random.normal(-1, 3, 10)
            cost[dear] = penalty
            assert_best(problem, solver, cost)


@either_way
def test_rewards_and_a_shared_part_of_the_costs_hide_nothing(backend, kind):
    random = np.random.default_rng(0)
    problem = knapsack(random, 3, 10)
    solver = kind(problem, backend)
    for _ in range(4):
        assert_best(problem, solver, np.r_[1e18, random.random(9)])
        assert_best(problem, solver, 1e8 + random.random(10), tolerance=1e-2)


def test_a_reward_beside_large_rows_is_collected(backend):
    A = [
        [17, 3, 13, -3, 23, -6],
        [0, 0, -9, 6, -5, 24],
        [2, 19, 0, 19, -8, -8],
        [0, 9, -4, 11, 0, -8],
    ]
    A = np.array(A) * [[1e6], [1e-9], [1], [1]]
    sides = [4.6e7, -np.inf, -np.inf, -np.inf], [4.9e7, 5.3e-8, 37, 19]
    bounds = [0, 0, 0, -1, 0, 1], [1, 1, 2, 2, 2, 1]
    cost = [-1e18, 0.587, -0.618, -0.245, -1.755, -1.049]
    problem = sc.LinearProblem(cost, A, *sides, *bounds, True)
    assert sc.Solver(problem, backend).solve().x[0] == 1


def test_an_unbounded_mip_with_a_good_first_point_is_not_called_optimal(backend):
    A = [
        [-3, 2, 0, 0, 1, -2, 0, 1],
        [0, -3, 1, 0, 1, 2, -1, -3],
        [0, 0, 0, 1, 0, -3, 1, -2],
        [0, -2, 1, 0, -1, 0, -3, 0],
        [0, 3, 0, 2, -1, -1, 2, 0],
        [-2, 0, 0, 0, -2, -1, 3, 3],
    ]
    cost, inf = [1.13, 0.41, -0.77, 0.41, 0.51, 1.19, 0.72, 0.03], np.inf
    sides = [4, -inf, 3, -inf, -3, 8], [inf, inf, 5, 6, 1, inf]
    bounds = [-3, -1, 0, -inf, -4, -4, -1, 0], [0, 1, 0, 0, -1, 0, inf, 0]
    problem = sc.LinearProblem(cost, A, *sides, *bounds, [0, 1, 1, 1, 1, 1, 1, 0], "max")
    assert sc.Solver(problem, backend).solve().status == "unbounded"


def test_a_plain_solver_starts_from_its_earlier_solutions(backend):
    random = np.random.default_rng(0)
    problem = knapsack(random, 3, 10)
    solver = sc.Solver(problem, backend)
    first = solver.solve()
    solver.solve(row_upper=0)
    solver._engine.time_limit = 0
    assert solver.solve().objective == first.objective


@either_way
def test_every_parameter_may_change(backend, kind):
    random, statuses = np.random.default_rng(0), set()
    for _ in range(10):
        problem = random_lp(random, 4, 6, integer=random.random(6) < 0.7)
        solver, data = kind(problem, backend), problem.defaults
        for _ in range(8):
            given = {"cost": data.cost + 0.3 * random.normal(size=6), "offset": random.normal()}
            for name in ("lower", "upper", "row_lower", "row_upper"):
                if random.random() < 0.25:
                    numbers = getattr(data, name)
                    given[name] = numbers + random.integers(-1, 2, len(numbers))
            solution = solver.solve(given)
            assert_right(problem, solution, **given)
            statuses.add(solution.status)
    assert {"optimal", "infeasible"} <= statuses


@either_way
def test_unbounded_and_infeasible_mips_are_told_apart(backend, kind):
    solver = kind(sc.LinearProblem([-1, 0], [[0, 2]], 2, 2, integer=True), backend)
    assert solver.solve(upper=1).objective == -1
    assert solver.solve().status == "unbounded"
    assert solver.solve(row_lower=1, row_upper=1).status == "infeasible"
    assert solver.solve(lower=[0.2, 0], upper=[0.8, 5]).status == "infeasible"
    assert solver.solve(upper=4.5).objective == -4


@either_way
def test_a_problem_may_have_no_variables(backend, kind):
    solver = kind(sc.LinearProblem([], np.zeros((2, 0)), row_upper=1, offset=3), backend)
    assert solver.solve().objective == 3
    assert solver.solve(row_lower=[0, 1]).status == "infeasible"
    no_route = sc.ShortestPath([(0, 1), (2, 1)], [1, 1], source=0, target=2)
    assert kind(no_route, backend).solve().status == "infeasible"


def test_answers_do_not_lean_on_the_solvers_tolerance(backend):
    weights = [[5e7 + 1, 5e7 + 2, 7e7], [1, 1, 1], [1, 2, 1]]
    heavy = sc.LinearProblem([3, 3, 4], weights, -np.inf, [1e8, 3, 4], 0, 1, True, "max")
    assert sc.Solver(heavy, backend).solve().objective == 4
    # Opening a site costs 100, and a millionth of a site must not serve the demand.
    rows = [[1, 0, -1e7, 0], [0, 1, 0, -1e7], [1, 1, 0, 0]]
    sites = sc.LinearProblem(
        [1, 2, 100, 90], rows, [-np.inf, -np.inf, 1], [0, 0, 1], integer=[0, 0, 1, 1]
    )
    assert sc.Solver(sites, backend).solve().objective == pytest.approx(92)


@either_way
def test_an_open_gap_is_never_called_optimal(backend, kind):
    problem = knapsack(np.random.default_rng(0), 30, 60)
    loose = kind(problem, backend, gap=0.2)
    for _ in range(3):
        solution = loose.solve()
        assert solution.status == "approximate"
        assert solution.objective < solution.bound <= 1.2 * solution.objective
    assert kind(problem, backend, time_limit=0.02).solve().status == "limit"
    assert kind(problem, backend, time_limit=0).solve().status == "limit"


@either_way
def test_a_limit_returns_the_incumbent_and_a_true_bound(backend, kind):
    problem = knapsack(np.random.default_rng(0), 5, 22)
    best = sc.Solver(problem, "scip").solve(offset=50).objective
    options = {"highs": {"mip_max_nodes": 1}, "scip": {"limits/nodes": 1}}[backend]
    solver = kind(problem, backend, options=options)
    for _ in range(2):
        solution = solver.solve(offset=50)
        assert solution.status == "limit"
        assert (problem.A @ solution.x <= problem.defaults.row_upper).all()
        assert solution.objective == pytest.approx(problem.defaults.cost @ solution.x + 50)
        assert solution.objective - 1e-6 <= best < solution.bound < 1.1 * best


@either_way
@pytest.mark.parametrize("sense", ["min", "max"])
def test_an_lps_duals_are_its_rates_of_change_even_if_read_late(backend, kind, sense):
    random = np.random.default_rng(0)
    problem = sc.LinearProblem(0, random.normal(size=(20, 3)), row_upper=1, lower=-9, sense=sense)
    solver, cost, sides = kind(problem, backend), np.empty(3), np.empty(20)
    solved = []
    for _ in range(4):
        cost[:], sides[:] = random.normal(size=3), random.uniform(1, 2, 20)
        solved.append((cost.copy(), sides.copy(), solver.solve(cost=cost, row_upper=sides)))
    for cost, sides, solution in solved:
        step = 1e-4 * random.random(20)
        moved = solver.solve(cost=cost, row_upper=sides + step).objective
        assert solution.duals @ step == pytest.approx(moved - solution.objective, rel=1e-3)
        assert solution.reduced_costs == pytest.approx(cost - problem.A.T @ solution.duals)


def test_bad_numbers_and_options_are_refused(backend):
    problem = knapsack(np.random.default_rng(0), 3, 10)
    solver = sc.Solver(problem, backend)
    for bad in (np.nan, np.inf, 1e20):
        for call in (solver.solve, solver.relaxation):
            with pytest.raises(ValueError, match=r"cost\[9\]"):
                call(cost=[1] * 9 + [bad])
    with pytest.raises(ValueError, match="no option 'no/such'"):
        sc.Solver(problem, backend, options={"no/such": 1})
    assert_right(problem, solver.solve())


def test_an_examples_memory_supplies_the_incumbent(backend):
    problem, memory = knapsack(np.random.default_rng(0), 3, 10), sc.Memory()
    instances = problem.instances({"cost": problem.defaults.cost[None]})
    best = sc.Solver(problem, backend).solve_instances(instances, [memory])[0]
    hurried = sc.Solver(problem, backend, time_limit=0).solve_instances(instances, [memory])[0]
    assert hurried.status == "limit" and hurried.objective == best.objective
    tighter = problem.instances({"row_upper": problem.defaults.row_upper[None] / 2})
    solution = sc.Solver(problem, backend).solve_instances(tighter, [memory])[0]
    assert_right(problem, solution, row_upper=problem.defaults.row_upper / 2)


INTERRUPTED = """
import os, signal, sys, threading
import numpy as np, secateur as sc
signal.signal(signal.SIGINT, signal.default_int_handler)
A = np.random.default_rng(0).integers(100, size=(6, 50))  # A market split: hours of search.
sides = A.sum(axis=1) // 2
solver = sc.Solver(sc.LinearProblem(np.ones(50), A, sides, sides, 0, 1, True), sys.argv[1])
solver.solve(row_lower=0)
threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    solver.solve()
except KeyboardInterrupt:
    print("stopped, then", solver.solve(row_lower=0).status)
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
def test_ctrl_c_stops_a_solve_and_leaves_the_solver_usable(backend):
    command = [sys.executable, "-c", INTERRUPTED, backend]
    assert "stopped, then optimal" in subprocess.check_output(command, text=True, timeout=90)


@needs_data
@pytest.mark.parametrize(
    "name", [*MIPLIB[:4], *(pytest.param(name, marks=pytest.mark.slow) for name in MIPLIB[4:])]
)
def test_published_optima(backend, name):
    with open(DATA / "mip/optima.csv") as file:
        (row,) = (row for row in csv.DictReader(file) if row["name"] == name)
    problem = sc.load(DATA / f"mip/{name}.mps.gz")
    pruner = insistent(problem, backend)
    for solution in (sc.Solver(problem, backend).solve(), pruner.solve(), pruner.solve()):
        assert solution.status == "optimal"
        assert solution.objective == pytest.approx(float(row["published_objective"]), rel=2e-6)


def test_a_start_is_not_improved_on_within_the_tolerance(backend):
    rows = [[1, 0, -1e12, 0], [0, 1, 0, -1e12], [-1, -1, 0, 0]]
    sites = sc.LinearProblem([1, 2, 100, 90], rows, row_upper=[0, 0, -1], integer=[0, 0, 1, 1])
    assert sc.Solver(sites, backend).solve().x.tolist() == [0, 1, 0, 1]
