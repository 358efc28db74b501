"""Scheduling health visits from adherence histories. All patients are generated; none is real."""

from collections import defaultdict
from copy import deepcopy
from functools import partial
from itertools import product

import numpy as np
import study
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse, special
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import roc_auc_score
from torch import nn

import secateur as sc
from secateur import learn

PLACES, PATIENTS, DAYS, HISTORY = 20, 5, 7, 14
RATES, LEAVES = (3e-3, 3e-2), (10, 50)
RIVAL = "Two-stage, cross-entropy"


def schedule():
    """Visit at most one place a day, and each place at most once. Variables are place by day.

    The parameter `in_time` is patient by day. A visit is worth the sum over the place's patients.
    """
    rows = np.r_[np.repeat(np.eye(PLACES), DAYS, axis=1), np.tile(np.eye(DAYS), PLACES)]
    visits = sc.LinearProblem(np.ones(PLACES * DAYS), rows, row_upper=1, upper=1, sense="max")
    by_place = sparse.csr_array(np.kron(np.eye(PLACES), np.tile(np.eye(DAYS), PATIENTS)))
    return visits.with_parameters(
        [sc.Parameter("in_time", np.ones(by_place.shape[1]))],
        {"cost": sc.AffineMap(np.zeros(visits.size), {"in_time": by_place})},
    )


def cohort(weeks, random):
    """Generate each week's histories, and whether a visit on each day would come before a lapse.

    A hidden strain drifts around each patient's own level, and raises the chance of a missed dose.
    A lapse is the week's first pair of days that are both missed.
    """
    level = random.normal(-2.5, 1, (PLACES, PATIENTS))
    strain, missed = np.zeros_like(level), []
    for day in range(HISTORY + weeks * DAYS):
        strain = 0.9 * strain + random.normal(0, 0.6, level.shape)
        weekend = day % DAYS >= 5
        missed.append(random.random(level.shape) < special.expit(level + strain + 0.5 * weekend))
    windows = sliding_window_view(np.array(missed), HISTORY + DAYS, axis=0)[::DAYS]
    history, week = windows[..., :HISTORY], windows[..., HISTORY - 1 :]
    lapses = week[..., :-1] & week[..., 1:]
    in_time = lapses.any(axis=-1)[..., None] & (
        np.arange(DAYS) <= lapses.argmax(axis=-1)[..., None]
    )
    return torch.tensor(history).float(), torch.tensor(in_time).float().flatten(1)


def trained(start, loss, rate, train, held_out, epochs):
    model = deepcopy(start)
    learn.fit(model, loss, *train, epochs, batch_size=4, lr=rate, validation=held_out)
    return model


def forest(history, in_time, trees, leaf):
    model = RandomForestRegressor(trees, min_samples_leaf=leaf, max_features="sqrt", random_state=0)
    model.fit(history.reshape(-1, HISTORY), in_time.reshape(-1, DAYS))
    return lambda x: torch.tensor(model.predict(x.reshape(-1, HISTORY))).reshape(len(x), -1)


def recent_misses(days, history):
    """The rule of thumb: go first where the most doses were missed lately."""
    return (history[..., -days:].mean(dim=-1, keepdim=True) * torch.arange(DAYS, 0, -1)).flatten(1)


def predictors(problem, train, held_out, epochs, trees):
    """Return each method's predictor, with the settings that reach most patients in validation."""

    def best(candidates):
        def reached(model):
            return learn.true_objective(problem, model(held_out[0]), held_out[1], "in_time").mean()

        return max(candidates, key=reached)

    def network(method, starts, **settings):
        return best(
            trained(
                start, method(problem, target="in_time", **settings), rate, train, held_out, epochs
            )
            for start, rate in product(starts, RATES)
        )

    torch.manual_seed(0)
    new = nn.Sequential(
        nn.Linear(HISTORY, 32), nn.ReLU(), nn.Linear(32, DAYS), nn.Sigmoid(), nn.Flatten()
    )
    two_stage = network(learn.TwoStage, [new], criterion=nn.BCELoss())
    return {
        "Decision-focused, QPLayer": network(learn.QPLayer, [new, two_stage]),
        "Decision-focused, SPO+": network(learn.SPOPlus, [new, two_stage]),
        RIVAL: two_stage,
        "Two-stage, squared error": network(learn.TwoStage, [new, two_stage]),
        "Forest": best(forest(*train, trees, leaf) for leaf in LEAVES),
        "Recent missed doses": best(partial(recent_misses, days) for days in (3, 7)),
    }


def main():
    options = study.arguments(__doc__)
    cohorts, weeks, epochs, trees = (2, 30, 2, 5) if options.quick else (8, 150, 36, 50)
    problem, values, areas = schedule(), defaultdict(list), defaultdict(list)
    for seed in range(100, 100 + cohorts):
        parts, ends = cohort(weeks, np.random.default_rng(seed)), [weeks // 2, 2 * weeks // 3]
        train, held_out, (history, in_time) = zip(
            *(part.tensor_split(ends) for part in parts), strict=True
        )
        models = predictors(problem, train, held_out, epochs, trees)
        predictions = {name: model(history).detach() for name, model in models.items()}
        predictions["Random"] = torch.rand(in_time.shape, generator=torch.manual_seed(seed))
        for name, predicted in (predictions | {"Hindsight": in_time}).items():
            values[name].append(learn.true_objective(problem, predicted, in_time, "in_time").mean())
            areas[name].append(roc_auc_score(in_time.ravel()[::DAYS], predicted.ravel()[::DAYS]))
    rows = [
        [
            name,
            study.interval(own),
            study.interval(100 * (np.divide(own, values[RIVAL]) - 1), 1),
            study.interval(areas[name], 3),
        ]
        for name, own in values.items()
    ]
    header = ["Method", "Patients reached a week", "% over cross-entropy", "AUC for a lapse"]
    study.table("Health visits, on generated data", header, rows)
    panels = {"Generated patients": values}
    study.bars(options.out / "health.png", panels, "reached before a lapse, a week")


if __name__ == "__main__":
    main()
