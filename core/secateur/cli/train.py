"""Train a predictor of a model's numbers from a table, and report it against a tuned forecast."""

import argparse
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..forecasts.columns import Column
from . import history, model, tables
from .predictor import Predictor
from .tables.writing import check_outputs

METHODS = {
    "spo+": "SPOPlus",
    "fenchel-young": "FenchelYoung",
    "pg": "PerturbationGradient",
    "map": "MAP",
    "pairwise": "PairwiseRanking",
    "listwise": "ListwiseRanking",
    "cave": "CaVE",
    "blackbox": "BlackboxLayer",
    "qp": "QPLayer",
    "mip": "MIPLayer",
}
FORECASTS = "linear", "log-linear", "network", "trees"
#: This share of the rows, at the end, is the test data.
HELD_OUT = 0.2
PICTURES = ".png", ".svg", ".pdf"


def configure(parser: argparse.ArgumentParser) -> None:
    model.add_arguments(parser)
    model.add_scheduler(parser)
    parser.add_argument(
        "table", type=Path, help="past costs, in columns named by variable, and features"
    )
    parser.add_argument("--out", type=Path, required=True, help="the predictor file to write")
    parser.add_argument(
        "--predict", nargs="+", default=[], metavar="COLUMN", help="sides and bounds: rhs:demand"
    )
    parser.add_argument(
        "--first-stage", nargs="+", metavar="VARIABLE", help="fixed before the truth is known"
    )
    parser.add_argument("--method", choices=METHODS, help="default: spo+, and then pg")
    parser.add_argument(
        "--forecast",
        nargs="+",
        choices=FORECASTS,
        help="the kinds to choose among; default: linear log-linear",
    )
    parser.add_argument(
        "--features", nargs="+", metavar="COLUMN", help="default: all other columns"
    )
    parser.add_argument(
        "--categories", nargs="+", default=[], metavar="COLUMN", help="whose numbers are only codes"
    )
    parser.add_argument(
        "--hidden", type=int, default=0, help="also try a network with this many hidden units"
    )
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--lr", type=float, help="the learning rate")
    parser.add_argument("--seeds", type=int, default=3, help="runs of the choice, for the report")
    parser.add_argument("--plot", type=Path, help="also draw the report, as .png, .svg or .pdf")
    tables.add_arguments(parser)


def run(options: argparse.Namespace) -> None:
    check_outputs([options.out, options.plot], [Path(options.model).expanduser(), options.table])
    if options.hidden < 0 or min(options.epochs, options.seeds) < 1:
        raise ValueError("--hidden must be 0 or more, and --epochs and --seeds 1 or more")
    if options.plot and options.plot.suffix.lower() not in PICTURES:
        raise ValueError(f"--plot must end in one of {', '.join(PICTURES)}, unlike {options.plot}")
    if options.predict and not options.first_stage:
        raise ValueError("--predict needs --first-stage: the variables that are fixed beforehand")
    if options.first_stage and options.method:
        raise ValueError("--first-stage has its own loss, so it takes no --method")
    problem = model.problem_from(options)
    past = history.read(options, problem)
    split = len(past.true) - round(HELD_OUT * len(past.true))
    train, test = past.take(slice(split)), past.take(slice(split, None))
    noun = "number" if past.limits else "cost"
    if (train.true == train.true[0]).all():
        raise ValueError(f"{options.table}: no {noun} varies in the first {split:,} rows")
    with model.connected(options) as client:
        solving = model.solver_arguments(options) | {"client": client}
        trainer = _Trainer(options, *history.target_of(past, problem), solving)
        what = [f"{len(past.positions):,} costs"] * bool(past.positions) + past.limits
        print(f"{', '.join(what)} from the features", end=" ")
        print(", ".join(map(_described, past.columns)), flush=True)
        searched = trainer.fit(train)
        print(f"\nOn the first {split:,} rows:\n\n{searched.report_}", flush=True)
        choice, baseline = searched.choice_, next(iter(searched.report_.trials))
        results = trainer.compare(list(dict.fromkeys([baseline, choice])), train, test)
        print(f"\nTested on the last {len(test.true):,}:\n\n{results}\n")
        excess = results[choice].regret - results[baseline].regret
        if excess.mean() > 0 or excess[0] > 0:
            print(f"{choice} did worse there, so it is not saved.")
            choice = baseline
        kept, rows = results[choice].models[0], split
        with suppress(ValueError):  # The last rows may not suit it, as zeros do not log-linear.
            kept, rows = trainer.fit(past, choice), len(past.true)
    features, outcomes = [c.name for c in past.columns], [problem.names[i] for i in past.positions]
    forecast = kept.forecast_.of_entries(past.entries)
    if past.limits:  # A demand or a capacity below zero is often infeasible.
        placement = forecast.placement
        signed = (past.true[:, placement.positions] < 0).any(axis=0)
        limits = np.where(signed, placement.limits[:, None], placement.limits[:, None].clip(0))
        forecast = replace(forecast, placement=replace(placement, limits=limits))
    Predictor(features, outcomes, forecast, past.limits).save(options.out)
    print(f"{options.out}: {choice}, trained on {rows:,} rows")
    if options.plot:
        results.plot(options.plot)


def _described(column: Column) -> str:
    if column.kind == "category":
        count = len(column.categories)
        return f"{column.name} ({f'{count} categories' if count else 'unused: no text recurs'})"
    return column.name + " (dates)" * (column.kind == "date")


class _Trainer:
    """Runs the estimator with the command's settings."""

    def __init__(
        self, options: argparse.Namespace, problem: Any, target: str, solving: dict[str, Any]
    ) -> None:
        from .. import learn

        self._problem, self._seeds = problem, options.seeds
        losses = options.method and [getattr(learn, METHODS[options.method])(problem, **solving)]
        self._solving = {"backend": solving.pop("backend"), "solver_arguments": solving}
        self._solving |= {"target": target, "first_stage": options.first_stage}
        kinds = [*(options.forecast or FORECASTS[:2]), *["network"] * bool(options.hidden)]
        self._settings = {"model": kinds, "losses": losses, "epochs": options.epochs}
        self._settings |= {"lr": options.lr} | (
            {"hidden": options.hidden} if options.hidden else {}
        )

    def fit(self, cases: history.History, choice: str | None = None, seed: int = 0) -> Any:
        from .. import learn

        settings = self._settings | self._solving | {"choice": choice, "seed": seed}
        estimator = learn.DecisionRegressor(self._problem, **settings)
        return estimator.fit_columns(cases.columns, cases.features, cases.true, cases.known)

    def compare(self, choices: list[str], train: history.History, test: history.History) -> Any:
        """Train these candidates with each seed, and judge them on the test cases."""
        from ..learn import regret
        from ..learn.training.comparison import Comparison

        runs: dict[str, list[Any]] = {choice: [] for choice in choices}
        judging: dict[str, Any] = {"normalize": True, "known": test.known} | self._solving
        for choice, own in runs.items():
            for seed in range(self._seeds):
                started = time.perf_counter()
                fitted = self.fit(train, choice, seed)
                seconds, predicted = time.perf_counter() - started, fitted.forecast_(test.features)
                error = np.square(predicted - test.true)[:, test.entries].mean() ** 0.5
                lost = regret(self._problem, predicted, test.true, **judging).mean()
                own.append((lost, error, seconds, fitted))
        return Comparison.of(runs)
