"""Every loss and layer with a linear model: grids, ICON knapsack and ICON scheduling.

The parts are target, knapsack, grids and scheduling.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial

import battery
import icon
import numpy as np
import pyomo.environ as pyo
import study
import torch
from scipy.optimize import differential_evolution
from scipy.stats import zscore

import secateur as sc
from secateur import generate, learn

NAMES = """TwoStage SPOPlus FenchelYoung PerturbationGradient NCE MAP PointwiseRanking
PairwiseRanking ListwiseRanking CaVE FrankWolfeFenchelYoung FrankWolfeLayer PerturbedLayer
BlackboxLayer NegativeIdentityLayer ImplicitMLELayer AdaptiveImplicitMLELayer QPLayer MIPLayer"""
METHODS = NAMES.split()
#: These get a quarter of the epochs, in batches a quarter as large.
SLOW = ("FrankWolfeFenchelYoung", "FrankWolfeLayer", "MIPLayer")
#: The methods that compete in cross-validation on the knapsack, each at these rates.
FINALISTS = """SPOPlus FenchelYoung PerturbationGradient MAP CaVE PerturbedLayer ImplicitMLELayer
QPLayer"""
RATES = (0.01, 0.03)
#: The settings of `fit` that every method may try.
TRIES = {"cold": {}, "warm": {"warm_start": 10}, "slow": {"warm_start": 10, "lr": 0.003}}
#: By capacity, the test regret in percent of PyEPO's SPO+.
REFERENCE = {60: 14.5, 120: 6.5, 180: 2.4}


@dataclass
class Task:
    problem: sc.Problem
    train: icon.Examples
    test: icon.Examples
    target: str = "cost"
    tries: tuple[str, ...] = tuple(TRIES)
    settings: dict = field(default_factory=dict)
    #: What `MIPLayer` trains on; None if no variable is an integer.
    integer_problem: sc.Problem | None = None

    @cached_property
    def optimum(self):
        """The sum of the test examples' true optima."""
        return sc.Solver(self.problem).solve_batch(**{self.target: self.test[1]}).objective.sum()

    def regret(self, predicted):
        """Return the normalised test regret in percent."""
        achieved = learn.true_objective(self.problem, predicted, self.test[1], self.target)
        return 100 * abs(achieved.sum() / self.optimum - 1)

    def model(self):
        """Return a new linear model. With features for each item, the items share one."""
        features, targets = self.train
        outputs = 1 if features.ndim == 3 else targets.shape[1]
        return torch.nn.Sequential(torch.nn.Linear(features.shape[-1], outputs), torch.nn.Flatten())

    @cached_property
    def ridge(self):
        """The test regret of cross-validated ridge regression, in percent."""
        model = self.model()
        learn.fit_two_stage(model, learn.TwoStage(self.problem, self.target), *self.train)
        return self.regret(model(torch.tensor(self.test[0]).float()))

    def run(self, name, seed, **settings):
        """Train a new linear model. Return its validation scores, and test regret in percent."""
        torch.manual_seed(seed)
        model = self.model()
        problem = self.integer_problem if name == "MIPLayer" else self.problem
        settings = {"epochs": 20, "batch_size": 32} | self.settings | settings
        if name in SLOW:
            settings |= {key: math.ceil(settings[key] / 4) for key in ("epochs", "batch_size")}
        method = getattr(learn, name)(problem, target=self.target)
        history = learn.fit(model, method, *self.train, seed=seed, **settings)
        return history.validation, self.regret(model(torch.tensor(self.test[0]).float()))


@dataclass
class Tuned:
    choice: str
    validation: float
    regrets: list[float]

    def __str__(self):
        return f"{study.interval(self.regrets)} {self.choice}"


def tune(task, name, seeds):
    """Choose among the tries by the first seed's validation regret, then run the other seeds."""
    run = partial(task.run, name, validation=0.2)
    first = {choice: run(0, **TRIES[choice]) for choice in task.tries}
    choice = min(first, key=lambda choice: min(first[choice][0]))
    runs = [first[choice], *(run(seed, **TRIES[choice]) for seed in range(1, seeds))]
    return Tuned(choice, np.mean([min(scores) for scores, _ in runs]), [r for _, r in runs])


def grids(options):
    problem, count = generate.grid(5, 5), 40 if options.quick else 500
    for degree in (1, 6):
        x, cost = generate.costs_from_features(3 * count, problem.size, degree=degree)
        parts = (x[:count], cost[:count]), (x[count:], cost[count:])
        yield f"degree {degree}", Task(problem, *parts)


def knapsack(options):
    for capacity in REFERENCE:
        problem, *parts = icon.knapsack(options.data, capacity)
        yield f"capacity {capacity}", Task(problem, *parts, integer_problem=problem)


def read_schedule(path):
    """Start each job once, within its window and the machines' capacities, at least energy cost."""
    numbers = np.array(path.read_text(encoding="utf-8").split(), dtype=float)
    end = 3 + 5 * int(numbers[2])
    hours, capacities = numbers[0] / 60, numbers[3:end].reshape(-1, 5)[:, 4]
    _, duration, earliest, latest, power, use = numbers[end + 1 :].reshape(-1, 6).T
    running = {
        (job, machine, start): range(start, start + int(duration[job]))
        for job in range(len(duration))
        for machine in range(len(capacities))
        for start in range(int(earliest[job]), int(latest[job] - duration[job]) + 1)
    }
    m = pyo.ConcreteModel()
    m.price = pyo.Param(range(battery.PERIODS), initialize=50.0, mutable=True)
    m.x, m.rules = pyo.Var(list(running), domain=pyo.Binary), pyo.ConstraintList()
    for job in range(len(duration)):
        m.rules.add(sum(m.x[job, :, :]) == 1)
    for machine, capacity in enumerate(capacities):
        for t in m.price:
            if active := [key for key in running if key[1] == machine and t in running[key]]:
                m.rules.add(sum(use[key[0]] * m.x[key] for key in active) <= capacity)
    bills = (power[key[0]] * sum(m.price[t] for t in running[key]) * m.x[key] for key in running)
    m.cost = pyo.Objective(expr=hours * sum(bills))
    return sc.load(m)


def scheduling(options):
    x, price = battery.irish_days(options.data)
    past, future = slice(0, 552, 6), slice(552, 562 if options.quick else None)
    x = (x - x[past].mean(axis=(0, 1))) / x[past].std(axis=(0, 1))
    parts = (x[past], price[past]), (x[future], price[future])
    loads = {1: tuple(TRIES)} if options.quick else {1: tuple(TRIES), 2: ("warm",)}
    for load, tries in loads.items():
        problem = read_schedule(options.data / "energy" / f"scheduling_load{load}_day01.txt")
        relaxed = problem.relax()
        whole, part = (sc.Pruner(p).solve_batch(price=price[future]) for p in (problem, relaxed))
        gap = np.max(1 - part.objective / whole.objective)
        print(f"\nLoad {load}: the LP's optimum is at most {gap:.4%} below the integer one.")
        settings = {"epochs": 5, "batch_size": 4}
        yield f"load {load}", Task(relaxed, *parts, "price", tries, settings, problem)


def searched(task, generations):
    """Return the least regret found by fitting a linear model to the test days themselves."""
    (features, values), solver = task.test, sc.Solver(task.problem)

    def regret(weights):
        x = solver.solve_batch(cost=features @ weights[1:] + weights[0]).x
        return 100 * (1 - (x * values).sum() / task.optimum)

    bounds = [(-1, 1)] * (features.shape[-1] + 1)
    return differential_evolution(regret, bounds, maxiter=generations, tol=0, seed=0).fun


def weighted(task):
    """Return the task with each item's weight as a feature, and as a factor of the others."""
    weights = task.problem.A.toarray()[0]
    relative = weights / weights.mean()
    parts = (
        (np.dstack([x * relative[:, None], np.ones_like(values) * zscore(weights)]), values)
        for x, values in (task.train, task.test)
    )
    return Task(task.problem, *parts)


def folds(task):
    """Yield tasks that test on each of the last three sixths of the training days."""
    size = len(task.train[0]) // 6
    for end in range(3 * size, 6 * size, size):
        spans = slice(end), slice(end, end + size)
        yield Task(task.problem, *(tuple(part[span] for part in task.train) for span in spans))


def cross_validate(tasks, names, **settings):
    """Return the method and rate whose regrets, over all capacities, have the least product."""
    splits = [list(folds(task)) for task in tasks.values()]
    scores = {
        (name, lr): [
            np.mean([fold.run(name, i, lr=lr, **settings)[1] for i, fold in enumerate(split)])
            for split in splits
        ]
        for name in names
        for lr in RATES
    }
    ranked = sorted(scores, key=lambda entry: np.prod(scores[entry]))
    rows = [(f"`{n}`, `lr={lr}`", *(f"{s:.2f}" for s in scores[n, lr])) for n, lr in ranked]
    study.table("Knapsack, cross-validated: regret in percent", ["", *tasks], rows)
    return ranked[0]


def ridge_row(label, tasks):
    return label, *(f"{task.ridge:.2f}" for task in tasks)


def target(options):
    """Train on all the training days, and compare with PyEPO."""
    tasks = dict(knapsack(options))
    seeds, settings = (range(2), {"epochs": 1}) if options.quick else (range(5), {})
    finalists = FINALISTS.split()[: 1 if options.quick else None]
    best, rate = cross_validate(tasks, finalists, **settings)

    def row(label, name, forms=None, **own):
        forms = forms or tasks.values()
        regrets = ([task.run(name, seed, **settings, **own)[1] for seed in seeds] for task in forms)
        return label, *map(study.interval, regrets)

    with_weights = [*map(weighted, tasks.values())]
    rows = [
        ("PyEPO's SPO+", *REFERENCE.values()),
        ridge_row("Ridge", tasks.values()),
        row(f"Chosen: `{best}`, `lr={rate}`", best, lr=rate),
        *(row(f"`{name}`", name) for name in finalists),
        ridge_row("Ridge, with weights", with_weights),
        row("`SPOPlus`, with weights", "SPOPlus", with_weights),
    ]
    floors = (searched(task, 0 if options.quick else 60) for task in tasks.values())
    rows.append(("Search on the test days", *(f"{floor:.2f}" for floor in floors)))
    study.table("Knapsack against PyEPO: test regret in percent", ["", *tasks], rows)


def main():
    options = study.arguments(__doc__)
    names, seeds = (METHODS[:2], 2) if options.quick else (METHODS, 3)
    if not options.only or "target" in options.only:
        target(options)
    panels = {}
    for part in (knapsack, grids, scheduling):
        if options.only and part.__name__ not in options.only:
            continue
        tasks, columns = dict(part(options)), {}
        for title, task in tasks.items():
            if options.quick:
                task.settings["epochs"], task.tries = 1, ("cold",)
            apply = [name for name in names if name != "MIPLayer" or task.integer_problem]
            columns[title] = {name: tune(task, name, seeds) for name in apply}
        rows = [ridge_row("Ridge", tasks.values())]
        rows += [(f"`{n}`", *(c.get(n, "no integers") for c in columns.values())) for n in names]
        winners = (min(c, key=lambda name, c=c: c[name].validation) for c in columns.values())
        rows.append(("Best on validation data", *(f"`{name}`" for name in winners)))
        study.table(f"{part.__name__.title()}: test regret in percent", ["", *columns], rows)
        title = list(columns)[-1 if part is grids else (len(columns) - 1) // 2]
        regrets = {name: tuned.regrets for name, tuned in columns[title].items()}
        panels[f"{part.__name__}, {title}"] = {"Ridge": [tasks[title].ridge]} | regrets
    if panels:
        study.bars(options.out / "methods.png", panels, "test regret (%)")


if __name__ == "__main__":
    main()
