"""MIPs whose numbers strain a solver's tolerances, against brute force over the integers."""

import itertools

import numpy as np
import pytest
from scipy.optimize import linprog

import secateur as sc
from secateur.toolkit.mip import Outcome, tactics
from support import cold_solve, insistent, random_lp

inf = np.inf
pytestmark = pytest.mark.parametrize("backend", ["highs", "scip"])
either_way = pytest.mark.parametrize("kind", [sc.Solver, insistent])


def schedule(random, M, jobs=4, whole=False):
    """Jobs on one machine, with release dates. The truth tries every order."""
    pairs, length = list(itertools.combinations(range(jobs), 2)), random.integers(1, 10, jobs)
    A, sides, none = np.zeros((2 * len(pairs), jobs + len(pairs))), [], np.zeros(len(pairs))
    for k, (i, j) in enumerate(pairs):
        A[2 * k, [i, j, jobs + k]], A[2 * k + 1, [j, i, jobs + k]] = (1, -1, M), (1, -1, -M)
        sides += [M - length[i], -length[j]]
    upper, integer = np.r_[[inf] * jobs, none + 1], np.r_[[whole] * jobs, none + 1]
    problem = sc.LinearProblem(1.0, A, row_upper=sides, upper=upper, integer=integer)

    def instance():
        weight = random.uniform(1, 5, jobs) * (random.random(jobs) < 0.85)
        release, best = random.uniform(0, 10, jobs).round(0 if whole else 1), inf
        for order in itertools.permutations(range(jobs)):
            now = total = 0.0
            for job in order:
                now = max(now, release[job])
                total, now = total + weight[job] * now, now + length[job]
            best = min(best, total)
        return {"cost": np.r_[weight, none], "lower": np.r_[release, none]}, best

    return problem, instance


def lot_sizing(random, M, periods=6):
    """Production, stock and setups. The truth tries every set of setups."""
    one, nothing = np.eye(periods), np.zeros((periods, periods))
    A = np.block([[one, np.eye(periods, k=-1) - one, nothing], [one, nothing, -M * one]])
    integer = np.arange(3 * periods) >= 2 * periods
    problem = sc.LinearProblem(1.0, A, upper=np.where(integer, 1, inf), integer=integer)

    def instance():
        demand = random.uniform(1, 60, periods) * (random.random(periods) < 0.8)
        make, hold, setup = random.uniform([[1], [0.1], [20]], [[3], [2], [150]], (3, periods))
        held = np.r_[0, hold.cumsum()[:-1]]
        price = np.where(np.tri(periods).T, make[:, None] + held - held[:, None], inf)
        best = min(
            setup @ used + demand[demand > 0] @ price[used].min(axis=0, initial=inf)[demand > 0]
            for used in map(np.array, itertools.product([False, True], repeat=periods))
        )
        sides = {"row_lower": np.r_[demand, [-inf] * periods], "row_upper": np.r_[demand, 0 * make]}
        return {"cost": np.r_[make, hold, setup], **sides}, best

    return problem, instance


def network(random, M, nodes=4, arcs=5):
    """Flows that may circle for nothing, on arcs with a fixed charge. It may be infeasible."""
    ends = random.permutation(list(itertools.permutations(range(nodes), 2)))[:arcs]
    flows = np.eye(nodes)[ends[:, 1]].T - np.eye(nodes)[ends[:, 0]].T
    A = np.block([[flows, 0 * flows], [np.eye(arcs), -np.diag(M * random.uniform(1, 2, arcs))]])
    integer = np.arange(2 * arcs) >= arcs
    problem = sc.LinearProblem(1.0, A, upper=np.where(integer, 1, inf), integer=integer)

    def instance():
        need = flows @ (random.integers(-1, 9, arcs) * (random.random(arcs) < 0.6))
        price, charge = random.integers(0, 3, arcs), random.uniform(5, 30, arcs)
        best = inf
        for used in sorted(itertools.product([0, 1], repeat=arcs), key=charge.dot):
            if charge @ used < best:
                found = linprog(price, None, None, flows, need, [(0, 1e3 * on) for on in used])
                best = min(best, found.fun + charge @ used if found.success else inf)
        sides = {"row_lower": np.r_[need, [-inf] * arcs], "row_upper": np.r_[need, 0 * price]}
        return {"cost": np.r_[price, charge], **sides}, best

    return problem, instance


def whole_schedule(random, M):
    return schedule(random, M, whole=True)


FAMILIES = [schedule, whole_schedule, lot_sizing, network]


def assert_optimum(problem, solution, given, best):
    assert solution.status == ("optimal" if best < inf else "infeasible")
    if best < inf:
        assert solution.objective == pytest.approx(best, rel=1e-7, abs=1e-6)
        data, x, whole = problem.data(problem.instance(given)), solution.x, problem.integer
        assert (x[whole] == x[whole].round()).all()
        switched, rest = problem.A @ (x * whole), problem.A @ (x * ~whole)
        assert (data.row_lower - switched - rest).max() <= 1e-6
        assert (rest - (data.row_upper - switched)).max() <= 1e-6


@either_way
@pytest.mark.parametrize("family", FAMILIES)
def test_a_big_m_changes_no_optimum(backend, kind, family):
    random = np.random.default_rng(0)
    for M in (1e5, 1e7, 1e9, 1e12):
        problem, instance = family(random, M)
        solver = kind(problem, backend)
        for _ in range(2):
            given, best = instance()
            assert_optimum(problem, solver.solve(given), given, best)


def restated(random, problem):
    """Return the problem in other units, with a penalty that nothing needs, and the units."""
    (m, n), data = problem.A.shape, problem.defaults
    rows = 10 ** random.uniform(-6, 6, m)
    rows = np.minimum(rows, 1e14 / (1 + abs(problem.A).sum(axis=1)))  # The most that A may hold.
    columns = np.where(problem.integer, 1, 10 ** random.uniform(-6, 6, n))
    money = 10 ** random.uniform(-6, 6)
    # It can only tighten the first row, or else has no entry.
    entry = rows[0] * (int(data.row_lower[0] == -inf) - int(data.row_upper[0] == inf))
    other = sc.LinearProblem(
        money * np.r_[data.cost * columns, problem.sign * 10 ** random.uniform(6, 12)],
        np.c_[rows[:, None] * problem.A.toarray() * columns, entry * np.eye(m)[0]],
        rows * data.row_lower,
        rows * data.row_upper,
        np.r_[data.lower / columns, 0],
        np.r_[data.upper / columns, inf],
        np.r_[problem.integer, False],
        problem.sense,
        money * data.offset,
    )
    return other, np.r_[columns, 1] * money, money


@either_way
@pytest.mark.parametrize("family", FAMILIES)
def test_a_big_m_stands_out_in_any_units(backend, kind, family):
    random = np.random.default_rng(25)
    for M in (1e6, 1e10):
        problem, instance = family(random, M)
        given, best = instance()
        other, _, money = restated(random, problem.altered(problem.data(problem.instance(given))))
        solution = kind(other, backend).solve()
        assert solution.status == ("optimal" if best < inf else "infeasible")
        assert best == inf or solution.objective / money == pytest.approx(best, abs=1e-4)


def assert_units_do_not_matter(random, backend, kind, share):
    problem = random_lp(random, 5, 7, integer=random.random(7) < share)
    other, prices, money = restated(random, problem)
    solver, statuses = kind(other, backend), set()
    for _ in range(3):
        cost = problem.defaults.cost + 0.3 * random.normal(size=7)
        status, objective = cold_solve(problem, cost=cost)
        solution = solver.solve(cost=np.r_[cost * prices[:-1], other.defaults.cost[-1]])
        assert solution.status == status
        assert solution.objective / money == pytest.approx(objective, abs=1e-5, nan_ok=True)
        statuses.add(status)
    return statuses


@either_way
def test_units_and_an_unused_penalty_change_no_mips_answer(backend, kind):
    random = np.random.default_rng(0)
    seen = [assert_units_do_not_matter(random, backend, kind, 0.6) for _ in range(15)]
    assert set.union(*seen) == {"optimal", "unbounded"}


@either_way
def test_units_and_an_unused_penalty_change_no_lps_answer(backend, kind):
    if backend != "scip":
        pytest.skip("only SCIP solves LPs by its search")
    random = np.random.default_rng(0)
    for _ in range(15):
        assert_units_do_not_matter(random, backend, kind, 0)


@either_way
def test_a_mip_with_a_ray_is_unbounded(backend, kind):
    random = np.random.default_rng(0)
    for _ in range(10):
        A, ray = random.integers(-3, 6, (3, 5)).astype(float), np.r_[random.integers(1, 4, 4), 1]
        A[:, -1] -= A @ ray
        cost, middle = random.normal(size=5), A @ random.integers(0, 3, 5)
        cost[-1] -= cost @ ray + 0.1
        problem = sc.LinearProblem(cost, A, middle - 1, middle + 1, integer=[1, 0, 0, 1, 1])
        solver = kind(problem, backend)
        assert solver.solve().status == "unbounded"
        assert solver.solve(cost=np.ones(5)).status == "optimal"
        assert solver.solve().status == "unbounded"


@either_way
@pytest.mark.parametrize("sense", ["min", "max"])
@pytest.mark.parametrize("money", [1e-6, 1e9])
def test_options_are_in_the_units_of_the_objective(backend, kind, sense, money):
    random, sign = np.random.default_rng(0), 1 if sense == "min" else -1
    weights, value = random.integers(10, 100, (3, 25)), random.uniform(10, 100, 25)
    cost, offset = -sign * money * value, 5e3 * money
    problem = sc.LinearProblem(cost, weights, -inf, 400, 0, 1, True, sense, offset)
    best = offset + money * cold_solve(problem, cost=cost / money, offset=0)[1]

    def solved(names, value):
        return kind(problem, backend, options={names[backend == "scip"]: value}).solve()

    targets, gaps = ("objective_target", "limits/primal"), ("mip_abs_gap", "limits/absgap")
    assert sign * (solved(targets, best + sign * money).objective - best) <= money
    assert solved(targets, best + sign * 300 * money).status == "limit"
    assert solved(targets, best - sign * money).status == "optimal"
    assert solved(gaps, 1e-3 * money).objective == pytest.approx(best, rel=1e-9)
    loose = solved(gaps, 100 * money)
    assert loose.status == "approximate" and abs(loose.objective - loose.bound) <= 100 * money
    cutoffs = "objective_bound", "limits/dual"
    assert solved(cutoffs, best + sign * money).objective == pytest.approx(best, rel=1e-9)
    hopeless = solved(cutoffs, best - sign * 200 * money)
    assert hopeless.status == "limit" and sign * (hopeless.bound - best) <= 0


@pytest.mark.parametrize("tolerance", [None, 1e-9])
def test_a_strict_search_prints_nothing(backend, tolerance, capfd):
    name = {"highs": "mip_feasibility_tolerance", "scip": "numerics/feastol"}[backend]
    options = {name: tolerance} if tolerance else {}
    for family, seed, M in (schedule, 12, 1e9), (schedule, 122, 1e7), (lot_sizing, 53, 1e10):
        problem, instance = family(np.random.default_rng(seed), M)
        given, best = instance()
        solution = sc.Solver(problem, backend, options=options).solve(given)
        assert_optimum(problem, solution, given, best)
    assert capfd.readouterr() == ("", "")


@either_way
@pytest.mark.parametrize("M", [1e6, 1e12])
def test_an_optimum_may_use_all_of_a_big_m(backend, kind, M):
    A = [[1, 0, -M, 0], [0, 1, 0, -M], [-1, -1, 0, 0]]
    problem = sc.LinearProblem(1.0, A, -inf, [0, 0, -3], 0, [inf, inf, 1, 1], [0, 0, 1, 1])
    solver = kind(problem, backend)
    assert solver.solve(cost=[1, 2, 9, 5]).x.tolist() == [0, 3, 0, 1]
    assert solver.solve(cost=[-1, 2, 9, 5]).x.tolist() == [M, 0, 1, 0]


def decayed_layers(seed, tiny, width=6, layers=3):
    """Linear layers with many tiny weights and tight bounds, and the least of a linear cost."""
    random, n = np.random.default_rng(seed), width * (layers + 1)
    A, bias = np.zeros((n - width, n)), random.normal(size=n - width)
    lower, upper = np.zeros(n), np.ones(n)
    for at in range(0, n - width, width):
        W = random.normal(size=(width, width))
        W[1::3] *= tiny
        W[:, 2::3] *= tiny
        old, new = slice(at, at + width), slice(at + width, at + 2 * width)
        A[old, old], A[old, new] = -W, np.eye(width)
        ends = np.sort([W * lower[old], W * upper[old]], axis=0).sum(axis=2)
        lower[new], upper[new] = bias[old] + ends
    cost = random.normal(size=n)
    prices = np.linalg.solve(A[:, width:].T, cost[width:])
    best = prices @ bias + np.minimum(cost[:width] - prices @ A[:, :width], 0).sum()
    return sc.LinearProblem(cost, A, bias, bias, lower, upper), best


def test_tiny_weights_beside_tight_bounds_rule_nothing_out(backend, capfd):
    for seed, tiny in (14, 1e-8), (35, 1e-8), (109, 1e-8), (327, 1e-8), (3, 1e-9), (46, 1e-10):
        problem, best = decayed_layers(seed, tiny)
        assert_optimum(problem, sc.Solver(problem, backend).solve(), {}, best)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("need, status", [(2, "optimal"), (3, "infeasible")])
def test_with_awkward_numbers_infeasibility_gets_a_second_look(backend, need, status, monkeypatch):
    search, lies = tactics.Racer.search, [Outcome(sc.Status.INFEASIBLE)]
    monkeypatch.setattr(tactics.Racer, "search", lambda *a: lies.pop() if lies else search(*a))
    problem = sc.LinearProblem([1, 1], [[2, 1e-8]], need, need + 0.5, upper=5, integer=[1, 0])
    assert sc.Solver(problem, backend).solve().status == status and not lies


@either_way
@pytest.mark.parametrize("seed, tiny", [(6, 1e-200), (48, 1e-200), (6, 1e-5), (0, 1e-6)])
def test_scattered_tiny_entries_hardly_change_a_mip(backend, kind, seed, tiny, capfd):
    random = np.random.default_rng(seed)
    A = random.normal(size=(10, 14)) * (random.random((10, 14)) < 0.7)
    cost, small = random.normal(size=14), random.random((10, 14)) < 0.4
    middle = (A * ~small) @ random.integers(-1, 2, 14)
    upper, open_below = middle + random.random(10) + 0.1, random.random(10) < 0.5
    lower = np.where(open_below, -inf, middle - random.random(10) - 0.1)
    problem = sc.LinearProblem(cost, A * ~small, lower, upper, -3, 3, np.arange(14) % 2 == 0)
    best = cold_solve(problem)[1]
    capfd.readouterr()
    solution = kind(problem.altered(A=np.where(small, tiny * A, A)), backend).solve()
    assert solution.status == "optimal" and solution.objective == pytest.approx(best, rel=1e-4)
    assert capfd.readouterr() == ("", "")


def test_a_start_that_is_worse_by_one_small_cost_is_improved(backend):
    problem = sc.LinearProblem(
        0, [[0, -1, 1, 0], [5, -4, 8, 0]], [-2, -inf], [0, 11], 0, [2, 2, 2, 1], True
    )
    solver = sc.Solver(problem, backend)
    solver.solve(cost=[-1e6, 1e6, -2e6, -5.89])
    assert solver.solve(cost=[-1e6, 2e6, -2e6, 8], row_upper=[0, 12]).objective == -2e6


def test_large_rows_do_not_hide_small_gains(backend):
    A, lower, upper = [[9e6, -8e6], [6e4, -1e4]], [-inf, 2.6e5], [6.2e7, inf]
    problem = sc.LinearProblem([0.04, 1], A, lower, upper, 0, [8, 1], [0, 1])
    assert_optimum(problem, sc.Solver(problem, backend).solve(), {}, 0.04 * 2.6e5 / 6e4)


@pytest.mark.parametrize(
    "cost, A, lower, upper, most, integers",
    [
        (
            [3e8, 1.002430867, -1.004541968, 1e8, 1.003417855, -1.005330966, 3e8],
            [[-9, 4, -9, 0, -5, -7, -1], [0, -7, -4, -1, -5, -1, 0]],
            *([-14, -inf], [-14, -5], [2, 2, 2, 2, 1, 1, 2], 7),
        ),
        (
            [-1.00332, 3e10, 1e10, 1.00734, -1.00583, 2e10, -1.00619],
            [[0, 7, 8, 1, 8, 6, 1], [-4, 0, -4, -8, 9, -1, -8]],
            *([12, -inf], [12, 7], [1, 1, 1, 2, 1, 2, 4], 5),
        ),
        (
            [1.001, 1.004, -1.003, 1.008, 1.004],
            [[0, -4, 0, -8, 5], [-3, 0, -4, 0, -5], [0, 3, 5, -5, 9], [2, 0, -9, -8, 6]],
            *([-inf, -45, 78, -inf], [48, -41, 78, 42], [1, 1, 2, 1, 9], 4),
        ),
    ],
)
def test_near_ties_on_which_scip_errs(backend, cost, A, lower, upper, most, integers):
    problem = sc.LinearProblem(cost, A, lower, upper, 0, most, np.arange(len(cost)) < integers)
    rest = [(0, end) for end in most[integers:]]
    sides = np.r_[upper, np.negative(lower)].clip(None, 1e3)
    answers = (
        linprog(cost, np.r_[A, np.negative(A)], sides, bounds=[*zip(x, x, strict=True), *rest])
        for x in itertools.product(*(range(end + 1) for end in most[:integers]))
    )
    best = min(answer.fun for answer in answers if answer.success)
    solution = sc.Solver(problem, backend).solve()
    assert solution.status == "optimal"
    assert (solution.objective, solution.bound) == pytest.approx((best, best), abs=1e-5)


def test_a_huge_m_beside_tiny_quantities_may_be_infeasible(backend):
    A = [[1, -1e12, 0], [1, 0, 0], [0, 2, 2]]
    problem = sc.LinearProblem(1, A, [-inf, 1e-6, 1], [0, inf, 1], 0, [inf, 1, 1], [0, 1, 1])
    assert sc.Solver(problem, backend).solve().status == "infeasible"
