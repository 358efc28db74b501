"""Greedy selection against brute force and against a greedy that evaluates everything."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import sparse

import secateur as sc
from support import insistent


def covered(chosen, matrix, weights):
    return weights @ (1 - np.prod(1 - matrix[list(chosen)], axis=0))


def nearest(chosen, matrix, weights):
    return weights @ matrix[list(chosen)].max(axis=0, initial=0)


def plain_greedy(function, matrix, weights, budget):
    order = []
    for _ in range(min(budget, len(matrix))):
        rest = [item for item in range(len(matrix)) if item not in order]
        order.append(max(rest, key=lambda item: function([*order, item], matrix, weights)))
    return order


def draw(random, items, targets):
    """Quarters and small integers, so that arithmetic is exact and ties are real and common."""
    matrix = random.integers(0, 5, (items, targets)) * (random.random((items, targets)) < 0.4) / 4
    return matrix, random.integers(0, 4, targets).astype(float)


def own_function(matrix, budget, weights):
    return sc.Submodular(covered, len(matrix), budget, {"matrix": matrix, "weights": weights})


KINDS = {
    "coverage": (sc.Coverage, covered, "probabilities", np.asarray),
    "sparse coverage": (sc.Coverage, covered, "probabilities", sparse.csr_array),
    "facilities": (sc.FacilityLocation, nearest, "similarities", np.asarray),
    "sparse facilities": (sc.FacilityLocation, nearest, "similarities", sparse.coo_matrix),
    "function": (own_function, covered, "matrix", np.asarray),
}
every_kind = pytest.mark.parametrize(
    ("build", "function", "name", "form"), KINDS.values(), ids=KINDS
)


@every_kind
def test_greedy_breaks_ties_low_and_keeps_its_guarantee(build, function, name, form):
    random, short = np.random.default_rng(0), 0
    for _ in range(80):
        matrix, weights = draw(random, 8, 10)
        budget = int(random.integers(1, 5))
        problem = build(form(matrix), budget, weights)
        solution = sc.Solver(problem).solve()
        assert solution.status == "approximate"
        assert solution.items == plain_greedy(function, matrix, weights, budget)
        assert solution.x.nonzero()[0].tolist() == sorted(solution.items)
        assert solution.objective == function(solution.items, matrix, weights)
        assert solution.objective == problem.objective(solution.x, problem.instance({}))
        best = max(function(s, matrix, weights) for s in itertools.combinations(range(8), budget))
        assert (1 - 1 / np.e) * best <= solution.objective <= best
        short += solution.objective < best
    assert short, "no instance was hard enough to test the guarantee"


@every_kind
def test_the_certified_pruner_is_greedy_on_all_items(build, function, name, form):
    random = np.random.default_rng(1)
    matrix, weights = draw(random, 30, 12)
    pruner = insistent(build(form(matrix), 4, weights))
    for round_number in range(90):
        given = {"weights": weights + random.integers(0, 2, 12) * (round_number % 3) / 4}
        current = matrix
        if round_number % 2:
            current = draw(random, 30, 12)[0] if round_number % 5 else 0 * matrix
            given[name] = form(current)
        solution = pruner.solve(given)
        assert solution.status == "approximate"
        assert solution.items == plain_greedy(function, current, given["weights"], 4)
    assert pruner.stats.full_solves == 0
    assert 0 < pruner.stats.repairs < 90


def test_a_proof_looks_again_when_a_rival_spoils_the_later_picks():
    # Item 2 displaces both kept items, and then item 3, which was no rival of theirs, is second.
    matrix = np.array([[1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 0, 0.1]])
    pruner = insistent(sc.Coverage(matrix, 2))
    pruner.memory.keep([0, 1])
    assert pruner.solve().items == [2, 3]


def test_ties_go_to_the_lowest_item_in_whatever_order_they_were_kept():
    pruner = sc.Pruner(sc.Coverage(np.eye(3), 1), certify=False, schedule=lambda _: 0)
    for item in 2, 1:
        pruner.memory.keep([item])
    assert pruner.solve().items == [1]


@pytest.mark.parametrize(("items", "tries"), [(500, False), (50_000, True)])
def test_pruning_is_tried_only_among_many_items(items, tries):
    pruner = sc.Pruner(sc.Coverage(np.random.default_rng(3).random((items, 4)), 2))
    pruner.solve_batch(weights=np.ones((6, 4)))
    assert (pruner.stats.full_solves < 6) == tries


def test_drifting_weights_spare_the_matrix_and_stay_exact():
    random = np.random.default_rng(2)
    matrix = random.random((2000, 40)) * random.random((2000, 1)) ** 20 / 5
    problem = sc.Coverage(matrix, 5)
    solver, pruner, weights = sc.Solver(problem), insistent(problem), np.ones(40)
    for _ in range(60):
        weights *= random.normal(1, 0.02, 40)  # In place, as a caller may.
        cold = sc.Solver(problem).solve(weights=weights)
        for warm in solver.solve(weights=weights), pruner.solve(weights=weights):
            assert (warm.items, warm.objective) == (cold.items, cold.objective)
    assert pruner.stats.work < 60 * 2000 / 3


def test_a_weight_that_was_zero_is_not_overlooked():
    solver = sc.Solver(sc.Coverage(np.eye(3), 1))
    for weights, best in ([0, 0, 0], 0), ([0, 1, 0], 1), ([0, 1, 2], 2), ([3, 1, 2], 0):
        assert solver.solve(weights=weights).items == [best]


def test_the_published_algorithm_marks_what_it_did_not_check():
    problem = sc.Coverage(np.eye(4), 1)
    pruner = sc.Pruner(problem, certify=False, schedule=lambda i: float(i == 1))
    assert pruner.solve(weights=[1, 2, 1, 1]).status == "approximate"
    unchecked = pruner.solve(weights=[1, 2, 9, 1])
    assert (unchecked.status, unchecked.items) == ("unverified", [1])


@every_kind
@pytest.mark.parametrize(("items", "budget"), [(5, 0), (5, 5), (5, 99), (0, 2)])
def test_budgets_at_the_extremes(build, function, name, form, items, budget):
    matrix, weights = draw(np.random.default_rng(3), items, 6)
    problem = build(form(matrix), budget, weights)
    for solver in sc.Solver(problem), insistent(problem):
        solution = solver.solve()
        assert solution.x.tolist() == [float(budget > 0)] * items
        assert solution.objective == function(range(min(items, budget)), matrix, weights)


@every_kind
def test_batches_pickles_and_time_limits(build, function, name, form):
    random = np.random.default_rng(4)
    matrices = [draw(random, 9, 7)[0] for _ in range(25)]
    expected = [plain_greedy(function, matrix, np.ones(7), 3) for matrix in matrices]
    problem = build(form(matrices[0]), 3, np.ones(7))
    if build is not own_function:
        problem = pickle.loads(pickle.dumps(problem))
    for solver in sc.Solver(problem, time_limit=600), sc.Pruner(problem):
        batch = pickle.loads(pickle.dumps(solver.solve_batch({name: list(map(form, matrices))})))
        assert [solution.items for solution in batch] == expected
        assert solver.solve().items == expected[0]
    for solver in sc.Solver(problem, time_limit=0), insistent(problem, time_limit=0):
        assert solver.solve().status == "limit"


def test_a_huge_sparse_matrix_is_never_made_dense():
    size = 500_000  # Dense, it would take two terabytes.
    chances = np.random.default_rng(5).random(size)
    problem = sc.Coverage(sparse.diags_array(chances), 3)
    solution = sc.Pruner(problem).solve(probabilities=sparse.diags_array(1 - chances))
    assert solution.items == chances.argsort()[:3].tolist()
    assert problem.objective(solution.x, problem.instance({})) == pytest.approx(
        np.sort(chances)[:3].sum()
    )


def test_a_function_is_asked_lazily_and_nothing_twice():
    asked, sizes = [], np.arange(100.0)

    def function(chosen):
        asked.append(tuple(chosen))
        return 7 + sizes[chosen].sum()

    solution = sc.Solver(sc.Submodular(function, [f"n{i}" for i in range(100)], 3)).solve()
    assert (solution.items, solution.objective) == (["n99", "n98", "n97"], 7 + 99 + 98 + 97)
    assert len(asked) == len(set(asked)) == 1 + 100 + 2


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda chosen: -len(chosen), "not monotone: adding item 0"),
        (lambda chosen: len(chosen) ** 2, "not submodular: adding item 1 to \\[0\\]"),
        (lambda chosen: np.nan, "returned nan"),
        (lambda chosen: None, "returned None"),
    ],
)
def test_a_function_that_breaks_the_rules_is_named(function, message):
    with pytest.raises(ValueError, match=message):
        sc.Solver(sc.Submodular(function, 4, 2)).solve()


def test_unknown_options_are_refused():
    with pytest.raises(ValueError, match="no option 'lazy'"):
        sc.Solver(sc.Coverage(np.eye(2), 1), options={"lazy": False})


@every_kind
def test_a_saved_pruner_keeps_its_items(build, function, name, form, tmp_path):
    matrix, weights = draw(np.random.default_rng(6), 20, 8)
    pruner = insistent(build(form(matrix), 3, weights))
    items = pruner.solve().items
    pruner.save(tmp_path / "pruner")
    loaded = sc.Pruner.load(tmp_path / "pruner", build(form(matrix), 3, weights))
    assert loaded.memory.kept.tolist() == loaded.solve().items == items
