"""SPO+ on grids against PyEPO with Gurobi: the same data, model, optimizer and loop."""

import contextlib
import io

import numpy as np
from report import duration, have, ratio, row, table, timed

import secateur as sc
from secateur import generate


def train(step_loss, features, size, epochs):
    import torch

    torch.manual_seed(0)
    model = torch.nn.Linear(features.shape[1], size)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    for _ in range(epochs):
        for rows in torch.randperm(len(features)).split(32):
            optimizer.zero_grad()
            step_loss(model(features[rows]), rows).backward()
            optimizer.step()
    return model


def with_secateur(problem, features, costs, epochs):
    from secateur import learn

    loss = learn.SPOPlus(problem)
    return train(lambda guess, rows: loss(guess, costs[rows]), features, problem.size, epochs)


def with_pyepo(side, features, costs, epochs):
    import pyepo

    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        solver = pyepo.model.grb.shortestPathModel((side, side))
        solver._model.Params.Threads = 1
        data = pyepo.data.dataset.optDataset(solver, features.numpy(), costs.numpy())
        loss = pyepo.func.SPOPlus(solver, processes=1)

    def step_loss(guess, rows):
        return loss(guess, data.costs[rows], data.sols[rows], data.objs[rows])

    return train(step_loss, features, costs.shape[1], epochs)


def run(options):
    if not have("torch", "pyepo", "gurobipy"):
        return
    import torch

    from secateur import learn

    columns = "PyEPO", "Secateur", "speed-up", "test regret: PyEPO, Secateur"
    table("SPO+: time a sample and epoch, true optima included", "Grid", *columns)
    for side, examples, epochs in [(3, 32, 1)] if options.quick else [(5, 1000, 10), (30, 256, 6)]:
        problem = generate.grid(side, side)
        data = generate.costs_from_features(examples + 500, problem.size)
        features, costs = (torch.tensor(array, dtype=torch.float32) for array in data)
        for chosen in (slice(32), slice(examples)):  # The first pass warms both sides up.
            arguments = features[chosen], costs[chosen], 1 if chosen.stop == 32 else epochs
            results = timed(with_pyepo, side, *arguments), timed(with_secateur, problem, *arguments)
        seconds, models = zip(*results, strict=True)
        optimal = sc.Solver(problem).solve_batch(cost=costs[examples:]).objective.sum()
        regrets = [learn.regret(problem, m(features[examples:]), costs[examples:]) for m in models]
        row(
            f"{side}x{side}",
            *(duration(s / examples / epochs) for s in seconds),
            ratio(seconds[0] / seconds[1]),
            ", ".join(f"{np.sum(regret) / optimal:.4f}" for regret in regrets),
        )
