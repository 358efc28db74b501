import itertools

import numpy as np
import pytest
import torch

import secateur as sc
from secateur import generate, learn
from toy import Cheapest, Scanner

GRID = generate.grid(3, 3)
PICK_TWO = sc.LinearProblem(np.ones(4), [[1, 1, 1, 1]], 2, 2, upper=1, sense="max")


def routes(problem):
    for x in itertools.product([0.0, 1.0], repeat=problem.size):
        flow = np.zeros(9)
        for (tail, head), used in zip(problem.edges, x, strict=True):
            flow[[tail, head]] += used, -used
        if flow.tolist() == [1, *[0] * 7, -1]:
            yield x


CASES = {
    "networkx": (GRID, "networkx", np.array(list(routes(GRID)))),
    "highs": (GRID, "highs", np.array(list(routes(GRID)))),
    "max": (PICK_TWO, "highs", np.array(sorted(set(itertools.permutations([0, 0, 1, 1]))))),
    "third party": (Cheapest(5), Scanner(), np.eye(5)),
}


@pytest.mark.parametrize("case", CASES)
def test_loss_gradient_and_regret_match_enumeration(case):
    problem, backend, points = CASES[case]
    predicted, true = np.random.default_rng(0).normal(size=(2, 30, problem.size))
    signed = problem.sign * points
    best, shifted = signed[(true @ signed.T).argmin(axis=1)], 2 * predicted - true
    expected = (shifted * best).sum(axis=1) - (shifted @ signed.T).min(axis=1)
    regret = ((signed[(predicted @ signed.T).argmin(axis=1)] - best) * true).sum(axis=1)

    loss = learn.SPOPlus(problem, backend=backend, reduction="none")
    tensor = torch.tensor(predicted, requires_grad=True)
    assert loss(tensor, true).detach().numpy() == pytest.approx(expected)
    assert torch.autograd.gradcheck(lambda p: loss(p[:3], true[:3]), tensor)
    assert learn.regret(problem, tensor, true, backend=backend) == pytest.approx(regret)
    assert (expected >= regret - 1e-9).all()


@pytest.mark.parametrize("backend", ["networkx", "highs"])
def test_zero_predictions_do_not_learn_the_truth_through_a_tie(backend):
    true = np.random.default_rng(0).random((30, GRID.size))
    assert np.mean([learn.regret(GRID, 0 * row, row, backend=backend) > 0 for row in true]) > 0.6
    after_perfect = [
        learn.regret(GRID, [row, 0 * row], [row, row], backend=backend) for row in true
    ]
    assert (np.array(after_perfect)[:, 1] > 0).mean() > 0.6
    assert (learn.regret(GRID, 0 * true, true, backend=backend) > 0).mean() > 0.6


@pytest.mark.parametrize("backend", ["networkx", "highs"])
@pytest.mark.parametrize("two_way", [False, True])
def test_training_lowers_held_out_regret(backend, two_way):
    problem = generate.grid(4, 4, two_way)
    features, costs = generate.costs_from_features(300, problem.size, noise=0.1)
    torch.manual_seed(0)
    model = torch.nn.Linear(5, problem.size)

    def regret():
        return learn.regret(
            problem, model(torch.tensor(features[200:]).float()), costs[200:]
        ).mean()

    before = regret()
    loss = learn.SPOPlus(problem, backend=backend)
    history = learn.fit(model, loss, features[:200], costs[:200], epochs=15, lr=0.05)
    assert len(history) == 15
    assert regret() < 0.3 * before


def test_a_key_that_is_reused_for_other_data_gets_no_stale_optimum():
    loss, true = learn.SPOPlus(PICK_TWO), torch.tensor([[4.0, 3, 2, 1]])
    assert loss(true, true, keys=["a"]) == 0
    assert loss(true.flip(1), true.flip(1), keys=["a"]) == 0
    assert loss(true, true, keys=["a"], row_lower=1, row_upper=1) == 0


def test_a_bad_instance_raises_with_its_index():
    loss, true = learn.SPOPlus(PICK_TWO), torch.ones(3, 4)
    with pytest.raises(ValueError, match="instance 1 has the status 'infeasible'"):
        loss(true, true, upper=[[1] * 4, [0] * 4, [1] * 4])
    with pytest.raises(ValueError, match=r"predicted cost\[0\] of instance 2 is inf"):
        loss(true / torch.tensor([[1], [1], [0]]), true)
    with pytest.raises(ValueError, match="'upper' must appear in the objective and nowhere else"):
        learn.SPOPlus(PICK_TWO, target="upper")


def test_examples_with_unrelated_costs_keep_to_their_own_warm_starts():
    problem = generate.transport(12, 12)
    features, costs = generate.costs_from_features(64, problem.size)
    loss = learn.SPOPlus(problem, backend="highs")
    learn.fit(torch.nn.Linear(5, problem.size), loss, features, costs, epochs=4)
    stats = loss.oracle.pruner.stats
    assert stats.full_solves > 0.9 * stats.solves
