import numpy as np
import pytest

import secateur as sc
from secateur import generate
from support import assert_duals_prove_it, assert_right, insistent, random_lp


def moved(problem, random, noise, *names):
    data, given = problem.defaults, {}
    if "cost" in names:
        given["cost"] = data.cost + noise * random.normal(size=problem.size)
    for low, high in (("row_lower", "row_upper"), ("lower", "upper")):
        if low in names:
            shift = noise * random.normal(size=len(getattr(data, low)))
            given[low], given[high] = getattr(data, low) + shift, getattr(data, high) + shift
            given[high][random.random(len(shift)) < noise / 5] = np.inf
    return given


@pytest.mark.parametrize("seed", range(40))
def test_random_lps_agree_with_cold_solves_as_everything_moves(seed):
    random = np.random.default_rng(seed)
    problem = random_lp(random, random.integers(1, 12), random.integers(1, 12))
    solvers = sc.Solver(problem, "highs"), insistent(problem, "highs")
    for step in range(30):
        names = ["cost"] if step < 15 else random.choice(["cost", "row_lower", "lower"], 2)
        given = moved(problem, random, random.choice([0.05, 0.5, 2]), *names)
        for solver in solvers:
            solution = solver.solve(**given)
            assert_right(problem, solution, **given)
            if solution.has_x:
                assert_duals_prove_it(problem, solution, **given)


@pytest.mark.parametrize(
    ("problem", "most_kept"),
    [(generate.dense_lp(3000, 6), 0.05), (generate.crew_pairing(12, 3000), 0.15)],
    ids=["tall", "wide"],
)
def test_lopsided_lps_are_never_solved_in_full(problem, most_kept):
    random, pruner = np.random.default_rng(0), sc.Pruner(problem, timed=False)
    cost = problem.defaults.cost
    for step in range(150):
        if step == 20:
            cost = cost * random.uniform(0.5, 2, problem.size)
        given = {"cost": cost * random.normal(1, 0.02, problem.size)}
        solution = pruner.solve(**given)
        if step % 10 == 0:
            assert_right(problem, solution, **given)
            assert_duals_prove_it(problem, solution, **given)
    assert pruner.stats.full_solves == 0
    assert pruner.stats.kept < most_kept * pruner.stats.universe


def test_a_restricted_verdict_says_nothing_about_the_whole():
    # The first basis needs neither the second column nor the second row.
    problem = sc.LinearProblem([1, 2], [[1, 1], [0, 1]], [1, -np.inf], [np.inf, 5])
    for given, objective in (({"upper": [0.25, 9]}, 1.75), ({"cost": [1, -1]}, -5)):
        pruner = insistent(problem)
        pruner.solve()
        assert pruner.solve(**given).objective == pytest.approx(objective)
        assert pruner.stats.full_solves == 1


@pytest.mark.parametrize("make", [sc.Solver, insistent])
@pytest.mark.parametrize("scale", [1e-10, 1e10])
def test_the_scale_of_costs_changes_no_decision(make, scale):
    problem, random = generate.auction(25, 30), np.random.default_rng(0)
    scaled, plain = make(problem), sc.Solver(problem)
    for cost in problem.defaults.cost * random.uniform(0.8, 1.2, (20, 30)):
        answer, truth = scaled.solve(cost=cost * scale), plain.solve(cost=cost)
        assert answer.x == pytest.approx(truth.x, abs=1e-7)
        assert answer.objective / scale == pytest.approx(truth.objective)


@pytest.mark.parametrize("make", [sc.Solver, insistent])
@pytest.mark.parametrize("penalty", [1e9, 1e15, 1e18])
def test_a_large_penalty_does_not_drown_small_costs(make, penalty):
    solver = make(sc.LinearProblem([1, 1, 1e9], [[1, 1, 1]], row_lower=1))
    for step in range(8):
        cost = [1, 1 + 1e-3 * (-1) ** step, penalty]
        assert solver.solve(cost=cost).x.argmax() == step % 2


@pytest.mark.parametrize("seed", range(10))
def test_a_wrong_memory_costs_only_time(seed):
    random = np.random.default_rng(seed)
    problem = random_lp(random, 8, 8)
    pruner = insistent(problem)
    for _ in range(10):
        pruner.memory.arrays["basis"] = random.integers(
            3, size=random.choice([16, 5]), dtype=np.int8
        )
        pruner.memory.scratch = None
        pruner.memory.keep(random.integers(16, size=2))
        given = moved(problem, random, 0.3, "cost")
        assert_right(problem, pruner.solve(**given), **given)


@pytest.mark.parametrize("make", [sc.Solver, insistent])
def test_problems_without_rows_or_columns(make):
    free = make(sc.LinearProblem([1, -1], np.empty((0, 2)), upper=[1, np.inf]))
    for _ in range(3):
        assert free.solve(cost=[-1, 1]).objective == -1
        assert free.solve().status == "unbounded"
        assert free.solve(lower=2).status == "infeasible"
    empty = make(sc.LinearProblem([], np.empty((1, 0)), offset=3))
    assert (empty.solve().objective, empty.solve(row_lower=1).status) == (3, "infeasible")


@pytest.mark.parametrize("make", [sc.Solver, insistent])
def test_the_time_limit_is_for_each_solve(make):
    problem, random = generate.auction(150, 100), np.random.default_rng(0)
    assert make(problem, time_limit=1e-5).solve().status == "limit"
    solver, total = make(problem, time_limit=0.3), 0
    while total < 60_000:  # Iterations that take well over the limit together.
        solution = solver.solve(cost=random.random(100))
        assert solution.status == "optimal"
        total += solution.work


@pytest.mark.parametrize("make", [sc.Solver, insistent])
def test_stopped_solves_add_up_to_a_warm_start(make):
    problem, random = generate.dense_lp(300, 100), np.random.default_rng(0)
    solver = make(problem, options={"simplex_iteration_limit": 100})
    statuses = solver.solve_batch(
        cost=problem.defaults.cost * random.normal(1, 0.02, (20, 100))
    ).status
    assert (statuses[0], set(statuses[10:])) == ("limit", {"optimal"})


@pytest.mark.parametrize("options", [{"solver": "ipm"}, {"presolve": "on"}])
@pytest.mark.parametrize("problem", [generate.auction(2, 2), generate.dense_lp(4000, 3)])
def test_pruning_survives_the_users_choice_of_algorithm(problem, options):
    pruner, random = insistent(problem, "highs", options=options), np.random.default_rng(0)
    for cost in random.random((10, problem.size)):
        assert_right(problem, pruner.solve(cost=cost), cost=cost)


def test_other_code_may_have_fixed_the_thread_count():
    import highspy

    highspy.Highs.resetGlobalScheduler(True)
    other = highspy.Highs()
    other.silent()
    other.setOptionValue("threads", 2)
    other.addVar(0, 1)
    other.run()
    try:
        assert sc.Solver(generate.auction(5, 5)).solve().status == "optimal"
    finally:
        highspy.Highs.resetGlobalScheduler(True)


def test_an_untimed_pruner_sees_that_small_iterations_are_cheap():
    problem, random = generate.auction(300, 120), np.random.default_rng(0)
    pruner = sc.Pruner(problem, timed=False)
    pruner.solve_batch(cost=problem.defaults.cost * random.normal(1, 0.02, (150, 120)))
    assert pruner.stats.full_solves < 30


@pytest.mark.parametrize("make", [sc.Solver, insistent])
def test_a_known_ray_settles_only_the_instances_that_it_holds_for(make):
    solver = make(sc.LinearProblem([1, 1], [[1, -1]], row_upper=1))
    for _ in range(3):
        assert solver.solve().objective == 0
        assert solver.solve(cost=[-2, 1]).status == "unbounded"
        again = solver.solve(cost=[-3, 1])
        assert (again.status, again.work) == ("unbounded", 0)
        assert solver.solve(cost=[-1, 1]).objective == -1
        assert solver.solve(cost=[-3, 1], upper=5).objective == -11
        assert solver.solve(cost=[-3, 1], lower=[9, 0], upper=[np.inf, 1]).status == "infeasible"


@pytest.mark.parametrize("make", [sc.Solver, insistent])
@pytest.mark.parametrize("unit", [1e5, 1e7, 1e10])
def test_the_unit_of_a_budget_changes_no_optimum(make, unit):
    for seed in range(6):
        random = np.random.default_rng(seed)
        A, values = random.uniform(1, 5, (3, 6)), random.uniform(1, 5, (100, 6))
        units = np.array([unit, unit if seed % 2 else 1, unit if seed % 3 == 0 else 1])
        plain, heavy = (
            sc.LinearProblem(values[0], M, row_upper=M.sum(axis=1) / 2, upper=1, sense="max")
            for M in (A, A * units[:, None])
        )
        expected = sc.Solver(plain, "highs").solve_batch(cost=values).objective
        found = make(heavy, "highs").solve_batch(cost=values).objective
        np.testing.assert_allclose(found, expected, 1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_a_basis_that_only_rounding_keeps_from_being_singular_is_not_eliminated(seed):
    random = np.random.default_rng(seed)
    A = random.random((5, 6))
    A[2] = 0.1 * A[0] + 0.7 * A[1]
    problem = sc.LinearProblem(-random.random(6), A, row_upper=1 + random.random(5), upper=10)
    pruner = insistent(problem)
    pruner.solve()
    pruner.memory.arrays["basis"] = np.array([0, 0, 0, 1, 1, 1, 2, 2, 2, 0, 0], np.int8)
    pruner.memory.keep(np.arange(11))
    assert_right(problem, pruner.solve())
