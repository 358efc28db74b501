"""The smoothed matching, forward and backward, against cvxpylayers and qpth."""

import warnings

import numpy as np
from report import duration, have, ratio, row, table, timed, wanted

from secateur import generate

GAMMA, BATCH = 0.1, 8


def with_cvxpylayers(problem):
    import cvxpy
    from cvxpylayers.torch import CvxpyLayer

    x, value = cvxpy.Variable(problem.size), cvxpy.Parameter(problem.size)
    objective = cvxpy.Maximize(value @ x - GAMMA * cvxpy.sum_squares(x))
    layer = CvxpyLayer(cvxpy.Problem(objective, [problem.A @ x <= 1, x >= 0]), [value], [x])
    return lambda values: layer(values, solver_args={"n_jobs_forward": 1, "n_jobs_backward": 1})[0]


def with_qpth(problem):
    import torch
    from qpth.qp import QPFunction

    eye, none = torch.eye(problem.size, dtype=torch.float64), torch.empty(0, dtype=torch.float64)
    G = torch.cat([torch.tensor(problem.A.toarray()), -eye])
    h = (torch.arange(len(G)) < problem.A.shape[0]).double()
    return lambda values: QPFunction(verbose=-1, check_Q_spd=False)(
        2 * GAMMA * eye, -values, G, h, none, none
    )


def passes(layer, batches, weights):
    """Return the decisions and gradients of the last batch. No example comes twice."""
    import torch

    for values in batches:
        x = layer(values.requires_grad_())
        (gradient,) = torch.autograd.grad((x * weights).sum(), values)
    return x.detach().numpy(), gradient.numpy()


def train(layer, features, values, epochs):
    """Train a linear model through the layer, and return the mean true value in the last epoch."""
    import torch

    torch.manual_seed(0)
    model = torch.nn.Linear(features.shape[1], values.shape[1], dtype=torch.float64)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    for _ in range(epochs):
        total = 0.0
        for rows in torch.randperm(len(features)).split(BATCH):
            value = (layer(model(features[rows]), rows) * values[rows]).sum()
            optimizer.zero_grad()
            (-value).backward()
            optimizer.step()
            total += value.item()
    return total / len(features)


def in_training(sizes, examples, epochs):
    import torch

    from secateur import learn

    columns = "cvxpylayers", "Secateur", "speed-up", "value reached: cvxpylayers, Secateur"
    table(f"The same in training, {examples} examples for {epochs} epochs", "Matching", *columns)
    for size in sizes:
        problem = generate.matching(size)
        data = [torch.tensor(a) for a in generate.costs_from_features(examples, problem.size)]
        peer, layer = with_cvxpylayers(problem), learn.QPLayer(problem, GAMMA)
        sides = lambda v, rows, f=peer: f(v), lambda v, rows, f=layer: f(v, keys=rows)
        train(sides[0], data[0][:2], data[1][:2], 1)  # cvxpylayers and torch set themselves up.
        seconds, values = zip(*(timed(train, side, *data, epochs) for side in sides), strict=True)
        times = (duration(s / examples / epochs) for s in seconds)
        row(
            f"{size}x{size}",
            *times,
            ratio(seconds[0] / seconds[1]),
            "{:.2f}, {:.2f}".format(*values),
        )


def run(options):
    if not have("torch", "cvxpylayers", "qpth"):
        return
    import torch

    from secateur import learn

    warnings.simplefilter("ignore")
    columns = (
        "cvxpylayers",
        "qpth",
        "Secateur",
        "speed-up",
        "largest difference in x",
        "gradient cosine",
    )
    table(
        f"QPLayer, gamma {GAMMA}, batches of {BATCH} new examples: time a sample",
        "Matching",
        *columns,
    )
    sizes = [3] if options.quick else [s for s in (10, 25, 50) if wanted(options, str(s))]
    for size in sizes:
        problem, generator = generate.matching(size), torch.Generator().manual_seed(0)
        batches = list(torch.rand(6, BATCH, problem.size, generator=generator, dtype=torch.float64))
        weights = batches.pop()
        layers = {
            "cvxpylayers": with_cvxpylayers(problem),
            "Secateur": learn.QPLayer(problem, GAMMA),
        }
        if size <= 25:  # qpth is dense: at 50 it takes many seconds a sample.
            layers["qpth"] = with_qpth(problem)
        seconds, results = {}, {}
        for name, layer in layers.items():
            passes(layer, [weights[:2].clone()], weights[:2])
            timed_batches = batches[-1:] if name == "qpth" else batches
            total, results[name] = timed(passes, layer, timed_batches, weights)
            seconds[name] = total / len(timed_batches) / BATCH
        ours, (x, gradient) = seconds.pop("Secateur"), results.pop("Secateur")
        peer_x, peer_gradient = results[min(seconds, key=seconds.get)]
        cosine = (
            np.vdot(gradient, peer_gradient)
            / np.linalg.norm(gradient)
            / np.linalg.norm(peer_gradient)
        )
        row(
            f"{size}x{size}",
            *(
                duration(seconds[name]) if name in seconds else ""
                for name in ("cvxpylayers", "qpth")
            ),
            duration(ours),
            ratio(min(seconds.values()) / ours),
            f"{np.abs(x - peer_x).max():.0e}",
            f"{cosine:.3f}",
        )
    in_training(sizes, *((8, 1) if options.quick else (64, 20)))
