"""QPLayer on dense QPs, forward and backward by all inputs, against qpth and cvxpylayers."""

import warnings

import numpy as np
from report import duration, have, ratio, row, table, timed, wanted

import secateur as sc

#: Variables, the size of a batch, and the batches that are timed.
SIZES = (50, 32, 4), (500, 8, 1)


def draw(random, n, m, count, shared):
    """Return a factor of Q, the cost, A and b, of `min x'Qx / 2 + cost'x` with `A x <= b`."""
    import torch

    each = () if shared else (count,)
    wide = random.normal(size=(*each, n, n))
    factor = np.linalg.cholesky(wide @ wide.swapaxes(-1, -2) / n + 0.1 * np.eye(n))
    Q = factor @ factor.swapaxes(-1, -2)
    arrays = Q, factor, random.normal(size=(count, n)), random.normal(size=(*each, m, n))
    return [torch.tensor(a, requires_grad=True) for a in (*arrays, random.random((count, m)))]


def with_secateur(n, m):
    from secateur import learn

    layer = learn.QPLayer(sc.QuadraticProblem(np.eye(n), 0, np.ones((m, n)), lower=-np.inf))
    return lambda Q, factor, cost, A, b: layer(cost, Q=Q, A=A, row_upper=b)


def with_qpth(n, m):
    import torch
    from qpth.qp import QPFunction

    none = torch.empty(0, dtype=torch.float64)
    layer = QPFunction(verbose=-1, check_Q_spd=False)
    return lambda Q, factor, cost, A, b: layer(Q, cost, A, b, none, none)


def with_cvxpylayers(n, m):
    import cvxpy
    from cvxpylayers.torch import CvxpyLayer

    x = cvxpy.Variable(n)
    factor, cost, A, b = parameters = [cvxpy.Parameter(s) for s in ((n, n), n, (m, n), m)]
    objective = cvxpy.Minimize(cvxpy.sum_squares(factor.T @ x) / 2 + cost @ x)
    layer = CvxpyLayer(cvxpy.Problem(objective, [A @ x <= b]), parameters, [x])
    threads = {"n_jobs_forward": 1, "n_jobs_backward": 1}
    return lambda Q, *inputs: layer(*inputs, solver_args=threads)[0]


def passes(layer, batches, weights):
    """Return the decisions of the last batch, and their gradient by the cost."""
    import torch

    for inputs in batches:
        x = layer(*inputs)
        gradients = torch.autograd.grad((x * weights[: len(x)]).sum(), inputs, allow_unused=True)
    return x.detach().numpy(), gradients[2].numpy()


def race(n, m, count, rounds, shared):
    import torch

    random = np.random.default_rng(0)
    batches = [draw(random, n, m, count, shared) for _ in range(rounds)]
    weights = torch.tensor(random.normal(size=(count, n)))
    seconds, results = {}, {}
    makers = {"cvxpylayers": with_cvxpylayers, "qpth": with_qpth, "Secateur": with_secateur}
    if n > 100:  # It takes minutes to compile, and then seconds a sample.
        del makers["cvxpylayers"]
    for name, make in makers.items():
        layer = make(n, m)
        passes(layer, [draw(random, n, m, 2, shared)], weights)
        total, results[name] = timed(passes, layer, batches, weights)
        seconds[name] = total / rounds / count
    ours, (x, gradient) = seconds.pop("Secateur"), results.pop("Secateur")
    peer_x, peer_gradient = results[min(seconds, key=seconds.get)]
    lengths = np.linalg.norm(gradient) * np.linalg.norm(peer_gradient)
    row(
        f"{n} x {m}",
        "shared" if shared else "one each",
        *(duration(seconds[name]) if name in seconds else "" for name in ("cvxpylayers", "qpth")),
        duration(ours),
        ratio(min(seconds.values()) / ours),
        f"{np.abs(x - peer_x).max():.0e}",
        f"{np.vdot(gradient, peer_gradient) / lengths:.4f}",
    )


def run(options):
    if not have("torch", "cvxpylayers", "qpth"):
        return
    warnings.simplefilter("ignore")
    peers = "cvxpylayers", "qpth", "Secateur", "speed-up"
    table(
        "QPLayer with gradients by Q, cost, A and b, all new in each batch: time a sample",
        *("Variables x rows", "Q and A", *peers, "largest difference in x", "gradient cosine"),
    )
    for n, count, rounds in [(6, 2, 1)] if options.quick else SIZES:
        if options.quick or wanted(options, str(n)):
            for m in (n // 2, n):
                for shared in (True, False):
                    race(n, m, count, rounds, shared)
