"""Training on routes, with a pair of nodes for each example."""

from functools import partial

import networkx as nx
import numpy as np
import pytest
import torch

import secateur as sc
from secateur import learn

METHODS = {
    "SPO+": learn.SPOPlus,
    "PG": partial(learn.PerturbationGradient, step=2),
    "Fenchel-Young": learn.FenchelYoung,
    "perturbed": learn.PerturbedLayer,
    "blackbox": learn.BlackboxLayer,
    "AI-MLE": learn.AdaptiveImplicitMLELayer,
    "NCE": learn.NCE,
    "listwise": learn.ListwiseRanking,
    "Frank-Wolfe": learn.FrankWolfeLayer,
    "CaVE": learn.CaVE,
    "QP": partial(learn.QPLayer, gamma=2),
}
STREETS = nx.grid_2d_graph(3, 3).to_directed()
SOURCES = [(0, 0), (2, 1), (1, 1), (0, 2), (2, 1)]
TARGETS = [(2, 2), (0, 1), (1, 1), (2, 0), (0, 1)]
TRIPS = {"source": SOURCES, "target": TARGETS}


def between(source, target):
    return sc.load(STREETS, source=source, target=target, weight=None)


def as_loss(method):
    return method if isinstance(method, learn.loss.Loss) else learn.DecisionLoss(method)


def gradient(loss, predicted, true, **known):
    torch.manual_seed(0)
    predicted = torch.tensor(predicted, requires_grad=True)
    loss(predicted, true, **known).backward()
    return predicted.grad.numpy()


@pytest.mark.parametrize("name", METHODS)
def test_a_trip_is_trained_on_like_a_problem_of_its_own(name):
    predicted, true = np.random.default_rng(0).uniform(1, 9, (2, 6, STREETS.size()))
    ends = {"source": [(2, 1)] * 6, "target": (0, 0)}
    own = gradient(as_loss(METHODS[name](between((2, 1), (0, 0)))), predicted, true)
    given = gradient(as_loss(METHODS[name](between((0, 0), (2, 2)))), predicted, true, **ends)
    np.testing.assert_allclose(given, own, atol=1e-6)


@pytest.mark.filterwarnings("ignore:every gradient")  # Of the trip that stays where it is.
@pytest.mark.parametrize("name", ["SPO+", "PG", "CaVE", "QP"])
def test_each_example_has_its_own_trip(name):
    predicted, true = np.random.default_rng(0).uniform(1, 9, (2, 5, STREETS.size()))
    together = gradient(as_loss(METHODS[name](between((0, 0), (0, 1)))), predicted, true, **TRIPS)
    for row, pair in enumerate(zip(SOURCES, TARGETS, strict=True)):
        alone = gradient(as_loss(METHODS[name](between(*pair))), predicted[row], true[row])
        np.testing.assert_allclose(5 * together[row], alone, atol=1e-6)


@pytest.mark.parametrize("ties", ["solver", "worst"])
def test_regret_of_trips(ties):
    predicted, true = np.random.default_rng(1).uniform(1, 9, (2, 5, STREETS.size()))
    regrets = learn.regret(between((0, 0), (0, 1)), predicted, true, known=TRIPS, ties=ties)
    graph = STREETS.copy()
    for regret, guess, times, *pair in zip(regrets, predicted, true, *TRIPS.values(), strict=True):
        for name, costs in (("guess", guess), ("time", times)):
            nx.set_edge_attributes(graph, dict(zip(graph.edges, costs, strict=True)), name)
        taken = nx.path_weight(graph, nx.dijkstra_path(graph, *pair, "guess"), "time")
        assert regret == pytest.approx(taken - nx.dijkstra_path_length(graph, *pair, "time"))
    assert regrets.max() > 0


def test_predictions_are_clipped_only_for_a_cycle_on_the_trips_way():
    problem = sc.ShortestPath(["ab", "ab", "bc", "cd", "dc"], np.ones(5), "a", "b")
    predicted = np.tile([-1.0, -2, 1, -3, 1], (2, 1))
    x = learn.BlackboxLayer(problem)(torch.tensor(predicted), target=["b", "d"])
    assert x[0].tolist() == [0, 1, 0, 0, 0] and x[1].tolist() == [1, 0, 1, 1, 0]


@pytest.mark.parametrize("method", [learn.SPOPlus, learn.NCE, learn.FenchelYoung])
def test_fit_learns_times_from_trips(method):
    random, nodes = np.random.default_rng(0), list(STREETS)
    features = random.random((240, 3))
    times = 1 + features @ random.exponential(3, (3, STREETS.size()))
    sources, targets = ([nodes[i] for i in row] for row in random.integers(9, size=(2, 240)))
    known, problem = {"source": sources, "target": targets}, between((0, 0), (0, 1))
    torch.manual_seed(0)
    model = torch.nn.Linear(3, problem.size, dtype=torch.float64)
    torch.nn.init.constant_(model.bias, 3)
    before = learn.regret(problem, model(torch.tensor(features)), times, known=known).mean()
    labels = {"targets": times, "validation": 0.2}
    if method is learn.FenchelYoung:
        labels = {"decisions": sc.Solver(problem).solve_batch(known, cost=times).x}
    learn.fit(model, method(problem), features, known=known, epochs=8, lr=0.1, **labels)
    after = learn.regret(problem, model(torch.tensor(features)), times, known=known).mean()
    assert after < 0.5 * before


def test_training_refuses_closed_edges_and_misplaced_targets():
    problem, ones = between((0, 0), (2, 2)), np.ones((2, STREETS.size()))
    with pytest.raises(ValueError, match=r"true cost\[0\].* is inf"):
        learn.SPOPlus(problem)(torch.tensor(ones), ones * np.inf)
    with pytest.raises(ValueError, match="goes in known="):
        learn.regret(problem, ones, ones, source=SOURCES[:2], target=TARGETS[:2])
