"""Answers from bases that came up before, singly and for a whole batch."""

import numba
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph

import secateur as sc
from secateur import generate
from secateur_highs import bases, recurring, signs
from secateur_highs.diagonal import rows_for_diagonal
from secateur_highs.sparse import Lines
from support import assert_duals_prove_it, assert_right, insistent, random_lp


def stream(problem, random, count, names):
    data, given = problem.defaults, {}
    if "cost" in names:
        given["cost"] = data.cost + random.normal(size=(count, problem.size))
    if "offset" in names:
        given["offset"] = random.normal(size=count)
    for low, high in (("row_lower", "row_upper"), ("lower", "upper")):
        if low in names:
            shift = 0.3 * random.normal(size=(count, len(getattr(data, low))))
            given[low], given[high] = getattr(data, low) + shift, getattr(data, high) + shift
            given[high][random.random(shift.shape) < 0.02] = np.inf
    return given


@pytest.mark.parametrize("seed", range(20))
def test_long_batches_agree_with_cold_solves(seed):
    random = np.random.default_rng(seed)
    problem = random_lp(random, random.integers(1, 7), random.integers(1, 7))
    pruner = insistent(problem, "highs")
    for names in (["cost"], ["row_lower"], ["offset"], ["cost", "lower", "offset"]):
        given = stream(problem, random, 120, names)
        batch, plain = (s.solve_batch(given) for s in (pruner, sc.Solver(problem, "highs")))
        assert list(batch.status) == list(plain.status)
        np.testing.assert_allclose(batch.objective, plain.objective, 1e-6, 1e-6)
        assert (np.isnan(batch.x).any(axis=1) == (batch.status != "optimal")).all()
        for index in range(110, 120):
            one, solution = {name: given[name][index] for name in given}, batch[index]
            assert_right(problem, solution, **one)
            if solution.has_x:
                assert (solution.x == batch.x[index]).all()
                assert_duals_prove_it(problem, solution, **one)
    assert pruner.stats.solves == 480


@pytest.mark.parametrize("name", ["cost", "row_upper"])
def test_recurring_optima_need_no_simplex_iterations(name):
    problem, random = generate.dense_lp(12, 3), np.random.default_rng(0)
    usual, pruner = problem.parameter(name).default, insistent(problem, "highs")
    values = usual * random.uniform(0.3, 3, (1500, len(usual)))
    pruner.solve_batch({name: values[:1000]})
    plain = sc.Solver(problem, "highs").solve_batch({name: values[1000:]})
    singly = [pruner.solve({name: value}) for value in values[1000:]]
    np.testing.assert_allclose([one.objective for one in singly], plain.objective)
    assert sum(one.work for one in singly) < plain.work / 8


def test_a_settled_batch_is_not_solved_one_by_one_and_keeps_no_input():
    class Count:
        calls = 0

        @sc.hookimpl(wrapper=True)
        def secateur_solve_restricted(self):
            self.calls += 1
            return (yield)

    problem, plugins, count = generate.dense_lp(10, 3), sc.Plugins(), Count()
    plugins.wrap(count)
    costs = problem.defaults.cost * np.random.default_rng(0).normal(1, 0.3, (3000, 3))
    last = costs[-1].copy()
    batch = insistent(problem, "highs", plugins=plugins).solve_batch(cost=costs)
    costs[:] = 0
    assert 0 < count.calls < 150
    assert_duals_prove_it(problem, batch[-1], cost=last)


@pytest.mark.parametrize("make", [sc.Solver, insistent])
def test_a_known_ray_does_not_overlook_a_penalty_on_its_tiny_entries(make):
    chain = sc.LinearProblem([-1, 0, 0], [[1, -1e5, 0], [0, 1, -1e5]], row_upper=0)
    solver = make(chain, "highs")
    assert [solver.solve().status for _ in range(2)] == ["unbounded"] * 2
    assert solver.solve(cost=[-1, 0, 1e11]).objective == 0


def test_a_problem_with_no_rows_and_no_columns_is_pruned():
    batch = insistent(sc.LinearProblem([]), "highs").solve_batch(offset=np.arange(40))
    assert batch.objective.tolist() == list(range(40))


def test_a_batch_keeps_its_reduced_costs_when_the_matrix_changes_later():
    problem = generate.transport(4, 5)
    costs = problem.defaults.cost * np.random.default_rng(0).normal(1, 0.001, (60, problem.size))
    pruner = insistent(problem, "highs")
    batch = pruner.solve_batch(cost=costs)
    pruner.solve(A=1.01 * problem.A)
    assert np.allclose(batch[59].reduced_costs, costs[59] - problem.A.T @ batch[59].duals)


def test_rows_are_found_for_the_diagonal_just_if_the_structural_rank_is_full():
    random, full = np.random.default_rng(0), 0
    for size in random.integers(1, 12, 300):
        pattern = sparse.csc_array((random.random((size, size)) < 0.3) * 1.0)
        rows = rows_for_diagonal(Lines.of(pattern))
        assert len(rows) == size * (csgraph.structural_rank(pattern.tocsr()) == size)
        assert pattern.toarray()[rows].diagonal().all() and len(set(rows)) == len(rows)
        full += len(rows) > 0
    assert 50 < full < 250


def test_a_known_basis_does_not_rest_on_a_limit_that_has_gone():
    problem = sc.LinearProblem(
        [1, 1], [[1, 0], [0, 1]], row_upper=[3, 3], upper=[2, 4], sense="max"
    )
    pruner = insistent(problem, "highs")
    for upper in [[2, 4], [2, 1], [4, 1]] * 8:
        for side in (3, np.inf):
            for gone in (upper, [upper[0], np.inf]):
                given = {"upper": gone, "row_upper": [3, side]}
                assert_right(problem, pruner.solve(given), **given)


def test_bases_that_tie_are_told_apart_without_the_simplex():
    """Sixty suppliers at one price: every basis has the same bound, and one fits the demand."""
    random = np.random.default_rng(0)
    sizes = random.uniform(1, 2, 60)
    problem = sc.LinearProblem(np.ones(60), np.ones((1, 60)), row_lower=1, upper=sizes)
    demands = random.uniform(0, sizes.sum(), (1500, 1))
    pruner = insistent(problem, "highs")
    pruner.solve_batch(row_lower=demands[:1200])
    later = [pruner.solve(row_lower=demand) for demand in demands[1200:]]
    np.testing.assert_allclose([one.objective for one in later], demands[1200:, 0])
    assert sum(one.work > 0 for one in later) < 10


@numba.njit
def fetched(kept, basis):
    return signs.fetch(kept, basis)


@numba.njit
def store(kept, basis, hold):
    signs.vouch(kept, hold)
    signs.store(kept, basis)


@pytest.mark.parametrize("variables", [0, 1, 2, 3, 4, 5, 131])
def test_stored_signs_come_back_until_they_are_displaced_or_void(variables):
    kept = signs.Signs.empty(variables)
    given = np.random.default_rng(variables).integers(-1, 2, (3, variables))
    numbers = 0, 1, 1 + len(kept.stored)
    for basis, row in zip(numbers, given, strict=True):
        kept.now[:variables] = row
        store(kept, basis, True)
    assert not fetched(kept, 1)
    for k in (0, 2):
        assert fetched(kept, numbers[k]) and (kept.now[:variables] == given[k]).all()
    store(kept, 2, False)
    assert not any(fetched(kept, basis) for basis in (*numbers, 2))


@pytest.mark.parametrize("name", ["cost", "row_upper"])
def test_the_bases_that_are_left_after_a_cull_still_serve(name, monkeypatch):
    monkeypatch.setattr(recurring, "MAX_BASES", 24)
    culls, halve = [], bases.Bases.halve
    monkeypatch.setattr(bases.Bases, "halve", lambda self: culls.append(halve(self)))
    problem, random = generate.dense_lp(200, 8), np.random.default_rng(0)
    usual, pruner = problem.parameter(name).default, insistent(problem, "highs")
    values = (usual * random.uniform(0.3, 3, (60, len(usual))))[:, None].repeat(8, axis=1)
    values = values.reshape(12, 5, 8, -1).swapaxes(1, 2).reshape(480, -1)  # Five at a time recur.
    plain = sc.Solver(problem, "highs").solve_batch({name: values})
    singly = [pruner.solve({name: value}) for value in values]
    np.testing.assert_allclose([one.objective for one in singly], plain.objective)
    assert culls and sum(one.work > 0 for one in singly) < 100
