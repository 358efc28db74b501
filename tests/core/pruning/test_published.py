"""`certify=False` against the exact expectations of the published algorithm."""

import numpy as np
import pytest

import secateur as sc
from secateur import generate
from toy import Cheapest, PruningScanner

RUNS = 1500


def simulate(needed, items=6):
    """Return, for each run and round, whether it explored, whether it erred, and its work."""
    problem, plugins = Cheapest(items), sc.Plugins(discover=False)
    plugins.register(PruningScanner(), "scan")
    explored, wrong, work = [], [], []
    for seed in range(RUNS):
        pruner = sc.Pruner(problem, certify=False, seed=seed, plugins=plugins)
        batch = pruner.solve_batch(cost=problem.needing(*needed))
        assert set(pruner.memory.kept) <= set(needed)
        assert set(batch.status) <= {"optimal", "unverified"}
        explored.append(batch.status == "optimal")
        wrong.append(batch.objective != 0)
        work.append(pruner.stats.work)
    return np.array(explored), np.array(wrong), np.array(work)


def assert_mean(samples, expected):
    assert abs(samples.mean() - expected) < 4 * samples.std() / np.sqrt(len(samples))


def test_explorations_and_search_size_on_a_constant_sequence():
    explored, wrong, work = simulate([2] * 30)
    assert explored[:, 0].all() and not wrong.any()
    assert_mean(explored.sum(axis=1), 9.585)
    assert_mean(work / 30, 1 + (6 - 1) * 9.585 / 30)


def test_mistakes_when_the_need_changes_after_the_first_round():
    explored, wrong, _ = simulate([0] + [1] * 99)
    assert not (wrong & explored).any()
    assert_mean(wrong.sum(axis=1), 0.5728)


def test_mistakes_on_any_sequence():
    needed = np.random.default_rng(0).integers(6, size=30)
    skips = 1 - np.arange(1, 31) ** -0.5
    expected = sum(np.cumprod(skips[needed == item]).sum() for item in range(6))
    assert_mean(simulate(needed)[1].sum(axis=1), expected)


def test_the_schedule_can_be_replaced_and_the_seed_repeats():
    problem = Cheapest(3)

    def statuses(**arguments):
        pruner = sc.Pruner(problem, PruningScanner(), certify=False, **arguments)
        return list(pruner.solve_batch(cost=problem.needing(*[0] * 40)).status)

    assert statuses(schedule=lambda i: i % 2) == ["optimal", "unverified"] * 20
    assert statuses(seed=1) == statuses(seed=1) != statuses(seed=2)
    with pytest.raises(ValueError, match="not a probability"):
        statuses(schedule=lambda i: 2)


def test_on_an_lp_it_keeps_the_tight_rows_and_errs_only_by_infeasibility():
    problem, random = generate.dense_lp(200, 3), np.random.default_rng(0)
    pruner, solver = sc.Pruner(problem, certify=False, seed=0), sc.Solver(problem)
    tight, mistakes = set(), 0
    for cost in problem.defaults.cost + 0.1 * random.normal(size=(80, 3)):
        answer, truth = pruner.solve(cost=cost), solver.solve(cost=cost)
        needs = set(np.flatnonzero(truth.duals))
        if answer.status == "optimal":
            tight |= needs
        assert set(pruner.memory.kept) == tight
        right = answer.has_x and np.allclose(answer.x, truth.x)
        assert right == (needs <= tight)
        mistakes += not right
    assert mistakes


def test_on_an_lp_new_rows_do_not_cost_the_warm_start():
    problem, random = generate.auction(200, 80), np.random.default_rng(0)
    costs = problem.defaults.cost * random.normal(1, 0.002, (30, 80))
    published = sc.Pruner(problem, certify=False, seed=0).solve_batch(cost=costs)
    assert published.work < 2 * sc.Solver(problem).solve_batch(cost=costs).work
