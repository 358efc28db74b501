"""Objectives and the network's parts, against networkx, enumeration and dense algebra."""

import itertools

import networkx as nx
import numpy as np
import pytest
import torch
from scipy import sparse

from secateur.learn.graphs import Clusters, FacilityLocation, MaxCut, Modularity, read_graph
from secateur.learn.graphs.distances import Distances, _best_swap
from secateur.learn.graphs.facilities import expected_distance
from secateur.learn.graphs.features import Summary, structural_features
from secateur.learn.graphs.gcn import GCN, propagation
from secateur.learn.graphs.operators import SparseOperator

KINDS = [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph]


def random_graph(kind, seed=0, size=12):
    """Labels out of order, and parallel edges and zero weights where the kind has them."""
    random, graph = np.random.default_rng(seed), kind()
    graph.add_nodes_from(f"n{number}" for number in random.permutation(size))
    for _ in range(5 * size):
        tail, head = random.choice(size, 2, replace=False)
        graph.add_edge(f"n{tail}", f"n{head}", weight=int(random.integers(8)))
    return graph


@pytest.mark.parametrize("kind", KINDS)
def test_partition_objectives_agree_with_networkx(kind):
    graph, labels = random_graph(kind), np.random.default_rng(1).integers(3, size=12)
    partition = dict(zip(graph, labels, strict=True))
    hard = Clusters(torch.eye(3).double()[labels], None, None)
    modularity = nx.community.modularity(graph, nx.utils.groups(partition).values())
    assert Modularity(graph).value(partition) == pytest.approx(modularity)
    assert Modularity(graph).loss(hard).item() == pytest.approx(-modularity)
    cut = sum(w for u, v, w in graph.edges(data="weight") if partition[u] != partition[v])
    assert MaxCut(graph).value(partition) == cut
    assert MaxCut(graph).loss(hard).item() == pytest.approx(-cut / graph.size("weight"))


@pytest.mark.parametrize("objective", [Modularity, MaxCut])
@pytest.mark.parametrize("kind", KINDS)
def test_no_single_move_improves_a_decided_partition(objective, kind):
    objective, random = objective(random_graph(kind)), np.random.default_rng(0)
    found = objective.decide(Clusters(torch.tensor(random.random((12, 3))), None, None), random)
    moved = [objective.value(found | {node: part}) for node in found for part in range(3)]
    assert max(moved) == pytest.approx(objective.value(found))


@pytest.mark.parametrize("kind", KINDS)
def test_the_largest_distance_agrees_with_networkx(kind):
    graph = random_graph(kind)
    for chosen in itertools.combinations(list(graph)[:5], 2):
        lengths = nx.multi_source_dijkstra_path_length(graph, set(chosen))
        assert FacilityLocation(graph).value(chosen) == max(lengths.get(n, np.inf) for n in graph)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
def test_a_matrix_is_read_as_its_graph(kind):
    graph = random_graph(kind)
    read = read_graph(nx.to_scipy_sparse_array(graph))
    assert read.directed == graph.is_directed()
    assert (read.strengths.toarray() == nx.to_numpy_array(graph)).all()


@pytest.mark.parametrize("objective", [Modularity, MaxCut, FacilityLocation])
@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
def test_losses_match_finite_differences(objective, kind):
    loss = objective(random_graph(kind)).loss
    scores = torch.tensor(np.random.default_rng(0).random((12, 3)) / 10, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: loss(Clusters(x, x, None)), scores)
    assert torch.autograd.grad(loss(Clusters(scores, scores, None)), scores)[0].abs().max() > 1e-4


def test_the_expected_distance_agrees_with_enumeration():
    random = np.random.default_rng(0)
    lengths, chances, expected = random.random((3, 5)).round(1), random.random(5), 0
    for opened in map(np.array, itertools.product([False, True], repeat=5)):
        chance = np.where(opened, chances, 1 - chances).prod()
        expected += chance * lengths[:, opened].min(axis=1, initial=1)
    found = expected_distance(torch.tensor(lengths), torch.tensor(chances))
    assert found.numpy() == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(6))
def test_the_best_swap_agrees_with_enumeration(seed):
    k = 1 + seed % 3
    distances = Distances(read_graph(random_graph(KINDS[seed % 2], seed)), k)

    def cost(leaving, entering):
        return distances.cost(distances.to_nearest([*{*range(k)} - {leaving}, entering]))

    swap = _best_swap(np.arange(k), list(distances.table(np.arange(12))), [], distances.cap)
    assert cost(*swap) == min(itertools.starmap(cost, itertools.product(range(k), range(k, 12))))


def test_the_sparse_network_equals_the_dense_formula():
    graph, features = random_graph(nx.Graph), torch.tensor(np.random.default_rng(0).random((12, 4)))
    dense = torch.tensor(nx.to_numpy_array(graph)) + torch.eye(12)
    dense = dense / dense.sum(0).outer(dense.sum(0)).sqrt()
    gcn = GCN(4, 5, 3, noise=1.0).double().eval()
    found = gcn(propagation(read_graph(graph).strengths, features), features)
    assert torch.allclose(found, dense @ (dense @ features @ gcn.first).relu() @ gcn.second)


def test_a_sparse_product_matches_finite_differences():
    dense = torch.ones(5, 2, dtype=torch.float64, requires_grad=True)
    operator = SparseOperator(sparse.csr_array(np.arange(15).reshape(3, 5) % 4), dense)
    assert torch.autograd.gradcheck(operator.__matmul__, dense)


def test_the_summary_spans_the_principal_components():
    random = np.random.default_rng(0)
    table = random.normal(size=(80, 3)) @ random.normal(size=(3, 40)) + random.random((80, 40))
    summary = Summary(3)
    summary.learn([table], random)
    found = summary(table, sparse.csr_array((80, 80)), random)
    leading = np.linalg.svd((table - table.mean(axis=0)) / table.std(axis=0))[0][:, :3]
    assert abs(leading.T @ found) / np.linalg.norm(found, axis=0) == pytest.approx(
        np.eye(3), abs=1e-3
    )
    assert (found**2).sum(axis=1).mean() == pytest.approx(1)


def test_structural_features_tell_planted_groups_apart():
    links = read_graph(nx.planted_partition_graph(3, 40, 0.4, 0.01, seed=0)).strengths
    features = structural_features(links, 3, np.random.default_rng(0))
    assert ((features @ features.T > 1.5) == np.kron(np.eye(3), np.ones((40, 40)))).all()
