"""Influence maximisation against the exact spread, found by enumerating live edges."""

import itertools

import networkx as nx
import numpy as np
import pytest

import secateur as sc
from secateur.problems import influence

EDGES = [
    ("a", 1, 0.9),
    ("a", 1, 0.2),
    (1, (2, 3), 0.5),
    ((2, 3), "a", 0.1),
    (1, 1, 0.5),
    ("far", 2.5, 0.7),
    ("off", 2.5, 1.0),
]


def exact_spread(graph, seeds):
    edges, total = list(graph.edges(data="p")), 0.0
    for alive in itertools.product([False, True], repeat=len(edges)):
        world = nx.create_empty_copy(graph)
        world.add_edges_from(edge[:2] for edge in itertools.compress(edges, alive))
        chance = np.prod([p if on else 1 - p for (*_, p), on in zip(edges, alive, strict=True)])
        total += chance * len(set(seeds).union(*(nx.descendants(world, s) for s in seeds)))
    return total


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_the_chosen_nodes_spread_as_far_as_stated_and_as_any_pair(kind):
    graph = kind()
    graph.add_node("isolated")
    graph.add_weighted_edges_from(EDGES, weight="p")
    solution = sc.Solver(sc.Influence(graph, 2, "p", samples=100_000)).solve()
    spread = exact_spread(graph, solution.items)
    assert solution.objective == pytest.approx(spread, rel=0.01)
    assert spread >= 0.99 * max(exact_spread(graph, s) for s in itertools.combinations(graph, 2))
    assert set(itertools.compress(graph, solution.x)) == set(solution.items)


def test_the_seed_fixes_the_cascades():
    graph = nx.karate_club_graph()
    a, b, c = (sc.Solver(sc.Influence(graph, 2, seed=s)).solve().objective for s in (1, 1, 2))
    assert a == b != c


def test_a_graph_without_edges_reaches_only_the_chosen():
    assert sc.Solver(sc.Influence(nx.empty_graph(4), 3)).solve().objective == pytest.approx(3)


def test_weak_influence_gets_enough_samples_not_to_be_overstated():
    # On a ring every node reaches 1 + 2 (p + p^2 + ...) nodes, so greedy can only chase noise.
    solution = sc.Solver(sc.Influence(nx.cycle_graph(1000), 5, 0.2)).solve()
    assert solution.objective == pytest.approx(5 * 1.5, rel=0.08)


def test_large_cascades_stay_within_the_limit(monkeypatch):
    monkeypatch.setattr(influence, "MAX_ENTRIES", 1000)
    graph = nx.path_graph(50)
    problem = sc.Influence(graph, 1, 1.0)
    assert problem.parameter("probabilities").shape == (50, 20)
    assert sc.Solver(problem).solve().objective == 50
    with pytest.raises(ValueError, match="ask for fewer"):
        sc.Influence(graph, 1, 1.0, samples=21)


@pytest.mark.parametrize(
    ("graph", "arguments", "message"),
    [
        (nx.Graph(), {}, "no nodes"),
        (np.eye(2), {}, "networkx graph"),
        (nx.path_graph(2), {"probability": 2}, "from 0 to 1"),
        (nx.path_graph(2), {"probability": "p"}, "'p' of edge 0 to 1 is missing"),
        (nx.Graph([(0, 1, {"p": np.nan})]), {"probability": "p"}, "edge 0 to 1 is nan"),
        (nx.path_graph(2), {"samples": 0}, "samples must be"),
        (nx.path_graph(2), {"samples": 10**12}, "the limit is"),
    ],
)
def test_bad_input_names_its_cause(graph, arguments, message):
    with pytest.raises(ValueError, match=message):
        sc.Influence(graph, 1, **arguments)
