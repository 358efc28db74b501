"""`solve(A=...)` and `follow`, against cold solves by SciPy."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import secateur as sc
from secateur import generate, testing
from support import assert_right, insistent, random_lp

either_way = pytest.mark.parametrize("make", [sc.Solver, insistent, sc.Pruner])
everywhere = pytest.mark.parametrize(
    ("backend", "integer"), [("highs", False), ("highs", True), ("scip", False), ("scip", True)]
)


def part(whole, rows, columns, named=True):
    """Return some rows and columns of a problem, in this order."""
    data = whole.defaults
    return sc.LinearProblem(
        data.cost[columns],
        whole.A[rows][:, columns],
        data.row_lower[rows],
        data.row_upper[rows],
        data.lower[columns],
        data.upper[columns],
        whole.integer[columns],
        whole.sense,
        names=[f"c{column}" for column in columns] if named else None,
        row_names=[f"r{row}" for row in rows] if named else None,
    )


def edited(random, chosen, count):
    """Add, remove, shuffle or shift some of `count` things."""
    others = random.permutation(np.setdiff1d(np.arange(count), chosen))
    return [
        chosen,
        np.r_[chosen, others[:2]],
        np.delete(chosen, random.integers(len(chosen))) if len(chosen) > 1 else chosen,
        random.permutation(chosen),
        np.r_[chosen[1:], others[:1]] if len(others) else chosen,
    ][random.integers(5)]


def packing(random, rows, columns, integer=False):
    A = random.integers(1, 9, (rows, columns)) * (random.random((rows, columns)) < 0.7)
    cost, sides = random.uniform(1, 2, columns), random.uniform(8, 20, rows)
    return sc.LinearProblem(cost, A, row_upper=sides, upper=3, integer=integer, sense="max")


@everywhere
@either_way
def test_random_edits_give_the_answers_of_cold_solves(make, backend, integer):
    for seed in range(4):
        random = np.random.default_rng(seed)
        whole = (packing, random_lp)[seed % 2](random, 12, 8, integer)
        rows, columns = np.arange(7), np.arange(6)
        solver = make(part(whole, rows, columns, seed < 3), backend)
        for _ in range(8):
            cost = solver.problem.defaults.cost * random.uniform(0.8, 1.2, len(columns))
            assert_right(solver.problem, solver.solve(cost=cost), cost=cost)
            rows, columns = edited(random, rows, 12), edited(random, columns, 8)
            solver.follow(problem := part(whole, rows, columns, seed < 3))
            assert solver.problem is problem and solver.backend == backend
            assert_right(problem, solver.solve())
        assert make is sc.Solver or solver.stats.solves == 16


@everywhere
@either_way
def test_other_matrices_give_the_answers_of_cold_solves(make, backend, integer):
    random = np.random.default_rng(0)
    problem = packing(random, 9, 6, integer)
    solver, own = make(problem, backend), problem.A.toarray()
    forms = [np.array, sparse.csr_array, sparse.coo_matrix, np.ndarray.tolist, np.asfortranarray]
    matrices = [own * random.uniform(0.7, 1.3, own.shape) for _ in range(15)]
    for index, A in enumerate(matrices):
        if index % 3 == 2:  # Another pattern.
            A[random.integers(9, size=4), random.integers(6, size=4)] = [0, 0, 3, -1]
        cost = random.uniform(1, 2, 6)
        solution = solver.solve(A=forms[index % 5](A), cost=cost)
        assert_right(problem.altered(A=A), solution, cost=cost)
        if index % 4 == 0:
            assert_right(problem, solver.solve())
    for given in (np.array(matrices[:3]), list(map(sparse.csr_array, matrices[:3]))):
        for A, solution in zip(matrices, solver.solve_batch(A=given), strict=False):
            assert_right(problem.altered(A=A), solution)
    costs = random.uniform(1, 2, (3, 6))
    for A in (matrices[2], None):
        batch = solver.solve_batch({"cost": costs} | ({} if A is None else {"A": A}))
        for cost, solution in zip(costs, batch, strict=True):
            assert_right(problem.altered(A=A), solution, cost=cost)
    assert "A" not in problem.parameters


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_matrix_may_be_changed_in_place_between_solves(form):
    problem = sc.LinearProblem([1, 1], [[1, 2], [3, 1]], row_upper=6, sense="max")
    solver, A = sc.Solver(problem), form(problem.A.toarray())
    for entry in (2.0, 4.0, 0.0):
        A[0, 0] = entry
        assert_right(problem.altered(A=A), solver.solve(A=A))


@pytest.mark.parametrize(
    ("A", "complaint"),
    [
        (np.ones((3, 2)), r"shape \(1, 2\), not \(3, 2\); use follow"),
        (np.ones((4, 1, 2)), "use solve_batch"),
        ([[1, np.nan]], r"A\[0, 1\] \('y' in 'cap'\) is nan"),
        (sparse.csr_array([[np.inf, 1]]), r"A\[0, 0\].* is inf"),
        (sparse.csr_array([[1j, 1]]), "real numbers"),
        ([["a", "b"]], "real numbers"),
    ],
)
def test_a_bad_matrix_is_refused(A, complaint):
    problem = sc.LinearProblem([1, 1], [[1, 2]], 1, names=["x", "y"], row_names=["cap"])
    with pytest.raises(ValueError, match=complaint):
        sc.Solver(problem).solve(A=A)


def test_a_matrix_is_never_silently_ignored():
    problem = sc.LinearProblem([1, 1], [[1, 2]], 1)
    with pytest.raises(ValueError, match="cannot take a matrix"):
        sc.Solver(problem, lambda cost: [1, 0]).solve(A=[[0, 1]])
    with pytest.raises(ValueError, match="unknown parameter 'A'"):
        problem.instance({"A": [[0, 1]]})
    with pytest.raises(ValueError, match="unknown parameter 'A'"):
        sc.Solver(generate.tour(5)).solve(A=[[0, 1]])
    entries = {"entries": sc.AffineMap([0], {"use": [[1]]})}
    mapped = problem.with_parameters([sc.Parameter("use", [4])], entries, ([0], [0]))
    solver = sc.Solver(mapped)
    assert solver.solve(A=[[1, 8]]).objective == pytest.approx(1 / 8)
    assert solver.solve().objective == pytest.approx(1 / 4)
    with pytest.raises(ValueError, match="'use' cannot set entries too"):
        solver.solve(A=[[1, 8]], use=[2])


class Recorder:
    """A backend that notes what core tells it, and leaves two arrays in each memory."""

    def __init__(self, follows):
        self.follows, self.events, self.seen = follows, [], None

    @sc.hookimpl
    def secateur_open(self, problem):
        arrays = {"marks": {"columns": -1, "rows": -2}}
        return sc.Offer(1, "it records", lambda: self.events.append("start"), arrays=arrays)

    @sc.hookimpl
    def secateur_follow(self, change):
        self.events.append(change)
        return self.follows

    @sc.hookimpl
    def secateur_solve(self, problem, memory):
        if memory is not None:
            self.seen = dict(memory.arrays)
            marks = np.arange(sum(problem.A.shape))
            memory.arrays |= {"marks": marks, "undeclared": marks}
        return sc.Solution(sc.Status.INFEASIBLE)


@pytest.mark.parametrize("follows", [True, None])
def test_the_hook_is_told_what_changed_and_reopening_is_the_fallback(follows):
    whole, recorder = packing(np.random.default_rng(0), 4, 4), Recorder(follows)
    solver = sc.Solver(first := part(whole, [0, 1], [0, 1, 2]), recorder)
    for _ in range(2):
        solver.solve(A=2 * first.A)
    solver.follow(part(whole, [1, 3], [3, 2, 0]))
    solver.solve()
    entries, moved = (event for event in recorder.events if event != "start")
    assert entries.rows is entries.columns is None
    assert moved.rows.tolist() == [1, -1] and moved.columns.tolist() == [-1, 2, 0]
    assert recorder.events.count("start") == (1 if follows else 3)
    if not follows:
        assert {n: a.tolist() for n, a in recorder.seen.items()} == {"marks": [-1, 2, 0, 4, -2]}


@either_way
def test_a_warm_start_follows_shuffled_rows_and_columns(make):
    random = np.random.default_rng(1)
    whole = packing(random, 60, 40)
    solver = make(part(whole, np.arange(60), np.arange(40)), "highs")
    cold = solver.solve()
    solver.follow(part(whole, random.permutation(60), random.permutation(40)))
    warm = solver.solve()
    assert warm.objective == pytest.approx(cold.objective) and warm.work < cold.work / 4


def test_incumbents_follow_their_columns():
    whole = packing(np.random.default_rng(0), 3, 6, integer=True)
    pruner = insistent(part(whole, [0, 1, 2], [0, 1, 2, 3, 4]), "highs")
    x = pruner.solve().x
    pruner.follow(part(whole, [0, 1, 2], [5, 4, 3, 2, 1, 0]))
    assert x.any() and pruner.memory.arrays["incumbents"].tolist() == [[0, *x[::-1]]]


def test_a_route_keeps_its_edges_by_name():
    edges = [("s", "a"), ("a", "t"), ("s", "b"), ("b", "t"), ("t", "s")]
    pruner = insistent(sc.ShortestPath(edges, [1, 1, 2, 2, 1], "s", "t"))
    pruner.solve()
    pruner.follow(sc.ShortestPath([("s", "t"), *edges[::-1]], [9, 1, 2, 2, 1, 1], "s", "t"))
    assert {pruner.problem.names[edge] for edge in pruner.memory.kept} == {"s->a", "a->t"}
    assert pruner.solve().route == ["s", "a", "t"]
    assert pruner.solve(cost=[1, 1, 2, 2, 1, 1]).route == ["s", "t"]


@either_way
def test_another_kind_of_problem_gets_its_own_backend(make):
    lp = packing(np.random.default_rng(0), 5, 4)
    knapsack = sc.LinearProblem([3, 4, 5], [[2, 3, 4]], -np.inf, 5, 0, 1, True, "max")
    route = sc.ShortestPath([(0, 1), (1, 2), (0, 2)], [1, 1, 3], 0, 2)
    solver = make(lp)
    for problem in (knapsack, lp.altered(integer=True), route, lp):
        solver.solve()
        solver.follow(problem)
        fresh = sc.Solver(problem)
        assert solver.backend == fresh.backend
        assert solver.solve().objective == pytest.approx(fresh.solve().objective)


def test_a_problem_that_is_refused_leaves_the_solver_as_it_was():
    lp = packing(np.random.default_rng(0), 5, 4)
    solver = sc.Solver(lp, "highs")
    with pytest.raises(sc.PluginError, match="cannot solve Tour"):
        solver.follow(generate.tour(5))
    with pytest.raises(ValueError, match="must be a secateur problem"):
        solver.follow("model.lp")
    assert solver.problem is lp
    assert_right(lp, solver.solve())


def test_saving_and_copying_are_for_the_followed_problem(tmp_path):
    whole = packing(np.random.default_rng(0), 30, 5)
    first, second = (part(whole, rows, np.arange(5)) for rows in (np.arange(20), np.arange(5, 30)))
    pruner = insistent(first, "scip")
    pruner.solve()
    pruner.follow(second)
    pruner.solve(A=1.1 * second.A)
    pruner.save(tmp_path / "p")
    loaded = sc.Pruner.load(tmp_path / "p", second)
    assert loaded.stats.solves == 2 and loaded.stats.kept == pruner.stats.kept > 0
    for copy in (loaded, pruner.fork(), pickle.loads(pickle.dumps(pruner))):
        assert_right(second, copy.solve())
    with pytest.raises(ValueError, match="another problem"):
        sc.Pruner.load(tmp_path / "p", first)


@pytest.mark.parametrize("timed", [True, False])
def test_workers_take_matrices_and_follow(timed):
    distributed, random = pytest.importorskip("distributed"), np.random.default_rng(0)
    whole = packing(random, 9, 5)
    local = {"processes": False, "n_workers": 1, "dashboard_address": None}
    with distributed.Client(threads_per_worker=2, **local) as client:
        pruner = sc.Pruner(whole, timed=timed, client=client)
        for rows in (np.arange(6), np.arange(8, 1, -1)):
            pruner.follow(problem := part(whole, rows, np.arange(5)))
            matrices = [problem.A * scale for scale in (0.5, 1, 2, 3)]
            for A, solution in zip(matrices, pruner.solve_batch(A=matrices), strict=True):
                assert_right(problem.altered(A=A), solution)
            batch = pruner.solve_batch(A=matrices[0], offset=[0, 1])
            assert_right(problem.altered(A=matrices[0]), batch[1], offset=1)
    assert pruner.stats.solves == 12


def test_a_subclass_that_changes_the_objective_is_not_solved_as_an_lp():
    class Quadratic(sc.LinearProblem):
        def objective(self, x, values):
            return super().objective(x, values) + x @ x

    with pytest.raises(ValueError, match="Quadratic changes the objective of LinearProblem"):
        sc.Solver(Quadratic([-1], upper=5))


def test_an_altered_copy_keeps_what_a_subclass_adds():
    class Tagged(sc.LinearProblem):
        def __init__(self, tag):
            super().__init__([1, 1], [[1, 0], [0, 1]], [1, 2], row_names=["a", "b"])
            self.tag = tag

    smaller = Tagged("mine").altered(rows=np.array([1]))
    assert smaller.tag == "mine" and smaller.row_names == ("b",)
    assert sc.Solver(smaller).solve().objective == 2


def test_borrowed_duals_come_from_the_solvers_own_plugins():
    plugins, lp = sc.Plugins(discover=False), sc.LinearProblem([2], [[1]], 3)
    plugins.register(sc.Plugins().get("scip").implementation, "scip")
    with pytest.raises(sc.NoSolutionError, match="finds the duals"):
        _ = sc.Solver(lp, plugins=plugins).solve().duals
    plugins.register(sc.Plugins().get("highs").implementation, "lender")
    assert sc.Solver(lp, "scip", plugins=plugins).solve().duals == pytest.approx([2])


class Keeper:
    """Solves by SciPy on the matrix that its state holds."""

    def __init__(self, updates):
        self.updates = updates

    @sc.hookimpl
    def secateur_open(self, problem):
        if isinstance(problem, sc.LinearProblem) and not problem.integer.any() and problem.size:
            return sc.Offer(1, "it keeps a matrix", lambda: {"A": problem.A})
        return None

    @sc.hookimpl
    def secateur_follow(self, problem, state, change):
        if change.rows is not None or self.updates:
            state["A"] = problem.A
        return True

    @sc.hookimpl
    def secateur_solve(self, problem, state, values):
        return sc.Solver(problem.altered(problem.data(values), A=state["A"]), "highs").solve()


def test_the_conformance_kit_catches_a_state_that_misses_new_entries():
    sound, faulty = (
        next(check for check in testing.checks(Keeper(updates)) if check.job == "follow")
        for updates in (True, False)
    )
    assert sound() > 0
    with pytest.raises(testing.ConformanceError, match=r"secateur_follow.*entries changed"):
        faulty()
