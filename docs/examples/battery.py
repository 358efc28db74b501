"""A battery that trades on half-hourly prices: re-solved daily, then trained through.

    python docs/examples/battery.py [DATA_FOLDER] [--quick]

With a folder that holds `energy/icon_prices_2011_2013.csv.gz`, the prices are those of the Irish
market (Ifrim, O'Sullivan and Simonis, CP 2012). Without one they are generated.
"""

import argparse
import csv
import gzip
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyomo.environ as pyo
import torch

import secateur as sc
import secateur_pyomo
from secateur import learn

PERIODS = 48
#: Known a day ahead: the market's price forecast, and the forecasts of load and wind.
FORECASTS = ["SMPEA", "SystemLoadEA", "ForecastWindProduction"]


def battery():
    """An ordinary Pyomo model: 2 MWh, 1 MW each way, empty at midnight."""
    m = pyo.ConcreteModel()
    m.periods = pyo.RangeSet(0, PERIODS - 1)
    m.price = pyo.Param(m.periods, initialize=50.0, mutable=True)
    m.fee = pyo.Param(initialize=5.0, mutable=True)
    m.efficiency = pyo.Param(initialize=0.85, mutable=True)
    m.buy = pyo.Var(m.periods, bounds=(0, 0.5))
    m.sell = pyo.Var(m.periods, bounds=(0, 0.5))
    m.level = pyo.Var(m.periods, bounds=(0, 2))

    @m.Constraint(m.periods)
    def balance(m, t):
        return m.level[t] == (m.level[t - 1] if t else 0) + 0.95 * m.buy[t] - m.sell[t]

    m.level[PERIODS - 1].fix(0)
    income = sum(m.price[t] * m.efficiency * m.sell[t] for t in m.periods)
    spending = sum((m.price[t] + m.fee) * m.buy[t] for t in m.periods)
    m.profit = pyo.Objective(expr=income - spending, sense=pyo.maximize)
    return m


def irish_days(folder):
    """Return forecasts (days, periods, 3) and prices (days, periods) of the complete days."""
    days = defaultdict(list)
    with gzip.open(folder / "energy" / "icon_prices_2011_2013.csv.gz", "rt", encoding="utf-8") as f:
        for line in csv.DictReader(f):
            cells = [line[column] for column in (*FORECASTS, "SMPEP2")]
            if "?" not in cells:
                days[line["DateTime"].split()[0]].append(cells)
    table = np.array([day for day in days.values() if len(day) == PERIODS], dtype=float)
    return table[..., :-1], table[..., -1]


def generated_days(count=400):
    """Prices that rise steeply with the load that wind leaves over."""
    random, hour = np.random.default_rng(0), np.arange(PERIODS) / 2
    shape = 0.6 * np.exp(-((hour - 9) ** 2) / 8) + np.exp(-((hour - 18) ** 2) / 6)
    load = shape * random.uniform(0.5, 1.2, (count, 1)) + random.normal(0, 0.1, (count, PERIODS))
    wind = random.normal(0, 0.08, (count, PERIODS)).cumsum(axis=1)
    prices = 25 + 20 * np.exp(1.3 * (load - wind)) * random.lognormal(0, 0.2, load.shape)
    return np.stack([prices * random.lognormal(0, 0.4, load.shape), load, wind], axis=-1), prices


def trade_daily(prices):
    """The loop that a Pyomo user has already, with only the solver's name changed."""
    model, solver, profits = battery(), pyo.SolverFactory("secateur"), []
    for day in prices:
        model.price.store_values(dict(enumerate(day)))
        pyo.assert_optimal_termination(solver.solve(model))
        profits.append(pyo.value(model.profit))
    return np.array(profits)


def train(loss, features, prices, epochs):
    """Fit a linear forecast of each period's price, and return it as a function."""
    torch.manual_seed(0)
    forecast = torch.nn.Sequential(torch.nn.Linear(features.shape[-1], 1), torch.nn.Flatten())
    torch.nn.init.constant_(forecast[0].bias, prices.mean())
    learn.fit(forecast, loss, features, prices, epochs=epochs, lr=0.5)
    return lambda features: forecast(torch.tensor(features, dtype=torch.float32)).detach().numpy()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path, help="the folder that holds energy/")
    parser.add_argument("--quick", action="store_true", help="few days and epochs")
    options = parser.parse_args(arguments)
    try:
        features, prices = irish_days(options.data) if options.data else generated_days()
    except OSError as error:
        parser.error(str(error))
    if options.quick:
        features, prices = features[:60], prices[:60]

    profits = trade_daily(prices)
    print(f"Knowing the prices, over {len(prices)} days: {profits.mean():.2f} a day")

    model = battery()
    problem = sc.load(model)
    pruner = sc.Pruner(problem)
    batch = pruner.solve_batch(price=prices)
    print(f"The same days through sc.load: {batch.objective.mean():.2f} a day")
    secateur_pyomo.write_back(model, problem, batch[-1])
    print(f"On the last day it sells {sum(model.sell.extract_values().values()):.2f} MWh")

    past, future = slice(len(prices) * 7 // 10), slice(len(prices) * 7 // 10, None)
    features = (features - features[past].mean(axis=(0, 1))) / features[past].std(axis=(0, 1))
    losses = {"Least squares": torch.nn.MSELoss(), "SPO+": learn.SPOPlus(problem, target="price")}
    for name, loss in losses.items():
        forecast = train(loss, features[past], prices[past], epochs=10 if options.quick else 30)
        regret = learn.regret(problem, forecast(features[future]), prices[future], target="price")
        print(
            f"{name} forgoes {regret.sum() / profits[future].sum():.1%} of the later days' profit"
        )


if __name__ == "__main__":
    main()
