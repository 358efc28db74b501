"""Models whose rows hold a huge entry beside ordinary ones, against finite differences."""

import numpy as np
import pytest
import torch

import secateur as sc
from secateur import learn

pytestmark = pytest.mark.filterwarnings("ignore:every gradient")


def lot_sizing(M, random, periods=6):
    """Make, store and set up in each period, with make <= M * set up."""
    eye, demand = np.eye(periods), random.uniform(10, 100, periods)
    A = np.block([[eye, np.eye(periods, k=-1) - eye, 0 * eye], [eye, 0 * eye, -M * eye]])
    cost = random.uniform([1, 0.1, 50], [5, 1, 300], (periods, 3)).T.ravel()
    sides = np.r_[demand, [-np.inf] * periods], np.r_[demand, [0] * periods]
    integer = np.arange(3 * periods) >= 2 * periods
    return sc.LinearProblem(cost, A, *sides, 0, np.where(integer, 1, np.inf), integer)


def facilities(M, random):
    """Three sites serve four customers. The rows of one site are all but parallel."""
    links = np.c_[np.eye(12), -M * np.eye(3).repeat(4, axis=0)]
    A = np.r_[np.c_[np.tile(np.eye(4), 3), np.zeros((4, 3))], links]
    cost = np.r_[random.uniform(1, 90, 12), random.uniform(50, 300, 3)]
    sides = np.r_[random.uniform(10, 100, 4), [-np.inf] * 12], np.r_[[np.inf] * 4, [0] * 12]
    integer = np.arange(15) >= 12
    return sc.LinearProblem(cost, A, *sides, 0, np.where(integer, 1, 70), integer)


def one_machine(M, random):
    """Of each two jobs, one ends before the other starts. M is in the sides too."""
    first, second = np.triu_indices(4, 1)
    lengths, order = random.uniform(1, 9, 4), np.c_[np.eye(4)[first] - np.eye(4)[second]]
    A = np.block([[order, M * np.eye(6)], [-order, -M * np.eye(6)]])
    integer, sides = np.arange(10) >= 4, np.r_[M - lengths[first], -lengths[second]]
    cost = random.normal(0, 4, 10)
    return sc.LinearProblem(cost, A, -np.inf, sides, 0, np.where(integer, 1, 60), integer)


def assert_rows_hold(problem, x):
    activity, allowed = problem.A @ x, 1e-9 * (abs(problem.A) @ abs(x))
    assert (activity >= problem.defaults.row_lower - allowed).all()
    assert (activity <= problem.defaults.row_upper + allowed).all()


@pytest.mark.parametrize("M", [1e4, 1e6, 1e8, 1e10])
@pytest.mark.parametrize("model", [lot_sizing, facilities, one_machine])
def test_gradients_by_the_cost_match_differences(model, M):
    for seed, gamma in enumerate((0.5, 20.0)):
        random = np.random.default_rng(seed)
        problem = model(M, random)
        layer, weights = (
            learn.QPLayer(problem, gamma),
            torch.tensor(random.normal(size=problem.size)),
        )
        cost = torch.tensor(problem.defaults.cost, requires_grad=True)
        x = layer(cost, keys=0)
        x.backward(weights)
        assert_rows_hold(problem, x.detach().numpy())
        # The Jacobian is symmetric, so one difference gives the whole gradient.
        ahead, behind = (layer(cost.detach() + step * weights, keys=0) for step in (1e-4, -1e-4))
        assert cost.grad.any()
        torch.testing.assert_close(cost.grad, (ahead - behind) / 2e-4, atol=1e-5, rtol=0)


@pytest.mark.parametrize("M", [1e4, 1e6, 1e8, 1e10])
def test_gradients_by_sides_and_bounds_match_differences(M):
    problem = facilities(M, np.random.default_rng(3))
    layer, data = learn.QPLayer(problem, 0.5), problem.defaults
    weights = torch.cos(torch.arange(15.0)).double()
    # The first site is all but shut and the second is forced open, which leaves no limit redundant.
    limits = {
        "row_lower": data.row_lower,
        "row_upper": data.row_upper + 1,
        "lower": np.r_[[0.0] * 12, -1, 0.5, -1],
        "upper": np.r_[[70.0] * 11, 4, 3 / M, 1, 1],
    }
    limits = {name: torch.tensor(limit, requires_grad=True) for name, limit in limits.items()}

    def loss(**changed):
        return layer(torch.tensor(data.cost), keys=0, **limits | changed) @ weights

    loss().backward()
    for name, limit in limits.items():
        step = 1e-4 * torch.sin(torch.arange(1.0, len(limit) + 1)).double()
        if name in ("lower", "upper"):
            step[12] /= M
        expected = (loss(**{name: limit + step}) - loss(**{name: limit - step})).item() / 2
        assert abs(expected) > 1e-6
        assert (limit.grad @ step).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("M", [1e3, 1e6, 1e9])
def test_a_slack_that_is_small_beside_m_is_still_a_slack(M):
    problem = sc.LinearProblem([-4, 0], [[1, M]], row_upper=M + 5, lower=[0, 1], upper=[9, 1])
    for cost, x, slope in ((-4.0, 4, -1), (-6.0, 5, 0)):
        cost = torch.tensor([cost, 0], dtype=torch.float64, requires_grad=True)
        found = learn.QPLayer(problem, 0.5)(cost)[0]
        found.backward()
        assert (found.item(), cost.grad[0].item()) == pytest.approx((x, slope), abs=1e-6)


def test_an_answer_of_zero_is_not_taken_for_noise():
    problem = sc.LinearProblem([1, 2], [[1e9, 1], [1, 1]], 0, 0, lower=-np.inf)
    assert learn.QPLayer(problem)(torch.tensor([1.0, 2])).tolist() == [0, 0]


@pytest.mark.parametrize("seed", range(8))
def test_lot_sizing_is_smoothed_with_its_cuts(seed):
    pytest.importorskip("pyscipopt")
    problem = lot_sizing(1e6, np.random.default_rng(seed))
    cost = torch.tensor(problem.defaults.cost, requires_grad=True)
    x = learn.MIPLayer(problem)(cost)
    x.sum().backward()
    assert_rows_hold(sc.Solver(problem).relaxation(), x.detach().numpy())
    assert cost.grad.isfinite().all()
