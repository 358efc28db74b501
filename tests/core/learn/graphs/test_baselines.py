import itertools

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from secateur.learn.graphs import FacilityLocation, Modularity, baselines
from secateur.learn.graphs.baselines.learned import EndToEnd

CLASSICAL = [baselines.cnm, baselines.louvain, baselines.newman, baselines.spectral]


def communities(partition):
    return {frozenset(group) for group in nx.utils.groups(partition).values()}


@pytest.mark.parametrize("method", [*CLASSICAL, baselines.end_to_end])
def test_planted_groups_are_recovered(method):
    graph = nx.planted_partition_graph(4, 55, 0.3, 0.002, seed=0)
    found = communities(method(graph, k=4))
    assert all(any(len(one ^ true) <= 2 for one in found) for true in graph.graph["partition"])


@pytest.mark.parametrize(
    ("method", "k", "published"),
    [
        (baselines.cnm, 3, 0.381),
        (baselines.newman, 2, 0.371),
        (baselines.newman, 9, 0.393),
        (baselines.louvain, 4, 0.419),
    ],
)
def test_the_karate_club_scores_as_published(method, k, published):
    graph = nx.karate_club_graph()
    found = communities(method(graph, k, weight=None))
    assert nx.community.modularity(graph, found, weight=None) == pytest.approx(published, abs=0.004)


@pytest.mark.parametrize("method", CLASSICAL)
def test_many_components_are_shared_out_evenly(method):
    graph = nx.disjoint_union_all([nx.complete_graph(size) for size in (8, 8, 3, 3, 3, 3, 1)])
    found = method(nx.relabel_nodes(graph, str), 2)
    assert set(found.values()) == {0, 1} and found["0"] != found["8"]
    assert Modularity(graph).value({int(node): part for node, part in found.items()}) > 0.45


@pytest.mark.parametrize("method", CLASSICAL)
def test_weights_directions_and_extreme_budgets(method):
    graph = nx.DiGraph(
        (u, v, {"w": 9 if u % 2 == v % 2 else 1}) for u, v in nx.complete_graph(6).edges
    )
    assert communities(method(graph, 2, weight="w")) == {frozenset({0, 2, 4}), frozenset({1, 3, 5})}
    assert set(method(graph, 1).values()) == {0}
    assert list(method(graph, 50)) == list(graph)
    with pytest.raises(ValueError, match="k must be"):
        method(graph, 0)
    with pytest.raises(ValueError, match="needs an edge"):
        method(nx.empty_graph(3), 2)


@pytest.mark.parametrize("seed", range(5))
def test_greedy_and_gonzalez_follow_their_definitions(seed):
    graph, random = (
        nx.connected_watts_strogatz_graph(16, 4, 0.2, seed=seed),
        np.random.default_rng(0),
    )
    nx.set_edge_attributes(
        graph, {edge: int(random.integers(1, 9)) for edge in graph.edges}, "weight"
    )
    table = nx.floyd_warshall_numpy(graph)

    def cost(chosen):
        nearest = table[list(chosen)].min(axis=0)
        return nearest.max(), nearest.sum()

    greedy, farthest = baselines.greedy(graph, 3), baselines.gonzalez(graph, 3, seed=seed)
    for count in range(3):
        assert cost(greedy[: count + 1]) == min(cost([*greedy[:count], node]) for node in graph)
    for count in (1, 2):
        assert table[farthest[:count], farthest[count]].min() == cost(farthest[:count])[0]
    assert cost(farthest)[0] <= 2 * min(map(cost, itertools.combinations(graph, 3)))[0]


@pytest.mark.parametrize("method", [baselines.greedy, baselines.gonzalez])
def test_placement_reaches_every_component(method):
    graph = nx.union(nx.path_graph(30), nx.empty_graph("ab"))
    assert FacilityLocation(graph).value(method(graph, 3)) < np.inf
    assert set(method(graph, 99)) == set(graph)


def test_baselines_over_all_pairs_refuse_huge_graphs():
    huge = sparse.eye_array(200_001, k=1)
    with pytest.raises(ValueError, match="10,000 nodes at most"):
        baselines.greedy(huge)
    with pytest.raises(ValueError, match="200,000 nodes at most"):
        baselines.predict_links(huge)


@pytest.mark.parametrize("objective", ["modularity", "facility-location"])
def test_the_end_to_end_network_really_trains(objective):
    model = EndToEnd(4, objective)
    before = [weights.detach().clone() for weights in model.parameters()]
    history = model.fit(nx.barabasi_albert_graph(150, 2, seed=0), steps=80)
    assert np.mean(history[-10:]) < np.mean(history[:3]) - 0.03
    assert not any(map(np.allclose, before, (weights.detach() for weights in model.parameters())))


def test_predicted_links_are_new_and_trained_to_be_right():
    random, group = np.random.default_rng(0), np.arange(150) // 50
    seen = nx.convert_node_labels_to_integers(
        nx.planted_partition_graph(3, 50, 0.05, 0.001, seed=0)
    )
    features = np.hstack([np.eye(3)[group], random.normal(size=(150, 29))])
    old, right = seen.number_of_edges(), []
    for steps in (0, 100):
        found = baselines.predict_links(seen, features, steps=steps)
        edges = list(zip(found.tails.tolist(), found.heads.tolist(), strict=True))
        assert edges[:old] == list(seen.edges) and len(set(edges)) == len(edges) >= old + 150
        assert (found.tails < found.heads).all()
        right.append(np.mean(group[found.tails[old:]] == group[found.heads[old:]]))
    assert right[1] > max(right[0], 0.95)
    assert list(baselines.louvain(found, 3)) == list(seen)


def test_a_complete_graph_has_no_links_to_predict():
    assert len(baselines.predict_links(nx.complete_graph(3), steps=1).tails) == 3
