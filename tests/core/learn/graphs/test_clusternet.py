import io
import itertools
import tracemalloc

import networkx as nx
import numpy as np
import pytest
import torch
from scipy import sparse

from secateur import learn
from secateur.learn import detect_communities, graphs, locate_facilities
from support import DATA, needs_data

BOTH = pytest.mark.parametrize("call", [detect_communities, locate_facilities])


def groups(partition):
    return sorted(map(sorted, nx.utils.groups(partition).values()))


def planted(seed):
    """Return a graph of three groups, a fifth of its edges, and features.

    The first three features tell the group, and the rest are noise.
    """
    random = np.random.default_rng(seed)
    whole = nx.planted_partition_graph(3, 30, 0.25, 0.01, seed=seed)
    seen = nx.create_empty_copy(whole)
    seen.add_edges_from(edge for edge in whole.edges if random.random() < 0.2)
    group, other = np.eye(3)[np.arange(90) // 30], random.normal(size=(90, 24))
    features = np.hstack([group, other])
    return whole, seen, features + 0.2 * random.standard_normal(features.shape)


def test_the_karate_club_reaches_its_known_optimum():
    graph = nx.karate_club_graph()
    found = detect_communities(graph, k=4, weight=None)
    assert list(found) == list(graph) and set(found.values()) == {0, 1, 2, 3}
    assert nx.community.modularity(graph, groups(found), weight=None) > 0.41  # The best is 0.4198.


def test_features_make_up_for_missing_edges():
    whole, seen, features = planted(0)
    score = graphs.Modularity(whole).value
    found = score(detect_communities(seen, features[:, :3], k=3, steps=60))
    assert found > score(detect_communities(seen, k=3, steps=60)) + 0.1


@pytest.mark.parametrize("seed", range(3))
def test_a_crowd_without_edges_does_not_take_a_community_for_itself(seed):
    graph = nx.disjoint_union_all([nx.star_graph(20)] * 4)
    graph.add_nodes_from(range(84, 300))
    features = np.zeros((300, 16))
    features[:84] = np.random.default_rng(seed).normal(size=(4, 16)).repeat(21, axis=0)
    found = detect_communities(graph, features, k=4, steps=60, seed=seed)
    assert graphs.Modularity(graph).value(found) == pytest.approx(3 / 4)


def test_max_cut_cuts_every_edge_of_a_bipartite_graph():
    graph = nx.bipartite.random_graph(25, 35, 0.2, seed=0)
    sides = learn.ClusterNet(2, "max-cut").solve(graph, fine_tune=40)
    assert all(sides[tail] != sides[head] for tail, head in graph.edges)


@pytest.mark.parametrize("seed", range(4))
def test_facilities_come_close_to_the_best_of_all_sets(seed):
    graph, random = (
        nx.connected_watts_strogatz_graph(24, 4, 0.1, seed=seed),
        np.random.default_rng(0),
    )
    graph = graph.to_directed() if seed % 2 else graph
    nx.set_edge_attributes(graph, {edge: random.uniform(1, 3) for edge in graph.edges}, "length")
    table = nx.floyd_warshall_numpy(graph, weight="length")
    best = min(table[list(s)].min(axis=0).max() for s in itertools.combinations(range(24), 3))
    found = locate_facilities(graph, k=3, weight="length", steps=30)
    assert len(set(found)) == 3 and table[found].min(axis=0).max() <= 1.15 * best


@pytest.mark.parametrize("seed", range(3))
def test_training_lowers_the_expected_distance(seed):
    model = learn.ClusterNet(4, "facility-location", seed=seed)
    history = model.fit(nx.barabasi_albert_graph(200, 1, seed=0))
    assert np.mean(history[-20:]) < 0.9 * np.mean(history[:5])


def test_a_model_carries_over_to_new_graphs_and_through_a_file():
    whole, seen, features = zip(*map(planted, range(6)), strict=True)
    shuffled = [nx.Graph(reversed(list(graph.edges))) for graph in whole]
    trained, raw, loaded = (learn.ClusterNet(3) for _ in range(3))
    trained.fit(seen[:4], features[:4], shuffled[:4], steps=120)
    raw.fit(seen[:4], features[:4], steps=0)
    torch.save(trained.state_dict(), file := io.BytesIO())
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for new in (4, 5):
        score, found = graphs.Modularity(whole[new]).value, trained.solve(seen[new], features[new])
        assert score(found) > max(0.45, score(raw.solve(seen[new], features[new])) + 0.05)
        assert loaded.solve(seen[new], features[new]) == found


def test_fine_tuning_helps_and_leaves_the_model_alone():
    model, graph = learn.ClusterNet(5), nx.barabasi_albert_graph(300, 3, seed=0)
    model.fit(nx.karate_club_graph(), steps=10)
    before, score = model.solve(graph), graphs.Modularity(graph).value
    assert score(model.solve(graph, fine_tune=100)) > score(before)
    assert model.solve(graph) == before


def test_an_objective_and_a_loop_of_the_users_own():
    class Halves(graphs.Objective):
        def loss(self, clusters):
            shares = clusters.assignments
            cut = ((1 - shares) * self.neighbour_sum(shares)).mean()
            return cut + 100 * shares.mean(dim=0).var()

    model, graph = learn.ClusterNet(2, Halves, sharpness=2).double(), nx.barbell_graph(8, 2)
    example, optimizer = model.prepare(graph), torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(40):
        optimizer.zero_grad()
        example.objective.loss(model(example)).backward()
        optimizer.step()
    assert groups(model.solve(graph)) == [list(range(9)), list(range(9, 18))]


@BOTH
def test_a_seed_fixes_the_answer_and_spares_the_callers_state(call):
    graph, state = nx.gnp_random_graph(60, 0.1, seed=0), torch.get_rng_state()
    first = call(graph, steps=3, seed=1)
    assert torch.equal(state, torch.get_rng_state())
    with torch.inference_mode(), torch.random.fork_rng(devices=[]):
        torch.rand(1)
        assert call(graph, steps=3, seed=1) == first


@pytest.mark.parametrize(
    "form",
    [np.ndarray.tolist, sparse.coo_matrix, torch.tensor, lambda x: torch.tensor(x).to_sparse()],
)
def test_features_come_in_any_form(form):
    graph, counts = nx.ring_of_cliques(3, 5), np.random.default_rng(0).poisson(0.3, (15, 9))
    assert detect_communities(graph, form(counts), 3, steps=3) == detect_communities(
        graph, counts, 3, steps=3
    )


@pytest.mark.parametrize("features", [None, np.zeros((15, 40)), np.full((15, 2), 0.1), range(15)])
@pytest.mark.parametrize("kind", [nx.Graph, nx.MultiDiGraph])
def test_cliques_are_found_with_features_that_say_little(features, kind):
    found = detect_communities(kind(nx.ring_of_cliques(3, 5)), features, 3, steps=20)
    assert groups(found) == np.arange(15).reshape(3, 5).tolist()


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_weights_decide_communities_in_any_unit(unit):
    graph = nx.complete_graph(10)
    weights = {(u, v): unit * (9 if u % 2 == v % 2 else 1) for u, v in graph.edges}
    nx.set_edge_attributes(graph, weights, "weight")
    assert groups(detect_communities(graph, k=2, steps=20)) == [[0, 2, 4, 6, 8], [1, 3, 5, 7, 9]]


def test_any_labels_isolated_nodes_and_self_loops():
    left, right = [(0, 1), "a", 2.5, frozenset()], [7, "b", b"c", (None,)]
    graph = nx.union(nx.complete_graph(left), nx.complete_graph(right))
    graph.add_edge("alone", "alone")
    found = detect_communities(graph, k=2, steps=20)
    assert list(found) == list(graph)
    assert [found[node] for node in left + right] == [0] * 4 + [1] * 4
    sites = locate_facilities(graph, k=3, steps=5)
    assert sites[0] in left and sites[1] in right and sites[2] == "alone"


def test_every_component_gets_a_facility_when_there_are_enough():
    graph = nx.path_graph(701)
    graph.add_nodes_from("abc")
    assert locate_facilities(graph, k=4, steps=3) == [350, "a", "b", "c"]


def test_strays_that_cannot_all_be_served_are_ignored():
    graph = nx.lollipop_graph(40, 40)
    graph.add_nodes_from("ab")
    assert locate_facilities(graph, k=1, steps=3)[0] in nx.center(nx.lollipop_graph(40, 40))


def test_in_a_fragmented_graph_the_large_parts_are_served():
    graph = nx.disjoint_union_all([nx.star_graph(size) for size in (2, 9, 2, 7, 0, 0)])
    assert locate_facilities(graph, k=2, steps=3) == [3, 16]


def test_in_a_fragmented_graph_reaching_more_nodes_outweighs_a_few_hops():
    graph = nx.disjoint_union(nx.path_graph(21), nx.star_graph(14))
    assert locate_facilities(graph, k=1, steps=3) == [10]


def test_paths_lead_from_facilities_to_nodes():
    assert locate_facilities(nx.path_graph(9, nx.DiGraph), k=1, steps=3) == [0]


def test_extreme_budgets_and_sizes():
    path = nx.path_graph(4)
    assert locate_facilities(path, k=9, steps=2) == [0, 1, 2, 3]
    assert groups(detect_communities(path, k=9, steps=20)) == [[0, 1], [2, 3]]
    assert set(detect_communities(path, k=1, steps=2).values()) == {0}
    assert locate_facilities(nx.empty_graph(1), k=1, steps=2) == [0]
    assert len(set(locate_facilities(nx.empty_graph(6), k=2, steps=2))) == 2


@BOTH
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "k must be a whole number, 1 or more"),
        ({"k": 2.5}, "k must be a whole number"),
        ({"k": 10**9}, "the limit is 1,000"),
        ({"graph": sparse.eye_array(200_000), "k": 1000}, "above the limit"),
        ({"steps": 0}, "steps must be"),
        ({"features": np.ones((4, 2))}, r"shape \(4, 2\).*3 nodes"),
        ({"features": [[0, 1], [2, np.nan], [3, 4]]}, "feature 1 of node 'b' is nan"),
        ({"features": sparse.csr_array([[0], [0], [np.inf]])}, "feature 0 of node 'c' is inf"),
        ({"features": list("xyz")}, "features must be an array of real numbers"),
        ({"features": {"a": [0], "c": [1]}}, "no row for node 'b'"),
        ({"weight": "length"}, "edge 'a' to 'b' has no weight 'length'"),
        ({"graph": nx.Graph([(1, 2, {"weight": -1})])}, "edge 1 to 2 is -1"),
        ({"graph": nx.Graph([(1, 2, {"weight": np.nan})])}, "edge 1 to 2 is nan"),
        ({"graph": nx.Graph([(1, 2, {"weight": "far"})])}, "'weight' must be an array of real"),
        ({"graph": nx.Graph()}, "no nodes"),
        ({"graph": [(0, 1)]}, "networkx graph"),
        ({"graph": sparse.csr_array((2, 3))}, "square"),
    ],
)
def test_bad_input_is_named(call, arguments, message):
    with pytest.raises(ValueError, match=message):
        call(**{"graph": nx.path_graph("abc")} | arguments)


def test_labelled_features_follow_their_nodes():
    pandas = pytest.importorskip("pandas")
    rows = np.random.default_rng(0).random((4, 3))

    def inputs(nodes, features):
        return learn.ClusterNet(2).prepare(nx.path_graph(nodes), features).features

    frame, expected = pandas.DataFrame(rows, index=list("abcd")), inputs("abcd", rows)
    assert inputs("abcd", frame[::-1]).equal(expected)
    assert inputs("abcd", dict(zip("dcba", rows[::-1], strict=True))).equal(expected)
    assert inputs([3, 1, 0, 2], pandas.DataFrame(rows)).equal(expected)
    with pytest.raises(ValueError, match="same label"):
        inputs("abcd", frame.rename({"d": "a"}))


def test_misuse_of_a_model_is_named():
    model, path = learn.ClusterNet(2), nx.path_graph(3)
    for message, call in {
        "did you mean 'max-cut'": lambda: learn.ClusterNet(2, "maxcut"),
        "subclass of Objective": lambda: learn.ClusterNet(2, len),
        "lr must be a positive": lambda: model.fit(path, lr=-1),
        "untrained": lambda: model.solve(path),
        "needs an edge": lambda: model.fit(nx.empty_graph(3)),
        "each of the 3 graphs": lambda: model.fit([path] * 3, np.eye(3)),
        "targets must be a list": lambda: model.fit([path] * 3, targets=path),
        "node 3 is in only one": lambda: model.fit(path, targets=nx.path_graph(4)),
        "has 0 features a node": lambda: model.fit([path] * 2, [np.eye(3), None]),
        "leaves out node 1": lambda: graphs.Modularity(path).value({0: 0}),
        "not a list": lambda: graphs.Modularity(path).value([{0, 1}, {2}]),
        "facility 9 is not": lambda: graphs.FacilityLocation(path).value([9]),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    model.fit(path, np.eye(3), steps=1)
    with pytest.raises(ValueError, match=r"has 2 features a node.* has 3"):
        model.solve(path, np.ones((3, 2)))


@BOTH
def test_memory_is_far_below_a_table_of_all_pairs(call):
    size = 20_000
    ends = np.random.default_rng(0).integers(size, size=(2, size // 2))
    graph = sparse.coo_array((np.ones(size // 2), ends), shape=(size, size))
    call(nx.path_graph(3), k=2, steps=1)  # Imports are not counted.
    tracemalloc.start()
    try:
        with torch.profiler.profile(profile_memory=True) as profile:
            call(graph + graph.T, k=2, steps=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < size**2 / 10
    assert peak < size**2 / 4


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_features_on_a_gpu():
    graph, features = nx.ring_of_cliques(3, 5), torch.eye(15, device="cuda")
    assert groups(detect_communities(graph, features, 3)) == np.arange(15).reshape(3, 5).tolist()
    assert [node // 5 for node in locate_facilities(graph, features, 3)] == [0, 1, 2]


@needs_data
def test_cora_from_two_fifths_of_its_edges():
    cora = np.load(DATA / "graphs" / "cora" / "cora.npz")
    whole, seen = nx.Graph(cora["edges"].tolist()), nx.empty_graph(2708)
    edges = np.random.default_rng(0).permutation(np.array(whole.edges))
    seen.add_edges_from(edges[: len(edges) * 2 // 5].tolist())
    assert nx.community.modularity(whole, groups(detect_communities(seen, cora["features"]))) > 0.58
