"""The estimator's defaults against cross-validated ridge and default SPO+. Needs SECATEUR_DATA."""

import os
import sys
from pathlib import Path

import numpy as np
from report import duration, geometric_mean, have, ratio, row, table, timed, wanted

import secateur as sc
from secateur import generate

sys.path.append(str(Path(__file__).parents[2] / "docs" / "examples"))

CAPACITIES = 60, 120, 180


def data_folder():
    folder = Path(os.environ.get("SECATEUR_DATA", "no data"))
    if (folder / "energy").is_dir():
        return folder
    print("\nSkipped: needs SECATEUR_DATA, for the ICON tasks.")
    return None


def tasks(quick):
    """Yield a name, a problem, its target, and the training and the test examples."""
    grid = generate.grid(5, 5)
    for degree in [4] if quick else [1, 2, 4, 6, 8]:
        for count in [100] if quick else [100, 1000]:
            x, costs = generate.costs_from_features(count + 2000, grid.size, degree=degree)
            train, test = (x[:count], costs[:count]), (x[count:], costs[count:])
            yield f"Grid of degree {degree}, {count:,} examples", grid, "cost", train, test
    if quick or not (folder := data_folder()):
        return
    import icon

    problem, (x, values), test = icon.knapsack(folder, 120)
    for count in (60, len(x)):
        yield f"ICON knapsack, {count} days", problem, "cost", (x[:count], values[:count]), test
    if have("pyomo"):
        import battery

        x, prices = battery.irish_days(folder)
        problem, past = sc.load(battery.battery()), len(x) * 7 // 10
        x = (x - x[:past].mean(axis=(0, 1))) / x[:past].std(axis=(0, 1))
        for count in (60, past):
            train, test = (
                (x[past - count : past], prices[past - count : past]),
                (x[past:], prices[past:]),
            )
            yield f"Battery, {count} days", problem, "price", train, test


def ridge(train, features):
    from sklearn.linear_model import RidgeCV

    x, y = train
    rows = x.reshape(-1, x.shape[-1])
    fitted = RidgeCV(np.logspace(-3, 5, 33)).fit(rows, y.reshape(len(rows), -1))
    return fitted.predict(features.reshape(-1, x.shape[-1])).reshape(len(features), -1)


def spo_plus(problem, target, train):
    """Return a linear model that `fit` trained with SPO+, all at their defaults."""
    import torch

    from secateur import learn

    x, y = train
    torch.manual_seed(0)
    layer = torch.nn.Linear(x.shape[-1], y.shape[1] if x.ndim == 2 else 1)
    model = torch.nn.Sequential(layer, torch.nn.Flatten())
    learn.fit(model, learn.SPOPlus(problem, target), x, y)
    return lambda features: model(torch.tensor(features).float())


def run(options):
    if not have("torch", "sklearn"):
        return
    from secateur import learn

    def regret(problem, target, predicted, test):
        return learn.regret(problem, predicted, test[1], target, normalize=True).mean()

    if wanted(options, "tasks"):
        columns = "Ridge", "SPO+", "Estimator", "Its choice", 'With `model="linear"`'
        table("Normalised test regret", "Task", *columns)
        figures = []
        for name, problem, target, train, test in tasks(options.quick):
            default = learn.DecisionRegressor(problem, target).fit(*train)
            linear = default
            if not default.choice_.startswith("linear"):
                linear = learn.DecisionRegressor(problem, target, model="linear").fit(*train)
            predictions = ridge(train, test[0]), spo_plus(problem, target, train)(test[0])
            predictions += default.predict(test[0]), linear.predict(test[0])
            figures.append([regret(problem, target, one, test) for one in predictions])
            cells = [f"{figure:.4f}" for figure in figures[-1]]
            row(name, *cells[:3], default.choice_, cells[3])
        figures = np.array(figures)
        for name, column, summary in (
            ("Worst ratio to ridge", 0, max),
            ("Geometric mean ratio to SPO+", 1, geometric_mean),
        ):
            cells = [f"{summary(own / figures[:, column]):.3f}" for own in figures.T]
            row(name, *cells[:3], "", cells[3])

    if wanted(options, "icon") and not options.quick and (folder := data_folder()):
        import icon

        columns = "Ridge", "SPO+", "Estimator", "One `fit`", "Estimator's `fit`", "Ratio"
        table("ICON knapsack, linear: normalised test regret, and time", "Capacity", *columns)
        for capacity in CAPACITIES:
            problem, train, test = icon.knapsack(folder, capacity)
            spo_plus(problem, "cost", (train[0][:8], train[1][:8]))  # Loads kernels.
            once, plain = timed(spo_plus, problem, "cost", train)
            seconds, model = timed(learn.DecisionRegressor(problem, model="linear").fit, *train)
            predictions = ridge(train, test[0]), plain(test[0]), model.predict(test[0])
            regrets = (f"{regret(problem, 'cost', one, test):.4f}" for one in predictions)
            row(capacity, *regrets, duration(once), duration(seconds), ratio(seconds / once))
