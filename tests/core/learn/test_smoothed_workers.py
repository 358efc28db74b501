"""Smoothed solves on threads and on a cluster give what one thread does."""

import numpy as np
import pytest
import torch

import secateur as sc
from secateur import generate, learn

COUNT = 16
RANDOM = np.random.default_rng(0)
MATCHING, GRID = generate.matching(3), generate.grid(3, 3)
ROWS = np.array([[1.0, 2, 0, 1], [0, 1, 1, -1], [1, 2, 0, 1]])
QP = sc.QuadraticProblem(np.eye(4), 0, ROWS, row_upper=1)
KNAPSACK = sc.LinearProblem(1, [[3, 4, 5, 6, 7]], row_upper=13, upper=1, integer=True, sense="max")
FACTORS = RANDOM.normal(size=(COUNT, 4, 4))
COVERAGE = sc.Coverage(RANDOM.random((5, 4)), budget=2)


def around(usual):
    return usual * RANDOM.uniform(0.8, 1.2, (COUNT, *np.shape(usual)))


#: How to make each method, its predictions, and its other arguments.
CASES = {
    "LP": (
        lambda **where: learn.QPLayer(MATCHING, **where),
        around(np.ones(9)),
        {"A": around(MATCHING.A.toarray()), "row_upper": np.ones(6)},
    ),
    "route": (lambda **where: learn.QPLayer(GRID, 1.0, **where), around(np.ones(GRID.size)), {}),
    "QP": (
        lambda **where: learn.QPLayer(QP, [0.1, 0, 0.2, 0], **where),
        around(-np.arange(1.0, 5)),
        {"Q": FACTORS @ FACTORS.swapaxes(1, 2), "A": ROWS, "row_upper": np.ones(3)},
    ),
    "cuts": (lambda **where: learn.MIPLayer(KNAPSACK, 3.0, **where), around(np.arange(3.0, 8)), {}),
    "coverage": (
        lambda **where: learn.CoverageLayer(COVERAGE, **where),
        around(np.full((5, 4), 0.3)),
        {},
    ),
    "CaVE": (
        lambda **where: learn.CaVE(MATCHING, reduction="none", **where),
        around(np.ones(9)),
        {"true": around(np.ones(9))},
    ),
}


def results(case, **where):
    """Return the outputs and all gradients of two rounds, whose backward passes both come last."""
    make, predicted, others = CASES[case]
    method, predicted = make(**where), torch.tensor(predicted, requires_grad=True)
    others = {name: torch.tensor(a, requires_grad=name != "true") for name, a in others.items()}
    outputs = [method(predicted * scale, keys=range(COUNT), **others) for scale in (1, 1.1)]
    inputs = [predicted, *(tensor for tensor in others.values() if tensor.requires_grad)]
    weights = torch.arange(outputs[0].numel()).cos().reshape(outputs[0].shape)
    gradients = [g for x in outputs for g in torch.autograd.grad((x * weights).sum(), inputs)]
    assert all(gradient.any() for gradient in gradients)
    return [*outputs, *gradients], getattr(method, "cut_counts", {})


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp", "threads_per_worker": 1}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, processes=False, **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("case", CASES)
def test_threads_repeat_one_thread_to_the_last_bit(case):
    torch.testing.assert_close(results(case, workers=3), results(case), rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_a_cluster_does_the_solves_and_agrees_with_one_thread(case, client):
    def tasks():
        return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    before = tasks()
    torch.testing.assert_close(results(case, client=client), results(case), rtol=1e-6, atol=1e-8)
    assert tasks() > before


def test_a_failure_in_any_lane_names_its_instance():
    sides = np.ones((COUNT, 3))
    sides[9] = -1
    layer = learn.QPLayer(QP, workers=3)
    with pytest.raises(learn.SolveError, match="instance 9 has the status 'infeasible'"):
        layer(torch.ones(4), row_upper=sides)
    assert layer(-torch.ones(COUNT, 4)).shape == (COUNT, 4)
