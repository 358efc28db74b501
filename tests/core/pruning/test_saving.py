import threading
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest

import secateur as sc
from secateur import archive, generate
from support import assert_right, insistent, random_lp
from toy import Cheapest, PruningScanner

PROBLEMS = {
    "tall": lambda: generate.dense_lp(120, 4),
    "wide": lambda: generate.crew_pairing(8, 150),
    "square": lambda: generate.auction(25, 25),
    "integer": lambda: random_lp(np.random.default_rng(1), 5, 6, integer=True),
    "roads": lambda: generate.grid(13, 13, two_way=True),
}


def noisy(problem, count, seed=0, noise=0.1):
    factors = np.random.default_rng(seed).uniform(1 - noise, 1 + noise, (count, problem.size))
    return problem.parameter("cost").default * factors


def check(problem, solution, cost):
    if isinstance(problem, sc.LinearProblem):
        return assert_right(problem, solution, cost=cost)
    graph = nx.DiGraph() if problem.directed else nx.Graph()
    graph.add_weighted_edges_from((*e, c) for e, c in zip(problem.edges, cost, strict=True))
    length = nx.dijkstra_path_length(graph, problem.source, problem.target)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(length) == cost @ solution.x


def saved(problem, path, **arguments):
    pruner = insistent(problem, **arguments)
    pruner.solve_batch(cost=noisy(problem, 40, noise=0.5))
    pruner.save(path)
    return pruner


@pytest.mark.parametrize("name", ["tall", "wide", "roads"])
def test_a_loaded_pruner_prunes_from_its_first_solve(name, tmp_path):
    problem = PROBLEMS[name]()
    before = saved(problem, tmp_path / "p", timed=False).stats
    pruner = sc.Pruner.load(tmp_path / "p", PROBLEMS[name]())
    assert pruner.stats == before and before.kept
    for cost in noisy(problem, 5, seed=1, noise=0.02):
        check(problem, pruner.solve(cost=cost), cost)
    assert pruner.stats.full_solves == before.full_solves


def test_the_published_algorithm_goes_on_as_if_unbroken(tmp_path):
    problem, backend = Cheapest(30), PruningScanner()
    costs = np.random.default_rng(0).random((120, 30))
    unbroken = sc.Pruner(problem, backend, certify=False, seed=3)
    unbroken.solve_batch(cost=costs[:40])
    unbroken.save(tmp_path / "p")
    resumed = sc.Pruner.load(tmp_path / "p", problem, backend=backend)
    first, second = (pruner.solve_batch(cost=costs[40:]) for pruner in (unbroken, resumed))
    assert list(first.status) == list(second.status) and len(set(first.status)) == 2
    np.testing.assert_array_equal(first.x, second.x)


def test_a_hook_may_save_its_own_pruner_as_a_signal_handler_would(tmp_path):
    class Saver:
        @sc.hookimpl(wrapper=True)
        def secateur_solve(self):
            pruner.save(tmp_path / "p")
            return (yield)

    problem, plugins = PROBLEMS["tall"](), sc.Plugins()
    plugins.wrap(Saver())
    pruner = sc.Pruner(problem, plugins=plugins)
    thread = threading.Thread(target=pruner.solve, daemon=True)
    thread.start()
    thread.join(60)
    assert_right(problem, sc.Pruner.load(tmp_path / "p", problem).solve())


def test_scratch_travels_only_as_the_arrays_that_it_offers():
    memory = sc.Memory()
    memory.arrays["basis"], memory.scratch = np.array([1]), object()
    assert sc.Memory.from_arrays(memory.to_arrays()).arrays == {"basis": [1]}
    memory.scratch = SimpleNamespace(to_arrays=lambda: {"basis": np.array([2])})
    copy = sc.Memory.from_arrays(memory.to_arrays())
    assert copy.arrays == {"basis": [2]} and copy.scratch is None


def test_forgetting_goes_on_as_if_unbroken():
    memory, random = sc.Memory(40), np.random.default_rng(0)
    copy = None
    for round_number in range(1500):
        if round_number == 700:
            copy = sc.Memory.from_arrays(memory.to_arrays(), 40)
        needed = random.integers(0, 5, 1) + 5 * (round_number // 90 % 8)
        for one in filter(None, (memory, copy)):
            one.keep(needed)
            one.round += 1
            one.forget_stale()
        assert copy is None or list(copy.kept) == list(memory.kept)
    assert copy.epoch == memory.epoch > 2


def test_another_problem_is_refused_and_another_backend_starts_afresh(tmp_path):
    problem = PROBLEMS["roads"]()
    saved(problem, tmp_path / "p")
    with pytest.raises(ValueError, match="saved for another problem"):
        sc.Pruner.load(tmp_path / "p", generate.grid(13, 13, two_way=True, seed=1))
    with pytest.warns(UserWarning, match="starts afresh"):
        assert not sc.Pruner.load(tmp_path / "p", problem, backend="highs").stats.kept


def test_a_header_with_anything_missing_or_wrong_is_a_value_error(tmp_path):
    problem, path = PROBLEMS["tall"](), tmp_path / "p"
    saved(problem, path)
    header, arrays = archive.read(path, "pruner")
    for name in ("learned_for", "settings", "totals"):
        for value in (None, "text", {}):
            archive.write(path, "pruner", header | {name: value}, arrays)
            with pytest.raises(ValueError, match="damaged"):
                sc.Pruner.load(path, problem)


def edits(array, random):
    yield from (array[:0], array[1:], np.r_[array, array], array[None], array.sum())
    yield from (random.permutation(array), np.zeros_like(array), np.ones_like(array))
    yield from (array.astype(kind) for kind in (float, bool, str, complex, np.int8, np.uint64))
    for value in (-1, 3, 2**40, -(2**40), 1e19, 1e30, 1e300, np.nan, np.inf):
        spoilt = array.astype(type(value))
        spoilt[random.random(array.shape) < 0.3] = value
        yield spoilt
    yield random.integers(0, 3, array.shape).astype(array.dtype)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", PROBLEMS)
def test_no_edit_of_a_file_gives_a_wrong_answer(name, tmp_path):
    problem, path, random = PROBLEMS[name](), tmp_path / "p", np.random.default_rng(0)
    saved(problem, path)
    header, arrays = archive.read(path, "pruner")
    costs = noisy(problem, 3, seed=2, noise=0.5)
    truth = sc.Solver(problem).solve_batch(cost=costs)
    for cost, solution in zip(costs, truth, strict=True):
        check(problem, solution, cost)
    for member, array in arrays.items():
        for edited in edits(np.atleast_1d(array), random):
            archive.write(path, "pruner", header, arrays | {member: edited})
            batch = sc.Pruner.load(path, problem).solve_batch(cost=costs)
            assert batch.objective == pytest.approx(truth.objective), (member, edited)
            assert set(batch.status) == {"optimal"}


def test_a_huge_cost_that_returns_to_normal_hides_no_route():
    """What was learned while a bridge was closed is huge, and must not round into a bound."""
    grid, random = PROBLEMS["roads"](), np.random.default_rng(0)
    edges = [*grid.edges, (grid.target, "island")]
    problem = sc.ShortestPath(edges, np.ones(len(edges)), grid.source, "island")
    for cost in noisy(problem, 20, noise=0.6):
        pruner, closed = insistent(problem), noisy(problem, 6)
        closed[:, -1] = random.uniform(1e18, 9e19)
        pruner.solve_batch(cost=closed)
        pruner.memory.scratch = None  # As after loading.
        check(problem, pruner.solve(cost=cost), cost)


def test_a_file_of_format_1_still_opens():
    A = [[1, slope] for slope in range(1, 61)]
    problem = sc.LinearProblem([1, 9.5], A, row_upper=np.arange(1, 61) ** 2 + 900, sense="max")
    pruner = sc.Pruner.load(Path(__file__).with_name("format-1.pruner"), problem)
    assert pruner.stats.solves == 8 and pruner.stats.kept > 0
    assert_right(problem, pruner.solve(cost=[1, 20.5]), cost=[1, 20.5])


@pytest.mark.filterwarnings("error")
def test_a_file_of_format_1_opens_whole_though_its_default_backend_no_longer_starts():
    weights = np.arange(1, 25).reshape(2, 12) * 7 % 23 + 5
    problem = sc.LinearProblem(np.arange(12) + 10, weights, -np.inf, 70, 0, 1, True, "max")
    pruner = sc.Pruner.load(Path(__file__).with_name("format-1-mip.pruner"), problem)
    assert pruner.stats.solves == 6 and pruner.stats.kept > 0
    assert len(pruner.memory.arrays["incumbents"]) > 1
    assert_right(problem, pruner.solve())


def test_a_saved_record_of_tactics_without_their_runs_goes_on(tmp_path):
    problem, name = generate.diverse_matching(6), "record/tactics/highs/work"
    pruner = sc.Pruner(problem, "highs", policy="never", timed=False)
    pruner.solve()
    # What each of four tactics costs, when it was last tried, and what has been spent.
    pruner.memory.arrays[name] = np.array([9e6, 8e6, 1e6, 7e6, *[5e7] * 5])
    del pruner.memory.arrays[f"{name}/runs"]
    pruner.save(tmp_path / "pruner")
    loaded = sc.Pruner.load(tmp_path / "pruner", problem, backend="highs")
    loaded.solve()
    usual, second, best, last = loaded.memory.arrays[name][:4]
    assert (usual, second, last) == (9e6, 8e6, 7e6) and 5e5 < best < 1e6
