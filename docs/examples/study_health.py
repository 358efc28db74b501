"""Scheduling health visits from adherence histories. All patients are generated; none is real."""

from collections import defaultdict
from functools import partial

import numpy as np
import study
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import roc_auc_score
from torch import nn

import secateur as sc
from secateur import learn

PLACES, PATIENTS, DAYS, HISTORY = 20, 5, 7, 14
RATES, LEAVES = (3e-3, 3e-2), (10, 50)
RIVAL = "Two-stage, cross-entropy"


def schedule():
    """Visit at most one place a day, and each place at most once. Variables are place by day."""
    rows = np.r_[np.repeat(np.eye(PLACES), DAYS, axis=1), np.tile(np.eye(DAYS), PLACES)]
    return sc.LinearProblem(np.ones(PLACES * DAYS), rows, row_upper=1, upper=1, sense="max")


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
    return torch.tensor(history, dtype=torch.float32), torch.tensor(in_time, dtype=torch.float32)


class ByPlace(nn.Module):
    """Add up the patients of each place, which gives the schedule's costs."""

    def forward(self, patients):
        return patients.sum(dim=2).flatten(1)


def network(make_loss, past, epochs, rate):
    """Train one model for all patients. A loss of Secateur's sees its sums by place."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(HISTORY, 32), nn.ReLU(), nn.Linear(32, DAYS), nn.Sigmoid())
    trained, loss = model, make_loss()
    if not isinstance(loss, nn.BCELoss):
        trained, past = nn.Sequential(model, ByPlace()), [(x, ByPlace()(y)) for x, y in past]
    learn.fit(trained, loss, *past[0], epochs, batch_size=4, lr=rate, validation=past[1])
    return model.requires_grad_(False)


def forest(train, trees, leaf):
    model = RandomForestRegressor(trees, min_samples_leaf=leaf, max_features="sqrt", random_state=0)
    model.fit(*(part.flatten(0, 2) for part in train))
    return lambda x: torch.tensor(model.predict(x.flatten(0, 2))).reshape(*x.shape[:3], DAYS)


def recent_misses(days, history):
    """The rule of thumb: go first where the most doses were missed lately."""
    return history[..., -days:].mean(dim=-1, keepdim=True) * torch.arange(DAYS, 0, -1)


def reached(predicted, in_time):
    """Return the patients a week that the predictions' schedules reach before a lapse."""
    visits = sc.Solver(schedule()).solve_batch(cost=ByPlace()(predicted).numpy()).x
    return (visits * ByPlace()(in_time).numpy()).sum(axis=1).mean()


def main():
    options = study.arguments(__doc__)
    cohorts, weeks, epochs, trees = (2, 30, 2, 5) if options.quick else (8, 150, 36, 50)
    losses = {
        "Decision-focused, QPLayer": lambda: learn.QPLayer(schedule()),
        "Decision-focused, SPO+": lambda: learn.SPOPlus(schedule()),
        RIVAL: nn.BCELoss,
        "Two-stage, squared error": lambda: learn.TwoStage(schedule()),
    }
    values, areas = defaultdict(list), defaultdict(list)
    for seed in range(cohorts):
        parts = cohort(weeks, np.random.default_rng(seed))
        ends = [weeks // 2, 2 * weeks // 3]
        train, held_out, (history, in_time) = zip(
            *(p.tensor_split(ends) for p in parts), strict=True
        )
        methods = {
            name: [network(loss, (train, held_out), epochs, rate) for rate in RATES]
            for name, loss in losses.items()
        }
        methods["Forest"] = [forest(train, trees, leaf) for leaf in LEAVES]
        methods["Recent missed doses"] = [partial(recent_misses, days) for days in (3, 7)]
        predictions = {
            name: max(candidates, key=lambda own: reached(own(held_out[0]), held_out[1]))(history)
            for name, candidates in methods.items()
        }
        predictions["Random"] = torch.rand(in_time.shape, generator=torch.manual_seed(seed))
        for name, predicted in (predictions | {"Hindsight": in_time}).items():
            values[name].append(reached(predicted, in_time))
            areas[name].append(roc_auc_score(in_time[..., 0].ravel(), predicted[..., 0].ravel()))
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
