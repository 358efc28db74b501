"""Schedule RTS-GMLC's slow plants a day ahead, under forecasts of its wind."""

import copy

import numpy as np
import pandas as pd
import study
import torch
from scipy import sparse
from sklearn.linear_model import QuantileRegressor

import secateur as sc
from secateur import learn

#: Dollars for a MWh of load that is shed.
LOST_LOAD = 1000.0
QUANTILES = 0.1, 0.2, 0.3, 0.4, 0.5, 0.6
#: Each fold tests on every fourth week, and trains on the others.
FOLDS = 4
STAGES = {"target": "wind", "first_stage": "slow"}


def read(data, name):
    return pd.read_csv(data / "power" / "rts_gmlc" / f"{name}.csv.gz")


def hourly(data, name):
    """Return a series without its four columns of dates, averaged by the hour."""
    table = read(data, name).iloc[:, 4:]
    return table.groupby(np.arange(len(table)) // (len(table) // 8784)).mean()


def dispatch(data):
    """Return one hour's DC dispatch, each hour's known parameters, and the farms' capacities.

    The parameters are each farm's `wind` as a share of its capacity, each area's `load`, and the
    solar and hydro `power` of each bus that has some.
    """
    plants, buses = read(data, "gen").set_index("GEN UID"), read(data, "bus").set_index("Bus ID")
    lines = read(data, "branch")

    def at(numbers):
        return sparse.eye_array(len(buses), format="csc")[:, buses.index.get_indexer(numbers)]

    # A plant pays its mean heat rate at full output. A fast one also starts, for just this hour.
    shares = plants[[f"Output_pct_{k}" for k in range(4)]].to_numpy()
    rates = plants[["HR_avg_0", "HR_incr_1", "HR_incr_2", "HR_incr_3"]].to_numpy()
    heat = (np.diff(shares, prepend=0) * rates).sum(axis=1) / 1000
    fast = plants["Unit Type"] == "CT"
    heat = heat + fast * plants["Start Heat Hot MBTU"] / plants["PMax MW"]
    plants["price"] = heat * plants["Fuel Price $/MMBTU"] + plants["VOM"]
    slow, fast = plants[plants["Unit Type"].isin(["STEAM", "CC", "NUCLEAR"])], plants[fast]
    farms = plants.loc[hourly(data, "DAY_AHEAD_wind").columns]
    free = pd.concat([hourly(data, f"DAY_AHEAD_{k}") for k in ("pv", "rtpv", "hydro")], axis=1)
    free = free.T.groupby(plants.loc[free.columns, "Bus ID"].to_numpy()).sum().T

    ends = (at(lines["From Bus"]) - at(lines["To Bus"])).T
    flows = sparse.diags_array(100 / lines["X"].to_numpy()) @ ends
    angle = np.r_[0, np.full(len(buses) - 1, np.inf)]
    columns = {  # Where each kind of variable feeds in, its price and its upper bound.
        "wind": (at(farms["Bus ID"]), 0, 0),
        "power": (at(free.columns), 0, 0),
        "slow": (at(slow["Bus ID"]), slow["price"], slow["PMax MW"]),
        "fast": (at(fast["Bus ID"]), fast["price"], fast["PMax MW"]),
        "shed": (at(buses.index), LOST_LOAD, np.inf),
        "spill": (-at(buses.index), 0, np.inf),
        "angle": (-ends.T @ flows, 0, angle),
    }
    names = [f"{kind}[{k}]" for kind, part in columns.items() for k in range(part[0].shape[1])]
    cost, upper = (
        np.concatenate([np.broadcast_to(part[k], part[0].shape[1]) for part in columns.values()])
        for k in (1, 2)
    )
    size, others = len(names), len(names) - len(buses)
    balance = sparse.hstack([part[0] for part in columns.values()])
    A = sparse.vstack([balance, sparse.hstack([sparse.csr_array((len(lines), others)), flows])])
    share = buses["MW Load"] / buses.groupby("Area")["MW Load"].transform("sum")
    loads = np.zeros((A.shape[0], 3))
    loads[np.arange(len(buses)), buses["Area"] - 1] = share
    limit, capacity = np.r_[np.zeros(len(buses)), lines["Cont Rating"]], farms["PMax MW"].to_numpy()
    power = sparse.eye_array(size, free.shape[1], k=-4)
    known = {"load": hourly(data, "DAY_AHEAD_regional_Load").to_numpy(), "power": free.to_numpy()}
    problem = sc.LinearProblem(cost, A, lower=np.r_[np.zeros(others), -angle], names=names)
    problem = problem.with_parameters(
        [
            sc.Parameter("wind", np.zeros(4), low=0, high=1),
            *(sc.Parameter(name, values[0]) for name, values in known.items()),
        ],
        {
            "row_lower": sc.AffineMap(-limit, {"load": loads}),
            "row_upper": sc.AffineMap(limit, {"load": loads}),
            "upper": sc.AffineMap(upper, {"wind": np.eye(size, 4) * capacity, "power": power}),
        },
    )
    return problem, known, capacity


def examples(data, known, capacity, hours):
    """Return the features, the wind that came, the known parameters and the published forecast."""
    forecast, actual = (
        (hourly(data, f"{kind}_wind").to_numpy() / capacity).clip(0, 1)
        for kind in ("DAY_AHEAD", "REAL_TIME")
    )
    near = [forecast[(hours + shift).clip(0, len(forecast) - 1)] for shift in (-2, 0, 2)]
    clock, left = 2 * np.pi * hours / 24, known["load"].sum(axis=1) - known["power"].sum(axis=1)
    features = np.column_stack([*near, np.sin(clock), np.cos(clock), left[hours] / 5000])
    return features, actual[hours], {n: a[hours] for n, a in known.items()}, forecast[hours]


def forecasts(problem, training, test_features, seed, epochs):
    """Return each method's predictions for the test hours. All models are linear."""
    features, wind, known, _ = training
    centre, spread = features.mean(axis=0), features.std(axis=0)
    features, test = (torch.tensor((part - centre) / spread) for part in (features, test_features))

    def quantile(level):
        fits = [QuantileRegressor(quantile=level, alpha=0).fit(features, farm) for farm in wind.T]
        return [np.column_stack([fit.predict(part) for fit in fits]) for part in (features, test)]

    mean = torch.nn.Linear(features.shape[1], 4).double()
    learn.fit_two_stage(mean, learn.TwoStage(problem, target="wind"), features, wind)
    quantiles = {level: quantile(level) for level in QUANTILES}
    level = min(
        quantiles,
        key=lambda q: learn.regret(problem, quantiles[q][0], wind, known=known, **STAGES).mean(),
    )
    print(f"The best quantile on the training hours is {level}", flush=True)
    found = {"Mean": mean(test).detach().numpy(), "Best fixed quantile": quantiles[level][1]}
    for gradient in ("exact", "score"):
        model, loss = copy.deepcopy(mean), learn.RecourseLoss(problem, gradient=gradient, **STAGES)
        learn.fit(model, loss, features, wind, epochs, seed=seed, known=known, average=True)
        found[f"RecourseLoss, {gradient}"] = model(test).detach().numpy()
    return found


def main():
    options = study.arguments(__doc__)
    problem, known, capacity = dispatch(options.data)
    year, results = np.arange(52 * 168)[:: 97 if options.quick else 1], []
    for fold in range(1 if options.quick else FOLDS):
        tested = year // 168 % FOLDS == fold
        hours, trained = year[tested], year[~tested][:: 1 if options.quick else 5]
        training = examples(options.data, known, capacity, trained)
        features, wind, given, published = examples(options.data, known, capacity, hours)
        found = forecasts(problem, training, features, fold, 1 if options.quick else 10)
        best = sc.Solver(problem).solve_batch(wind=wind, **given).objective
        for name, predicted in {"Published forecast": published, **found}.items():
            regret = learn.regret(problem, predicted, wind, known=given, **STAGES)
            columns = {"regret": regret, "error": (predicted.clip(0, 1) - wind) @ capacity}
            results.append(pd.DataFrame(columns).assign(name=name, week=hours // 168, best=best))

    results = pd.concat(results)
    methods = dict(list(results.groupby("name", sort=False)))
    weekly = {name: part.groupby("week")["regret"].mean() for name, part in methods.items()}
    mean, quantile = weekly["Mean"], weekly["Best fixed quantile"]
    rows = [
        [
            name,
            *(study.interval(part, 0) for part in (regret, mean - regret, quantile - regret)),
            f"{methods[name]['error'].mean():.0f}",
            f"{(methods[name]['error'] ** 2).mean() ** 0.5:.0f}",
            ", ".join(f"{gain:.0f}" for gain in (mean - regret).groupby(mean.index % FOLDS).mean()),
        ]
        for name, regret in weekly.items()
    ]
    gains = "Gain on the mean", "Gain on the quantile"
    header = ["Forecast", "Regret", *gains, "Bias", "RMSE", "Gain on the mean, by fold"]
    title = f"{problem!r}. Dollars an hour, over {results['best'].mean():,.0f} with foresight"
    study.table(title, header, rows)
    study.bars(options.out / "wind.png", {"Wind dispatch": weekly}, "regret, dollars an hour")


if __name__ == "__main__":
    main()
