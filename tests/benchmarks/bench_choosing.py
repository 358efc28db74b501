"""Test regret of every method with its default settings and `learn.fit`'s, on a linear model."""

from functools import partial

import numpy as np
from report import have, row, table, wanted

import secateur as sc
from secateur import generate
from support import DATA

METHODS = """TwoStage SPOPlus FenchelYoung PerturbationGradient NCE MAP PointwiseRanking
PairwiseRanking ListwiseRanking CaVE FrankWolfeFenchelYoung FrankWolfeLayer PerturbedLayer
BlackboxLayer NegativeIdentityLayer ImplicitMLELayer AdaptiveImplicitMLELayer QPLayer"""


def tasks(quick):
    """Yield a name, the problem, a model maker, and the training and test data."""
    import torch

    for name, problem in (
        ("5x5 grid", generate.grid(5, 5)),
        ("6x6 matching", generate.matching(6)),
    ):
        count = 40 if quick else 500
        features, costs = generate.costs_from_features(2 * count, problem.size, degree=6)
        model = partial(torch.nn.Linear, 5, problem.size)
        yield (
            name,
            problem,
            model,
            (features[:count], costs[:count]),
            (features[count:], costs[count:]),
        )
    if DATA.is_dir() and not quick:
        icon = np.load(DATA / "energy" / "icon_knapsack.npz")
        seen = icon["X_1gtrain"][:, 1:]
        train, test = (
            (
                ((icon[f"X_1g{part}"][:, 1:] - seen.mean(axis=0)) / seen.std(axis=0)).reshape(
                    -1, 48, 8
                ),
                icon[f"y_{part}"].reshape(-1, 48),
            )
            for part in ("train", "test")
        )
        problem = sc.LinearProblem(
            1, [icon["weights"]], row_upper=120, upper=1, integer=True, sense="max"
        )
        yield (
            "ICON knapsack",
            problem,
            lambda: torch.nn.Sequential(torch.nn.Linear(8, 1), torch.nn.Flatten()),
            train,
            test,
        )


def run(options):
    if not have("torch"):
        return
    from secateur import learn

    names = [
        name for name in METHODS.split()[: 2 if options.quick else None] if wanted(options, name)
    ]
    results = {
        title: learn.compare(
            model,
            {n: getattr(learn, n)(problem) for n in names},
            train,
            test,
            validation=0.2,
            progress=False,
        )
        for title, problem, model, train, test in tasks(options.quick)
    }
    table(
        "Normalised test regret in percent, with its 95% interval over 3 seeds",
        "Method",
        *results,
        "seconds",
    )
    for name in names:
        own = [comparison[name] for comparison in results.values()]
        cells = (f"{100 * r.regret.mean():.1f} ± {100 * r.interval:.1f}" for r in own)
        row(f"`{name}`", *cells, f"{np.mean([r.seconds.mean() for r in own]):.1f}")
