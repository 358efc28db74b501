"""Train a predictor of a model's costs from a table, and report it against least squares."""

import argparse
from itertools import compress
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np

from ..arrays import Floats
from ..messages import choices
from ..problems.base import Problem
from . import model, tables
from .headings import headings
from .predictor import Predictor
from .scenarios import Scenarios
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
BASELINE = "two-stage"
#: The last rows are the test data, and the same share of the rest picks the best epoch.
HELD_OUT = 0.2
MIN_ROWS = 10
PICTURES = ".png", ".svg", ".pdf"


def configure(parser: argparse.ArgumentParser) -> None:
    model.add_arguments(parser)
    model.add_scheduler(parser)
    parser.add_argument(
        "table", type=Path, help="past costs, in columns named by variable, and features"
    )
    parser.add_argument("--out", type=Path, required=True, help="the predictor file to write")
    parser.add_argument("--method", choices=METHODS, default="spo+")
    parser.add_argument(
        "--features", nargs="+", metavar="COLUMN", help="default: all other columns"
    )
    parser.add_argument(
        "--hidden", type=int, default=0, help="units in a hidden layer; 0 is linear"
    )
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--lr", type=float, default=1e-2, help="the learning rate")
    parser.add_argument("--seeds", type=int, default=3, help="runs of each method, for the report")
    parser.add_argument("--plot", type=Path, help="also draw the report, as .png, .svg or .pdf")
    tables.add_arguments(parser)


def run(options: argparse.Namespace) -> None:
    check_outputs([options.out, options.plot], [Path(options.model).expanduser(), options.table])
    if options.hidden < 0 or min(options.epochs, options.seeds) < 1:
        raise ValueError("--hidden must be 0 or more, and --epochs and --seeds 1 or more")
    if options.plot and options.plot.suffix.lower() not in PICTURES:
        raise ValueError(f"--plot must end in one of {', '.join(PICTURES)}, unlike {options.plot}")
    from .. import learn

    problem = model.problem_from(options)
    features, positions, x, observed, known = _read(options, problem)
    split = len(x) - round(HELD_OUT * len(x))
    centre, spread = x[:split].mean(axis=0), x[:split].std(axis=0)
    spread = np.where(spread > 1e-12 * np.abs(centre), spread, np.inf)  # Constants say nothing.
    x = (x - centre) / spread

    default = problem.parameter("cost").default
    outcomes = [problem.names[position] for position in positions]
    costs = np.tile(default, (len(x), 1))
    costs[:, positions] = observed
    train, test = (
        (x[rows], costs[rows], {name: values[rows] for name, values in known.items()})
        for rows in (slice(split), slice(split, None))
    )

    with model.connected(options) as client:
        solving = model.solver_arguments(options) | {"client": client}
        methods = {
            options.method: getattr(learn, METHODS[options.method])(problem, **solving),
            BASELINE: learn.TwoStage(problem, **solving),
        }
        results = learn.compare(
            lambda: _network(len(features), options.hidden, default, positions),
            methods,
            train,
            test,
            options.seeds,
            epochs=options.epochs,
            lr=options.lr,
            validation=HELD_OUT,
            patience=10,
        )
    # The first seed's, since to choose one by the test rows would flatter the report.
    weights = [w.detach().numpy() for w in results[options.method].models[0].parameters()]
    weights[0] = weights[0] / spread
    weights[1] = weights[1] - weights[0] @ centre
    Predictor(features, outcomes, list(zip(weights[::2], weights[1::2], strict=True))).save(
        options.out
    )
    print(f"{len(outcomes):,} costs from the features {', '.join(features)}")
    print(f"Trained on the first {split:,} rows, and tested on the last {len(x) - split:,}:")
    print(f"\n{results}\n\n{options.out}: the {options.method} predictor")
    if options.plot:
        results.plot(options.plot)


def _read(
    options: argparse.Namespace, problem: Problem
) -> tuple[list[str], list[int], Floats, Floats, dict[str, Floats]]:
    """Return the features' names, the costs' positions, the numbers of both, and what is known."""
    problem.parameter("cost")  # Says so if the model has none.
    (costs, others), chosen = headings(problem), options.features or []
    if clash := [name for name in chosen if name in costs]:
        raise ValueError(f"{clash[0]!r} names a variable, so it cannot be a feature")
    table = tables.Table(
        options.table,
        tables.Names.of([*costs, *others, *chosen]),
        others="skip" if chosen else "read",
        **tables.options_from(options),
    )
    is_outcome = [name in costs for name in table.columns]
    is_feature = [name in chosen if chosen else name not in costs for name in table.columns]
    features = [*compress(table.columns, is_feature)]
    positions = [costs[name] for name in compress(table.columns, is_outcome)]
    if missing := [name for name in chosen if name not in features]:
        raise ValueError(f"{options.table} has no column {missing[0]!r}")
    if not positions:
        raise ValueError(
            f"{options.table}: no column is named after a variable: {choices('', problem.names)}"
        )
    if len(set(positions)) < len(positions):
        twice = problem.names[mode(positions)]
        raise ValueError(f"{options.table}: two columns hold the cost of {twice!r}")
    if not features:
        raise ValueError(
            f"{options.table}: every column names a variable, so there are no features"
        )
    known = Scenarios(table, problem, others)
    chunks = [chunk.numbers for chunk in table.chunks()]
    if (count := sum(map(len, chunks))) < MIN_ROWS:
        raise ValueError(f"{options.table} has {count} rows; training needs {MIN_ROWS} or more")
    numbers = np.concatenate(chunks)
    x, observed = numbers[:, is_feature], numbers[:, is_outcome]
    return features, positions, x, observed, known.values(numbers)


def _network(features: int, hidden: int, default: Floats, positions: list[int]) -> Any:
    import torch

    own, places = torch.tensor(default), torch.tensor(positions)

    class AmongOwnCosts(torch.nn.Module):
        def forward(self, predicted: torch.Tensor) -> torch.Tensor:
            return own.expand(len(predicted), -1).index_copy(1, places, predicted)

    first = [torch.nn.Linear(features, hidden), torch.nn.ReLU()] if hidden else []
    last = torch.nn.Linear(hidden or features, len(positions))
    return torch.nn.Sequential(*first, last, AmongOwnCosts()).double()
