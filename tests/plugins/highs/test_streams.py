"""Streams whose sides and bounds move, each of a kind that takes its own way through the plugin."""

import os
import subprocess
import sys
import tracemalloc
from functools import partial

import highspy
import numpy as np
import pytest
from scipy import sparse

import secateur as sc
from secateur import generate
from support import assert_duals_prove_it, assert_right, insistent, random_lp

inf = np.inf


def supply(random, plants=40, places=6):
    """Plants with capacities meet the demand of places, which trade over a ring of lines."""
    at = sparse.csr_array((np.ones(plants), (np.arange(plants) % places, np.arange(plants))))
    ring = np.eye(places) - np.roll(np.eye(places), 1, axis=0)
    return sc.LinearProblem(
        np.r_[random.uniform(1, 9, plants), np.zeros(places)],
        sparse.hstack([at, ring]),
        *(20, 20),
        lower=np.r_[np.zeros(plants), np.full(places, -3)],
        upper=np.r_[random.uniform(4, 9, plants), np.full(places, 3)],
    )


@pytest.mark.parametrize("batched", [False, True])
def test_bases_that_recur_under_moving_sides_need_no_iterations(batched):
    random = np.random.default_rng(0)
    problem, pruner = (problem := supply(random)), insistent(problem)
    demand = random.uniform(8, 25, (1200, 1)) * random.normal(1, 0.01, (1200, 6))
    upper = np.tile(problem.defaults.upper, (1200, 1))
    upper[:, :2] *= random.random((1200, 1)) < 0.5
    given = {"row_lower": demand, "row_upper": demand, "upper": upper}
    pruner.solve_batch({name: rows[:1000] for name, rows in given.items()})
    later = {name: rows[1000:] for name, rows in given.items()}
    each = [{name: rows[i] for name, rows in later.items()} for i in range(200)]
    answers = list(pruner.solve_batch(later)) if batched else list(map(pruner.solve, each))
    plain = sc.Solver(problem).solve_batch(later)
    np.testing.assert_allclose([answer.objective for answer in answers], plain.objective, 1e-9)
    assert sum(answer.work for answer in answers) < plain.work / 4
    for answer, one in zip(answers[:10], each, strict=False):
        assert_right(problem, answer, **one)
        assert_duals_prove_it(problem, answer, **one)


@pytest.mark.parametrize("make", [sc.Solver, insistent])
@pytest.mark.parametrize("seed", range(4))
def test_bounds_stated_as_rows_keep_their_duals(make, seed):
    random = np.random.default_rng(seed)
    core = random_lp(random, 6, 10)
    data, columns = core.defaults, random.integers(10, size=120)
    entries = random.choice([-2.0, -0.5, 1, 3], 120)
    ends = entries * random.uniform(2, 4, (2, 120)) * [[-1], [1]]
    low, high = ends.min(axis=0), np.where(random.random(120) < 0.3, 1e30, ends.max(axis=0))
    problem = sc.LinearProblem(
        data.cost,
        sparse.vstack([core.A, sparse.csr_array((entries, (np.arange(120), columns)), (120, 10))]),
        *(np.r_[data.row_lower, low], np.r_[data.row_upper, high], data.lower, data.upper),
        sense=core.sense,
    )
    solver = make(problem, "highs")
    for _ in range(8):
        given = {
            "cost": random.normal(size=10),
            "row_lower": problem.defaults.row_lower + random.uniform(-0.5, 0.5, 126),
        }
        assert_right(problem, solution := solver.solve(**given), **given)
        if solution.has_x:
            assert_duals_prove_it(problem, solution, **given)


def test_a_tall_lp_with_equations_is_never_solved_in_full():
    random = np.random.default_rng(0)
    core, pairs = supply(random, 300, 30), random.integers(300, size=(12_000, 2))
    rows = np.arange(12_000).repeat(2)
    caps = sparse.csr_array((np.ones(24_000), (rows, pairs.ravel())), (12_000, 330))
    data, A, most = core.defaults, sparse.vstack([core.A, caps]), random.uniform(11, 60, 12_000)
    problem = sc.LinearProblem(data.cost, A, lower=data.lower, upper=data.upper)
    pruner = sc.Pruner(problem, timed=False)
    for step in range(12):
        demand = random.uniform(15, 20, 30) * (100 if step == 7 else 1)
        given = {"row_lower": np.r_[demand, -inf * most], "row_upper": np.r_[demand, most]}
        solution = pruner.solve(**given)
        if step in (0, 7, 11):
            assert_right(problem, solution, **given)
    assert pruner.stats.full_solves == 0


@pytest.mark.parametrize("moving", ["cost", "row_upper"])
def test_a_batch_pivots_no_more_than_a_loop(moving):
    problem, random = generate.auction(60, 40), np.random.default_rng(0)
    usual = getattr(problem.defaults, moving)
    table = (usual * random.normal(1, 0.05, (30, len(usual)))).repeat(4, axis=0)
    pruner, batch = insistent(problem), insistent(problem).solve_batch({moving: table})
    loop = [pruner.solve({moving: row}) for row in table]
    assert batch.work <= 1.1 * sum(one.work for one in loop)
    for row, answer in zip(table[::3], list(batch)[::3], strict=True):
        assert_right(problem, answer, **{moving: row})
        assert_duals_prove_it(problem, answer, **{moving: row})


def test_a_short_stream_of_outages_is_pruned_from_its_start():
    problem = supply(np.random.default_rng(0), 400, 20)
    pruner, upper = sc.Pruner(problem, timed=False), np.tile(problem.defaults.upper, (40, 1))
    upper[np.arange(40), np.arange(40)] = 0
    for row in upper:
        assert_right(problem, pruner.solve(upper=row), upper=row)
    assert pruner.stats.full_solves < 10


def test_a_ray_proves_nothing_where_no_point_is_feasible():
    random, claims = np.random.default_rng(0), set()
    for _ in range(20):
        A, upper = random.normal(size=(5, 40)), np.where(random.random(40) < 0.3, inf, 1)
        problem = sc.LinearProblem(
            random.uniform(1, 2, 40), A, [-1, 1, 1, -99, -99], [0, 2, 2, 99, 99], 0, upper
        )
        pruner = insistent(problem)
        for _ in range(15):
            lower = [-1, 1, 1, -99, 101 if random.random() < 0.4 else -99]
            given = {"cost": random.normal(size=40), "row_lower": lower}
            assert_right(problem, solution := pruner.solve(**given), **given)
            claims.add(solution.status)
    assert claims == {"optimal", "unbounded", "infeasible"}


def test_primal_simplex_gives_way_where_it_flips_bound_after_bound():
    random = np.random.default_rng(0)
    problem = sc.LinearProblem(random.normal(size=3000), random.normal(size=(5, 3000)), 0, 0, 0, 1)
    solver = sc.Solver(problem)
    cold = solver.solve().work
    assert_right(
        problem, solution := solver.solve(cost=-problem.defaults.cost), cost=-problem.defaults.cost
    )
    assert solution.work < 10 * (cold + 10) < 1000


def test_kernels_are_compiled_once_several_short_runs_add_up(tmp_path):
    program = """if True:
        from secateur_highs import warming
        from secateur_highs.state import Kernels
        warming.load_kernels = lambda: None
        print(any(Kernels.load_if_due(100, 1, 0.125) for _ in range(16)))
    """
    run = partial(
        subprocess.check_output, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, text=True
    )
    loaded = [run([sys.executable, "-c", program]).strip() for _ in range(3)]
    assert loaded == ["False", "False", "True"]


def test_outages_start_from_the_basis_that_most_of_them_share():
    random = np.random.default_rng(0)
    problem = generate.auction(120, 150)
    pruner, solver = insistent(problem), sc.Solver(problem)
    upper = np.tile(problem.defaults.upper, (300, 1))
    upper[np.arange(1, 300), random.integers(150, size=299)] = 0
    ours, plain = [pruner.solve(upper=row) for row in upper], solver.solve_batch(upper=upper)
    np.testing.assert_allclose([one.objective for one in ours], plain.objective, 1e-9)
    assert sum(one.work for one in ours) < 0.7 * plain.work


def test_full_solves_of_a_pruner_start_from_the_most_similar_instance():
    problem, random = generate.auction(120, 150), np.random.default_rng(0)
    kinds = random.uniform(0.2, 2, (3, 120))
    sides = np.tile(kinds, (12, 1)) * random.normal(1, 0.002, (36, 120))
    ours = sc.Pruner(problem, policy="never", timed=False).solve_batch(row_upper=sides)
    plain = sc.Solver(problem).solve_batch(row_upper=sides)
    np.testing.assert_allclose(ours.objective, plain.objective, 1e-9)
    assert ours.work < plain.work / 3


@pytest.mark.parametrize("make", [sc.Solver, insistent])
def test_a_batch_keeps_no_vector_of_all_rows(make):
    problem, random = generate.dense_lp(4000, 4), np.random.default_rng(0)
    costs, solver = problem.defaults.cost * random.normal(1, 0.05, (200, 4)), make(problem)
    solver.solve_batch(cost=costs[:40])
    tracemalloc.start()
    batch = solver.solve_batch(cost=costs)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 200 * 4000 * 8 / 4
    assert_duals_prove_it(problem, batch[150], cost=costs[150])


@pytest.mark.parametrize("integer", [False, True])
@pytest.mark.parametrize("threads", [0, 3])
def test_the_programs_own_highs_models_keep_their_threads(integer, threads):
    def own_model_solves(threads):
        highs = highspy.Highs()
        highs.silent()
        highs.setOptionValue("threads", threads)
        highs.addVar(0, 1)
        return highs.run() == highspy.HighsStatus.kOk

    highspy.Highs.resetGlobalScheduler(True)
    try:
        assert not threads or own_model_solves(threads)
        problem = sc.LinearProblem([1, 2], [[1, 1]], row_lower=9.5, upper=8, integer=integer)
        assert sc.Solver(problem, "highs").solve().objective == 11 + integer
        assert highspy.Highs.getThreadSchedulerNumThreads() == threads
        assert own_model_solves(threads or 2)
    finally:
        highspy.Highs.resetGlobalScheduler(True)
