"""Forecast prices for a battery with quadratic wear (Donti, Amos and Kolter), on the ICON data."""

import copy

import numpy as np
import pyomo.environ as pyo
import study
import torch
from battery import irish_days
from torch import nn

import secateur as sc
from secateur import learn

HOURS = 24
#: The weights on straying from half full, and on the squared flows.
WEARS = (1, 0.5), (10, 5), (35, 15)
RIDGES, RATES = 10.0 ** np.arange(0, 4.5, 0.5), (1e-4, 1e-3, 1e-2)


def storage(straying, wear):
    """A battery of size 1 that starts half full, takes 0.5 and gives 0.2 an hour, and loses 10%."""
    m, hours = pyo.ConcreteModel(), range(HOURS)
    m.price = pyo.Param(hours, initialize=50.0, mutable=True)
    m.buy, m.sell, m.level = (pyo.Var(hours, bounds=(0, most)) for most in (0.5, 0.2, 1))

    @m.Constraint(hours)
    def balance(m, t):
        return m.level[t] == (m.level[t - 1] if t else 0.5) + 0.9 * m.buy[t] - m.sell[t]

    trade = sum(m.price[t] * (m.buy[t] - m.sell[t]) for t in hours)
    worn = sum(straying * (m.level[t] - 0.5) ** 2 for t in hours)
    worn += sum(wear * (m.buy[t] ** 2 + m.sell[t] ** 2) for t in hours)
    m.cost = pyo.Objective(expr=trade + worn)
    return sc.load(m)


def days(data, count):
    """Return standardised forecasts and hourly prices, for training, validation and testing."""
    forecasts, prices = (part[:count] for part in irish_days(data))
    features = forecasts.reshape(-1, HOURS, 2, 3).mean(2).reshape(len(prices), -1)
    prices, cuts = prices.reshape(-1, HOURS, 2).mean(2), len(prices) * np.array([6, 8]) // 10
    features = (features - features[: cuts[0]].mean(0)) / features[: cuts[0]].std(0)
    parts = (map(torch.tensor, np.split(array, cuts)) for array in (features, prices))
    return list(zip(*parts, strict=True))


class Forecast(nn.Module):
    """Ridge regression, plus a network that starts at zero."""

    def __init__(self, features, prices, ridge):
        super().__init__()
        size = features.shape[1]
        self.linear = nn.Linear(size, HOURS).double()
        self.network = nn.Sequential(nn.Linear(size, 64), nn.ReLU(), nn.Linear(64, HOURS)).double()
        gram = features.T @ features + ridge * torch.eye(size)
        self.linear.weight.data = torch.linalg.solve(gram, features.T @ prices).T.contiguous()
        self.linear.bias.data = prices.mean(0)
        for parameter in self.network[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, features):
        return self.linear(features) + self.network(features)


def forecasts(problem, training, validation, seed, epochs):
    """Return each method's model. Every setting is chosen by the regret on the validation days."""

    def judged(model):
        return learn.regret(problem, model(validation[0]), validation[1], "price").mean()

    def tuned(start, method, epochs):
        models = [copy.deepcopy(start) for _ in RATES]
        for model, rate in zip(models, RATES, strict=True):
            loss = method(problem, target="price")
            learn.fit(model, loss, *training, epochs, lr=rate, seed=seed, validation=validation)
        return min(models, key=judged)

    torch.manual_seed(seed)
    ridge = min((Forecast(*training, ridge) for ridge in RIDGES), key=judged)
    two_stage = tuned(ridge, learn.TwoStage, epochs)
    task_based = tuned(two_stage, learn.QPLayer, epochs)
    return {"Ridge": ridge, "Two-stage": two_stage, "Task-based": task_based}


def main():
    options = study.arguments(__doc__)
    training, validation, (features, prices) = days(options.data, 30 if options.quick else None)
    print(f"Days: {len(training[0])} training, {len(validation[0])} validation, {len(prices)} test")
    rows, panels = [], {}
    for wears in WEARS[:1] if options.quick else WEARS:
        problem, regrets, errors = storage(*wears), {}, {}
        for seed in range(1 if options.quick else 2):
            models = forecasts(problem, training, validation, seed, 1 if options.quick else 6)
            for name, model in models.items():
                predicted = model(features).detach()
                regret = learn.regret(problem, predicted, prices, "price")
                regrets.setdefault(name, []).append(regret)
                errors.setdefault(name, []).append((predicted - prices).square().mean().sqrt())
        daily = {name: np.mean(runs, 0) for name, runs in regrets.items()}
        label, best = (
            "{}, {}".format(*wears),
            learn.true_objective(problem, prices, prices, "price"),
        )
        rows.append(
            [
                label,
                f"{-best.mean():.2f}",
                *map(study.interval, daily.values()),
                study.interval(daily["Two-stage"] - daily["Task-based"]),
                ", ".join(f"{np.mean(runs):.1f}" for runs in errors.values()),
            ]
        )
        panels[f"Weights {label}"] = daily
    header = ["Weights", "Best profit", *daily, "Task-based gain", "RMSE of the three"]
    study.table("Regret, euros a test day", header, rows)
    study.bars(options.out / "storage.png", panels, "regret a day")


if __name__ == "__main__":
    main()
