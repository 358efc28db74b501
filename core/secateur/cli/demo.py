"""Time the pruner against warm solvers on this machine, then train a predictor through it."""

import argparse
import copy
import importlib.util
from time import perf_counter

import numpy as np

from .. import generate
from ..arrays import Floats
from ..problems.base import Problem
from ..problems.path import ShortestPath
from ..pruning.pruner import Pruner
from ..solving.solver import Solver

DAYS, HOURS = 200, 2000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("part", nargs="?", choices=("pruning", "training"), help="show only this")


def run(options: argparse.Namespace) -> None:
    if options.part != "training":
        _prune()
    if options.part == "pruning":
        return
    if importlib.util.find_spec("torch"):
        _train()
    else:
        print("\nWith PyTorch installed, the demo also trains a predictor. A CPU build will do.")


def _prune() -> None:
    print("Each race is between sc.Solver, which keeps its model warm, and sc.Pruner.")
    power, hours = generate.power_grid(side=25, hours=HOURS)
    title = f"A power grid: 625 buses, {HOURS:,} hours of loads and wind that rise and fall"
    _race(title, power, hours, "hours", "warm HiGHS")

    random = np.random.default_rng(0)
    crews = generate.crew_pairing(flights=40, pairings=30_000)
    costs = crews.defaults.cost * random.normal(1, 0.02, (DAYS, crews.size))
    title = f"Airline crews: 40 flights, 30,000 pairings, {DAYS} days of costs that move by 2%"
    _race(title, crews, {"cost": costs}, "days", "warm HiGHS")

    streets = generate.grid(150, 150, two_way=True)
    home, office, usual = 150 * 60 + 20, 150 * 90 + 130, streets.parameter("cost").default
    city = ShortestPath(streets.edges, usual, home, office)
    costs = usual * random.uniform(0.9, 1.1, (DAYS, city.size))
    title = f"A commute: {city.size:,} streets, {DAYS} days of times that move by up to 10%"
    _race(title, city, {"cost": costs}, "days", "compiled Dijkstra")


def _race(title: str, problem: Problem, tables: dict[str, Floats], unit: str, rival: str) -> None:
    """Solve an instance for each row of the tables: on a warm solver, then on a pruner."""
    print(f"\n{title}")
    print("  Loading kernels, which the first run after an install compiles:", end=" ", flush=True)
    started = perf_counter()
    Pruner(problem, policy="always")
    print(f"{perf_counter() - started:.1f} s, not counted below")
    stream = [dict(zip(tables, row, strict=True)) for row in zip(*tables.values(), strict=True)]
    seconds, objectives = [], []
    for name, kind in ((rival, Solver), ("Secateur", Pruner)):
        started = perf_counter()
        solver = kind(problem)
        objectives.append(np.array([solver.solve(given).objective for given in stream]))
        seconds.append(perf_counter() - started)
        print(f"  {name:18}{1000 * seconds[-1] / len(stream):8.3f} ms a solve", flush=True)
    same = np.isclose(objectives[0], objectives[1], rtol=1e-7, atol=0).sum()
    print(f"  {seconds[0] / seconds[1]:.1f}x as fast, learning included;", end=" ")
    print(f"the same optimum on {same} of {len(stream)} {unit}")
    assert isinstance(solver, Pruner)
    print(f"  {solver.stats}")


def _train() -> None:
    import torch

    from .. import learn

    grid = generate.grid(8, 8)
    features, costs = generate.costs_from_features(2000, grid.size, degree=6)
    train, test = slice(1000), slice(1000, None)
    optimal = Solver(grid).solve_batch(cost=costs[test]).objective.sum()
    print("\nPredicting travel times on an 8 x 8 grid with a linear model, 1,000 examples")
    for name, loss in (("least squares", torch.nn.MSELoss()), ("SPO+", learn.SPOPlus(grid))):
        torch.manual_seed(0)
        model = torch.nn.Linear(features.shape[1], grid.size, dtype=torch.float64)
        learn.fit(copy.deepcopy(model), loss, features[:2], costs[:2], 1)  # torch sets itself up.
        started = perf_counter()
        learn.fit(model, loss, features[train], costs[train])
        seconds = perf_counter() - started
        regret = learn.regret(grid, model(torch.tensor(features[test])), costs[test]).sum()
        print(
            f"  {name:18}routes on new days {regret / optimal:5.1%} above optimal ({seconds:.2f} s)"
        )
