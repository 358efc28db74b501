import itertools

import networkx as nx
import numpy as np
import pytest

import secateur as sc
from secateur import generate
from support import insistent

KINDS = [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph]


def truth(problem, cost):
    """Return the status and length by networkx's Bellman-Ford, on the nodes that are on the way."""
    graph = nx.MultiDiGraph()
    graph.add_nodes_from(problem.nodes)
    for (tail, head), weight in zip(problem.edges, cost, strict=True):
        graph.add_edge(tail, head, weight=weight)
        if not problem.directed:
            graph.add_edge(head, tail, weight=weight)
    source, target = problem.source, problem.target
    if not nx.has_path(graph, source, target):
        return "infeasible", np.nan
    on_way = (nx.descendants(graph, source) | {source}) & (nx.ancestors(graph, target) | {target})
    graph = graph.subgraph(on_way).copy()
    if nx.negative_edge_cycle(graph):
        return "unbounded", np.nan
    return "optimal", nx.single_source_bellman_ford_path_length(graph, source)[target]


def assert_shortest(problem, solution, cost):
    status, length = truth(problem, cost)
    assert solution.status == status
    if status == "optimal":
        assert solution.objective == pytest.approx(length) == cost @ solution.x
        route = solution.route
        assert (route[0], route[-1]) == (problem.source, problem.target)
        assert len(set(route)) == len(route) == solution.x.sum() + 1
        for step, edge in zip(itertools.pairwise(route), solution.edges, strict=True):
            assert problem.edges[edge] in ([step] if problem.directed else [step, step[::-1]])


@pytest.mark.parametrize("seed", range(48))
def test_random_graphs_with_ties_loops_and_negative_costs(seed):
    random, graph = np.random.default_rng(seed), KINDS[seed % 4]()
    labels = [0, "a", (1, 2), 3.5, frozenset(), "0", -1, "z"]
    graph.add_nodes_from(labels)
    for ends in random.integers(8, size=(random.integers(1, 22), 2)):
        if seed % 3 or ends[0] != ends[1]:
            graph.add_edge(*(labels[end] for end in (ends if seed % 3 else sorted(ends))))
    problem = sc.load(graph, source=labels[0], target=labels[random.integers(8)], weight=None)
    costs = random.integers(0, 5, (24, problem.size)) * 1.0
    costs[12:] -= 3 * (random.random(costs[12:].shape) < 0.15)
    for solver in (sc.Solver(problem), insistent(problem), sc.Pruner(problem, "highs")):
        answers = [solver.solve(cost=cost) for cost in costs]
        batch = solver.solve_batch(cost=costs)
        for cost, single, batched, x in zip(costs, answers, batch, batch.x, strict=True):
            assert_shortest(problem, single, cost)
            assert_shortest(problem, batched, cost)
            np.testing.assert_array_equal(x, batched.x if batched.has_x else np.nan)


@pytest.mark.parametrize("batched", [False, True])
def test_a_long_stream_through_noise_shifts_outliers_and_scales(batched):
    problem, random = generate.grid(25, 25, two_way=True), np.random.default_rng(0)
    usual = problem.parameter("cost").default
    costs = usual * random.uniform(0.9, 1.1, (400, problem.size))
    costs[100:150] *= random.uniform(0.1, 3, problem.size)
    costs[150:200] *= random.random((50, problem.size)) > 0.02
    costs[200:250] *= 1e-10
    costs[250:300] *= 1e10
    costs[300:320] = random.exponential(size=(20, problem.size))
    pruner = insistent(problem)
    if batched:
        found = pruner.solve_batch(cost=costs)
    else:
        found = [pruner.solve(cost=cost) for cost in costs]
    graph = nx.DiGraph()
    for cost, solution in zip(costs, found, strict=True):
        graph.add_weighted_edges_from(
            (*e, w) for e, w in zip(problem.edges, cost.tolist(), strict=True)
        )
        length = nx.dijkstra_path_length(graph, problem.source, problem.target)
        assert [solution.objective, cost @ solution.x] == pytest.approx(
            [length] * 2, rel=1e-12, abs=0
        )
    assert pruner.stats.repairs > 20 and pruner.stats.full_solves < 100


def test_learning_shrinks_the_search():
    streets = generate.grid(40, 40, two_way=True)
    usual = streets.parameter("cost").default
    problem = sc.ShortestPath(streets.edges, usual, 20 * 40 + 5, 20 * 40 + 35)
    costs = usual * np.random.default_rng(0).uniform(0.95, 1.05, (200, problem.size))
    pruner = sc.Pruner(problem, timed=False)
    pruner.solve_batch(cost=costs)
    assert pruner.stats.repairs < 50
    assert pruner.stats.work < 0.3 * sc.Solver(problem).solve_batch(cost=costs).work


@pytest.mark.parametrize("seed", range(5))
def test_a_wrong_memory_costs_only_time(seed):
    problem, random = generate.grid(6, 6, two_way=True), np.random.default_rng(seed)
    pruner = insistent(problem)
    for cost in random.random((10, problem.size)):
        order = random.permutation(36) if seed else np.zeros(36, int)
        pruner.memory.arrays.update(order=order, floor=5 * random.normal(size=problem.size))
        pruner.memory.scratch = None
        assert_shortest(problem, pruner.solve(cost=cost), cost)


def test_a_cycle_of_cost_zero_is_not_negative():
    edges = [("s", "a"), ("a", "b"), ("b", "c"), ("c", "a"), ("a", "t")]
    solution = sc.Solver(sc.ShortestPath(edges, [0.7, 0.1, 0.2, -(0.1 + 0.2), 1], "s", "t")).solve()
    assert solution.route == ["s", "a", "t"]


def test_a_time_limit_stops_a_search():
    problem = generate.grid(5, 5, two_way=True)
    assert sc.Solver(problem, time_limit=0).solve().status == "limit"
    batch = sc.Pruner(problem, time_limit=10).solve_batch(cost=np.ones((30, problem.size)))
    assert set(batch.objective) == {8}
