"""MIPaaL and its variants on a portfolio, a diverse matching and an energy knapsack."""

import copy
from dataclasses import dataclass
from itertools import islice

import icon
import market
import networkx as nx
import numpy as np
import pyomo.environ as pyo
import study
import torch
from scipy.sparse.linalg import svds

import secateur as sc
from secateur import learn

RATES = (0.003, 0.02, 0.1)
#: The cap on cuts, and the weight of the prediction error. Warm starts from TwoStage's network.
VARIANTS = {
    "MIPaaL": (None, 0),
    "MIPaaL-Warm": (None, 0),
    "MIPaaL-Hybrid": (None, 1),
    "MIPaaL-1000": (1000, 0),
    "MIPaaL-100": (100, 0),
    "MIPaaL-10": (10, 0),
}


@dataclass
class Task:
    """A problem with its examples. Each split is features, true values and known parameters."""

    problem: sc.LinearProblem
    target: str
    train: tuple
    validation: tuple
    test: tuple
    epochs: int
    #: Scores are the objective divided by this.
    unit: float = 1

    def instances(self, model):
        """Return the test instances as the model predicts them."""
        features, _, known = self.test
        with torch.no_grad():
            predicted = model(torch.tensor(features, dtype=torch.float32))
        return {self.target: predicted.numpy(), **known}

    def score(self, model):
        """Return the true value of the model's integer decision on each test instance."""
        _, true, known = self.test
        batch = sc.Solver(self.problem).solve_batch(**self.instances(model))
        truth = self.problem.instances({self.target: true, **known})
        return self.problem.objectives(batch.x, truth) / self.unit


def portfolio(assets):
    """Rebalance these assets every month."""
    splits = [(*split, {}) for split in assets.examples()]
    return Task(assets.problem(), "returns", *splits, epochs=3, unit=len(assets.sectors))


def knapsack(data, seed):
    """Choose half hours. Each run draws its own training days, all before the validation days."""
    problem, (features, values), test = icon.knapsack(data, capacity=120)
    days = np.random.default_rng(seed).choice(len(values) - 100, 80, replace=False)
    train, validation = (features[days], values[days], {}), (features[-100:], values[-100:], {})
    return Task(problem, "cost", train, validation, (*test, {}), epochs=4)


def diverse_matching(size, share=0.25):
    """Match papers, with at least a share of the pairs within a field and as many across."""
    side, pairs, model = range(size), range(size * size), pyo.ConcreteModel()
    model.cited = pyo.Param(pairs, initialize=0.0, mutable=True)
    model.same = pyo.Param(pairs, initialize=0.0, mutable=True)
    model.x = x = pyo.Var(pairs, within=pyo.Binary)
    model.gain = pyo.Objective(expr=sum(model.cited[p] * x[p] for p in pairs), sense=pyo.maximize)
    model.once = pyo.ConstraintList()
    for i in side:
        model.once.add(sum(x[size * i + j] for j in side) <= 1)
        model.once.add(sum(x[size * j + i] for j in side) <= 1)
    model.within = pyo.Constraint(expr=sum((model.same[p] - share) * x[p] for p in pairs) >= 0)
    model.across = pyo.Constraint(expr=sum((1 - model.same[p] - share) * x[p] for p in pairs) >= 0)
    return sc.load(model)


def neighbourhoods(graph, size, random):
    """Yield disjoint connected sets of papers, as two sides with many citations between them."""
    graph = graph.copy()
    for start in random.permutation(len(graph)).tolist():
        if start in graph:
            tree = nx.Graph(islice(nx.bfs_edges(graph, start), 2 * size - 1))
            if len(tree) == 2 * size:
                sides = nx.community.kernighan_lin_bisection(
                    nx.complement(graph.subgraph(tree)), seed=0
                )
                yield [random.permutation(sorted(side)) for side in sides]
                graph.remove_nodes_from(tree)


def matching(data, size=10):
    """Predict the citations between two sets of papers from their words, then match them."""
    with np.load(data / "graphs" / "cora" / "cora.npz") as file:
        words, fields, graph = file["features"], file["labels"], nx.Graph(file["edges"].tolist())
    words = words * np.log(len(words) / (1 + words.sum(0)))
    words /= np.linalg.norm(words, axis=1, keepdims=True)
    topics = svds(words, 16, random_state=0)[0]
    random = np.random.default_rng(0)
    sides = random.permutation(list(neighbourhoods(graph, size, random)))
    left, right = sides[:, 0].repeat(size, axis=1), np.tile(sides[:, 1], size)
    similarity = (words @ words.T)[left, right]
    features = np.dstack([similarity, abs(topics[left] - topics[right])])
    cited = nx.to_numpy_array(graph, range(len(graph)))[left, right]
    same = (fields[left] == fields[right]).astype(float)
    parts = np.split(np.arange(len(sides)), [len(sides) // 2, 2 * len(sides) // 3])
    seen = features[parts[0]]
    features = (features - seen.mean((0, 1))) / seen.std((0, 1))
    splits = [(features[part], cited[part], {"same": same[part]}) for part in parts]
    return Task(diverse_matching(size), "cited", *splits, epochs=3)


def shrunk(task):
    """Return the task with a few examples and one epoch, for the quick form."""
    splits = [
        (features[:3], true[:3], {name: value[:3] for name, value in known.items()})
        for features, true, known in (task.train, task.validation, task.test)
    ]
    return Task(task.problem, task.target, *splits, epochs=1, unit=task.unit)


def train(task, seed, variants):
    """Return a network for each of these variants, for RootLP and TwoStage, and one untrained.

    One network scores every item, so it serves instances of any size.
    """
    features, true, known = task.train
    torch.manual_seed(seed)
    untrained = torch.nn.Sequential(
        torch.nn.Linear(features.shape[-1], 16),
        torch.nn.ReLU(),
        torch.nn.Linear(16, 1),
        torch.nn.Flatten(),
    )
    # Predictions that all start below zero choose nothing, and then have no gradient.
    torch.nn.init.constant_(untrained[2].bias, true.mean())

    def fitted(start, loss, rate, epochs=task.epochs):
        model = copy.deepcopy(start)
        settings = {"known": known, "validation": task.validation, "progress": False}
        history = learn.fit(model, loss, features, true, epochs, 4, rate, seed, **settings)
        return min(history.validation), rate, model

    def through_layer(max_cuts, prediction_weight=0):
        layer = learn.MIPLayer(task.problem, max_cuts=max_cuts, target=task.target)
        return learn.DecisionLoss(layer, prediction_weight)

    def tuned(loss, epochs):
        return min(fitted(untrained, loss, rate, epochs) for rate in RATES)[1:]

    _, two_stage = tuned(learn.TwoStage(task.problem, target=task.target), 3 * task.epochs)
    rate, root = tuned(through_layer(max_cuts=0), task.epochs)
    models = {}
    for name in variants:
        start = two_stage if name == "MIPaaL-Warm" else untrained
        *_, models[name] = fitted(start, through_layer(*VARIANTS[name]), rate)
    return models | {"RootLP": root, "TwoStage": two_stage, "Untrained": untrained}


def cuts(task, model):
    """Count the cuts found for the model's first few test predictions."""
    solver, instances = sc.Solver(task.problem), task.instances(model)
    rows = islice(zip(*instances.values(), strict=True), 10)
    return [solver.relaxation(dict(zip(instances, row, strict=True))).cuts for row in rows]


def both_intervals(gain):
    """Spell the mean of runs x test instances, with its interval over each of the two."""
    return f"{study.interval(gain.mean(1))} (± {study.half_width(gain.mean(0)):.2f})"


def main():
    options = study.arguments(__doc__)
    sp500, cora = market.sp500(options.data), matching(options.data)
    domains = {
        "portfolio": lambda seed: portfolio(sp500.draw(30, seed)),
        "matching": lambda seed: cora,
        "knapsack": lambda seed: knapsack(options.data, seed),
    }
    panels = {}
    for domain in options.only or domains:
        scores, counts = {}, []
        for seed in range(2 if options.quick else 5):
            task = shrunk(domains[domain](seed)) if options.quick else domains[domain](seed)
            models = train(task, seed, VARIANTS)
            counts += cuts(task, models["MIPaaL"])
            for name, model in models.items():
                scores.setdefault(name, []).append(task.score(model))
        sizes = [len(split[0]) for split in (task.train, task.validation, task.test)]
        gains = {name: np.subtract(own, scores["TwoStage"]) for name, own in scores.items()}
        study.table(
            f"{domain}: {sizes} examples, {np.mean(counts):.0f} cuts each, at most {max(counts)}",
            ["Method", "Value", "Gain over TwoStage"],
            [[m, study.interval(np.mean(scores[m], 1)), both_intervals(gains[m])] for m in scores],
        )
        panels[domain] = {name: gains[name].mean(1) for name in (*VARIANTS, "RootLP")}
    study.bars(options.out / "mipaal.png", panels, "gain over TwoStage")


if __name__ == "__main__":
    main()
