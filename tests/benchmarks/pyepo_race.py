"""Training with PyEPO and with Secateur: the same data, model, optimizer and loop."""

import contextlib
import io
import logging

import gurobipy
import numpy as np
import pyepo
import torch
from bench_knapsack import load_icon
from report import duration, ratio, timed

from secateur import generate, learn
from support import DATA

logging.getLogger("pyepo").setLevel(logging.ERROR)
BATCH = 32


@contextlib.contextmanager
def quiet():
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        yield


def gurobi_model(problem):
    """Return a LinearProblem as PyEPO's users would write it."""

    class Model(pyepo.model.grb.optGrbModel):
        def _getModel(self):
            data, model = problem.defaults, gurobipy.Model()
            kinds = np.where(problem.integer, "I", "C")
            x = model.addMVar(problem.size, data.lower, data.upper, vtype=kinds)
            equal = data.row_lower == data.row_upper
            for sense, side in (
                ("=", data.row_upper),
                (">", data.row_lower),
                ("<", data.row_upper),
            ):
                rows = equal if sense == "=" else np.isfinite(side) & ~equal
                if rows.any():
                    model.addMConstr(problem.A[rows], x, sense, side[rows])
            model.modelSense = int(problem.sign)
            return model, x

    return Model()


def generated(problem, examples):
    return generate.costs_from_features(examples + 200, problem.size)


def icon_knapsack(examples):
    """Return the ICON knapsack at capacity 120, and its standardised features and values."""
    problem, (features, values), _ = load_icon(DATA, 120)
    return problem, (features[: examples + 200], values[: examples + 200] / values.mean())


def train(step_loss, features, size, epochs):
    torch.manual_seed(0)
    # With features for each item, the items share one linear model.
    layer = torch.nn.Linear(features.shape[-1], 1 if features.ndim == 3 else size)
    model = torch.nn.Sequential(layer, torch.nn.Flatten()) if features.ndim == 3 else layer
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    order = torch.Generator().manual_seed(0)
    for _ in range(epochs):
        for rows in torch.randperm(len(features), generator=order).split(BATCH):
            optimizer.zero_grad()
            step_loss(model(features[rows]), rows).backward()
            optimizer.step()
    return model


def secateur_step(method, costs):
    """Return the loss of a batch. A layer's is the true objective, as PyEPO's users write it."""
    if isinstance(method, learn.loss.Loss):
        return lambda guess, rows: method(guess, costs[rows])
    sign = method.oracle.problem.sign
    return lambda guess, rows: sign * (method(guess, keys=rows) * costs[rows]).sum(1).mean()


def pyepo_step(make_solver, make_method, labels, features, costs):
    """Likewise. `labels` names the data set's fields that the loss takes; None for a layer."""
    with quiet():
        solver = make_solver()
        if isinstance(solver._model, gurobipy.Model):
            solver._model.Params.Threads = 1
        data = None
        if labels and labels != ["costs"]:
            data = pyepo.data.dataset.optDataset(solver, features.flatten(1).numpy(), costs.numpy())
        method = make_method(solver, data)
    if labels is None:
        sign = 1 if solver.modelSense == pyepo.EPO.MINIMIZE else -1
        return lambda guess, rows: sign * (method(guess) * costs[rows]).sum(1).mean()

    def label(name, rows):
        return costs[rows] if name == "costs" else getattr(data, name)[rows]

    return lambda guess, rows: method(guess, *(label(name, rows) for name in labels if name))


def race(problem, data, examples, epochs, make_ours, make_solver, make_theirs, labels):
    """Return table cells: both times a sample and epoch, their ratio, and both test regrets."""
    features, costs = (torch.tensor(array, dtype=torch.float32) for array in data)

    def theirs(count, epochs):
        step = pyepo_step(make_solver, make_theirs, labels, features[:count], costs[:count])
        return train(step, features[:count], problem.size, epochs)

    def ours(count, epochs):
        return train(secateur_step(make_ours(), costs), features[:count], problem.size, epochs)

    theirs(4, 1), ours(4, 1)  # Both libraries set themselves up.
    seconds, models = zip(
        timed(theirs, examples, epochs), timed(ours, examples, epochs), strict=True
    )
    test = slice(examples, None)
    regrets = [
        learn.regret(problem, m(features[test]), costs[test], normalize=True) for m in models
    ]
    return (
        *(duration(s / examples / epochs) for s in seconds),
        ratio(seconds[0] / seconds[1]),
        ", ".join(f"{regret.mean():.3f}" for regret in regrets),
    )
