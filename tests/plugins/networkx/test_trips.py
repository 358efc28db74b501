import itertools
import pickle
import tracemalloc

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph

import secateur as sc
from secateur import generate
from support import insistent

LABELS = [3, "a", (1, 2), 2.5, 1, "0", 2, (3, "a"), 0]


def random_problem(random, seed):
    pairs = random.integers(len(LABELS), size=(random.integers(1, 26), 2))
    if seed % 4 == 3:
        pairs = np.sort(pairs[pairs[:, 0] != pairs[:, 1]])
    edges = [(LABELS[tail], LABELS[head]) for tail, head in pairs]
    zones = [label for label in LABELS if seed % 3 == 1 and random.random() < 0.3]
    usual = np.ones(len(edges))
    shape = {"directed": seed % 4 > 0, "nodes": LABELS, "zones": zones}
    return sc.ShortestPath(edges, usual, LABELS[0], LABELS[8], **shape), zones


def truth(problem, zones, cost, source, target):
    graph = nx.MultiDiGraph()
    graph.add_nodes_from(problem.nodes)
    for ends, weight in zip(problem.edges, cost, strict=True):
        for tail, head in [ends] if problem.directed else [ends, ends[::-1]]:
            barred = (tail in zones and tail != source) or (head in zones and head != target)
            if weight < np.inf and not barred:
                graph.add_edge(tail, head, weight=weight)
    if not nx.has_path(graph, source, target):
        return "infeasible", np.nan
    on_way = (nx.descendants(graph, source) | {source}) & (nx.ancestors(graph, target) | {target})
    graph = graph.subgraph(on_way).copy()
    if nx.negative_edge_cycle(graph):
        return "unbounded", np.nan
    return "optimal", nx.bellman_ford_path_length(graph, source, target)


def assert_route(problem, zones, solution, cost, source, target, length):
    route = solution.route
    assert [solution.objective, cost[solution.edges].sum()] == pytest.approx(
        [length] * 2, rel=1e-12, abs=0
    )
    assert (route[0], route[-1]) == (source, target) and len(set(route)) == len(route)
    assert not {*zones} & {*route[1:-1]}
    assert sorted(solution.edges) == np.flatnonzero(solution.x).tolist()
    for step, edge in zip(itertools.pairwise(route), solution.edges, strict=True):
        assert problem.edges[edge] in ([step] if problem.directed else [step, step[::-1]])


def assert_answers(problem, zones, trips, *answers):
    for trip, *solutions in zip(trips, *answers, strict=True):
        status, length = truth(problem, zones, *trip)
        for solution in solutions:
            assert solution.status == status
            if solution.has_x:
                assert_route(problem, zones, solution, *trip, length)


def random_costs(random, count, size):
    """Ties and zeros; every second row has negative costs, and two in three close edges."""
    costs = random.integers(0, 4, (count, size)) * 1.0
    costs[1::2] -= 3 * (random.random(costs[1::2].shape) < 0.12)
    costs[(random.random(costs.shape) < 0.2) & (np.arange(count) % 3 > 0)[:, None]] = np.inf
    return costs


@pytest.mark.parametrize("seed", range(24))
def test_all_pairs_of_random_graphs(seed):
    random = np.random.default_rng(seed)
    problem, zones = random_problem(random, seed)
    sources, targets = zip(*itertools.product(LABELS, LABELS), strict=True)
    solver, pruner = sc.Solver(problem), insistent(problem)
    for cost in random_costs(random, 6, problem.size)[[0, 2, 1 + 4 * (seed % 2)]]:
        trips = [(cost, *pair) for pair in zip(sources, targets, strict=True)]
        batch = solver.solve_batch(cost=cost, source=sources, target=targets)
        singles = [pruner.solve(cost=c, source=s, target=t) for c, s, t in trips]
        assert_answers(problem, zones, trips, batch, singles)
        for x, solution in zip(batch.x, batch, strict=True):
            np.testing.assert_array_equal(x, solution.x if solution.has_x else np.nan)


@pytest.mark.parametrize("seed", range(24))
def test_a_row_of_costs_for_each_trip(seed):
    random = np.random.default_rng(seed)
    problem, zones = random_problem(random, seed)
    costs = random_costs(random, 12, problem.size)[random.integers(12, size=24)]
    sources, targets = ([LABELS[i] for i in row] for row in random.integers(9, size=(2, 24)))
    given = {"cost": costs, "source": sources, "target": targets}
    solvers = sc.Pruner(problem), sc.Solver(problem, time_limit=60)
    batches = [solver.solve_batch(given) for solver in solvers]
    trips = list(zip(*given.values(), strict=True))
    assert_answers(problem, zones, trips, *batches, pickle.loads(pickle.dumps(batches[0])))

    own = [(cost, problem.source, problem.target) for cost in costs]
    pruner = insistent(problem)
    singles = [pruner.solve(cost=cost) for cost in costs]
    assert_answers(problem, zones, own, singles, pruner.solve_batch(cost=costs))


@pytest.mark.parametrize("seed", range(8))
def test_a_linear_backend_agrees(seed):
    random = np.random.default_rng(seed)
    problem, zones = random_problem(random, seed)
    costs = random_costs(random, 10, problem.size).clip(None, 9)
    sources, targets = ([LABELS[i] for i in row] for row in random.integers(9, size=(2, 10)))
    for solver in (sc.Solver(problem, "highs"), sc.Pruner(problem, "highs")):
        batch = solver.solve_batch(cost=costs, source=sources, target=targets)
        assert_answers(problem, zones, zip(costs, sources, targets, strict=True), batch)
        trips = [(cost, problem.source, targets[0]) for cost in costs]
        assert_answers(problem, zones, trips, solver.solve_batch(cost=costs, target=targets[0]))
        own = [(costs[0], problem.source, problem.target)]
        assert_answers(problem, zones, own, [solver.solve(cost=costs[0])])


def test_a_linear_backend_refuses_a_closed_edge():
    solver = sc.Solver(sc.ShortestPath(["ab", "bc", "ac"], [1, 1, 5], "a", "c"), "highs")
    with pytest.raises(ValueError, match="closes the edge 'b->c'"):
        solver.solve(cost=[1, np.inf, 5])
    assert solver.solve().objective == 2


def test_a_backend_that_knows_one_pair_is_given_each_trip_as_a_problem():
    class Plain:
        @sc.hookimpl
        def secateur_solve(self, problem, values):
            length = truth(problem, [], values["cost"], problem.source, problem.target)[1]
            return sc.Solution("optimal", length)

    solver = sc.Solver(sc.ShortestPath(["ab", "bc", "ac"], [1, 2, 5], "a", "c"), Plain())
    batch = solver.solve_batch(source=["a", "b"], target=["b", "c"])
    assert [*batch.objective, solver.solve().objective] == [1, 2, 3]


def distances(problem, cost, sources):
    edges = np.array(problem.edges, np.int32)[cost < np.inf]
    matrix = sparse.csr_array((cost[cost < np.inf], edges.T), (len(problem.nodes),) * 2)
    return csgraph.dijkstra(matrix, indices=sources)


@pytest.mark.parametrize("kind", ["plain", "zeros", "closed", "scales"])
def test_many_trips_on_streets(kind):
    problem, random = generate.grid(20, 20, two_way=True), np.random.default_rng(0)
    solver = sc.Solver(problem)
    for _ in range(3):
        cost, chance = random.random((2, problem.size))
        cost *= {
            "plain": 1,
            "zeros": chance < 0.4,
            "closed": np.where(chance < 0.4, np.inf, 1),
            "scales": 10 ** (36 * chance - 18),
        }[kind]
        sources, targets = random.integers(400, size=(2, 300))
        batch = solver.solve_batch(cost=cost, source=sources, target=targets)
        lengths = distances(problem, cost, sources)[np.arange(300), targets]
        assert (batch.status == np.where(lengths < np.inf, "optimal", "infeasible")).all()
        for solution, *trip in zip(batch, sources, targets, lengths, strict=True):
            if solution.has_x:
                assert_route(problem, [], solution, cost, *trip)
        assert batch.work < 300 * 400 / 3  # A search would visit half the nodes.


def test_more_targets_than_are_kept_at_once():
    problem, random = generate.grid(60, 60, two_way=True), np.random.default_rng(0)
    cost, origins = problem.parameter("cost").default, random.integers(3600, size=100)
    which, targets = random.integers(100, size=20_000), random.integers(3600, size=20_000)
    sc.Solver(problem).solve_batch(source=origins)  # Loads the kernels.
    tracemalloc.start()
    batch = sc.Pruner(problem).solve_batch(source=origins[which], target=targets)
    copy = pickle.loads(pickle.dumps(batch))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.02 * 8 * len(batch) * problem.size
    np.testing.assert_allclose(copy.objective, distances(problem, cost, origins)[which, targets])
    assert_route(problem, [], copy[-1], cost, origins[which[-1]], targets[-1], batch.objective[-1])


def test_a_graph_without_a_small_hierarchy_is_searched():
    random = np.random.default_rng(0)
    edges = np.unique(random.integers(2000, size=(10_000, 2)), axis=0).tolist()
    cost = random.random(len(edges))
    problem = sc.ShortestPath(edges, cost, 0, 1, nodes=range(2000))
    batch = sc.Solver(problem).solve_batch(source=range(100))
    lengths = distances(problem, cost, range(100))[:, 1]
    np.testing.assert_allclose(np.nan_to_num(batch.objective, nan=np.inf), lengths)


@pytest.mark.parametrize("stacked", [False, True])
def test_trips_with_one_origin_and_equal_costs_share_a_search(stacked):
    problem = generate.grid(10, 10, two_way=True)
    costs = np.random.default_rng(0).random((2, problem.size))
    cost = costs[np.arange(100) % 2] if stacked else costs[0]
    pruner = sc.Pruner(problem)
    batch = pruner.solve_batch(cost=cost, source=44, target=range(100))
    assert batch.work <= 100 * (1 + stacked)
    assert (pruner.stats.solves, pruner.stats.work) == (100, batch.work)


def test_closures_in_a_pruned_stream():
    problem, random = generate.grid(15, 15, two_way=True), np.random.default_rng(0)
    pruner = insistent(problem)
    for _ in range(60):
        cost = problem.parameter("cost").default * random.uniform(0.9, 1.1, problem.size)
        cost[random.random(problem.size) < 0.05] = np.inf
        solution, length = pruner.solve(cost=cost), distances(problem, cost, 0)[-1]
        assert solution.has_x == (length < np.inf)
        if solution.has_x:
            assert solution.objective == pytest.approx(length, rel=1e-12)
            assert problem.objective(solution.x, {"cost": cost}) == pytest.approx(length)
    assert pruner.stats.full_solves < 40


def test_ways_to_give_nodes():
    import pandas as pd

    solver = sc.Solver(sc.load(nx.grid_2d_graph(3, 3), source=(0, 0), target=(2, 2), weight=None))
    ends = [(0, 1), (2, 1)]
    for several in (ends, tuple(ends), np.array(ends), pd.Series(ends, [7, 3]), iter(ends)):
        assert solver.solve_batch(source=(0, 2), target=several).objective.tolist() == [1, 3]
    assert solver.solve(target=np.array([1, 0])).route == [(0, 0), (1, 0)]
    assert solver.solve().objective == 4
    assert len(solver.solve_batch(source=[], target=[])) == 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"source": "ab"}, "the source 'ab' is not a node"),
        ({"target": ["a", "x"]}, "the target 'x' of instance 1 is not a node"),
        ({"target": [{}]}, "the target {} of instance 0 is not a node"),
        ({"source": ["a"], "target": ["a", "b"]}, "source has 1, target has 2"),
        ({"sourse": ["a"]}, "did you mean 'source'"),
        ({"cost": [[np.inf, -np.inf]]}, r"cost\[1\].*is -inf"),
        ({"cost": [[np.inf, np.nan]]}, r"cost\[1\].*NaN"),
        ({"cost": [[np.inf, 1e30]]}, r"cost\[1\].*or inf to close the edge"),
    ],
)
def test_bad_trips(given, message):
    with pytest.raises(ValueError, match=message):
        sc.Solver(sc.ShortestPath(["ab", "bc"], [1, 1], "a", "c")).solve_batch(given)
