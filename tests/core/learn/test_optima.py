"""Optima that the caller supplies, and the kNN targets that are such."""

import numpy as np
import pytest
import torch

import secateur as sc
from secateur import generate, learn

GRID = generate.grid(3, 3)
FEATURES, COSTS = generate.costs_from_features(40, GRID.size)
OPTIMA = sc.Solver(GRID).solve_batch(cost=COSTS).x


@pytest.mark.parametrize("method", [learn.SPOPlus, learn.MAP, learn.CaVE])
def test_supplied_optima_give_the_same_loss_and_gradient(method):
    def evaluate(**given):
        predicted = torch.tensor(COSTS[::-1].copy(), requires_grad=True)
        value = method(GRID)(predicted, COSTS, **given)
        return value, *torch.autograd.grad(value, predicted)

    torch.testing.assert_close(evaluate(optima=OPTIMA), evaluate())
    assert evaluate(optima=OPTIMA[[0] * 40])[0] != evaluate()[0]


def test_fit_never_solves_for_optima_that_it_was_given():
    asked = set()

    def cheapest(cost):
        asked.add(cost.tobytes())
        return cost == cost.min()

    loss = learn.SPOPlus(sc.LinearObjective(cost=np.ones(GRID.size)), backend=cheapest)
    optima = COSTS.min(axis=1, keepdims=True) == COSTS
    learn.fit(torch.nn.Linear(5, GRID.size), loss, FEATURES, COSTS, 2, optima=optima)
    assert asked and asked.isdisjoint(row.tobytes() for row in COSTS)
    with pytest.raises(ValueError, match="40 predictions but 3 optima"):
        loss(COSTS, COSTS, optima=optima[:3])
    with pytest.raises(ValueError, match="optima go with true values"):
        loss(COSTS, optima=optima)


def test_knn_targets_match_their_definition():
    problem = sc.LinearProblem(np.ones(GRID.size), np.ones((1, GRID.size)), upper=1)
    wanted = np.random.default_rng(0).integers(1, 5, (40, 1))
    features = FEATURES.copy()
    features[1] = features[0]  # A twin is a neighbour, and an example is not its own.
    mixed, optima = learn.knn_targets(
        problem, features, COSTS, k=3, weight=0.7, known={"row_lower": wanted}
    )
    distances = np.linalg.norm(features[:, None] - features, axis=2) + np.diag([np.inf] * 40)
    ranked = np.sort(distances, axis=1)
    for row in np.flatnonzero(ranked[:, 2] < ranked[:, 3]):
        each = 0.7 * COSTS[row] + 0.3 * COSTS[distances[row].argsort()[:3]]
        assert mixed[row] == pytest.approx(each.mean(axis=0))
        assert optima[row] == pytest.approx((each.argsort().argsort() < wanted[row]).mean(axis=0))
    with pytest.raises(ValueError, match="k must be below"):
        learn.knn_targets(problem, features, COSTS, k=40)
